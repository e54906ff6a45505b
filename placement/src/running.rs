//! What passes between a coordinator and the workers of a running job: plans out, reports back.

mod monitor;
mod pairs;
mod plan;
mod wiring;
mod word_count;

#[doc(hidden)]
pub use self::word_count::{Checkpoint, Launch, Saved, WordCount, WordCountReport};
pub use self::{
    monitor::{Counts, MonitoringLog, REPORT_PREFIX, Report, is_drained},
    plan::{
        Flows, MAX_LINKS, MAX_RUNNING_PAIRS, MAX_THREADS, Peer, Plan, Program, check_runnable,
        plans,
    },
    wiring::{Lane, TaskPlan, Wiring},
};
