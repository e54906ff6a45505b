//! The flags that `sim` and `sweep` share.

use std::path::PathBuf;

use convoy_scheduler::{Policy, Rate};
use convoy_simulator::{Simulation, Trace};

use super::{RackArgs, TermArgs};

/// A trace, its links and the policies to try.
#[derive(clap::Args)]
pub(super) struct Experiment {
    /// A trace in the Coflow-Benchmark, Sincronia or CSV format
    trace: PathBuf,
    /// Any of ostb, informed, forecast, fair, fifo, aalo, nc-drf, ps-p, drf, sebf, sincronia,
    /// utopia, forecast-mean
    #[arg(
        long,
        default_value = "ostb",
        value_delimiter = ',',
        value_name = "P[,P...]"
    )]
    pub policy: Vec<Policy>,
    /// Capacity of every host's ports
    #[arg(long, default_value = "1Gbit", value_name = "RATE")]
    link: Rate,
    #[command(flatten)]
    racks: RackArgs,
    #[command(flatten)]
    terms: TermArgs,
    /// Multiply arrival times by this
    #[arg(long, default_value_t = 1.0, value_name = "X")]
    stretch: f64,
    /// Reallocate once for flows that end within this share of a wide coflow's time alone; 0 is
    /// exact and slow
    #[arg(long, default_value_t = Simulation::default().batch, value_name = "SHARE")]
    batch: f64,
}

impl Experiment {
    pub(super) fn read_trace(&self) -> anyhow::Result<Trace> {
        let mut trace = super::read_trace(&self.trace, self.stretch)?;
        self.racks.apply(&mut trace)?;
        self.terms.apply(&mut trace, self.link)?;
        Ok(trace)
    }

    pub(super) fn simulation(&self) -> Simulation {
        Simulation {
            link: self.link,
            batch: self.batch,
            ..Simulation::default()
        }
    }
}
