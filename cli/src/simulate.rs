//! The commands that work on traces and results, with no cluster.

mod racks;
mod report;
mod settings;
mod sim;
mod sweep;
mod terms;
mod trace;

use std::{fs, io, path::Path};

use convoy_simulator::{Error, Results, Trace};
use serde_json::json;

pub(crate) use self::{racks::RackArgs, settings::SettingsArgs, terms::TermArgs};
use crate::{exit, output};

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

/// Reads a trace, and multiplies its arrival times by `stretch`.
pub(crate) fn read_trace(path: &Path, stretch: f64) -> anyhow::Result<Trace> {
    let mut trace = Trace::read(path).map_err(failure)?;
    trace.stretch(stretch).map_err(failure)?;
    Ok(trace)
}

/// Makes the folder for results before the work, so that the work is not lost to a bad path.
pub(crate) fn make_folder(path: &Path) -> anyhow::Result<()> {
    fs::create_dir_all(path).map_err(|cause| cannot_make(path, &cause))
}

fn cannot_make(path: &Path, cause: &io::Error) -> anyhow::Error {
    exit::bad_input(format!("cannot make {}: {cause}", path.display()))
}

/// Prints each policy's summary, of a simulation or of a replay.
pub(crate) fn print_results(results: &Results, as_json: bool) -> anyhow::Result<()> {
    if as_json {
        output::json(&json!({ "run": results.run, "policies": results.summaries() }))
    } else {
        output::line(results.summary_table())
    }
}
