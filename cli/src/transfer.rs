//! The commands that carry real data.

mod copies;
mod cp;
mod forward;
mod hosts;
mod location;
mod manifest;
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
        process::block_on(async {
            match self {
                Self::Cp(args) => args.run(connect).await,
                Self::Send(args) => args.run(connect).await,
                Self::Receive(args) => args.run(connect).await,
                Self::Forward(args) => args.run(connect).await,
                Self::Run(args) => args.run(connect).await,
                Self::Record(args) => args.run(connect).await,
            }
        })
    }
}
