//! The Convoy coordinator: the sync loop, the gRPC services and the durable state.

mod api;
mod engine;
mod http;
mod jobs;
mod loads;
mod metrics;
mod store;

use std::{io, net::SocketAddr, path::PathBuf, sync::Arc};

use convoy_control::Cluster;
use convoy_scheduler::Settings;
use convoy_transport::{
    security::{Identity, Listener, Security},
    web::Web,
};
use tokio_util::sync::CancellationToken;

pub use self::store::StoreError;
use self::{
    engine::{Clock, Engine},
    jobs::Jobs,
    loads::Loads,
    store::Store,
};

/// The most connections at once: one for each host at the limit, and as many again for clients.
const CONNECTIONS: usize = 2 * convoy_control::limits::HOSTS;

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
            request_rate: 20_000,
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
    engine: Arc<Engine>,
    loads: Loads,
    jobs: Jobs,
    request_rate: u32,
}

impl Coordinator {
    pub fn open(config: Config) -> Result<Self, Error> {
        check(&config).map_err(|error| Error::Config(error.to_string()))?;
        let (store, saved, changed) = Store::open(&config.state_dir, config.settings.clone())?;
        let listener = Listener::bind(config.listen, &config.security, CONNECTIONS)?;
        let web = config
            .http
            .map(|address| Web::bind(address, &config.security))
            .transpose()?;
        if changed
            .as_ref()
            .is_some_and(|changed| *changed != config.settings)
        {
            tracing::info!("using the policy settings that were changed at run time");
        }
        let (clock, settings) = (Clock::start(), changed.unwrap_or(config.settings));
        tracing::info!(
            address = %listener.address(),
            policy = %settings.policy,
            state = %config.state_dir.display(),
            restored = saved.running.len(),
            "coordinator listening"
        );
        let cluster = Cluster::new(config.cluster, settings, saved, clock.now());
        let engine = Arc::new(Engine::new(cluster, store, clock));
        let loads = Loads::new(engine.clone());
        let jobs = Jobs::open(engine.clone(), loads.clone())?;
        Ok(Self {
            listener,
            web,
            engine,
            loads,
            jobs,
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
        let web = Web::serve(
            self.web,
            http::routes(self.engine.clone(), self.loads.clone(), self.jobs.clone()),
        );
        let serve = api::serve(
            self.listener,
            self.engine.clone(),
            self.loads,
            self.jobs.clone(),
            self.request_rate,
        );
        tokio::select! {
            outcome = self.engine.run(stop) => Ok(outcome?),
            error = self.jobs.run() => Err(error.into()),
            outcome = serve => Ok(outcome?),
            outcome = web => Ok(outcome?),
        }
    }
}

fn check(config: &Config) -> Result<(), Box<dyn std::error::Error>> {
    config.settings.validate()?;
    config.cluster.validate()?;
    config.security.check_listen(config.listen)?;
    config
        .http
        .map_or(Ok(()), |address| config.security.check_listen(address))?;
    config.security.expect(&Identity::Coordinator)?;
    if config.request_rate == 0 {
        return Err("the request rate must be at least 1".into());
    }
    Ok(())
}
