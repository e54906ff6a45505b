//! `convoy sweep`.

use std::{path::PathBuf, time::Duration};

use convoy_scheduler::Alpha;
use convoy_simulator::Sweep;

use super::{experiment::Experiment, failure, make_folder, settings::QueueArgs};
use crate::{exit, output};

/// Simulate a trace at every combination of alpha, beta, sync interval and load
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  convoy sweep trace.txt --alpha 0.1,0.3,0.5,auto --load 0.4,0.8 \
                  --out sweep"
)]
pub(crate) struct Args {
    #[command(flatten)]
    experiment: Experiment,
    /// Values of alpha, or `auto` [default: 0.3]
    #[arg(long, value_delimiter = ',', value_name = "A[,A...]")]
    alpha: Vec<Alpha>,
    /// Values of beta [default: 0.7]
    #[arg(long, value_delimiter = ',', value_name = "B[,B...]")]
    beta: Vec<f64>,
    /// Sync intervals [default: 10ms]
    #[arg(
        long,
        value_delimiter = ',',
        value_name = "T[,T...]",
        value_parser = humantime::parse_duration
    )]
    sync: Vec<Duration>,
    /// Loads, reached by stretching arrivals [default: the trace's own]
    #[arg(
        long,
        value_delimiter = ',',
        value_name = "L[,L...]",
        conflicts_with = "stretch"
    )]
    load: Vec<f64>,
    #[command(flatten)]
    queues: QueueArgs,
    /// Folder for sweep.csv and for sweep.html, which has the plots
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

impl Args {
    pub(super) fn run(self) -> anyhow::Result<()> {
        if self.alpha.is_empty()
            && self.beta.is_empty()
            && self.sync.is_empty()
            && self.load.is_empty()
        {
            return Err(exit::bad_input(
                "nothing to sweep; list values for --alpha, --beta, --sync or --load",
            ));
        }
        let trace = self.experiment.read_trace()?;
        let mut base = self.experiment.simulation();
        self.queues.apply(&mut base.settings);
        if let Some(out) = &self.out {
            make_folder(out)?;
        }
        let sweep = Sweep {
            policies: self.experiment.policy,
            alphas: self.alpha,
            betas: self.beta,
            syncs: self.sync,
            loads: self.load,
        };
        let results = sweep.run(&trace, &base).map_err(failure)?;
        if let Some(out) = &self.out {
            results.write(out).map_err(failure)?;
        }
        if self.json {
            output::json(&results)
        } else {
            output::line(results.text())
        }
    }
}
