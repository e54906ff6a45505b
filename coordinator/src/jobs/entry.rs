//! One job. The types that serialize are part of the stored format.

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use convoy_placement::{
    Assignment, Chooser, Job, Measurements, Seat, Strategy,
    running::{Counts, MonitoringLog},
};
use convoy_proto::v1::worker_order::Step;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

const EVENTS: usize = 50;
/// Bytes of output kept for a job's workers together, within these bounds for each.
const OUTPUT: usize = 4 << 20;
const WORKER_OUTPUT: (usize, usize) = (256, 64 << 10);

/// What was asked for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Spec {
    pub(super) job: Job,
    pub(super) strategy: Strategy,
    pub(super) chooser: Chooser,
    pub(super) review: Option<Duration>,
    pub(super) threshold: f64,
    pub(super) flat_out: bool,
    pub(super) key: String,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Phase {
    /// No generation of a stream job is running. A batch stays in this phase until it ends.
    #[default]
    Idle,
    Running,
    WindingDown,
    Completed,
    Failed,
    Stopped,
}

/// What has become of a job.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Progress {
    pub(super) submitted: Duration,
    pub(super) ended: Option<Duration>,
    pub(super) phase: Phase,
    pub(super) reason: String,
    pub(super) stopping: bool,
    pub(super) generation: u32,
    pub(super) moves: u32,
    pub(super) coflow: Option<u64>,
    pub(super) reserved: BTreeMap<String, Share>,
    /// Of the generations that are over.
    pub(super) tuples: Tuples,
    pub(super) events: VecDeque<(Duration, String)>,
}

