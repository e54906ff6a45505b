//! Coflow traces, a fluid simulator and experiment reports.

mod error;
mod fluid;
mod results;
mod simulation;
mod summary;
mod trace;
mod transfer;

pub use error::Error;
pub use results::{Outcome, Results, Run, Source, Status};
pub use simulation::Simulation;
pub use summary::{BinSummary, Normalized, Spread, Summary};
pub use trace::{Bin, BinShare, Coflow, Fit, Format, Info, Trace, Workload};
