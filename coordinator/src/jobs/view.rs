//! Jobs as clients see them.

use convoy_proto::{
    convert::millis,
    v1::{self, JobStatus, job_logs, job_state},
};

use super::{
    Jobs,
    entry::{Entry, Phase, Worker},
    now,
};

impl Jobs {
    /// The newest `most` jobs numbered below `before`. With `workers`, each has its placement and measurements.
    pub(crate) fn list(
        &self,
        before: u64,
        most: usize,
        running_only: bool,
        workers: bool,
    ) -> Vec<v1::JobState> {
        let ledger = self.ledger.lock();
        let jobs = ledger
            .jobs
            .range(..before)
            .rev()
            .filter(|(_, entry)| !(running_only && entry.has_ended()));
        jobs.take(most)
            .map(|(&id, entry)| {
                if workers {
                    entry.state(id)
                } else {
                    entry.summary(id)
                }
            })
            .collect()
    }
}

impl Entry {
    fn summary(&self, id: u64) -> v1::JobState {
        let Self { spec, progress, .. } = self;
        let status = match progress.phase {
            Phase::Completed => JobStatus::Completed,
            Phase::Failed => JobStatus::Failed,
            Phase::Stopped => JobStatus::Stopped,
            _ if progress.reserved.is_empty() => JobStatus::Waiting,
            _ => JobStatus::Running,
        };
        v1::JobState {
            id,
            name: spec.job.name.clone(),
            status: status.into(),
            reason: progress.reason.clone(),
            strategy: if spec.is_batch() {
                spec.chooser.name()
            } else {
                spec.strategy.name()
            }
            .into(),
            submitted_ms: millis(progress.submitted),
            elapsed_ms: millis(
                progress
                    .ended
                    .unwrap_or_else(now)
                    .saturating_sub(progress.submitted),
            ),
            tasks: spec.task_count() as u32,
            queued_tasks: self.queue.values().map(|tasks| tasks.len() as u32).sum(),
            reserved: progress
                .reserved
                .iter()
                .map(|(host, share)| (host.clone(), share.cores))
                .collect(),
            moves: progress.moves,
            coflow: progress.coflow,
            ..v1::JobState::default()
        }
    }

    pub(super) fn state(&self, id: u64) -> v1::JobState {
        let (tuples, measured) = (self.tuples(), self.measurements());
        let host = |task| self.assignment.get(task).map(|seat| &seat.node);
        let cut = measured.as_ref().map(|measured| {
            let crossing = measured
                .rates
                .iter()
                .filter(|pair| host(&pair.from) != host(&pair.to));
            crossing.fold(0.0, |sum, pair| sum + pair.rate)
        });
        let worker = |worker: &Worker| {
            let tasks = worker
                .tasks
                .iter()
                .enumerate()
                .map(|(slot, name)| job_state::Task {
                    name: name.clone(),
                    tuples: tuples.by_task.get(name).copied().unwrap_or(0),
                    load: measured
                        .as_ref()
                        .and_then(|measured| measured.loads.get(name).copied()),
                    tuple_rate: worker.log.tuple_rate(slot),
                });
            job_state::Worker {
                host: worker.seat.node.clone(),
                number: worker.seat.worker as u32,
                pid: worker.pid,
                exit: exit_text(worker),
                exit_code: worker.exit.as_ref().and_then(|exit| exit.code),
                tasks: tasks.collect(),
                counted_ms: worker
                    .counts
                    .as_ref()
                    .map_or(0.0, |counts| counts.seconds * 1e3),
            }
        };
        let events = self.progress.events.iter();
        v1::JobState {
            measured_cut: cut,
            tuples_sent: tuples.sent,
            tuples_received: tuples.received,
            tuples_lost: tuples.lost,
            events: events
                .map(|(at, text)| job_state::Event {
                    elapsed_ms: millis(*at),
                    text: text.clone(),
                })
                .collect(),
            workers: self.current().map(worker).collect(),
            ..self.summary(id)
        }
    }

    pub(super) fn logs(&self) -> v1::JobLogs {
        let log = |worker: &Worker| job_logs::Log {
            host: worker.seat.node.clone(),
            worker: worker.seat.worker as u32,
            generation: worker.generation,
            tasks: worker.tasks.clone(),
            text: worker.output.clone(),
            dropped_bytes: worker.output_end.saturating_sub(worker.output.len() as u64),
            exit: exit_text(worker),
        };
        v1::JobLogs {
            logs: self.workers.values().map(log).collect(),
        }
    }
}

fn exit_text(worker: &Worker) -> String {
    worker
        .exit
        .as_ref()
        .map(|exit| exit.text.clone())
        .unwrap_or_default()
}
