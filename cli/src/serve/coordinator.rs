//! `convoy coordinator`.

use std::{net::SocketAddr, path::PathBuf, time::Duration};

use convoy_coordinator::{Config, Coordinator, Error, StoreError};
use convoy_proto::DEFAULT_COORDINATOR;
use convoy_scheduler::Policy;
use convoy_transport::security::Identity;

use super::{Server, announce, listen_address};
use crate::{connect::Connect, exit::bad_input, process, simulate::SettingsArgs};

/// Run the coordinator, which schedules a cluster's coflows
#[derive(clap::Args)]
#[command(after_help = "Example:\n  convoy coordinator --policy forecast")]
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
            None => default_state_dir(self.listen.port())?,
        };
        let mut config = Config::new(self.listen, state_dir);
        config.security = self.server.start(connect, &Identity::Coordinator)?;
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
            Ok(coordinator.run(stop).await?)
        })
    }
}

fn default_state_dir(port: u16) -> anyhow::Result<PathBuf> {
    let state =
        dirs::state_dir().ok_or_else(|| bad_input("there is no home folder; pass --state-dir"))?;
    Ok(state.join("convoy").join(format!("coordinator-{port}")))
}

/// Marks as bad input the errors that a restart would not mend.
fn classify(error: Error) -> anyhow::Error {
    match error {
        Error::Config(_) | Error::Store(StoreError::Damaged { .. } | StoreError::Newer { .. }) => {
            bad_input(error)
        }
        _ => error.into(),
    }
}
