//! `convoy replay`.

use std::{path::PathBuf, time::Duration};

use convoy_scheduler::{Policy, Rate};
use convoy_testbed::{Fresh, Net, Replay, Venue};

use super::output::Output;
use crate::{
    connect::Connect,
    exit::bad_input,
    process,
    simulate::{RackArgs, SettingsArgs, TermArgs, read_trace},
};

/// These flags have no default for clap, so that their use with a running cluster can be seen.
const DEFAULT_LINK: Rate = Rate::mbit(1000.0);
const DEFAULT_QUEUE: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum NetName {
    /// A cluster of its own, limited only by the daemons' pacing
    Loopback,
    /// A cluster of its own, on links that the kernel shapes; needs root
    Netns,
    /// The running cluster at --coordinator
    Cluster,
}

/// Replay a trace over real sockets under one or more policies
///
/// Exits with 1 if a coflow did not complete, unless its deadline was refused. Its row is written all the same.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  convoy replay 200-0.9-FB-UPWS.txt --policy ostb,fair \
                  --link 250Mbit --stretch 4 --out results"
)]
pub(crate) struct Args {
    /// A trace in the Coflow-Benchmark, Sincronia or CSV format
    trace: PathBuf,
    /// Any of ostb, informed, forecast, tcp, fair, fifo, aalo, nc-drf, ps-p, drf, sebf, sincronia,
    /// utopia [default: ostb, or the running cluster's]
    #[arg(long, value_delimiter = ',', value_name = "P[,P...]")]
    policy: Vec<Policy>,
    /// Where the daemons run
    #[arg(long, value_enum, ignore_case = true, default_value = "loopback")]
    net: NetName,
    /// Multiply arrival times by this
    #[arg(long, default_value_t = 1.0, value_name = "X")]
    stretch: f64,
    #[command(flatten)]
    racks: RackArgs,
    #[command(flatten)]
    terms: TermArgs,
    /// How often to run each policy
    #[arg(
        long,
        default_value_t = 1,
        value_name = "N",
        value_parser = clap::value_parser!(u64).range(1..=1000)
    )]
    repeats: u64,
    #[command(flatten)]
    settings: SettingsArgs,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    own: OwnCluster,
}

#[derive(Default, PartialEq, clap::Args)]
#[command(next_help_heading = "Options for loopback and netns")]
struct OwnCluster {
    /// Every host's line rate [default: 1Gbit]
    #[arg(long, value_name = "RATE")]
    link: Option<Rate>,
    /// The share of the line rate that is handed out [default: 0.92]
    #[arg(long, value_name = "SHARE")]
    utilization: Option<f64>,
    /// How often daemons report and rates are computed [default: 10ms]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    sync: Option<Duration>,
    /// TCP congestion control for data [default: cubic, where the kernel allows it]
    #[arg(long, value_name = "NAME", ignore_case = true, value_parser = ["cubic", "bbr", "reno"])]
    congestion: Option<String>,
    /// How long a packet may wait at a netns link [default: 10ms]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    queue: Option<Duration>,
}

impl OwnCluster {
    fn describe(&self, net: Net) -> anyhow::Result<Fresh> {
        let link = self.link.unwrap_or(DEFAULT_LINK);
        let mut fresh = Fresh::new(std::env::current_exe()?, net, link);
        fresh.utilization = self.utilization.unwrap_or(fresh.utilization);
        fresh.sync = self.sync.unwrap_or(fresh.sync);
        fresh.congestion = self.congestion.as_deref().map(str::to_lowercase);
        Ok(fresh)
    }
}

impl Args {
    pub(super) fn run(self, connect: &Connect) -> anyhow::Result<()> {
        let mut trace = read_trace(&self.trace, self.stretch)?;
        self.racks.apply(&mut trace)?;
        self.terms
            .apply(&mut trace, self.own.link.unwrap_or(DEFAULT_LINK))?;
        process::block_on(async {
            let mut replay = Replay::new(self.venue(connect).await?, &self.policy);
            replay.repeats = self.repeats;
            replay.settings = self.settings.change();
            self.output.replay(&replay, &trace).await?;
            Ok(())
        })
    }

    async fn venue(&self, connect: &Connect) -> anyhow::Result<Venue> {
        let net = match self.net {
            NetName::Netns => Net::Emulated {
                queue: self.own.queue.unwrap_or(DEFAULT_QUEUE),
            },
            NetName::Loopback if self.own.queue.is_some() => {
                return Err(bad_input(
                    "loopback has no queues; --queue needs --net netns",
                ));
            }
            NetName::Loopback => Net::Loopback,
            NetName::Cluster => {
                if self.own != OwnCluster::default() {
                    tracing::warn!(
                        "a running cluster keeps its own --link, --utilization, --sync, \
                         --congestion and --queue"
                    );
                }
                return Ok(Venue::Running(connect.client().await?));
            }
        };
        Ok(Venue::Fresh(self.own.describe(net)?))
    }
}
