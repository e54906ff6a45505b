//! The commands that carry real data.

mod copies;
mod cp;
mod forward;
mod hosts;
mod local;
mod location;
mod manifest;
mod notes;
mod pipe;
mod record;
mod run;

use crate::{connect::Connect, process};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    Cp(cp::Args),
    Send(pipe::Send),
    Receive(pipe::Receive),
    Forward(forward::Args),
    Run(run::Args),
    Record(record::Args),
}

impl Command {
    pub(crate) fn run(self, connect: &Connect) -> anyhow::Result<()> {
        match self {
            Self::Cp(args) => process::block_on(args.run(connect)),
            Self::Send(args) => process::block_on(args.run(connect)),
            Self::Receive(args) => process::block_on(args.run(connect)),
            Self::Forward(args) => process::block_on(args.run(connect)),
            Self::Run(args) if args.direct => args.run_direct(connect),
            Self::Run(args) => process::block_on(args.run(connect)),
            Self::Record(args) => process::block_on(args.run(connect)),
        }
    }
}
