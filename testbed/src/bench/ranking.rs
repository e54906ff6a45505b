//! Concurrent π queries on three unequal hosts, under each way of choosing hosts.

mod measures;
mod scenario;
mod trial;

use std::{convert::Infallible, fs, io, path::PathBuf, time::Duration};

use convoy_scheduler::Rate;
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};
use serde_json::json;
use tokio::time::sleep;

use self::{
    measures::{ANSWERS, FAILURES, MEAN_TIME, P99, SPREAD, Series},
    scenario::*,
    trial::{Demand, Query, Trial},
};
use super::{Error, Row, Setup};
use crate::{CpuQuota, HostPlan, LocalCluster, Net, Node, Noise, Plan};

const LINK: Rate = Rate::mbit(1000.0);
/// A quick run warms up for three samples, the fewest that have an entropy.
const QUICK_WARM_UP: Duration = Duration::from_millis(1500);
const QUICK_TRIAL: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Condition {
    /// One host has erratic load.
    Noisy,
    /// None has.
    Control,
}

pub(super) async fn run(setup: &Setup, condition: Condition) -> Result<Vec<Row>, Error> {
    let hosts = Hosts::start(setup, condition).await?;
    let mut rows = Vec::new();
    for &clients in setup.size(&CONCURRENCY[..], &CONCURRENCY[1..2]) {
        let all = hosts
            .compare(setup, &CHOOSERS, Demand::Clients(clients))
            .await?;
        let load = format!("{clients} at once");
        for measure in [MEAN_TIME, SPREAD, P99, ANSWERS, FAILURES] {
            rows.extend(match condition {
                Condition::Noisy => measure.judged_rows(&all, &load),
                Condition::Control => measure.rows(&all, &load),
            });
        }
    }
    Ok(rows)
}

pub(super) async fn arrivals(setup: &Setup) -> Result<Vec<Row>, Error> {
    let hosts = Hosts::start(setup, Condition::Noisy).await?;
    let most_clients = Demand::Clients(CONCURRENCY[CONCURRENCY.len() - 1]);
    let saturated = hosts.compare(setup, &["scaled"], most_clients).await?;
    let mut rows = ANSWERS.rows(&saturated, "capacity");
    let capacity = rows[0].median;
    for percent in setup.size(&LOADS[..], &LOADS[..1]) {
        let demand = Demand::Arrivals(capacity * f64::from(*percent) / 100.0);
        let all = hosts.compare(setup, &CHOOSERS_FOR_ARRIVALS, demand).await?;
        let load = format!("at {percent}%");
        for measure in [MEAN_TIME, SPREAD, P99, FAILURES] {
            rows.extend(measure.judged_rows(&all, &load));
        }
        rows.extend(MEAN_TIME.rivalry(&all, &load));
        rows.extend(P99.rivalry(&all, &load));
    }
    Ok(rows)
}

struct Hosts {
    noise: Noise,
    cluster: LocalCluster,
    /// The file of one query.
    job: PathBuf,
    _quotas: Vec<CpuQuota>,
}

impl Hosts {
    async fn start(setup: &Setup, condition: Condition) -> Result<Self, Error> {
        setup.need_root()?;
        let quotas = quotas()?;
        let cluster = start_cluster(setup, &quotas).await?;
        let spinners = match condition {
            Condition::Noisy => *BURST.end(),
            Condition::Control => 0,
        };
        let noise = Noise::new(&quotas[NOISY_HOST], spinners)?;
        let job = write_job(setup, &cluster)?;
        amid_bursts(&noise, 0, sleep(setup.size(WARM_UP, QUICK_WARM_UP))).await?;
        Ok(Self {
            noise,
            cluster,
            job,
            _quotas: quotas,
        })
    }

    /// In a repeat all choosers meet the same noise and arrivals, and a different one goes first in
    /// each.
    async fn compare(
        &self,
        setup: &Setup,
        choosers: &[&'static str],
        demand: Demand,
    ) -> Result<Vec<Series>, Error> {
        let empty = |&chooser| Series {
            chooser,
            trials: Vec::new(),
        };
        let mut all: Vec<Series> = choosers.iter().map(empty).collect();
        let length = setup.size(TRIAL, QUICK_TRIAL);
        for repeat in 0..setup.repeats {
            let seed = 1 + repeat as u64;
            for turn in 0..choosers.len() {
                let series = &mut all[(turn + repeat) % choosers.len()];
                let query = Query {
                    cluster: &self.cluster,
                    job: &self.job,
                    chooser: series.chooser,
                };
                let trial = Trial::run(query, demand, length, seed);
                series
                    .trials
                    .push(amid_bursts(&self.noise, seed, trial).await??);
            }
        }
        Ok(all)
    }
}

/// One for each host.
fn quotas() -> Result<Vec<CpuQuota>, Error> {
    HOSTS
        .iter()
        .map(|&(_, cores)| CpuQuota::new(cores))
        .collect::<io::Result<_>>()
        .map_err(|error| Error::Skipped(format!("needs to make cgroups with CPU quotas: {error}")))
}

async fn start_cluster(setup: &Setup, quotas: &[CpuQuota]) -> Result<LocalCluster, Error> {
    let mut plan = Plan::new(&setup.program, Net::Loopback, 0, LINK);
    plan.hosts = HOSTS.map(|(name, _)| HostPlan::new(name, LINK)).into();
    let plan = plan.daemons(&["--sample-interval", SAMPLE_INTERVAL]);
    let cluster = LocalCluster::start(plan).await?;
    for (host, quota) in quotas.iter().enumerate() {
        let Some(daemon) = cluster.pid(Node::Host(host)) else {
            return Err(Error::Failed("a daemon has gone".into()));
        };
        quota.adopt(daemon)?;
    }
    Ok(cluster)
}

/// Writes the job of one query, and returns its path.
fn write_job(setup: &Setup, cluster: &LocalCluster) -> io::Result<PathBuf> {
    let work = setup.size(WORK, WORK / 100.0);
    let operator = json!({ "name": "pi", "tasks": TASKS, "load": TASK_LOAD, "work": work });
    let path = cluster.folder().join("pi.json");
    fs::write(&path, json!({ "operators": [operator] }).to_string())?;
    Ok(path)
}

/// Does `work` amid the bursts that `seed` gives.
async fn amid_bursts<T>(noise: &Noise, seed: u64, work: impl Future<Output = T>) -> io::Result<T> {
    tokio::select! {
        outcome = work => Ok(outcome),
        Err(error) = keep_bursting(noise, seed) => Err(error),
    }
}

async fn keep_bursting(noise: &Noise, seed: u64) -> io::Result<Infallible> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    let mut is_burst = rng.random();
    loop {
        let busy = if is_burst { rng.random_range(BURST) } else { 0 };
        noise.set(busy)?;
        sleep(Duration::from_millis(rng.random_range(PHASE_MS))).await;
        is_burst = !is_burst;
    }
}
