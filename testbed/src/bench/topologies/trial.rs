//! One job, run flat out and counted at its sinks.

use std::time::{Duration, Instant};

use convoy_client::{Client, JobOptions, JobState, JobStatus, WorkerState};
use convoy_placement::{Job, Strategy};
use tokio::time::sleep;

use crate::bench::{Error, Setup};

const WARM_UP: Duration = Duration::from_secs(1);
const WINDOW: Duration = Duration::from_secs(20);
/// Long enough for every worker to report again.
const QUICK_WINDOW: Duration = Duration::from_millis(600);
const START_WITHIN: Duration = Duration::from_secs(30);
const START_POLL: Duration = Duration::from_millis(10);

pub(super) struct Sample {
    /// At the job's sinks.
    pub(super) tuples_per_second: f64,
    /// Between hosts, for each of those tuples.
    pub(super) bytes_per_tuple: f64,
    /// The job when the count ended.
    pub(super) state: JobState,
}

/// Returns once the job has been placed. It is never reviewed, which could move it.
pub(super) async fn start(client: &Client, job: &Job, strategy: Strategy) -> Result<u64, Error> {
    let mut options = JobOptions::default();
    options.strategy = Some(strategy);
    options.review = Some(Duration::ZERO);
    options.flat_out = true;
    Ok(client.run_job(job, &options).await?)
}

/// The job is left running.
pub(super) async fn measure(
    setup: &Setup,
    client: &Client,
    job: &Job,
    id: u64,
) -> Result<Sample, Error> {
    await_workers(client, id, |worker| worker.counted_ms > 0.0).await?;
    sleep(setup.size(WARM_UP, Duration::ZERO)).await;
    let before = Snapshot::take(client, id).await?;
    sleep(setup.size(WINDOW, QUICK_WINDOW)).await;
    let after = Snapshot::take(client, id).await?;
    let bytes = (after.sent_bytes - before.sent_bytes) as f64;
    let tuples_per_second = sink_rate(job, &before.state, &after.state);
    let tuples = tuples_per_second * (after.taken - before.taken).as_secs_f64();
    Ok(Sample {
        tuples_per_second,
        bytes_per_tuple: bytes / tuples.max(1.0),
        state: after.state,
    })
}

pub(super) async fn stop(client: &Client, id: u64) -> Result<(), Error> {
    let stopped = client.stop_job(id).await?;
    if stopped.tuples_lost > 0 || !stopped.events.is_empty() {
        return Err(Error::Failed(format!("a job was disturbed: {stopped:?}")));
    }
    Ok(())
}

/// The tuples a second that the job's sinks processed, each by its own worker's clock.
fn sink_rate(job: &Job, before: &JobState, after: &JobState) -> f64 {
    let sends = |task: &str| {
        let mut senders = job.streams.iter().map(|stream| &stream.from);
        senders.any(|operator| task.starts_with(&format!("{operator}:")))
    };
    let mut rate = 0.0;
    for (before, after) in before.workers.iter().zip(&after.workers) {
        let seconds = (after.counted_ms - before.counted_ms) / 1e3;
        for (before, after) in before.tasks.iter().zip(&after.tasks) {
            if !sends(&before.name) {
                rate += (after.tuples - before.tuples) as f64 / seconds;
            }
        }
    }
    rate
}

async fn await_workers(
    client: &Client,
    id: u64,
    is_ready: fn(&WorkerState) -> bool,
) -> Result<JobState, Error> {
    let began = Instant::now();
    loop {
        let job = client.job(id).await?;
        if job.status != JobStatus::Running || began.elapsed() > START_WITHIN {
            return Err(Error::Failed(format!(
                "job {id} did not start: {} {}",
                job.status, job.reason
            )));
        }
        if !job.workers.is_empty() && job.workers.iter().all(is_ready) {
            return Ok(job);
        }
        sleep(START_POLL).await;
    }
}

struct Snapshot {
    state: JobState,
    /// What daemons have sent for the job.
    sent_bytes: u64,
    taken: Instant,
}

impl Snapshot {
    async fn take(client: &Client, id: u64) -> Result<Self, Error> {
        let state = client.job(id).await?;
        let sent_bytes = match state.coflow {
            Some(coflow) => client.get(coflow).await?.sent_bytes,
            None => 0,
        };
        Ok(Self {
            state,
            sent_bytes,
            taken: Instant::now(),
        })
    }
}
