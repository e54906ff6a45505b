//! Each worker's state, kept until the coordinator has its exit on disk.

use std::collections::BTreeMap;

use convoy_proto::v1::{WorkerUpdate, worker_order::Step};
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use super::tail::Tail;

#[derive(Default)]
pub(super) struct Table {
    workers: Mutex<BTreeMap<u64, Worker>>,
    /// Notified of an update that should not wait for more.
    urgent: Notify,
}

struct Worker {
    /// Dropping this kills the worker.
    step: watch::Sender<Step>,
    /// All but its output.
    update: WorkerUpdate,
    output: Tail,
    unsent: bool,
}

impl Table {
    pub(super) fn is_empty(&self) -> bool {
        self.workers.lock().is_empty()
    }

    /// Adds a worker, and returns the steps that it will be ordered to take.
    pub(super) fn insert(&self, id: u64, output_limit: usize) -> watch::Receiver<Step> {
        let (step, steps) = watch::channel(Step::Start);
        let worker = Worker {
            step,
            update: empty_update(id),
            output: Tail::new(output_limit),
            unsent: false,
        };
        self.workers.lock().insert(id, worker);
        self.urgent.notify_one();
        steps
    }

    pub(super) fn remove(&self, id: u64) {
        self.workers.lock().remove(&id);
    }

    /// Orders a worker on to `step`, unless it is past that.
    pub(super) fn advance(&self, id: u64, step: Step) {
        self.change(id, |worker| {
            worker
                .step
                .send_modify(|current| *current = step.max(*current));
        });
    }

    pub(super) fn set_pid(&self, id: u64, pid: Option<u32>) {
        self.change(id, |worker| worker.update.pid = pid);
    }

    pub(super) fn add_output(&self, id: u64, text: &str) {
        self.change(id, |worker| worker.output.push(text));
    }

    pub(super) fn set_report(&self, id: u64, report: &str) {
        self.change(id, |worker| worker.update.report = report.to_owned());
        self.urgent.notify_one();
    }

    pub(super) fn set_exit(&self, id: u64, description: String, code: Option<i32>) {
        self.change(id, |worker| {
            worker.update.exit = description;
            worker.update.exit_code = code;
        });
        self.urgent.notify_one();
    }

    fn change(&self, id: u64, change: impl FnOnce(&mut Worker)) {
        if let Some(worker) = self.workers.lock().get_mut(&id) {
            change(worker);
            worker.unsent = true;
        }
    }

    /// Waits for an update that should be sent at once.
    pub(super) async fn urgent_update(&self) {
        self.urgent.notified().await;
    }

    /// Marks everything as unsent, and returns an empty update for each worker.
    pub(super) fn resend_all(&self) -> Vec<WorkerUpdate> {
        let mut updates = Vec::new();
        for (&id, worker) in self.workers.lock().iter_mut() {
            worker.unsent = true;
            worker.output.rewind();
            updates.push(empty_update(id));
        }
        self.urgent.notify_one();
        updates
    }

    /// The workers that have changed since their last update.
    pub(super) fn unsent(&self) -> Vec<u64> {
        let workers = self.workers.lock();
        let unsent = workers.iter().filter(|(_, worker)| worker.unsent);
        unsent.map(|(&id, _)| id).collect()
    }

    /// A worker's update, which counts as sent from now on.
    pub(super) fn take_update(&self, id: u64) -> Option<WorkerUpdate> {
        let mut workers = self.workers.lock();
        let worker = workers.get_mut(&id)?;
        let update = WorkerUpdate {
            output: worker.output.take_unsent(),
            output_end: worker.output.end(),
            ..worker.update.clone()
        };
        // The last report holds the final counts, so it stays for a coordinator that restarts.
        if update.exit.is_empty() {
            worker.update.report.clear();
        }
        worker.unsent = false;
        Some(update)
    }
}

fn empty_update(id: u64) -> WorkerUpdate {
    WorkerUpdate {
        id,
        ..WorkerUpdate::default()
    }
}
