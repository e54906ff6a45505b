//! The commands that work on traces and results, with no cluster.

mod report;
mod settings;
mod sim;
mod sweep;
mod trace;

use convoy_simulator::Error;
pub(crate) use settings::SettingsArgs;

use crate::exit;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    Sim(sim::Args),
    Sweep(sweep::Args),
    Report(report::Args),
    Trace(trace::Args),
}

impl Command {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Sim(args) => args.run(),
            Self::Sweep(args) => args.run(),
            Self::Report(args) => args.run(),
            Self::Trace(args) => args.run(),
        }
    }
}

/// Gives an error of the simulator crate its exit code.
pub(crate) fn failure(error: Error) -> anyhow::Error {
    match error {
        Error::Input(_) => exit::bad_input(error),
        _ => error.into(),
    }
}
