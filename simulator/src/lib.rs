//! Coflow traces, a fluid simulator and experiment reports.

mod bench;
mod error;
mod fluid;
mod page;
mod plot;
mod report;
mod results;
mod simulation;
mod summary;
mod sweep;
mod trace;
mod transfer;

pub use bench::SchedulingLoad;
pub use error::Error;
pub use report::Report;
pub use results::{Outcome, Results, Run, Source, Status};
pub use simulation::Simulation;
pub use summary::{BinSummary, Normalized, Spread, Summary};
pub use sweep::{Sweep, SweepPoint, SweepResults};
pub use trace::{Bin, BinShare, Coflow, Fit, Format, Info, Trace, Workload};
