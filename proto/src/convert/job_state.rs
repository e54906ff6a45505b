//! Jobs as clients see them.

use convoy_control::jobs::{JobRecord, Phase, Tuples, Worker};
use convoy_placement::Measurements;
use convoy_scheduler::Timestamp;

use super::{millis, nanos};
use crate::v1::{self, JobStatus, job_logs, job_state};

/// A job without its workers, events and counts.
pub fn job_summary(job: &JobRecord, now: Timestamp) -> v1::JobState {
    let JobRecord { spec, progress, .. } = job;
    let status = match progress.phase {
        Phase::Completed => JobStatus::Completed,
        Phase::Failed => JobStatus::Failed,
        Phase::Stopped => JobStatus::Stopped,
        _ if progress.reserved.is_empty() => JobStatus::Waiting,
        _ => JobStatus::Running,
    };
    let strategy = if spec.is_batch() {
        spec.chooser.name()
    } else {
        spec.strategy.name()
    };
    let elapsed = progress
        .ended
        .unwrap_or(now.0)
        .saturating_sub(progress.submitted);
    let reserved = progress
        .reserved
        .iter()
        .map(|(host, reservation)| (host.clone(), reservation.cores));
    v1::JobState {
        id: job.id,
        name: spec.job.name.clone(),
        tenant: spec.owner.tenant().into(),
        status: status.into(),
        reason: progress.reason.clone(),
        strategy: strategy.into(),
        submitted_ms: millis(progress.submitted),
        submitted_ns: nanos(progress.submitted),
        elapsed_ms: millis(elapsed),
        tasks: spec.task_count() as u32,
        queued_tasks: job.queued_tasks() as u32,
        reserved: reserved.collect(),
        moves: progress.moves,
        coflow: progress.coflow,
        output: job.output().unwrap_or_default(),
        ..v1::JobState::default()
    }
}

pub fn job_state(job: &JobRecord, now: Timestamp) -> v1::JobState {
    let tuples = job.tuples();
    let measured = job.measurements();
    let events = job
        .progress
        .events
        .iter()
        .map(|(at, text)| job_state::Event {
            elapsed_ms: millis(*at),
            text: text.clone(),
        });
    let workers = job
        .current_workers()
        .map(|worker| worker_state(worker, &tuples, measured.as_ref()));
    v1::JobState {
        measured_cut: measured.as_ref().map(|measured| cut(job, measured)),
        tuples_sent: tuples.sent,
        tuples_received: tuples.received,
        tuples_lost: tuples.lost,
        events: events.collect(),
        workers: workers.collect(),
        ..job_summary(job, now)
    }
}

/// MB/s between tasks on different hosts.
fn cut(job: &JobRecord, measured: &Measurements) -> f64 {
    let host = |task| job.assignment.get(task).map(|seat| &seat.node);
    let crossing = measured
        .rates
        .iter()
        .filter(|pair| host(&pair.from) != host(&pair.to));
    // The sum of no floats would be -0.
    crossing.fold(0.0, |sum, pair| sum + pair.rate)
}

fn worker_state(
    worker: &Worker,
    tuples: &Tuples,
    measured: Option<&Measurements>,
) -> job_state::Worker {
    let tasks = worker
        .tasks
        .iter()
        .enumerate()
        .map(|(slot, name)| job_state::Task {
            name: name.clone(),
            tuples: tuples.by_task.get(name).copied().unwrap_or(0),
            load: measured.and_then(|measured| measured.loads.get(name).copied()),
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
}

pub fn job_logs(job: &JobRecord) -> v1::JobLogs {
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
        logs: job.workers.values().map(log).collect(),
    }
}

fn exit_text(worker: &Worker) -> String {
    worker
        .exit
        .as_ref()
        .map(|exit| exit.text.clone())
        .unwrap_or_default()
}
