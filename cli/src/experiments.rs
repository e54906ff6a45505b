//! Commands that start clusters of their own and measure them.

mod bench;
mod demo;
mod replay;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    Demo(demo::Args),
    Replay(Box<replay::Args>),
    Bench(bench::Bench),
}

impl Command {
    pub(crate) fn run(self, connect: &crate::connect::Connect) -> anyhow::Result<()> {
        match self {
            Self::Demo(args) => args.run(),
            Self::Replay(args) => args.run(connect),
            Self::Bench(bench) => bench.run(),
        }
    }
}
