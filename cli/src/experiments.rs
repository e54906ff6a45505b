//! Commands that start clusters of their own and measure them.

mod bench;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    Bench(bench::Bench),
}

impl Command {
    pub(crate) fn run(self, _connect: &crate::connect::Connect) -> anyhow::Result<()> {
        match self {
            Self::Bench(bench) => bench.run(),
        }
    }
}
