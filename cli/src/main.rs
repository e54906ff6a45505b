//! The `convoy` binary: argument parsing and printing.

mod coflows;
mod config_file;
mod connect;
mod exit;
mod experiments;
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

fn main() -> ExitCode {
    exit::code(config_file::parse().and_then(run))
}

fn run(
    Cli {
        logging,
        connect,
        command,
    }: Cli,
) -> anyhow::Result<()> {
    logging.start(matches!(command, Command::Serve(_)));
    match command {
        Command::Serve(command) => command.run(&connect),
        Command::Coflows(command) => command.run(&connect),
        Command::Transfer(command) => command.run(&connect),
        Command::Experiments(command) => command.run(&connect),
        Command::Simulate(command) => command.run(),
        Command::Place(command) => command.run(&connect),
        Command::Jobs(command) => command.run(&connect),
        Command::Operate(command) => command.run(&connect),
    }
}
