//! How much of a job's CPU time goes to moving its tuples.

use std::io;

use convoy_client::JobState;

use crate::bench::usage::cpu_seconds;

/// The share that was not spent in the tasks' own threads, of what a running job's workers have
/// used and of the `daemons_seconds` since it started.
pub(super) fn percent_outside_tasks(job: &JobState, daemons_seconds: f64) -> io::Result<f64> {
    let mut all_seconds = daemons_seconds;
    let mut tasks_seconds = 0.0;
    for worker in &job.workers {
        let pid = worker.pid.ok_or(io::ErrorKind::NotFound)?;
        all_seconds += cpu_seconds(pid)?;
        let cores: f64 = worker.tasks.iter().filter_map(|task| task.load).sum();
        tasks_seconds += cores * worker.counted_ms / 1e3;
    }
    Ok(100.0 * (1.0 - tasks_seconds / all_seconds))
}
