//! `convoy sim`.

use std::{path::PathBuf, time::Duration};

use convoy_scheduler::{Policy, Rate};
use convoy_simulator::Simulation;

use super::{RackArgs, SettingsArgs, TermArgs, failure, make_folder, print_results, read_trace};

/// Simulate a trace under one or more policies
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  convoy sim FB2010-1Hr-150-0.txt --policy ostb,forecast,sebf \
                  --out results"
)]
pub(crate) struct Args {
    /// A trace in the Coflow-Benchmark, Sincronia or CSV format
    trace: PathBuf,
    /// Any of ostb, informed, forecast, fair, fifo, aalo, nc-drf, ps-p, drf, sebf, sincronia,
    /// utopia, forecast-mean
    #[arg(
        long,
        default_value = "ostb",
        value_delimiter = ',',
        value_name = "P[,P...]"
    )]
    policy: Vec<Policy>,
    /// Capacity of every host's link, each way
    #[arg(long, default_value = "1Gbit", value_name = "RATE")]
    link: Rate,
    #[command(flatten)]
    racks: RackArgs,
    #[command(flatten)]
    terms: TermArgs,
    /// Multiply arrival times by this
    #[arg(long, default_value_t = 1.0, value_name = "X")]
    stretch: f64,
    /// Reallocate once for flows that end within this share of a wide coflow's time alone; 0 is
    /// exact and slow
    #[arg(long, default_value_t = Simulation::default().batch, value_name = "SHARE")]
    batch: f64,
    /// How often the policy learns the bytes sent; 0 for no delay
    #[arg(
        long,
        default_value = "10ms",
        value_name = "TIME",
        value_parser = humantime::parse_duration
    )]
    sync: Duration,
    #[command(flatten)]
    settings: SettingsArgs,
    /// Folder for cct.csv and run.json
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

impl Args {
    pub(super) fn run(self) -> anyhow::Result<()> {
        let mut trace = read_trace(&self.trace, self.stretch)?;
        self.racks.apply(&mut trace)?;
        self.terms.apply(&mut trace, self.link)?;
        let policies = &self.policy;
        let mut simulation = Simulation {
            link: self.link,
            sync: self.sync,
            batch: self.batch,
            ..Simulation::default()
        };
        self.settings.apply(&mut simulation.settings);
        simulation.check(policies).map_err(failure)?;
        if let Some(out) = &self.out {
            make_folder(out)?;
        }
        let results = simulation.run(&trace, policies).map_err(failure)?;
        if let Some(out) = &self.out {
            results.write(out).map_err(failure)?;
        }
        print_results(&results, self.json)
    }
}
