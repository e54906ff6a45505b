//! Printing jobs.

use anyhow::bail;
use convoy_client::{JobState, JobStatus, WorkerLog, WorkerState};

use crate::output;

/// Workers in a table; `--json` has them all.
const SHOWN: usize = 100;

fn seconds(millis: f64) -> String {
    format!("{:.2} s", millis / 1e3)
}

pub(super) fn list(jobs: &[JobState]) -> anyhow::Result<()> {
    if jobs.is_empty() {
        return output::line("no jobs");
    }
    let mut table = output::table([
        "job", "name", "status", "tasks", "cores", "hosts", "moves", "time",
    ]);
    for job in jobs {
        table.add_row([
            job.id.to_string(),
            job.name.clone(),
            job.status.to_string(),
            job.tasks.to_string(),
            format!(
                "{:.2}",
                job.reserved.values().fold(0.0, |sum, cores| sum + cores)
            ),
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
    let JobState {
        id,
        name,
        status,
        strategy,
        tasks,
        queued_tasks,
        ..
    } = job;
    let time = seconds(job.elapsed_ms);
    let queued = if *queued_tasks > 0 {
        format!(", {queued_tasks} queued")
    } else {
        String::new()
    };
    output::line(format_args!(
        "job {id} ({name}): {status} after {time}; {tasks} tasks placed by {strategy}{queued}"
    ))?;
    if !job.reason.is_empty() {
        output::line(&job.reason)?;
    }
    if job.tuples_sent > 0 {
        let JobState {
            tuples_sent,
            tuples_received,
            tuples_lost,
            ..
        } = job;
        output::line(format_args!(
            "tuples: {tuples_sent} sent, {tuples_received} received, {tuples_lost} lost"
        ))?;
    }
    if let Some(cut) = job.measured_cut {
        output::line(format_args!("between hosts: {cut:.3} MB/s"))?;
    }
    for event in &job.events {
        output::line(format_args!(
            "at {}: {}",
            seconds(event.elapsed_ms),
            event.text
        ))?;
    }
    let mut table = output::table(["host", "worker", "state", "cores", "tuples/s", "tasks"]);
    table.add_rows(job.workers.iter().take(SHOWN).map(row));
    if !job.workers.is_empty() {
        output::line(format_args!("\n{}", table.trim_fmt()))?;
    }
    if job.workers.len() > SHOWN {
        output::line(format_args!(
            "and {} more workers, which --json lists",
            job.workers.len() - SHOWN
        ))?;
    }
    Ok(())
}

fn row(worker: &WorkerState) -> [String; 6] {
    let tasks = || worker.tasks.iter();
    let load = tasks().filter_map(|task| task.load).reduce(|a, b| a + b);
    let rate = tasks()
        .filter_map(|task| task.tuple_rate)
        .reduce(|a, b| a + b);
    let running = || {
        worker
            .pid
            .map_or("starting".into(), |pid| format!("pid {pid}"))
    };
    [
        worker.host.clone(),
        worker.worker.to_string(),
        worker.exit.clone().unwrap_or_else(running),
        load.map(|load| format!("{load:.2}")).unwrap_or_default(),
        rate.map(|rate| format!("{rate:.0}")).unwrap_or_default(),
        tasks()
            .map(|task| &*task.name)
            .collect::<Vec<_>>()
            .join(" "),
    ]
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

pub(super) fn logs(logs: &[WorkerLog]) -> anyhow::Result<()> {
    for WorkerLog {
        host,
        worker,
        generation,
        tasks,
        text,
        dropped_bytes,
        exit,
        ..
    } in logs
    {
        let (tasks, state) = (tasks.join(" "), exit.as_deref().unwrap_or("running"));
        output::line(format_args!(
            "==> {host} worker {worker}, start {generation} ({tasks}): {state}"
        ))?;
        if *dropped_bytes > 0 {
            output::line(format_args!(
                "[{dropped_bytes} earlier bytes were not kept]"
            ))?;
        }
        // A worker's text must not be able to drive the terminal.
        let printable =
            |line: &str| line.replace(|c: char| c.is_control() && c != '\t', "\u{fffd}");
        text.lines()
            .try_for_each(|line| output::line(printable(line)))?;
    }
    Ok(())
}
