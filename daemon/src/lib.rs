//! The Convoy daemon: paces and carries one host's flows.

mod attach;
mod config;
mod copy;
mod forward;
mod host;
mod http;
mod monitor;
mod receive;
mod send;
mod speed;
mod streams;
mod sync;
mod workers;

use std::{io, net::SocketAddr, sync::Arc, time::Duration};

use convoy_control::{Hello, PROTOCOL};
use convoy_files::Root;
use convoy_transport::{security::Listener, web::Web};
use rustix::process::{Resource, getrlimit};
use tokio_util::sync::CancellationToken;

use self::host::Host;
pub use self::{
    config::Config, forward::Allowed, monitor::Cpu, speed::default_link, workers::WorkerConfig,
};

/// The most connections to the data port at once.
const CONNECTIONS: usize = 50_000;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("{0}")]
    Config(String),
    /// The coordinator will not have this daemon, and trying again would not help.
    #[error("the coordinator refused this daemon: {0}")]
    Refused(String),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// A daemon that has its port, and is ready to join its coordinator.
pub struct Daemon {
    host: Arc<Host>,
    listener: Listener,
    web: Option<Web>,
    hello: Hello,
}

impl Daemon {
    pub fn open(config: Config) -> Result<Self, Error> {
        let invalid = |error: &dyn std::error::Error| Error::Config(error.to_string());
        config.check().map_err(|error| invalid(&*error))?;
        let root = config
            .root
            .as_deref()
            .map(Root::open)
            .transpose()
            .map_err(|error| invalid(&error))?;
        let listener =
            Listener::bind(config.listen, &config.security, CONNECTIONS)?.tuned(send::keep_alive);
        let web = config
            .http
            .map(|address| Web::bind(address, &config.security))
            .transpose()?;
        let hello = Hello {
            name: config.name.clone(),
            incarnation: getrandom::u64().map_err(|error| io::Error::other(error.to_string()))?,
            address: String::new(),
            link: config.link,
            utilization: config.utilization,
            version: env!("CARGO_PKG_VERSION").into(),
            protocol: PROTOCOL,
            file_limit: getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX),
        };
        tracing::info!(name = config.name, address = %listener.address(), link = %config.link, "daemon listening");
        Ok(Self {
            host: Arc::new(Host::new(config, root)),
            listener,
            web,
            hello,
        })
    }

    /// The data port.
    pub fn address(&self) -> SocketAddr {
        self.listener.address()
    }

    pub fn http_address(&self) -> Option<SocketAddr> {
        self.web.as_ref().map(Web::address)
    }

    /// Carries flows until `stop` is cancelled. Then it takes no new ones, and has until the drain deadline to
    /// finish the rest. Its tasks end with the runtime.
    pub async fn run(self, stop: CancellationToken) -> Result<(), Error> {
        let Self {
            host,
            listener,
            web,
            hello,
        } = self;
        let address = listener.address();
        let drain = async {
            stop.cancelled().await;
            host.agent(|agent, _| agent.drain());
            let idle = async {
                while !(host.agent(|agent, now| agent.is_idle(now)) && host.workers.is_idle()) {
                    tokio::time::sleep(Duration::from_millis(20)).await;
                }
            };
            if tokio::time::timeout(host.config.drain, idle).await.is_err() {
                tracing::warn!(
                    "stopping with flows or workers unfinished; files and generated flows resume if it restarts in time"
                );
            }
        };
        tokio::select! {
            () = drain => Ok(()),
            () = receive::accept(&host, listener) => Ok(()),
            outcome = Web::serve(web, http::routes(host.clone())) => Ok(outcome?),
            never = host.monitor.sample() => match never {},
            error = sync::run(&host, hello, address) => Err(error),
        }
    }
}
