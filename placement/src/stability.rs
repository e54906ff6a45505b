//! Damage spreading: at which host counts does a small change of conditions stay small?

mod analysis;
mod minmin;
mod plot;
mod runs;
mod study;
mod workflow;

pub use analysis::{Count, Report, State, analyse};
pub use runs::{Run, read_runs};
pub use study::Study;
pub use workflow::Workflow;
