//! Jobs as the coordinator shows them.

use std::{collections::BTreeMap, fmt};

use convoy_control::terms::Owner;
use convoy_proto::v1;
use serde::Serialize;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum JobStatus {
    /// No task is running, for want of room.
    Waiting,
    Running,
    /// Every worker exited with status 0.
    Completed,
    Failed,
    Stopped,
}

impl fmt::Display for JobStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct JobState {
    pub id: u64,
    pub name: String,
    pub tenant: String,
    pub status: JobStatus,
    /// Why it failed, or what it waits for.
    pub reason: String,
    /// Where a word count's totals are, as `HOST:PATH`, once they have been written.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<String>,
    /// Its strategy or, for a batch, its chooser.
    pub strategy: String,
    /// Since the Unix epoch, on the coordinator's clock.
    pub submitted_ms: f64,
    /// From submission to its end, or to now.
    pub elapsed_ms: f64,
    pub tasks: u32,
    /// A batch's tasks that wait for a core.
    pub queued_tasks: u32,
    /// Cores that it holds, by host.
    pub reserved: BTreeMap<String, f64>,
    /// How often it has moved for a better placement.
    pub moves: u32,
    /// The coflow that carries its tuples between hosts now.
    pub coflow: Option<u64>,
    /// MB/s between hosts, by its monitoring log.
    pub measured_cut: Option<f64>,
    /// Tuples that built-in tasks have passed on.
    pub tuples_sent: u64,
    /// How many of those have been processed.
    pub tuples_received: u64,
    /// How many never will be.
    pub tuples_lost: u64,
    /// Its latest moves and restarts, oldest first.
    pub events: Vec<JobEvent>,
    /// Those of its latest start. A batch has one for each task that has started.
    pub workers: Vec<WorkerState>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct JobEvent {
    /// Since submission.
    pub elapsed_ms: f64,
    pub text: String,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct WorkerState {
    pub host: String,
    /// Its number within the host.
    pub worker: u32,
    /// Its process on that host.
    pub pid: Option<u32>,
    /// How it ended, such as "exit status 3".
    pub exit: Option<String>,
    pub exit_code: Option<i32>,
    pub tasks: Vec<TaskState>,
    /// How long its tasks had run when they were last counted.
    pub counted_ms: f64,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct TaskState {
    pub name: String,
    /// Processed since the job was submitted.
    pub tuples: u64,
    /// Cores, by the monitoring log.
    pub load: Option<f64>,
    /// Tuples a second, by the monitoring log.
    pub tuple_rate: Option<f64>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct WorkerLog {
    pub host: String,
    pub worker: u32,
    /// Which start of the job it belongs to, from 1.
    pub generation: u32,
    pub tasks: Vec<String>,
    /// Standard output and standard error together.
    pub text: String,
    /// Earlier bytes that were not kept.
    pub dropped_bytes: u64,
    pub exit: Option<String>,
}

fn unless_empty(text: String) -> Option<String> {
    Some(text).filter(|text| !text.is_empty())
}

impl JobState {
    pub(super) fn read(job: v1::JobState) -> Self {
        let status = match job.status() {
            v1::JobStatus::Waiting => JobStatus::Waiting,
            v1::JobStatus::Running | v1::JobStatus::Unspecified => JobStatus::Running,
            v1::JobStatus::Completed => JobStatus::Completed,
            v1::JobStatus::Failed => JobStatus::Failed,
            v1::JobStatus::Stopped => JobStatus::Stopped,
        };
        let event = |v1::job_state::Event { elapsed_ms, text }| JobEvent { elapsed_ms, text };
        Self {
            id: job.id,
            name: job.name,
            status,
            reason: job.reason,
            strategy: job.strategy,
            submitted_ms: job.submitted_ms,
            elapsed_ms: job.elapsed_ms,
            tasks: job.tasks,
            queued_tasks: job.queued_tasks,
            reserved: job.reserved.into_iter().collect(),
            tenant: Owner::new(&job.tenant).tenant().into(),
            output: Some(job.output).filter(|output| !output.is_empty()),
            moves: job.moves,
            coflow: job.coflow,
            measured_cut: job.measured_cut,
            tuples_sent: job.tuples_sent,
            tuples_received: job.tuples_received,
            tuples_lost: job.tuples_lost,
            events: job.events.into_iter().map(event).collect(),
            workers: job.workers.into_iter().map(WorkerState::read).collect(),
        }
    }
}

impl WorkerState {
    fn read(worker: v1::job_state::Worker) -> Self {
        let v1::job_state::Worker {
            host,
            number,
            pid,
            exit,
            exit_code,
            tasks,
            counted_ms,
        } = worker;
        let task = |v1::job_state::Task {
                        name,
                        tuples,
                        load,
                        tuple_rate,
                    }| TaskState {
            name,
            tuples,
            load,
            tuple_rate,
        };
        let tasks = tasks.into_iter().map(task).collect();
        Self {
            host,
            worker: number,
            pid,
            exit: unless_empty(exit),
            exit_code,
            tasks,
            counted_ms,
        }
    }
}

impl WorkerLog {
    pub(super) fn read(log: v1::job_logs::Log) -> Self {
        let v1::job_logs::Log {
            host,
            worker,
            generation,
            tasks,
            text,
            dropped_bytes,
            exit,
        } = log;
        Self {
            host,
            worker,
            generation,
            tasks,
            text,
            dropped_bytes,
            exit: unless_empty(exit),
        }
    }
}
