//! Coflow traces, a fluid simulator and experiment reports.
//!
//! A [`Simulation`] runs a [`Trace`] under some policies (`fluid.rs`) and gives [`Results`], as a
//! live replay does too. A [`Summary`] condenses one policy's results, a [`Report`] compares runs,
//! and a [`Sweep`] simulates every combination of some settings.

mod bench;
mod bound;
mod error;
mod fluid;
mod page;
mod plot;
mod report;
mod results;
mod sample;
mod simulation;
mod summary;
mod sweep;
mod trace;
mod units;

pub use bench::SchedulingLoad;
pub use error::Error;
pub use report::Report;
pub use results::{Outcome, Results, Run, Source, Status};
pub use simulation::Simulation;
pub use summary::{BinSummary, Deadlines, Normalized, Spread, Summary};
#[doc(hidden)]
pub use sweep::Setting;
pub use sweep::{Sweep, SweepPoint, SweepResults};
#[doc(hidden)]
pub use trace::Terms;
pub use trace::{Bin, BinShare, Coflow, Fit, Format, Info, Rack, Trace, Workload};
