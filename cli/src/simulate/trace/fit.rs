//! `convoy trace fit`.

use std::{path::PathBuf, time::Duration};

use convoy_scheduler::Rate;
use convoy_simulator::{Fit, Trace, Workload};

use super::destination::Destination;
use crate::simulate::failure;

/// Fold and scale a trace onto a number of hosts, a load and a duration
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  convoy trace fit trace.txt --hosts 8 --load 0.6 --duration 30s \
                  --out small.txt"
)]
pub(super) struct Args {
    trace: PathBuf,
    /// Number of hosts
    #[arg(long, value_name = "N")]
    hosts: usize,
    /// Share of the links' capacity that the coflows ask for
    #[arg(long, default_value_t = Workload::default().load)]
    load: f64,
    /// Time from the first arrival to the last
    #[arg(
        long,
        default_value = "60s",
        value_name = "TIME",
        value_parser = humantime::parse_duration
    )]
    duration: Duration,
    /// Capacity of every port
    #[arg(long, default_value = "1Gbit", value_name = "RATE")]
    link: Rate,
    #[command(flatten)]
    destination: Destination,
}

impl Args {
    pub(super) fn run(self) -> anyhow::Result<()> {
        let fit = Fit {
            hosts: self.hosts,
            link: self.link,
            load: self.load,
            duration: self.duration,
        };
        let trace = Trace::read(&self.trace).map_err(failure)?;
        let fitted = trace.fit(&fit).map_err(failure)?;
        self.destination.write(&fitted)
    }
}
