//! Concurrent π queries on three unequal hosts, under each way of choosing hosts.

mod scenario;
mod trial;

use std::{convert::Infallible, fs, io, path::PathBuf, time::Duration};

use convoy_scheduler::Rate;
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};
use serde_json::json;
use tokio::time::sleep;

use self::{scenario::*, trial::Trial};
use super::{Error, Row, Setup, Target};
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

/// One chooser's trials, with one number of clients.
struct Series {
    chooser: &'static str,
    trials: Vec<Trial>,
}

pub(super) async fn run(setup: &Setup, condition: Condition) -> Result<Vec<Row>, Error> {
    setup.need_root()?;
    let quotas = quotas()?;
    let cluster = start_cluster(setup, &quotas).await?;
    let (spinners, trial_length) = match condition {
        Condition::Noisy => (*BURST.end(), TRIAL),
        Condition::Control => (0, CONTROL_TRIAL),
    };
    let trial_length = setup.size(trial_length, QUICK_TRIAL);
    let noise = Noise::new(&quotas[NOISY_HOST], spinners)?;
    let job = write_job(setup, &cluster)?;
    amid_bursts(&noise, 0, sleep(setup.size(WARM_UP, QUICK_WARM_UP))).await?;

    let mut rows = Vec::new();
    for &clients in setup.size(&CONCURRENCY[..], &CONCURRENCY[1..2]) {
        let mut all = CHOOSERS.map(|chooser| Series {
            chooser,
            trials: Vec::new(),
        });
        for repeat in 0..setup.repeats {
            // All choosers meet the same noise in a repeat, and a different one goes first in each.
            let seed = 1 + repeat as u64;
            for turn in 0..CHOOSERS.len() {
                let series = &mut all[(turn + repeat) % CHOOSERS.len()];
                let trial = Trial::run(&cluster, &job, series.chooser, clients, trial_length);
                series.trials.push(amid_bursts(&noise, seed, trial).await??);
            }
        }
        for measure in &MEASURES {
            rows.extend(measure.rows(&all, clients, condition));
        }
    }
    Ok(rows)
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

/// A number by which the choosers are compared.
struct Measure {
    name: &'static str,
    unit: &'static str,
    of: fn(&Trial) -> f64,
    /// For the default chooser against the baseline, under noise.
    target: Option<Target>,
}

const MEASURES: [Measure; 5] = [
    Measure {
        name: "mean",
        unit: "ms",
        of: Trial::mean,
        target: Some(Target::AtMost(MEAN)),
    },
    Measure {
        name: "deviation",
        unit: "ms",
        of: Trial::deviation,
        target: Some(Target::AtMost(DEVIATION)),
    },
    Measure {
        name: "p99",
        unit: "ms",
        of: Trial::p99,
        target: None,
    },
    Measure {
        name: "throughput",
        unit: "queries/s",
        of: |trial| trial.throughput,
        target: Some(Target::AtLeast(THROUGHPUT)),
    },
    Measure {
        name: "failures",
        unit: "queries",
        of: |trial| trial.failures as f64,
        target: None,
    },
];

impl Measure {
    /// A row for each chooser, against the first unless that measured zero.
    fn rows(&self, all: &[Series], clients: usize, condition: Condition) -> Vec<Row> {
        let mut rows: Vec<Row> = Vec::new();
        for Series { chooser, trials } in all {
            let what = format!("{}, {clients} at once, {chooser}", self.name);
            let mut row = Row::of(what, self.unit, trials, self.of);
            if let Some(baseline) = rows.first()
                && baseline.median > 0.0
            {
                row = row.against(baseline);
            }
            if let Some(target) = self.target
                && condition == Condition::Noisy
                && *chooser == "scaled"
            {
                row = row.target(target);
            }
            rows.push(row);
        }
        rows
    }
}
