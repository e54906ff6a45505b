//! The Convoy coordinator: the driver of its state machine, the gRPC services and the store.
//!
//! One thread owns the state and takes inputs in batches. gRPC and HTTP run on the caller's
//! runtime, and reach the state through a queue. The store is written on a thread of its own.
//!
//! On etcd, several coordinators elect a leader. Only that one has a state, and the others pass
//! calls on to it.

mod api;
mod clock;
mod contact;
mod driver;
mod etcd;
mod http;
mod leader;
mod metrics;
mod seat;
mod standby;
mod store;

use std::{io, net::SocketAddr, path::PathBuf, sync::Arc};

use convoy_control::limits;
use convoy_scheduler::Settings;
use convoy_transport::{
    security::{Identity, Listener, Security},
    web::Web,
};
use tokio_util::sync::CancellationToken;

#[doc(hidden)]
pub use self::store::{Copied, Location, Overwrite, move_store, restore_store, save_backup};
pub use self::{etcd::EtcdConfig, store::StoreError};
use self::{
    leader::Restored,
    seat::{Role, Seat},
    standby::Standby,
    store::RedbFile,
};

/// The most connections at once: one for each host at the limit, and as many again for clients.
const CONNECTIONS: usize = 2 * limits::HOSTS;
const DEFAULT_REQUEST_RATE: u32 = 20_000;

#[non_exhaustive]
pub struct Config {
    pub listen: SocketAddr,
    /// Where to serve metrics, health and the live page.
    pub http: Option<SocketAddr>,
    /// It is not used with `etcd`.
    pub state_dir: PathBuf,
    pub etcd: Option<EtcdConfig>,
    /// With `etcd`, where the other coordinators reach this one, as `HOST` or `HOST:PORT`.
    pub advertise: Option<String>,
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
            etcd: None,
            advertise: None,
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

/// A coordinator that has its port, and is ready to serve.
pub struct Coordinator {
    listener: Listener,
    web: Option<Web>,
    mode: Mode,
    request_rate: u32,
}

enum Mode {
    /// It has its store to itself, and so leads from the start.
    Alone(Box<Restored>),
    OnEtcd(Box<Standby>),
}

impl Coordinator {
    pub fn open(config: Config) -> Result<Self, Error> {
        check(&config).map_err(|error| Error::Config(error.to_string()))?;
        let open_file = || RedbFile::open(&config.state_dir, config.settings.clone());
        let file = config.etcd.is_none().then(open_file).transpose()?;
        let listener = Listener::bind(config.listen, &config.security, CONNECTIONS)?;
        let web = config
            .http
            .map(|address| Web::bind(address, &config.security))
            .transpose()?;
        let request_rate = config.request_rate;
        let mode = match file {
            Some((store, contents)) => {
                tracing::info!(
                    address = %listener.address(),
                    policy = %contents.changed_settings.as_ref().unwrap_or(&config.settings).policy,
                    state = %config.state_dir.display(),
                    restored = contents.coflows.running.len(),
                    "coordinator listening"
                );
                let restored = Restored::new(&config, Arc::new(store), contents)?;
                Mode::Alone(Box::new(restored))
            }
            None => Mode::OnEtcd(Box::new(Standby::new(config, listener.address())?)),
        };
        Ok(Self {
            listener,
            web,
            mode,
            request_rate,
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
    /// With a store to itself, it gives up if a write fails, because it could no longer keep what it
    /// accepts. On etcd it stands by again.
    pub async fn run(self, stop: CancellationToken) -> Result<(), Error> {
        let seat = Seat::new(matches!(self.mode, Mode::OnEtcd(_)));
        let has_page = self.web.is_some();
        let history = http::History::default();
        let web = Web::serve(self.web, http::routes(seat.clone(), history.clone()));
        let recording = history.record(seat.clone());
        let api = api::serve(self.listener, seat.clone(), self.request_rate);
        let coordinate = async {
            match self.mode {
                Mode::Alone(restored) => lead_alone(*restored, &seat, &stop).await,
                Mode::OnEtcd(standby) => standby.run(&seat, &stop).await,
            }
        };
        tokio::select! {
            biased;
            outcome = coordinate => outcome,
            outcome = api => Ok(outcome?),
            outcome = web => Ok(outcome?),
            never = recording, if has_page => match never {},
        }
    }
}

async fn lead_alone(
    restored: Restored,
    seat: &Seat,
    stop: &CancellationToken,
) -> Result<(), Error> {
    let (leader, mut driver) = restored.start(seat, None).await?;
    seat.take(Role::Leading(leader));
    if let Some(outcome) = stop.run_until_cancelled(driver.finished()).await {
        return outcome;
    }
    driver.stop();
    driver.finished().await
}

fn check(config: &Config) -> Result<(), Box<dyn std::error::Error>> {
    config.settings.validate()?;
    config.cluster.validate()?;
    config.security.check_listen(config.listen)?;
    if let Some(http) = config.http {
        config.security.check_listen(http)?;
    }
    config.security.expect(&Identity::Coordinator)?;
    if config.advertise.is_some() && config.etcd.is_none() {
        return Err("--advertise is for coordinators that share an --etcd".into());
    }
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
