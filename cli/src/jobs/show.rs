//! Printing jobs.

use anyhow::bail;
use convoy_client::{JobState, JobStatus, WorkerLog, WorkerState};

use crate::output;

/// Workers in a table; `--json` has them all.
const SHOWN: usize = 100;

fn seconds(millis: f64) -> String {
    format!("{:.2} s", millis / 1e3)
}

pub(super) fn list(jobs: &[JobState], json: bool) -> anyhow::Result<()> {
    if json {
        return output::json(&serde_json::json!({ "jobs": jobs }));
    }
    if jobs.is_empty() {
        return output::line("no jobs");
    }
    let mut table = output::table([
        "job", "name", "status", "tasks", "cores", "hosts", "moves", "time",
    ]);
    for job in jobs {
        // `sum` would give an empty list -0.00 cores.
        let cores = job.reserved.values().fold(0.0, |sum, cores| sum + cores);
        table.add_row([
            job.id.to_string(),
            job.name.clone(),
            job.status.to_string(),
            job.tasks.to_string(),
            format!("{cores:.2}"),
            job.reserved.len().to_string(),
            job.moves.to_string(),
            seconds(job.elapsed_ms),
        ]);
    }
    output::line(table.trim_fmt())
}

pub(super) fn job(job: &JobState, json: bool) -> anyhow::Result<()> {
    if json {
        return output::json(job);
    }
    summary(job)?;
    for event in &job.events {
        let time = seconds(event.elapsed_ms);
        output::line(format_args!("at {time}: {}", event.text))?;
    }
    workers(&job.workers)
}

fn summary(job: &JobState) -> anyhow::Result<()> {
    let time = seconds(job.elapsed_ms);
    let queued = match job.queued_tasks {
        0 => String::new(),
        count => format!(", {count} queued"),
    };
    output::line(format_args!(
        "job {} ({}): {} after {time}; {} tasks placed by {}{queued}",
        job.id, job.name, job.status, job.tasks, job.strategy
    ))?;
    if !job.reason.is_empty() {
        output::line(&job.reason)?;
    }
    if job.tuples_sent > 0 {
        output::line(format_args!(
            "tuples: {} sent, {} received, {} lost",
            job.tuples_sent, job.tuples_received, job.tuples_lost
        ))?;
    }
    if let Some(cut) = job.measured_cut {
        output::line(format_args!("between hosts: {cut:.3} MB/s"))?;
    }
    Ok(())
}

fn workers(workers: &[WorkerState]) -> anyhow::Result<()> {
    if workers.is_empty() {
        return Ok(());
    }
    let mut table = output::table(["host", "worker", "state", "cores", "tuples/s", "tasks"]);
    table.add_rows(workers.iter().take(SHOWN).map(row));
    output::line(format_args!("\n{}", table.trim_fmt()))?;
    if workers.len() > SHOWN {
        let more = workers.len() - SHOWN;
        output::line(format_args!("and {more} more workers, which --json lists"))?;
    }
    Ok(())
}

fn row(worker: &WorkerState) -> [String; 6] {
    let state = match (&worker.exit, worker.pid) {
        (Some(exit), _) => exit.clone(),
        (None, Some(pid)) => format!("pid {pid}"),
        (None, None) => "starting".into(),
    };
    let loads = worker.tasks.iter().filter_map(|task| task.load);
    let rates = worker.tasks.iter().filter_map(|task| task.tuple_rate);
    let names: Vec<_> = worker.tasks.iter().map(|task| task.name.as_str()).collect();
    [
        worker.host.clone(),
        worker.worker.to_string(),
        state,
        total(loads, 2),
        total(rates, 0),
        names.join(" "),
    ]
}

/// The sum of what has been measured, or a blank if nothing has.
fn total(values: impl Iterator<Item = f64>, decimals: usize) -> String {
    match values.reduce(|sum, value| sum + value) {
        Some(sum) => format!("{sum:.decimals$}"),
        None => String::new(),
    }
}

/// Prints a job that has ended, and fails unless it completed.
pub(super) fn result(ended: &JobState, json: bool) -> anyhow::Result<()> {
    let printed = job(ended, json);
    match ended.status {
        JobStatus::Completed => printed,
        JobStatus::Failed => bail!(
            "job {} failed: {}; see `convoy job logs {0}`",
            ended.id,
            ended.reason
        ),
        status => bail!("job {} was {status}", ended.id),
    }
}

pub(super) fn logs(logs: &[WorkerLog], json: bool) -> anyhow::Result<()> {
    if json {
        return output::json(&serde_json::json!({ "logs": logs }));
    }
    for log in logs {
        let tasks = log.tasks.join(" ");
        let state = log.exit.as_deref().unwrap_or("running");
        output::line(format_args!(
            "==> {} worker {}, start {} ({tasks}): {state}",
            log.host, log.worker, log.generation
        ))?;
        if log.dropped_bytes > 0 {
            let dropped = log.dropped_bytes;
            output::line(format_args!("[{dropped} earlier bytes were not kept]"))?;
        }
        for line in log.text.lines() {
            // A worker's text must not be able to drive the terminal.
            output::line(output::printable(line))?;
        }
    }
    Ok(())
}
