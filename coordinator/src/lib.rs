//! The Convoy coordinator: the driver of its state machine, the gRPC services and the store.
//!
//! One thread owns the state and takes inputs in batches. gRPC and HTTP run on the caller's
//! runtime, and reach the state through a queue. The store is written on a thread of its own.

mod api;
mod clock;
mod contact;
mod driver;
mod http;
mod metrics;
mod store;

use std::{io, net::SocketAddr, path::PathBuf, sync::Arc};

use convoy_control::{coordinator::CoordinatorState, limits};
use convoy_scheduler::Settings;
use convoy_transport::{
    security::{Identity, Listener, Security},
    web::Web,
};
use tokio_util::sync::CancellationToken;

pub use self::store::StoreError;
use self::{
    clock::Clock,
    store::{RedbFile, Store},
};

/// The most connections at once: one for each host at the limit, and as many again for clients.
const CONNECTIONS: usize = 2 * limits::HOSTS;
const DEFAULT_REQUEST_RATE: u32 = 20_000;

#[non_exhaustive]
pub struct Config {
    pub listen: SocketAddr,
    /// Where to serve metrics, health and the live page.
    pub http: Option<SocketAddr>,
    pub state_dir: PathBuf,
    pub security: Security,
    pub cluster: convoy_control::Config,
    /// A change made at run time outlasts a restart, unless these differ from what they were then.
    pub settings: Settings,
    /// Calls a second that each client may make.
    pub request_rate: u32,
}

impl Config {
    pub fn new(listen: SocketAddr, state_dir: PathBuf) -> Self {
        Self {
            listen,
            http: None,
            state_dir,
            security: Security::default(),
            cluster: convoy_control::Config::default(),
            settings: Settings::default(),
            request_rate: DEFAULT_REQUEST_RATE,
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("{0}")]
    Config(String),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// A coordinator that has its port and its state, and is ready to serve.
pub struct Coordinator {
    listener: Listener,
    web: Option<Web>,
    state: CoordinatorState,
    store: Arc<dyn Store>,
    clock: Clock,
    request_rate: u32,
}

impl Coordinator {
    pub fn open(config: Config) -> Result<Self, Error> {
        check(&config).map_err(|error| Error::Config(error.to_string()))?;
        let (store, contents) = RedbFile::open(&config.state_dir, config.settings.clone())?;
        let listener = Listener::bind(config.listen, &config.security, CONNECTIONS)?;
        let web = config
            .http
            .map(|address| Web::bind(address, &config.security))
            .transpose()?;

        let mut settings = config.settings;
        if let Some(changed) = contents
            .changed_settings
            .filter(|changed| *changed != settings)
        {
            tracing::info!("using the policy settings that were changed at run time");
            settings = changed;
        }
        tracing::info!(
            address = %listener.address(),
            policy = %settings.policy,
            state = %config.state_dir.display(),
            restored = contents.coflows.running.len(),
            "coordinator listening"
        );
        let clock = Clock::start();
        let state = CoordinatorState::restore(
            config.cluster,
            settings,
            contents.coflows,
            contents.jobs,
            random_bytes()?,
            clock.now(),
        );
        Ok(Self {
            listener,
            web,
            state,
            store: Arc::new(store),
            clock,
            request_rate: config.request_rate,
        })
    }

    pub fn address(&self) -> SocketAddr {
        self.listener.address()
    }

    pub fn http_address(&self) -> Option<SocketAddr> {
        self.web.as_ref().map(Web::address)
    }

    /// Serves until `stop` is cancelled, then finishes its writes. Daemons carry on without it.
    ///
    /// It gives up if a write fails, because it could no longer keep what it accepts.
    pub async fn run(self, stop: CancellationToken) -> Result<(), Error> {
        let (state, mut driver) = driver::start(
            self.state,
            self.store.clone(),
            self.clock,
            contact::Contacts::default(),
        )?;
        let web = Web::serve(self.web, http::routes(state.clone()));
        let api = api::serve(self.listener, state, self.store, self.request_rate);
        tokio::select! {
            () = stop.cancelled() => {}
            outcome = driver.finished() => return outcome,
            outcome = api => outcome?,
            outcome = web => outcome?,
        }
        driver.stop();
        driver.finished().await
    }
}

fn check(config: &Config) -> Result<(), Box<dyn std::error::Error>> {
    config.settings.validate()?;
    config.cluster.validate()?;
    config.security.check_listen(config.listen)?;
    if let Some(http) = config.http {
        config.security.check_listen(http)?;
    }
    config.security.expect(&Identity::Coordinator)?;
    if config.request_rate == 0 {
        return Err("the request rate must be at least 1".into());
    }
    Ok(())
}

/// Bytes that nobody can guess.
fn random_bytes<const N: usize>() -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(|error| io::Error::other(error.to_string()))?;
    Ok(bytes)
}
