//! The built-in jobs, run flat out under each strategy on four large hosts and four small ones.

use std::time::{Duration, Instant};

use convoy_client::{Client, JobOptions, JobState, JobStatus};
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
const START_WITHIN: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Limit {
    /// Slow links, and tuples that cost almost no CPU.
    Links,
    /// Fast links, and a cgroup quota on each host's workers.
    Cpu,
}

struct Sample {
    tuples_per_second: f64,
    megabytes_per_second: f64,
}

pub(super) async fn run(setup: &Setup, limit: Limit) -> Result<Vec<Row>, Error> {
    setup.need_root()?;
    let mut rows = Vec::new();
    for mut job in Job::BUILT_IN[..setup.size(Job::BUILT_IN.len(), 1)]
        .iter()
        .filter_map(|name| Job::built_in(name))
    {
        for operator in &mut job.operators {
            (operator.load, operator.actual_load) =
                (LOAD, (limit == Limit::Links).then_some(LOAD / 100.0));
        }
        let mut samples: Vec<Vec<Sample>> = Strategy::ALL.iter().map(|_| Vec::new()).collect();
        for _ in 0..setup.repeats {
            let cluster = LocalCluster::start(plan(setup, limit)).await?;
            let quotas = HOSTS
                .iter()
                .filter(|_| limit == Limit::Cpu)
                .map(|tasks| CpuQuota::new(tasks * LOAD));
            let quotas = quotas.collect::<Result<Vec<_>, _>>()?;
            for (&strategy, samples) in Strategy::ALL.iter().zip(&mut samples) {
                samples.push(measure(setup, &cluster, &quotas, &job, strategy).await?);
            }
        }
        let row =
            |(strategy, samples): (&Strategy, &Vec<Sample>), unit, pick: fn(&Sample) -> f64| {
                let what = if unit == "MB/s" { " between hosts" } else { "" };
                Row::new(
                    format!("{}, {strategy}{what}", job.name),
                    unit,
                    samples.iter().map(pick),
                )
            };
        let all = || Strategy::ALL.iter().zip(&samples);
        let tuples = |one| row(one, "tuples/s", |sample| sample.tuples_per_second);
        let online = all()
            .find(|(strategy, _)| **strategy == Strategy::Online)
            .map(tuples);
        rows.extend(all().filter_map(|one| Some(tuples(one).against(online.as_ref()?))));
        rows.extend(all().map(|one| row(one, "MB/s", |sample| sample.megabytes_per_second)));
    }
    Ok(rows)
}

fn plan(setup: &Setup, limit: Limit) -> Plan {
    let link = Rate::mbit(if limit == Limit::Links { 20.0 } else { 1000.0 });
    // The daemons would all sample the one real machine. With no samples, ranks follow the hosts' sizes.
    let mut plan = Plan::new(
        &setup.program,
        Net::Emulated { queue: QUEUE },
        HOSTS.len(),
        link,
    )
    .daemons(&["--sample-interval", "60s"]);
    for (host, tasks) in plan.hosts.iter_mut().zip(HOSTS) {
        host.flags
            .extend(["--cores".into(), (tasks * LOAD).to_string()]);
    }
    plan
}

async fn measure(
    setup: &Setup,
    cluster: &LocalCluster,
    quotas: &[CpuQuota],
    job: &Job,
    strategy: Strategy,
) -> Result<Sample, Error> {
    let (client, mut options) = (cluster.client(), JobOptions::default());
    (options.strategy, options.review, options.flat_out) =
        (Some(strategy), Some(Duration::ZERO), true);
    let id = client.run_job(job, &options).await?;
    let started = await_workers(client, id, |worker| worker.pid.is_some()).await?;
    for (host, quota) in quotas.iter().enumerate() {
        let workers = started
            .workers
            .iter()
            .filter(|worker| worker.host == cluster.name(host));
        workers
            .filter_map(|worker| worker.pid)
            .try_for_each(|pid| quota.adopt(pid))?;
    }
    await_workers(client, id, |worker| worker.counted_ms > 0.0).await?;
    sleep(setup.size(WARM_UP, Duration::ZERO)).await;
    let (before, sent_before, began) = snapshot(client, id).await?;
    sleep(setup.size(WINDOW, WARM_UP)).await;
    let (after, sent_after, ended) = snapshot(client, id).await?;
    let stopped = client.stop_job(id).await?;
    if stopped.tuples_lost > 0 || !stopped.events.is_empty() {
        return Err(Error::Failed(format!(
            "{} under {strategy} was disturbed: {stopped:?}",
            job.name
        )));
    }

    let is_sink = |task: &str| {
        !job.streams
            .iter()
            .any(|stream| task.starts_with(&format!("{}:", stream.from)))
    };
    let rates = before
        .workers
        .iter()
        .zip(&after.workers)
        .flat_map(|(before, after)| {
            let seconds = (after.counted_ms - before.counted_ms) / 1e3;
            let sinks = before
                .tasks
                .iter()
                .zip(&after.tasks)
                .filter(|(task, _)| is_sink(&task.name));
            sinks.map(move |(before, after)| (after.tuples - before.tuples) as f64 / seconds)
        });
    Ok(Sample {
        tuples_per_second: rates.sum(),
        megabytes_per_second: (sent_after - sent_before) as f64
            / 1e6
            / (ended - began).as_secs_f64(),
    })
}

async fn await_workers(
    client: &Client,
    id: u64,
    ready: fn(&convoy_client::WorkerState) -> bool,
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
        if !job.workers.is_empty() && job.workers.iter().all(ready) {
            return Ok(job);
        }
        sleep(Duration::from_millis(10)).await;
    }
}

/// The job, the bytes that daemons have sent for it, and the time.
async fn snapshot(client: &Client, id: u64) -> Result<(JobState, u64, Instant), Error> {
    let job = client.job(id).await?;
    let sent = match job.coflow {
        Some(coflow) => client.get(coflow).await?.sent_bytes,
        None => 0,
    };
    Ok((job, sent, Instant::now()))
}
