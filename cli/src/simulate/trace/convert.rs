//! `convoy trace convert`.

use std::path::PathBuf;

use convoy_simulator::Trace;

use super::destination::Destination;
use crate::simulate::failure;

/// Write a trace in another format
#[derive(clap::Args)]
#[command(after_help = "Example:\n  convoy trace convert trace.txt --out trace.csv")]
pub(super) struct Args {
    trace: PathBuf,
    #[command(flatten)]
    destination: Destination,
}

impl Args {
    pub(super) fn run(self) -> anyhow::Result<()> {
        let trace = Trace::read(&self.trace).map_err(failure)?;
        self.destination.write(&trace)
    }
}
