//! `convoy trace fit`.

use std::{
    io::{self, Write},
    path::PathBuf,
    time::Duration,
};

use convoy_scheduler::{Rate, Settings};
use convoy_simulator::{Fit, Trace, Workload};

use super::destination::Destination;
use crate::simulate::failure;

/// Fold and scale a trace onto a number of hosts, a load and a duration
///
/// It says by how much it scaled the sizes, and which --first-threshold matches that.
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
    /// The rate of every host's link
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
        self.destination.write(&fitted)?;
        // Not on stdout, which may have the trace.
        let _ = writeln!(io::stderr(), "{}", describe_scale(&trace, &fitted));
        Ok(())
    }
}

/// With thresholds that are not scaled too, all coflows may stay in one queue.
fn describe_scale(trace: &Trace, fitted: &Trace) -> String {
    let factor = fitted.volume() / trace.volume();
    let usual = Settings::default().first_threshold;
    let matching = three_digits(usual.0 as f64 * factor).max(1.0);
    let threshold = match matching {
        1e6.. => format!("{}MB", matching / 1e6),
        1e3.. => format!("{}kB", matching / 1e3),
        _ => matching.round().to_string(),
    };
    format!(
        "Sizes were scaled by {}. For ostb and aalo, --first-threshold {threshold} matches {usual} \
         on the original.",
        three_digits(factor)
    )
}

fn three_digits(number: f64) -> f64 {
    format!("{number:.2e}").parse().unwrap_or(number)
}
