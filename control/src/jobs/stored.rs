//! What is stored of jobs. The serde forms of these types are part of the stored format.

use std::{
    collections::{BTreeMap, VecDeque},
    ops::RangeInclusive,
    sync::Arc,
    time::Duration,
};

use convoy_placement::{
    Node, Operator, Seat,
    running::{Counts, MonitoringLog, Saved},
};
use serde::{Deserialize, Serialize};

use super::{JobId, JobSpec, WorkerId, workers::Step};

/// Bytes of output kept for a job's workers together, and the bounds on each one's part of that.
const JOB_OUTPUT: usize = 4 << 20;
const WORKER_OUTPUT: RangeInclusive<usize> = 256..=64 << 10;

/// Reservations are sums of loads, so one may pass a capacity by rounding alone.
const ROUNDING: f64 = 1e-9;

/// A change to the stored jobs.
#[derive(Debug, Clone)]
pub enum JobChange {
    Admitted(JobId, Arc<JobSpec>),
    Progress(JobId, Box<JobProgress>),
    Worker(JobId, WorkerId, Box<Worker>),
    WorkerExpired(JobId, WorkerId),
    /// A job has dropped out of the history.
    Expired(JobId),
}

/// What a store holds of jobs.
#[derive(Debug, Clone, Default)]
pub struct StoredJobs {
    /// The highest number ever given to a job.
    pub last_id: JobId,
    pub jobs: Vec<StoredJob>,
}

#[derive(Debug, Clone)]
pub struct StoredJob {
    pub id: JobId,
    pub spec: Arc<JobSpec>,
    pub progress: JobProgress,
    pub workers: BTreeMap<WorkerId, Worker>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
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
pub struct JobProgress {
    /// Since the Unix epoch, like `ended`.
    pub submitted: Duration,
    pub ended: Option<Duration>,
    pub phase: Phase,
    /// Why it has failed or is failing, or what it waits for.
    pub reason: String,
    /// A client has asked for it to stop.
    pub stopping: bool,
    /// How many times it has been started.
    pub generation: u32,
    pub moves: u32,
    /// The coflow that carries its tuples between hosts.
    pub coflow: Option<u64>,
    /// By host name.
    pub reserved: BTreeMap<String, Reservation>,
    /// Of the generations that are over.
    pub tuples: Tuples,
    /// Its latest moves and restarts, each with the time since submission.
    pub events: VecDeque<(Duration, String)>,
    /// What a word count last wrote, and on which host.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub saved: Option<(String, Saved)>,
}

/// A part of one host.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Reservation {
    pub cores: f64,
    pub workers: usize,
    /// Memory is among them.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub resources: BTreeMap<String, f64>,
}

impl Reservation {
    pub(super) fn add(&mut self, more: &Self) {
        self.cores += more.cores;
        self.workers += more.workers;
        for (name, amount) in &more.resources {
            *self.resources.entry(name.clone()).or_default() += amount;
        }
    }

    pub(super) fn remove(&mut self, part: &Self) {
        self.cores = (self.cores - part.cores).max(0.0);
        self.workers -= part.workers;
        for (name, amount) in &mut self.resources {
            *amount = (*amount - part.resources.get(name).unwrap_or(&0.0)).max(0.0);
        }
    }

    /// Adds the memory and named resources of one task.
    pub(super) fn add_demands(&mut self, operator: &Operator) {
        for (name, amount) in operator.demands() {
            *self.resources.entry(name.to_owned()).or_default() += amount;
        }
    }

    pub(super) fn fits(&self, node: &Node) -> bool {
        let mut resources = self.resources.iter();
        self.cores <= node.capacity + ROUNDING
            && node.slots.is_none_or(|slots| self.workers <= slots)
            && resources.all(|(name, &amount)| node.room_for(name, amount) > 0)
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Tuples {
    /// Processed by each task.
    pub by_task: BTreeMap<String, u64>,
    pub sent: u64,
    pub received: u64,
    pub lost: u64,
}

/// One process of a job.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Worker {
    pub seat: Seat,
    pub generation: u32,
    pub tasks: Vec<String>,
    /// The cores and resources that it holds, if it is a batch's.
    pub(super) load: f64,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) resources: BTreeMap<String, f64>,
    pub pid: Option<u32>,
    pub exit: Option<Exit>,
    /// The end of what it has printed, and how many bytes it has printed in all.
    pub output: String,
    pub output_end: u64,
    pub(super) output_limit: usize,
    pub counts: Option<Counts>,
    /// The furthest that it has been told to go.
    #[serde(skip)]
    pub(super) step: Step,
    #[serde(skip)]
    pub log: MonitoringLog,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Exit {
    /// Since the Unix epoch.
    pub(super) at: Duration,
    /// Such as "exit status 3".
    pub text: String,
    pub code: Option<i32>,
    /// It went with its daemon, through no fault of its own.
    pub lost: bool,
}

impl Worker {
    /// One of a job's `count` workers.
    pub(super) fn new(seat: Seat, tasks: Vec<String>, generation: u32, count: usize) -> Self {
        let even_share = JOB_OUTPUT / count.max(1);
        Self {
            seat,
            generation,
            tasks,
            load: 0.0,
            resources: BTreeMap::new(),
            pid: None,
            exit: None,
            output: String::new(),
            output_end: 0,
            output_limit: even_share.clamp(*WORKER_OUTPUT.start(), *WORKER_OUTPUT.end()),
            counts: None,
            step: Step::default(),
            log: MonitoringLog::default(),
        }
    }

    /// Takes the piece of its output that ends at byte `end`.
    pub(super) fn add_output(&mut self, piece: &str, end: u64) {
        let follows_on = end.checked_sub(piece.len() as u64) == Some(self.output_end);
        if !follows_on {
            self.output.clear();
        }
        self.output.push_str(piece);
        self.output_end = end;
        let excess = self.output.len().saturating_sub(self.output_limit);
        self.output.drain(..self.output.ceil_char_boundary(excess));
    }

    pub(super) fn is_lost(&self) -> bool {
        self.exit.as_ref().is_some_and(|exit| exit.lost)
    }

    /// What it holds of its host, if it is a batch's.
    pub(super) fn reservation(&self) -> Reservation {
        Reservation {
            cores: self.load,
            workers: 1,
            resources: self.resources.clone(),
        }
    }
}
