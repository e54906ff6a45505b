//! `convoy sim`.

use std::{path::PathBuf, time::Duration};

use super::{SettingsArgs, experiment::Experiment, failure, make_folder, print_results};

/// Simulate a trace under one or more policies
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  convoy sim FB2010-1Hr-150-0.txt --policy ostb,forecast,sebf \
                  --out results"
)]
pub(crate) struct Args {
    #[command(flatten)]
    experiment: Experiment,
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
        let trace = self.experiment.read_trace()?;
        let policies = &self.experiment.policy;
        let mut simulation = self.experiment.simulation();
        simulation.sync = self.sync;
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
