//! An assignment, seen worker by worker.

use std::collections::BTreeMap;

use convoy_placement::{Assignment, Job, Seat};

#[derive(Default)]
pub(super) struct Worker {
    /// In the order of the job's file.
    pub(super) tasks: Vec<String>,
    /// In cores.
    pub(super) load: f64,
    /// In MB.
    pub(super) memory: f64,
    pub(super) resources: BTreeMap<String, f64>,
}

pub(super) fn by_seat<'a>(job: &Job, assignment: &'a Assignment) -> BTreeMap<&'a Seat, Worker> {
    let mut workers = BTreeMap::<&Seat, Worker>::new();
    for (task, operator) in job.tasks() {
        if let Some(seat) = assignment.get(&task) {
            let worker = workers.entry(seat).or_default();
            worker.tasks.push(task);
            worker.load += operator.load;
            worker.memory += operator.memory.unwrap_or(0.0);
            for (name, amount) in &operator.resources {
                *worker.resources.entry(name.clone()).or_default() += amount;
            }
        }
    }
    workers
}
