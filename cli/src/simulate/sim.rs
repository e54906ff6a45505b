//! `convoy sim`.

use std::{fs, path::PathBuf, time::Duration};

use convoy_scheduler::{Policy, Rate};
use convoy_simulator::{Simulation, Trace};

use super::{SettingsArgs, failure};
use crate::{exit, output};

/// Simulate a trace under one or more policies
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  convoy sim FB2010-1Hr-150-0.txt --policy ostb,forecast,sebf --out results"
)]
pub(crate) struct Args {
    #[command(flatten)]
    experiment: Experiment,
    /// How often the policy learns the bytes sent; 0 for no delay
    #[arg(long, default_value = "10ms", value_name = "TIME", value_parser = humantime::parse_duration)]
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

/// The flags that `sim` and `sweep` share.
#[derive(clap::Args)]
pub(super) struct Experiment {
    /// A trace in the Coflow-Benchmark, Sincronia or CSV format
    trace: PathBuf,
    /// Any of ostb, forecast, fair, fifo, aalo, nc-drf, ps-p, drf, sebf, sincronia, utopia, forecast-mean
    #[arg(
        long,
        default_value = "ostb",
        value_delimiter = ',',
        value_name = "P[,P...]"
    )]
    pub policy: Vec<Policy>,
    /// Capacity of every port
    #[arg(long, default_value = "1Gbit", value_name = "RATE")]
    link: Rate,
    /// Multiply arrival times by this
    #[arg(long, default_value_t = 1.0, value_name = "X")]
    stretch: f64,
    /// Reallocate once for flows that end within this share of a wide coflow's time alone; 0 is exact and slow
    #[arg(long, default_value_t = Simulation::default().batch, value_name = "SHARE")]
    batch: f64,
}

impl Experiment {
    pub(super) fn load(&self) -> anyhow::Result<(Trace, Simulation)> {
        let mut trace = Trace::read(&self.trace).map_err(failure)?;
        trace.stretch(self.stretch).map_err(failure)?;
        Ok((
            trace,
            Simulation {
                link: self.link,
                batch: self.batch,
                ..Simulation::default()
            },
        ))
    }
}

/// Makes the folder for results before the work, so that the work is not lost to a bad path.
pub(super) fn prepare(out: Option<&PathBuf>) -> anyhow::Result<()> {
    let Some(out) = out else { return Ok(()) };
    fs::create_dir_all(out)
        .map_err(|cause| exit::bad_input(format!("cannot make {}: {cause}", out.display())))
}

impl Args {
    pub(super) fn run(self) -> anyhow::Result<()> {
        let (trace, mut simulation) = self.experiment.load()?;
        simulation.sync = self.sync;
        self.settings.apply(&mut simulation.settings);
        simulation.check(&self.experiment.policy).map_err(failure)?;
        prepare(self.out.as_ref())?;
        let results = simulation
            .run(&trace, &self.experiment.policy)
            .map_err(failure)?;
        if let Some(out) = &self.out {
            results.write(out).map_err(failure)?;
        }
        if self.json {
            output::json(
                &serde_json::json!({ "run": results.run, "policies": results.summaries() }),
            )
        } else {
            output::line(results.summary_table())
        }
    }
}
