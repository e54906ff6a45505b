//! All that the coordinator knows of one job.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
};

use convoy_placement::{Assignment, Measurements};
use convoy_scheduler::Timestamp;

use super::{
    Context, JobChange, JobId, JobProgress, JobSpec, Phase, StoredJob, Tuples, Worker, WorkerId,
};
use crate::coordinator::Effect;

/// How many of a job's latest events are kept.
const EVENTS: usize = 50;
/// How much of a line from a worker is quoted in a reason or an event.
pub(super) const QUOTED_BYTES: usize = 300;
/// Roughly the memory that each task, stream and worker of a job takes.
const BYTES_PER_PART: usize = 300;

pub struct JobRecord {
    pub id: JobId,
    pub spec: Arc<JobSpec>,
    pub progress: JobProgress,
    /// In the order that they started.
    pub workers: BTreeMap<WorkerId, Worker>,
    /// Of the latest generation.
    pub assignment: Assignment,
    /// A batch's tasks that have yet to start, by the index of their operator.
    pub(super) queue: BTreeMap<usize, VecDeque<usize>>,
    /// How many workers a batch has started on each host.
    pub(super) started_on: BTreeMap<String, usize>,
    /// For each of a batch's operators that has any, those that it shares no host with.
    pub(super) shunned: BTreeMap<String, BTreeSet<String>>,
}

/// How the first worker to fail did so.
pub(super) struct WorkerFailure {
    pub(super) at: Timestamp,
    pub(super) reason: String,
}

impl JobRecord {
    pub(super) fn new(
        StoredJob {
            id,
            spec,
            progress,
            workers,
        }: StoredJob,
    ) -> Self {
        let mut assignment = Assignment::new();
        for worker in workers
            .values()
            .filter(|worker| worker.generation == progress.generation)
        {
            assign(worker, &mut assignment);
        }
        let mut job = Self {
            id,
            spec,
            progress,
            workers,
            assignment,
            queue: BTreeMap::new(),
            started_on: BTreeMap::new(),
            shunned: BTreeMap::new(),
        };
        if job.spec.is_batch() && !job.has_ended() {
            job.list_shunned();
            job.fill_queue();
        }
        job
    }

    pub fn has_ended(&self) -> bool {
        self.progress.ended.is_some()
    }

    pub fn queued_tasks(&self) -> usize {
        self.queue.values().map(VecDeque::len).sum()
    }

    /// The workers of the latest generation, in order of index.
    pub fn current_workers(&self) -> impl Iterator<Item = &Worker> {
        self.workers
            .values()
            .filter(|worker| worker.generation == self.progress.generation)
    }

    pub(super) fn all_workers_exited(&self) -> bool {
        self.current_workers().all(|worker| worker.exit.is_some())
    }

    pub(super) fn add_worker(&mut self, id: WorkerId, worker: Worker) {
        assign(&worker, &mut self.assignment);
        self.workers.insert(id, worker);
    }

    /// Has its progress written.
    pub(super) fn save(&self, context: &mut Context) {
        context.write(JobChange::Progress(
            self.id,
            Box::new(self.progress.clone()),
        ));
    }

    /// Adds an event, to be written with the next change of its progress.
    pub(super) fn add_event(&mut self, event: String, now: Timestamp) {
        let events = &mut self.progress.events;
        events.push_back((now - Timestamp(self.progress.submitted), event));
        if events.len() > EVENTS {
            events.pop_front();
        }
    }

    /// Adds an event, logs it, and has it written.
    pub(super) fn announce(&mut self, event: String, context: &mut Context) {
        context.effects.push(Effect::Info(self.id, event.clone()));
        self.add_event(event, context.now);
        self.save(context);
    }

    pub(super) fn first_failure(&self) -> Option<WorkerFailure> {
        let exits = self
            .current_workers()
            .filter_map(|worker| Some((worker, worker.exit.as_ref()?)));
        let failures = exits.filter(|(_, exit)| !exit.lost && exit.code != Some(0));
        let (worker, exit) = failures.min_by_key(|(_, exit)| exit.at)?;

        let task = worker.tasks.first()?;
        let others = if worker.tasks.len() > 1 {
            " and others"
        } else {
            ""
        };
        let mut reason = format!("{task}{others} on host {}: {}", worker.seat.node, exit.text);
        if let Some(line) = worker.output.lines().next_back() {
            let line = &line[..line.floor_char_boundary(QUOTED_BYTES)];
            reason += &format!("; its last line was {line:?}");
        }
        Some(WorkerFailure {
            at: Timestamp(exit.at),
            reason,
        })
    }

    /// The means of the monitoring log, once every worker has reported.
    pub fn measurements(&self) -> Option<Measurements> {
        self.current_workers().next()?;
        let mut measurements = Measurements::default();
        for worker in self.current_workers() {
            if worker.log.is_empty() {
                return None;
            }
            worker.log.add_mean_to(&mut measurements);
        }
        Some(measurements)
    }

    /// Tuples so far, with those of a generation that is still running.
    pub fn tuples(&self) -> Tuples {
        let mut tuples = self.progress.tuples.clone();
        if !matches!(self.progress.phase, Phase::Running | Phase::WindingDown) {
            return tuples;
        }
        // The counts come from workers, which may send anything.
        for worker in self.current_workers() {
            let Some(counts) = &worker.counts else {
                continue;
            };
            tuples.sent = counts
                .sent
                .values()
                .copied()
                .fold(tuples.sent, u64::saturating_add);
            tuples.received = counts
                .taken
                .values()
                .copied()
                .fold(tuples.received, u64::saturating_add);
            for (task, &processed) in worker.tasks.iter().zip(&counts.processed) {
                let total = tuples.by_task.entry(task.clone()).or_default();
                *total = total.saturating_add(processed);
            }
        }
        tuples
    }

    /// Roughly the memory that it takes.
    pub(super) fn bytes(&self) -> usize {
        let command: usize = self
            .spec
            .job
            .command
            .iter()
            .flatten()
            .map(String::len)
            .sum();
        let output: usize = self
            .workers
            .values()
            .map(|worker| worker.output.len())
            .sum();
        let parts = self.spec.job.streams.len() + self.spec.task_count() + self.workers.len();
        command + output + BYTES_PER_PART * parts
    }
}

fn assign(worker: &Worker, assignment: &mut Assignment) {
    for task in &worker.tasks {
        assignment.insert(task.clone(), worker.seat.clone());
    }
}
