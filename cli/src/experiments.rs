#[derive(clap::Subcommand)]
pub(crate) enum Command {}

impl Command {
    pub(crate) fn run(self, _connect: &crate::connect::Connect) -> anyhow::Result<()> {
        match self {}
    }
}
