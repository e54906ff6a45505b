//! The `convoy` binary: argument parsing and printing.

mod exit;
mod output;
mod place;
mod simulate;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Makes a cluster's group transfers finish sooner.
#[derive(Parser)]
#[command(name = "convoy", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Simulate(simulate::Command),
    #[command(flatten)]
    Place(place::Command),
}

fn main() -> ExitCode {
    exit::code(match Cli::parse().command {
        Command::Simulate(command) => command.run(),
        Command::Place(command) => command.run(),
    })
}
