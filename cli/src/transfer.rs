//! The commands that carry real data.

mod cp;
mod location;
mod manifest;

use crate::{connect::Connect, process};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    Cp(cp::Args),
}

impl Command {
    pub(crate) fn run(self, connect: &Connect) -> anyhow::Result<()> {
        process::block_on(async {
            match self {
                Self::Cp(args) => args.run(connect).await,
            }
        })
    }
}