/// A part of one host.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Share {
    pub(super) cores: f64,
    pub(super) workers: usize,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Tuples {
    pub(super) by_task: BTreeMap<String, u64>,
    pub(super) sent: u64,
    pub(super) received: u64,
    pub(super) lost: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Worker {
    pub(super) seat: Seat,
    pub(super) generation: u32,
    pub(super) tasks: Vec<String>,
    /// The cores that it holds, if it is a batch's.
    pub(super) load: f64,
    pub(super) pid: Option<u32>,
    pub(super) exit: Option<Exit>,
    pub(super) output: String,
    pub(super) output_end: u64,
    pub(super) output_limit: usize,
    pub(super) counts: Option<Counts>,
    #[serde(skip)]
    pub(super) step: Step,
    #[serde(skip)]
    pub(super) log: MonitoringLog,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Exit {
    pub(super) at: Duration,
    pub(super) text: String,
    pub(super) code: Option<i32>,
    /// It went with its daemon, through no fault of its own.
    pub(super) lost: bool,
}

pub(super) struct Entry {
    pub(super) spec: Arc<Spec>,
    pub(super) progress: Progress,
    /// By their numbers, which rise.
    pub(super) workers: BTreeMap<u64, Worker>,
    /// Of the latest generation.
    pub(super) assignment: Assignment,
    /// A batch's tasks that have yet to start, by operator.
    pub(super) queue: BTreeMap<usize, VecDeque<usize>>,
    /// How many workers a batch has started on each host.
    pub(super) started: HashMap<String, usize>,
    /// Marked when a worker exits, and when the job is told to stop or ends.
    pub(super) changed: watch::Sender<()>,
}

impl Spec {
    pub(super) fn is_batch(&self) -> bool {
        self.job.streams.is_empty()
    }

    pub(super) fn task_count(&self) -> usize {
        self.job
            .operators
            .iter()
            .map(|operator| operator.tasks)
            .sum()
    }
}

impl Worker {
    /// One of a job's `count` workers.
    pub(super) fn new(seat: Seat, tasks: Vec<String>, generation: u32, count: usize) -> Self {
        Self {
            seat,
            generation,
            tasks,
            load: 0.0,
            pid: None,
            exit: None,
            output: String::new(),
            output_end: 0,
            output_limit: (OUTPUT / count.max(1)).clamp(WORKER_OUTPUT.0, WORKER_OUTPUT.1),
            counts: None,
            step: Step::Start,
            log: MonitoringLog::default(),
        }
    }

    /// Takes the piece of its output that ends at byte `end`.
    pub(super) fn add_output(&mut self, piece: &str, end: u64) {
        if end.checked_sub(piece.len() as u64) != Some(self.output_end) {
            self.output.clear();
        }
        self.output.push_str(piece);
        self.output.drain(
            ..self
                .output
                .ceil_char_boundary(self.output.len().saturating_sub(self.output_limit)),
        );
        self.output_end = end;
    }

    pub(super) fn is_lost(&self) -> bool {
        self.exit.as_ref().is_some_and(|exit| exit.lost)
    }
}

impl Entry {
    pub(super) fn new(spec: Arc<Spec>, progress: Progress, workers: BTreeMap<u64, Worker>) -> Self {
        let mut entry = Self {
            spec,
            progress,
            workers,
            assignment: Assignment::new(),
            queue: BTreeMap::new(),
            started: HashMap::new(),
            changed: watch::Sender::new(()),
        };
        let seats = entry.current().flat_map(|one| {
            one.tasks
                .iter()
                .map(|task| (task.clone(), one.seat.clone()))
        });
        entry.assignment = seats.collect();
        if entry.spec.is_batch() && !entry.has_ended() {
            entry.fill_queue();
        }
        entry
    }

    pub(super) fn has_ended(&self) -> bool {
        self.progress.ended.is_some()
    }

    /// The workers of the latest generation, in order of index.
    pub(super) fn current(&self) -> impl Iterator<Item = &Worker> {
        self.workers
            .values()
            .filter(|worker| worker.generation == self.progress.generation)
    }

    /// How the first of the current workers to fail did so.
    pub(super) fn failure(&self) -> Option<(Duration, String)> {
        let exits = self
            .current()
            .filter_map(|worker| Some((worker, worker.exit.as_ref()?)));
        let failed = exits.filter(|(_, exit)| !exit.lost && exit.code != Some(0));
        let (
            Worker {
                seat,
                tasks,
                output,
                ..
            },
            exit,
        ) = failed.min_by_key(|(_, exit)| exit.at)?;
        let more = if tasks.len() > 1 { " and others" } else { "" };
        let mut text = format!(
            "{}{more} on host {}: {}",
            tasks.first()?,
            seat.node,
            exit.text
        );
        if let Some(line) = output.lines().next_back() {
            text += &format!(
                "; its last line was {:?}",
                &line[..line.floor_char_boundary(300)]
            );
        }
        Some((exit.at, text))
    }

    pub(super) fn note(&mut self, event: String) {
        let events = &mut self.progress.events;
        events.push_back((super::now().saturating_sub(self.progress.submitted), event));
        events.drain(..events.len().saturating_sub(EVENTS));
    }

    /// The means of the monitoring log, once every worker has reported.
    pub(super) fn measurements(&self) -> Option<Measurements> {
        let mut measurements = Measurements::default();
        self.current().next()?;
        for worker in self.current() {
            if worker.log.is_empty() {
                return None;
            }
            worker.log.add_mean_to(&mut measurements);
        }
        Some(measurements)
    }

    /// Tuples so far, with those of a generation that is still running.
    pub(super) fn tuples(&self) -> Tuples {
        let mut tuples = self.progress.tuples.clone();
        if matches!(self.progress.phase, Phase::Running | Phase::WindingDown) {
            for (worker, counts) in self
                .current()
                .filter_map(|worker| Some((worker, worker.counts.as_ref()?)))
            {
                tuples.sent = counts
                    .sent
                    .values()
                    .fold(tuples.sent, |sum, &more| sum.saturating_add(more));
                tuples.received = counts
                    .taken
                    .values()
                    .fold(tuples.received, |sum, &more| sum.saturating_add(more));
                for (task, &processed) in worker.tasks.iter().zip(&counts.processed) {
                    let total = tuples.by_task.entry(task.clone()).or_default();
                    *total = total.saturating_add(processed);
                }
            }
        }
        tuples
    }

    /// Roughly the bytes that it takes up.
    pub(super) fn weight(&self) -> usize {
        let words = self
            .spec
            .job
            .command
            .iter()
            .flatten()
            .map(String::len)
            .sum::<usize>();
        let parts = self.spec.job.streams.len() + self.spec.task_count() + self.workers.len();
        words
            + 300 * parts
            + self
                .workers
                .values()
                .map(|worker| worker.output.len())
                .sum::<usize>()
    }
}
