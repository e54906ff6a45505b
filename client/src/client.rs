//! The connection to a coordinator.

use std::{path::PathBuf, sync::Arc, time::Duration};

use backon::{BackoffBuilder, ExponentialBuilder};
use convoy_proto::v1::{self, cluster_client::ClusterClient, coflows_client::CoflowsClient};
use convoy_transport::{
    leader::{check_addresses, is_failing_over},
    security::{Identity, Security},
};
use tonic::{Response, Status, transport::Channel};

use crate::{
    Cluster, Error, Settings, SettingsChange, Terms, error::is_transient, route::Route,
    submitted::Submitted,
};

/// The pauses between tries at a call. They stay short, so that it goes through soon after the
/// coordinator is back.
const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);
/// However impatient a client is, it waits so long for a standby that is about to take over.
const FAILOVER_WAIT: Duration = Duration::from_secs(10);

/// How to connect.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Options {
    /// A folder of certificates made by `convoy certs`.
    pub tls: Option<PathBuf>,
    /// How long to keep trying to connect at first.
    pub connect_wait: Duration,
    /// How long a call keeps trying while the coordinator is away. Repeats are safe: each has an
    /// idempotency key.
    pub patience: Duration,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            tls: None,
            connect_wait: Duration::from_millis(700),
            patience: Duration::from_secs(60),
        }
    }
}

/// A connection to a coordinator. Clones share it.
#[derive(Clone)]
pub struct Client {
    pub(crate) address: Arc<str>,
    pub(crate) security: Security,
    pub(crate) coflows: Submitted,
    pub(crate) jobs: Submitted,
    pub(crate) route: Arc<Route>,
    pub(crate) terms: Terms,
    pub(crate) patience: Duration,
}

impl Client {
    /// Connects without TLS to `HOST:PORT`, or to whichever leads of several with commas between
    /// them.
    pub async fn connect(address: &str) -> Result<Self, Error> {
        Self::connect_with(address, &Options::default()).await
    }

    pub async fn connect_with(address: &str, options: &Options) -> Result<Self, Error> {
        check_addresses(address).map_err(Error::Invalid)?;
        let security = options
            .tls
            .as_ref()
            .map(|folder| Security::tls(folder, &Identity::admin()))
            .transpose();
        let security = security
            .map_err(|error| Error::Invalid(error.to_string()))?
            .unwrap_or_default();
        let route = Arc::new(Route::new(address, &security));
        let client = Self {
            address: address.into(),
            security,
            coflows: Submitted::default(),
            jobs: Submitted::default(),
            route,
            terms: Terms::default(),
            patience: options.connect_wait,
        };
        let nothing = v1::ListRequest {
            running_only: true,
            page_size: 1,
            before: 1,
        };
        match client
            .call(|channel| async move { CoflowsClient::new(channel).list(nothing).await })
            .await
        {
            // A certificate that may not list coflows may still make other calls.
            Ok(_) | Err(Error::Refused(_)) => Ok(Self {
                patience: options.patience,
                ..client
            }),
            Err(error) => Err(error),
        }
    }

    /// Makes a call, again and again while the coordinator is away. Convoy's own tools use this for
    /// other services.
    #[doc(hidden)]
    pub async fn call<T, F>(&self, mut call: impl FnMut(Channel) -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<Response<T>, Status>>,
    {
        let backoff = ExponentialBuilder::new()
            .with_min_delay(FIRST_PAUSE)
            .with_max_delay(LONGEST_PAUSE)
            .without_max_times();
        let began = std::time::Instant::now();
        let mut pauses = backoff.build();
        loop {
            let status = match self.route.try_once(&mut call).await {
                Ok(response) => return Ok(response.into_inner()),
                Err(status) => status,
            };
            let patience = match is_failing_over(&status) {
                true => self.patience.max(FAILOVER_WAIT),
                false => self.patience,
            };
            if !is_transient(&status) || began.elapsed() >= patience {
                return Err(Error::from_status(&self.address, &status));
            }
            tokio::time::sleep(pauses.next().unwrap_or(LONGEST_PAUSE)).await;
        }
    }

    /// The hosts and the settings.
    pub async fn cluster(&self) -> Result<Cluster, Error> {
        let request = v1::GetClusterRequest {};
        self.call(|channel| async move {
            ClusterClient::new(channel)
                .max_decoding_message_size(convoy_proto::MESSAGE_LIMIT)
                .get_cluster(request)
                .await
        })
        .await
        .map(Cluster::read)
    }

    /// Changes the policy or its settings on the running coordinator.
    pub async fn configure(&self, change: SettingsChange) -> Result<Settings, Error> {
        let request = &change.into_request();
        self.call(
            |channel| async move { ClusterClient::new(channel).configure(request.clone()).await },
        )
        .await
        .map(Settings::read)
    }
}
