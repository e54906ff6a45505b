//! Damage spreading: at which host counts does a small change of conditions stay small?

mod analysis;
mod minmin;
mod plot;
mod workflow;

pub use analysis::{Count, Report, Run, State, analyse, read_runs};
pub use minmin::Study;
pub use workflow::Workflow;
