//! The built-in jobs, run flat out under each strategy on four large hosts and four small ones.

use std::{
    io,
    time::{Duration, Instant},
};

use convoy_client::{Client, JobOptions, JobState, JobStatus, WorkerState};
use convoy_placement::{Job, Strategy};
use convoy_scheduler::Rate;
use tokio::time::sleep;

use super::{Error, Row, Setup};
use crate::{CpuQuota, LocalCluster, Net, Plan};

/// How many tasks fit on each host. A job has 20.
const HOSTS: [f64; 8] = [4.0, 4.0, 4.0, 4.0, 2.0, 2.0, 2.0, 2.0];
/// Cores for a task. All hosts together come to under one, so that this machine is not the limit.
const LOAD: f64 = 0.04;
const QUEUE: Duration = Duration::from_millis(50);
const WARM_UP: Duration = Duration::from_millis(600);
const WINDOW: Duration = Duration::from_millis(1750);
/// Long enough for every worker to report again.
const QUICK_WINDOW: Duration = Duration::from_millis(600);
const START_WITHIN: Duration = Duration::from_secs(30);
const START_POLL: Duration = Duration::from_millis(10);

/// What holds a job back.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Limit {
    /// Slow links, and tuples that cost almost no CPU.
    Links,
    /// Fast links, and a cgroup quota on each host's workers.
    Cpu,
}

/// One job's samples under one strategy.
struct Series {
    strategy: Strategy,
    samples: Vec<Sample>,
}

struct Sample {
    /// At the job's sinks.
    tuples_per_second: f64,
    /// Between hosts.
    megabytes_per_second: f64,
}

pub(super) async fn run(setup: &Setup, limit: Limit) -> Result<Vec<Row>, Error> {
    setup.need_root()?;
    let names = setup.size(Job::BUILT_IN, &Job::BUILT_IN[..1]);
    let mut rows = Vec::new();
    for mut job in names.iter().filter_map(|name| Job::built_in(name)) {
        for operator in &mut job.operators {
            operator.load = LOAD;
            operator.actual_load = (limit == Limit::Links).then_some(LOAD / 100.0);
        }
        let series = measure_strategies(setup, &job, limit).await?;
        rows.extend(compare(&job, &series));
    }
    Ok(rows)
}

async fn measure_strategies(setup: &Setup, job: &Job, limit: Limit) -> Result<Vec<Series>, Error> {
    let empty = |&strategy| Series {
        strategy,
        samples: Vec::new(),
    };
    let mut all: Vec<Series> = Strategy::ALL.iter().map(empty).collect();
    for _ in 0..setup.repeats {
        let cluster = LocalCluster::start(plan(setup, limit)).await?;
        let quotas = quotas(limit)?;
        for series in &mut all {
            let sample = measure(setup, &cluster, &quotas, job, series.strategy).await?;
            series.samples.push(sample);
        }
    }
    Ok(all)
}

/// Each strategy's tuples against those of `online`, and then each one's traffic.
fn compare(job: &Job, all: &[Series]) -> Vec<Row> {
    let tuples = |series: &Series| {
        let what = format!("{}, {}", job.name, series.strategy);
        Row::of(what, "tuples/s", &series.samples, |one| {
            one.tuples_per_second
        })
    };
    let traffic = |series: &Series| {
        let what = format!("{}, {} between hosts", job.name, series.strategy);
        Row::of(what, "MB/s", &series.samples, |one| {
            one.megabytes_per_second
        })
    };
    let mut rows = Vec::new();
    if let Some(online) = all.iter().find(|one| one.strategy == Strategy::Online) {
        let baseline = tuples(online);
        rows.extend(all.iter().map(|series| tuples(series).against(&baseline)));
    }
    rows.extend(all.iter().map(traffic));
    rows
}

fn plan(setup: &Setup, limit: Limit) -> Plan {
    let link = match limit {
        Limit::Links => Rate::mbit(20.0),
        Limit::Cpu => Rate::mbit(1000.0),
    };
    let net = Net::Emulated { queue: QUEUE };
    // The daemons would all sample the one real machine. With no samples, ranks follow the hosts'
    // sizes.
    let mut plan =
        Plan::new(&setup.program, net, HOSTS.len(), link).daemons(&["--sample-interval", "60s"]);
    for (host, tasks) in plan.hosts.iter_mut().zip(HOSTS) {
        let cores = tasks * LOAD;
        host.flags.extend(["--cores".into(), cores.to_string()]);
    }
    plan
}

/// One for each host, or none.
fn quotas(limit: Limit) -> io::Result<Vec<CpuQuota>> {
    match limit {
        Limit::Links => Ok(Vec::new()),
        Limit::Cpu => HOSTS
            .iter()
            .map(|tasks| CpuQuota::new(tasks * LOAD))
            .collect(),
    }
}

async fn measure(
    setup: &Setup,
    cluster: &LocalCluster,
    quotas: &[CpuQuota],
    job: &Job,
    strategy: Strategy,
) -> Result<Sample, Error> {
    let client = cluster.client();
    let mut options = JobOptions::default();
    options.strategy = Some(strategy);
    // A review could move the job while it is being measured.
    options.review = Some(Duration::ZERO);
    options.flat_out = true;
    let id = client.run_job(job, &options).await?;
    let started = await_workers(client, id, |worker| worker.pid.is_some()).await?;
    for (host, quota) in quotas.iter().enumerate() {
        let is_on_host = |worker: &&WorkerState| worker.host == cluster.name(host);
        let workers = started.workers.iter().filter(is_on_host);
        for pid in workers.filter_map(|worker| worker.pid) {
            quota.adopt(pid)?;
        }
    }
    await_workers(client, id, |worker| worker.counted_ms > 0.0).await?;

    sleep(setup.size(WARM_UP, Duration::ZERO)).await;
    let before = Snapshot::take(client, id).await?;
    sleep(setup.size(WINDOW, QUICK_WINDOW)).await;
    let after = Snapshot::take(client, id).await?;
    let stopped = client.stop_job(id).await?;
    if stopped.tuples_lost > 0 || !stopped.events.is_empty() {
        return Err(Error::Failed(format!(
            "{} under {strategy} was disturbed: {stopped:?}",
            job.name
        )));
    }
    let megabytes = (after.sent_bytes - before.sent_bytes) as f64 / 1e6;
    Ok(Sample {
        tuples_per_second: sink_rate(job, &before.state, &after.state),
        megabytes_per_second: megabytes / (after.taken - before.taken).as_secs_f64(),
    })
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
