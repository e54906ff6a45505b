//! `convoy coordinator`.

use std::{net::SocketAddr, path::PathBuf, time::Duration};

use convoy_coordinator::{Config, Coordinator, Error};
use convoy_proto::DEFAULT_COORDINATOR;
use convoy_scheduler::Policy;
use convoy_transport::security::Identity;

use super::{Server, announce, etcd::EtcdOptions, listen_address};
use crate::{connect::Connect, exit::bad_input, process, simulate::SettingsArgs};

/// Run the coordinator, which schedules a cluster's coflows
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  convoy coordinator --policy forecast\n  convoy coordinator --etcd http://e1:2379,http://e2:2379,http://e3:2379"
)]
pub(crate) struct Args {
    /// The address for gRPC
    #[arg(long, default_value = DEFAULT_COORDINATOR, value_name = "ADDR")]
    #[arg(value_parser = listen_address)]
    listen: SocketAddr,
    /// One of ostb, informed, forecast, tcp, fair, fifo, aalo, nc-drf, ps-p, drf, sebf, sincronia,
    /// utopia
    #[arg(long, default_value = "ostb", value_name = "P")]
    policy: Policy,
    /// How often daemons report and rates are computed
    #[arg(long, default_value = "10ms", value_name = "TIME")]
    #[arg(value_parser = humantime::parse_duration)]
    sync: Duration,
    #[command(flatten)]
    settings: SettingsArgs,
    /// The share of each link's line rate that is handed out
    #[arg(long, default_value_t = 0.92, value_name = "SHARE")]
    utilization: f64,
    /// Where coflows and results are kept [default: convoy/coordinator-PORT under XDG_STATE_HOME]
    #[arg(long, value_name = "DIR")]
    state_dir: Option<PathBuf>,
    /// Keep the state in this etcd and not in --state-dir, and elect a leader with the other
    /// coordinators that do
    #[arg(long, value_name = "URL[,...]")]
    etcd: Option<String>,
    #[command(flatten)]
    etcd_options: EtcdOptions,
    /// With --etcd, where the other coordinators reach this one [default: the address that it
    /// listens on, or else the one that faces etcd]
    #[arg(long, value_name = "HOST[:PORT]")]
    advertise: Option<String>,
    /// How long a host may be out of reach before its flows fail
    #[arg(long, default_value = "30s", value_name = "TIME")]
    #[arg(value_parser = humantime::parse_duration)]
    host_timeout: Duration,
    /// How many results are kept
    #[arg(long, default_value_t = 10_000, value_name = "COUNT")]
    history: usize,
    /// Calls a second that each client may make
    #[arg(long, default_value_t = 20_000, value_name = "COUNT")]
    request_rate: u32,
    #[command(flatten)]
    server: Server,
}

impl Args {
    pub(super) fn run(self, connect: &Connect) -> anyhow::Result<()> {
        let state_dir = match self.state_dir {
            Some(folder) => folder,
            // It is then only looked at, for a store that should have been moved.
            None if self.etcd.is_some() => {
                default_state_dir(self.listen.port()).unwrap_or_default()
            }
            None => default_state_dir(self.listen.port())?,
        };
        let mut config = Config::new(self.listen, state_dir);
        config.security = self.server.start(connect, &Identity::Coordinator)?;
        config.etcd = self.etcd_options.config_if(self.etcd.as_deref())?;
        config.advertise = self.advertise;
        config.http = self.server.http;
        config.settings.policy = self.policy;
        self.settings.apply(&mut config.settings);
        config.cluster.sync = self.sync;
        config.cluster.utilization = self.utilization;
        config.cluster.host_timeout = self.host_timeout;
        config.cluster.history = self.history;
        config.request_rate = self.request_rate;
        process::block_on(async {
            let stop = process::stop_signal()?;
            tokio::spawn(config.security.clone().warn_of_expiry_daily());
            let coordinator = Coordinator::open(config).map_err(classify)?;
            // Not before, since opening a damaged store catches a panic and says what is wrong.
            process::abort_on_panic();
            announce(coordinator.address(), coordinator.http_address());
            coordinator.run(stop).await.map_err(classify)
        })
    }
}

fn default_state_dir(port: u16) -> anyhow::Result<PathBuf> {
    let state =
        dirs::state_dir().ok_or_else(|| bad_input("there is no home folder; pass --state-dir"))?;
    Ok(state.join("convoy").join(format!("coordinator-{port}")))
}

/// Marks as bad input the errors that a restart would not mend.
pub(super) fn classify(error: Error) -> anyhow::Error {
    match error {
        Error::Config(_) => bad_input(error),
        Error::Store(error) if error.is_lasting() => bad_input(error),
        _ => error.into(),
    }
}
