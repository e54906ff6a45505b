//! The `convoy` binary: argument parsing and printing.

mod coflows;
mod config_file;
mod connect;
mod exit;
mod experiments;
mod help;
mod jobs;
mod operate;
mod output;
mod place;
mod process;
mod serve;
mod simulate;
mod transfer;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Makes a cluster's group transfers finish sooner.
#[derive(Parser)]
#[command(name = "convoy", version)]
struct Cli {
    #[command(flatten)]
    logging: process::Logging,
    #[command(flatten)]
    connect: connect::Connect,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Serve(serve::Command),
    #[command(flatten)]
    Coflows(coflows::Command),
    #[command(flatten)]
    Transfer(transfer::Command),
    #[command(flatten)]
    Experiments(experiments::Command),
    #[command(flatten)]
    Simulate(simulate::Command),
    #[command(flatten)]
    Place(place::Command),
    #[command(flatten)]
    Jobs(jobs::Command),
    #[command(flatten)]
    Operate(operate::Command),
}

impl Command {
    fn run(self, connect: &connect::Connect) -> anyhow::Result<()> {
        match self {
            Self::Serve(command) => command.run(connect),
            Self::Coflows(command) => command.run(connect),
            Self::Transfer(command) => command.run(connect),
            Self::Experiments(command) => command.run(connect),
            Self::Simulate(command) => command.run(),
            Self::Place(command) => command.run(connect),
            Self::Jobs(command) => command.run(connect),
            Self::Operate(command) => command.run(connect),
        }
    }
}

fn main() -> ExitCode {
    let cli = match config_file::parse() {
        Ok(cli) => cli,
        Err(error) => return exit::command(Err(error)),
    };
    let is_server = matches!(cli.command, Command::Serve(_));
    let default_filter = if is_server { "info" } else { "warn" };
    if let Err(error) = cli.logging.start(default_filter) {
        return exit::command(Err(error));
    }
    let outcome = cli.command.run(&cli.connect);
    if is_server {
        exit::server(outcome)
    } else {
        exit::command(outcome)
    }
}
