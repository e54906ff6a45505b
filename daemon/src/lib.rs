//! The Convoy daemon: paces and carries one host's flows.
//!
//! What to send, when and to whom is decided by `convoy_control::daemon::DaemonState`. This crate
//! drives it, and its modules import one way:
//!
//! ```text
//! sync, tasks, data_port, http, shape  run for as long as the daemon does
//! send, receive, attach, forward, copy one task for each connection or flow
//! endpoint                             a flow's source and sink
//! state                                the state machine behind its lock
//! ```

mod allowed;
mod attach;
mod buffers;
mod cap;
mod config;
mod copy;
mod data_port;
mod endpoint;
mod error;
mod forward;
mod grant;
mod http;
mod metrics;
mod monitor;
mod pieces;
mod receive;
mod rule;
mod send;
mod shape;
mod socket;
mod speed;
mod stand_in;
mod state;
mod sync;
mod tasks;
mod workers;

use std::{net::SocketAddr, sync::Arc, time::Duration};

use convoy_control::Hello;
use convoy_files::Root;
use convoy_transport::{security::Listener, web::Web};
use futures_util::future::OptionFuture;
use tokio_util::sync::CancellationToken;

#[doc(hidden)]
pub use self::shape::{JoinError, join_coflow};
#[doc(hidden)]
pub use self::stand_in::stand_in;
pub use self::{
    allowed::Allowed, config::Config, error::Error, grant::Grant, monitor::Cpu, rule::ShapeRule,
    speed::default_link, workers::WorkerConfig,
};
use self::{
    copy::Files, monitor::Monitor, shape::Shaping, state::State, sync::ControlLoop, tasks::Tasks,
    workers::Workers,
};

/// The most connections to the data port at once.
const CONNECTIONS: usize = 50_000;
/// How often a daemon that is shutting down looks whether its work is done.
const IDLE_POLL: Duration = Duration::from_millis(20);

/// A daemon that has its port, and is ready to join its coordinator.
pub struct Daemon {
    config: Arc<Config>,
    files: Files,
    listener: Listener,
    web: Option<Web>,
    shaping: Option<Shaping>,
    hello: Hello,
}

impl Daemon {
    pub fn open(config: Config) -> Result<Self, Error> {
        config
            .check()
            .map_err(|error| Error::Config(error.to_string()))?;
        let root = config.root.as_deref().map(Root::open).transpose();
        let root = root.map_err(|error| Error::Config(error.to_string()))?;
        let listener = Listener::bind(config.listen, &config.security, CONNECTIONS)?;
        let web = config
            .http
            .map(|address| Web::bind(address, &config.security))
            .transpose()?;
        let shaping = config.shape.as_deref();
        let shaping = shaping
            .map(|interface| Shaping::open(interface, &config).map_err(Error::Config))
            .transpose()?;
        let hello = config.hello()?;
        tracing::info!(
            name = config.name,
            address = %listener.address(),
            link = %config.link,
            "daemon listening"
        );
        Ok(Self {
            files: Files::new(&config.name, root),
            config: Arc::new(config),
            listener: listener.tuned(socket::keep_alive),
            web,
            shaping,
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

    /// Carries flows until `stop` is cancelled. Then it takes no new ones, and has until the drain
    /// deadline to finish the rest. Its tasks end with the runtime.
    pub async fn run(self, stop: CancellationToken) -> Result<(), Error> {
        let Self {
            config,
            files,
            listener,
            web,
            shaping,
            hello,
        } = self;
        let (state, to_start) = State::new(&config.name);
        let threads = tokio::runtime::Handle::current().metrics().num_workers();
        state.update(|machine| machine.set_lanes(threads));
        state.update(|machine| machine.set_rack(config.rack.clone()));
        let shaping = shaping.map(|shaping| shaping.start(&state, &config));
        let shaping = OptionFuture::from(shaping.transpose()?);
        let monitor = Arc::new(Monitor::new(&config.name, &config.cpu));
        let workers = Workers::new(
            &config.name,
            &config.workers,
            config.exec_tenants(),
            config.root.clone(),
        );
        let tasks = Tasks::new(state.clone(), config.clone(), files.clone());
        let clients = files.clients.clone();
        let control_loop = ControlLoop {
            state: state.clone(),
            config: config.clone(),
            files,
            monitor: monitor.clone(),
            workers: workers.clone(),
            hello,
            data_port: listener.address(),
            reports: Default::default(),
        };
        let shut_down = async {
            stop.cancelled().await;
            shut_down(&state, &workers, config.drain).await;
        };
        tokio::select! {
            () = shut_down => Ok(()),
            () = tasks.run(to_start) => Ok(()),
            Some(()) = shaping => Ok(()),
            reason = control_loop.run() => Err(Error::Refused(reason)),
            outcome = Web::serve(web, http::routes(state.clone(), config.clone())) => Ok(outcome?),
            never = data_port::serve(&state, &clients, &config.name, listener) => match never {},
            never = monitor.sample() => match never {},
        }
    }
}

/// Takes no new work, and waits up to `patience` for what is under way.
async fn shut_down(state: &State, workers: &Workers, patience: Duration) {
    state.update(|machine| machine.shut_down());
    let is_idle = || state.read(|machine| machine.is_idle(state.now())) && workers.is_idle();
    let idle = async {
        while !is_idle() {
            tokio::time::sleep(IDLE_POLL).await;
        }
    };
    if tokio::time::timeout(patience, idle).await.is_err() {
        tracing::warn!(
            "stopping with flows or workers unfinished; files and generated flows resume if it \
             restarts in time"
        );
    }
}
