//! The built-in jobs, run flat out under each strategy on four large hosts and four small ones.

pub(super) mod network;
mod profile;
mod trial;

use std::time::Duration;

use convoy_placement::{Job, Strategy};
use convoy_scheduler::Rate;

use self::trial::Sample;
use super::{
    Error, Row, Setup, Target,
    usage::{Usage, total_cpu_seconds},
};
use crate::{CpuQuota, LocalCluster, Net, Node, Plan};

/// How many tasks fit on each host. A job has 20.
const HOSTS: [f64; 8] = [4.0, 4.0, 4.0, 4.0, 2.0, 2.0, 2.0, 2.0];
/// Cores for a task. All hosts together come to under one, so that this machine is not the limit.
const LOAD: f64 = 0.04;
const QUEUE: Duration = Duration::from_millis(50);
const SLOW_LINK: Rate = Rate::mbit(20.0);
/// The topologies that T3's authors measured.
const PAPER_JOBS: &[&str] = &["linear", "diamond", "star"];
/// The least of the gains over `online` that T3's authors report.
const T3_GAIN: f64 = 1.2;

/// What holds a job back.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Limit {
    /// Slow links.
    Links,
    /// Fast links, and a cgroup quota on each host's daemon and workers together.
    Cpu,
}

impl Limit {
    fn jobs(self) -> &'static [&'static str] {
        match self {
            Self::Links => Job::BUILT_IN,
            Self::Cpu => PAPER_JOBS,
        }
    }

    fn strategies(self) -> &'static [Strategy] {
        match self {
            Self::Links => Strategy::ALL,
            Self::Cpu => &[Strategy::Balanced, Strategy::T3, Strategy::Online],
        }
    }
}

/// One job's samples under one strategy.
struct Series {
    strategy: Strategy,
    turns: Vec<Turn>,
}

struct Turn {
    sample: Sample,
    /// Of the CPU time that the job took.
    percent_outside_tasks: f64,
}

pub(super) async fn run(setup: &Setup, limit: Limit) -> Result<Vec<Row>, Error> {
    setup.need_root()?;
    let names = setup.size(limit.jobs(), &limit.jobs()[..1]);
    let mut rows = Vec::new();
    for job in names.iter().filter_map(|name| light_job(name)) {
        let series = measure_strategies(setup, &job, limit).await?;
        rows.extend(compare(&job, &series, limit));
    }
    Ok(rows)
}

/// A built-in job whose tasks do next to nothing, so that moving its tuples is all that it costs.
fn light_job(name: &str) -> Option<Job> {
    let mut job = Job::built_in(name)?;
    for operator in &mut job.operators {
        operator.load = LOAD;
        operator.actual_load = Some(LOAD / 100.0);
    }
    Some(job)
}

async fn measure_strategies(setup: &Setup, job: &Job, limit: Limit) -> Result<Vec<Series>, Error> {
    let empty = |&strategy| Series {
        strategy,
        turns: Vec::new(),
    };
    let mut all: Vec<Series> = limit.strategies().iter().map(empty).collect();
    let link = match limit {
        Limit::Links => SLOW_LINK,
        Limit::Cpu => Rate::mbit(1000.0),
    };
    let count = all.len();
    for repeat in 0..setup.repeats {
        let cluster = LocalCluster::start(plan(setup, link, &HOSTS)).await?;
        let _quotas = match limit {
            Limit::Links => Vec::new(),
            Limit::Cpu => impose_quotas(&cluster)?,
        };
        let client = cluster.client();
        for turn in 0..count {
            let series = &mut all[(turn + repeat) % count];
            let before = Usage::of_daemons(&cluster, HOSTS.len())?;
            let id = trial::start(client, job, series.strategy).await?;
            let sample = trial::measure(setup, client, job, id).await?;
            let after = Usage::of_daemons(&cluster, HOSTS.len())?;
            let daemons_seconds = total_cpu_seconds(&after) - total_cpu_seconds(&before);
            series.turns.push(Turn {
                percent_outside_tasks: profile::percent_outside_tasks(
                    &sample.state,
                    daemons_seconds,
                )?,
                sample,
            });
            trial::stop(client, id).await?;
        }
    }
    Ok(all)
}

/// Each strategy's tuples against those of `online`, and then what each one's tuples cost.
fn compare(job: &Job, all: &[Series], limit: Limit) -> Vec<Row> {
    let tuples = |series: &Series| {
        let what = format!("{}, {}", job.name, series.strategy);
        Row::of(what, "tuples/s", &series.turns, |turn| {
            turn.sample.tuples_per_second
        })
    };
    let traffic = |series: &Series| {
        let what = format!("{}, {} between hosts", job.name, series.strategy);
        Row::of(what, "bytes/tuple", &series.turns, |turn| {
            turn.sample.bytes_per_tuple
        })
    };
    let overhead = |series: &Series| {
        let what = format!("{}, {} CPU outside tasks", job.name, series.strategy);
        Row::of(what, "%", &series.turns, |turn| turn.percent_outside_tasks)
    };
    let mut rows = Vec::new();
    if let Some(online) = all.iter().find(|one| one.strategy == Strategy::Online) {
        let baseline = tuples(online);
        for series in all {
            let mut row = tuples(series).against(&baseline);
            if limit == Limit::Cpu && series.strategy == Strategy::T3 {
                row = row.target(Target::AtLeast(T3_GAIN));
            }
            rows.push(row);
        }
    }
    rows.extend(all.iter().map(traffic));
    if limit == Limit::Cpu {
        rows.extend(all.iter().map(overhead));
    }
    rows
}

/// Hosts that hold so many tasks each.
fn plan(setup: &Setup, link: Rate, hosts: &[f64]) -> Plan {
    let net = Net::Emulated { queue: QUEUE };
    // The daemons would all sample the one real machine. With no samples, ranks follow the hosts'
    // sizes.
    let mut plan =
        Plan::new(&setup.program, net, hosts.len(), link).daemons(&["--sample-interval", "60s"]);
    for (host, tasks) in plan.hosts.iter_mut().zip(hosts) {
        let cores = tasks * LOAD;
        host.flags.extend(["--cores".into(), cores.to_string()]);
    }
    plan
}

fn impose_quotas(cluster: &LocalCluster) -> Result<Vec<CpuQuota>, Error> {
    let mut quotas = Vec::new();
    for (host, tasks) in HOSTS.iter().enumerate() {
        let Some(daemon) = cluster.pid(Node::Host(host)) else {
            return Err(Error::Failed("a daemon has gone".into()));
        };
        let quota = CpuQuota::new(tasks * LOAD)?;
        quota.adopt(daemon)?;
        quotas.push(quota);
    }
    Ok(quotas)
}
