//! `convoy trace`.

mod convert;
mod destination;
mod fit;
mod generate;
mod info;

/// Inspect, generate, convert and fit traces
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  convoy trace generate --hosts 16 --coflows 200 --out trace.txt"
)]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    Info(info::Args),
    Generate(generate::Args),
    Convert(convert::Args),
    Fit(fit::Args),
}

impl Args {
    pub(super) fn run(self) -> anyhow::Result<()> {
        match self.command {
            Command::Info(args) => args.run(),
            Command::Generate(args) => args.run(),
            Command::Convert(args) => args.run(),
            Command::Fit(args) => args.run(),
        }
    }
}
