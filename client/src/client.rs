//! The connection to a coordinator.

use std::{path::PathBuf, sync::Arc, time::Duration};

use backon::{ExponentialBuilder, Retryable};
use convoy_proto::v1::{self, cluster_client::ClusterClient, coflows_client::CoflowsClient};
use convoy_transport::{
    channel, check_address,
    security::{Identity, Security},
};
use tonic::{Response, Status, transport::Channel};

use crate::{
    Cluster, Error, Settings, SettingsChange, Terms, error::is_transient, submitted::Submitted,
};

/// The pauses between tries at a call. They stay short, so that it goes through soon after the
/// coordinator is back.
const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);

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
    pub(crate) channel: Channel,
    pub(crate) terms: Terms,
    pub(crate) patience: Duration,
}

impl Client {
    /// Connects without TLS to `HOST:PORT`.
    pub async fn connect(address: &str) -> Result<Self, Error> {
        Self::connect_with(address, &Options::default()).await
    }

    pub async fn connect_with(address: &str, options: &Options) -> Result<Self, Error> {
        check_address(address).map_err(Error::Invalid)?;
        let security = options
            .tls
            .as_ref()
            .map(|folder| Security::tls(folder, &Identity::admin()))
            .transpose();
        let security = security
            .map_err(|error| Error::Invalid(error.to_string()))?
            .unwrap_or_default();
        let channel = channel(address, &security);
        let client = Self {
            address: address.into(),
            security,
            coflows: Submitted::default(),
            jobs: Submitted::default(),
            channel,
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
        let outcome = (|| call(self.channel.clone()))
            .retry(backoff)
            .when(|status| is_transient(status) && began.elapsed() < self.patience)
            .await;
        outcome
            .map(Response::into_inner)
            .map_err(|status| Error::from_status(&self.address, &status))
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
