//! Commands that start clusters of their own and measure them.

mod bench;
mod demo;
mod output;
mod replay;

use convoy_testbed::Error;

use crate::{connect::Connect, exit::bad_input};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    Demo(demo::Args),
    Replay(Box<replay::Args>),
    Bench(bench::Args),
}

impl Command {
    pub(crate) fn run(self, connect: &Connect) -> anyhow::Result<()> {
        match self {
            Self::Demo(args) => args.run(),
            Self::Replay(args) => args.run(connect),
            Self::Bench(args) => args.run(),
        }
    }
}

/// Gives an error of the testbed its exit code.
fn failure(error: Error) -> anyhow::Error {
    match error {
        Error::Invalid(_) => bad_input(error),
        Error::Client(error) => error.into(),
        _ => error.into(),
    }
}
