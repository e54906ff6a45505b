//! The tasks that `soonest` holds back for a moment.
//!
//! Tasks that share a core all finish late, and tasks that take turns on it finish sooner on
//! average. So one whose host is busy waits in its queue, and is placed afresh when a task ends.
//! Later tasks count it as being on that host, and so go to slower ones if the wait is long.

use std::{collections::BTreeMap, time::Duration};

use convoy_placement::{BatchHost, Chooser, RunQueue};
use convoy_scheduler::Timestamp;

use super::JobRecord;

/// No task is held once its job is this old, since those before it may run for hours.
const LONGEST_HOLD: Duration = Duration::from_secs(1);
/// A host runs this many tasks more than it has cores, which keeps it busy while one starts.
const SPARE_TASKS: f64 = 1.0;
/// Bounds the work of one look at the queues.
const MOST_HELD: usize = 64;

#[derive(Default)]
pub(super) struct Backlog {
    /// By host, the cores that held tasks want.
    wanted: BTreeMap<String, f64>,
    tasks: usize,
}

pub(super) fn may_be_held(job: &JobRecord, now: Timestamp) -> bool {
    job.spec.chooser == Chooser::Soonest && now - Timestamp(job.progress.submitted) < LONGEST_HOLD
}

impl Backlog {
    pub(super) fn is_full(&self) -> bool {
        self.tasks >= MOST_HELD
    }

    pub(super) fn add_to(&self, host: &mut BatchHost) {
        host.running += self.wanted.get(&host.node.name).unwrap_or(&0.0);
    }

    /// Says whether a task of `load` cores is held back from the host, and counts it there either
    /// way.
    pub(super) fn holds(
        &mut self,
        host: &mut BatchHost,
        run_queue: Option<RunQueue>,
        load: f64,
    ) -> bool {
        // Beside other programs' threads, more tasks win a larger share of the cores.
        let others = run_queue.map_or(0.0, |queue| queue.now);
        let is_busy = host.running >= host.window.cores.ceil() + SPARE_TASKS + others;
        let wanted = BatchHost::wanted(1, load);
        host.running += wanted;
        if is_busy {
            *self.wanted.entry(host.node.name.clone()).or_default() += wanted;
            self.tasks += 1;
        }
        is_busy
    }
}
