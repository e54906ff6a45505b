//! `convoy trace generate`.

use convoy_scheduler::Rate;
use convoy_simulator::Workload;

use super::destination::Destination;
use crate::simulate::failure;

/// Make a seeded trace shaped like the Facebook one
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  convoy trace generate --hosts 16 --load 0.8 --seed 7 --out trace.txt"
)]
pub(super) struct Args {
    /// Number of hosts
    #[arg(long, default_value_t = Workload::default().hosts, value_name = "N")]
    hosts: usize,
    /// Number of coflows
    #[arg(long, default_value_t = Workload::default().coflows, value_name = "N")]
    coflows: usize,
    /// Share of the links' capacity that the coflows ask for
    #[arg(long, default_value_t = Workload::default().load)]
    load: f64,
    /// The rate of every host's link
    #[arg(long, default_value = "1Gbit", value_name = "RATE")]
    link: Rate,
    /// How unequal a coflow's senders are, from 0 to 3: the sigma of a log-normal
    #[arg(long, default_value_t = Workload::default().skew)]
    skew: f64,
    /// Make each coflow a run of one of so many named jobs, up to a third larger or smaller than
    /// that job's usual size
    #[arg(long, value_name = "N")]
    jobs: Option<usize>,
    /// The same seed gives the same trace
    #[arg(long, default_value_t = Workload::default().seed)]
    seed: u64,
    #[command(flatten)]
    destination: Destination,
}

impl Args {
    pub(super) fn run(self) -> anyhow::Result<()> {
        let workload = Workload {
            hosts: self.hosts,
            coflows: self.coflows,
            load: self.load,
            link: self.link,
            skew: self.skew,
            seed: self.seed,
        };
        let trace = match self.jobs {
            Some(jobs) => workload.generate_recurring(jobs),
            None => workload.generate(),
        };
        self.destination.write(&trace.map_err(failure)?)
    }
}
