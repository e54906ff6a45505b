//! `convoy replay`.

use std::{fs, path::PathBuf, time::Duration};

use anyhow::ensure;
use convoy_scheduler::{Policy, Rate};
use convoy_simulator::{Results, Status, Trace};
use convoy_testbed::{Error, Fresh, Net, Progress, Replay, Venue};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::{
    connect::Connect,
    exit::bad_input,
    output, process,
    simulate::{self, SettingsArgs},
};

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
/// Exits with 1 if a coflow did not complete. Its row is written all the same.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  convoy replay 200-0.9-FB-UPWS.txt --policy ostb,fair --link 250Mbit --stretch 4 --out results"
)]
pub(crate) struct Args {
    /// A trace in the Coflow-Benchmark, Sincronia or CSV format
    trace: PathBuf,
    /// Any of ostb, forecast, tcp, fair, fifo, aalo, nc-drf, ps-p, drf, sebf, sincronia, utopia [default: ostb, or
    /// the running cluster's]
    #[arg(long, value_delimiter = ',', value_name = "P[,P...]")]
    policy: Vec<Policy>,
    /// Where the daemons run
    #[arg(long, value_enum, ignore_case = true, default_value = "loopback")]
    net: NetName,
    /// Multiply arrival times by this
    #[arg(long, default_value_t = 1.0, value_name = "X")]
    stretch: f64,
    /// How often to run each policy
    #[arg(long, default_value_t = 1, value_name = "N", value_parser = clap::value_parser!(u64).range(1..=1000))]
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
        let mut fresh = Fresh::new(
            std::env::current_exe()?,
            net,
            self.link.unwrap_or(Rate::mbit(1000.0)),
        );
        fresh.utilization = self.utilization.unwrap_or(fresh.utilization);
        fresh.sync = self.sync.unwrap_or(fresh.sync);
        fresh.congestion = self.congestion.as_deref().map(str::to_lowercase);
        Ok(fresh)
    }
}

impl Args {
    pub(super) fn run(self, connect: &Connect) -> anyhow::Result<()> {
        let mut trace = Trace::read(&self.trace).map_err(simulate::failure)?;
        trace.stretch(self.stretch).map_err(simulate::failure)?;
        process::block_on(async {
            let mut replay = Replay::new(self.venue(connect).await?, &self.policy);
            replay.repeats = self.repeats;
            replay.settings = self.settings.change();
            self.output.replay(&replay, &trace).await.map(drop)
        })
    }

    async fn venue(&self, connect: &Connect) -> anyhow::Result<Venue> {
        let net = match self.net {
            NetName::Netns => Net::Emulated {
                queue: self.own.queue.unwrap_or(Duration::from_millis(10)),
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
                        "a running cluster keeps its own --link, --utilization, --sync, --congestion and --queue"
                    );
                }
                return Ok(Venue::Running(connect.client().await?));
            }
        };
        Ok(Venue::Fresh(self.own.describe(net)?))
    }
}

/// The flags that `replay` and `demo` share.
#[derive(clap::Args)]
pub(super) struct Output {
    /// Folder for cct.csv and run.json
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Print one JSON document
    #[arg(long)]
    pub(super) json: bool,
}

impl Output {
    /// Replays, then prints and writes what came of it. Fails unless every coflow completed.
    pub(super) async fn replay(&self, replay: &Replay, trace: &Trace) -> anyhow::Result<Results> {
        if let Some(out) = &self.out {
            fs::create_dir_all(out)
                .map_err(|cause| bad_input(format!("cannot make {}: {cause}", out.display())))?;
        }
        let stop = process::stop_signal()?;
        let results = {
            let style =
                ProgressStyle::with_template("{msg} {wide_bar} {pos}/{len} coflows, {elapsed}")?;
            let bar = ProgressBar::new(trace.coflows().len() as u64)
                .with_style(style)
                .with_finish(ProgressFinish::AndClear);
            let progress = |Progress {
                                policy,
                                repeat,
                                ended,
                                ..
                            }| {
                if ended == 0 {
                    let turn = if replay.repeats > 1 {
                        format!(" {repeat}/{}", replay.repeats)
                    } else {
                        String::new()
                    };
                    bar.set_message(format!("{policy}{turn}"));
                    bar.enable_steady_tick(Duration::from_millis(500));
                }
                bar.set_position(ended as u64);
            };
            replay.run(trace, &stop, progress).await.map_err(failure)?
        };
        let written = self.out.as_ref().map(|out| results.write(out)).transpose();
        if self.json {
            output::json(
                &serde_json::json!({ "run": results.run, "policies": results.summaries() }),
            )?;
        } else {
            output::line(results.summary_table())?;
        }
        written?;
        ensure!(!stop.is_cancelled(), "interrupted");
        let unfinished = results
            .rows
            .iter()
            .filter(|row| row.status != Status::Completed)
            .count();
        ensure!(
            unfinished == 0,
            "{unfinished} of {} coflows did not complete",
            results.rows.len()
        );
        Ok(results)
    }
}

pub(super) fn failure(error: Error) -> anyhow::Error {
    match error {
        Error::Invalid(_) => bad_input(error),
        Error::Client(error) => error.into(),
        _ => error.into(),
    }
}
