//! Concurrent π queries on three unequal hosts, under each way of choosing hosts.

mod scenario;
mod trial;

use std::{convert::Infallible, fs, io, time::Duration};

use convoy_scheduler::Rate;
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};
use serde_json::json;
use tokio::time::sleep;

use self::{scenario::*, trial::Trial};
use super::{Error, Row, Setup, Target};
use crate::{CpuQuota, HostPlan, LocalCluster, Net, Node, Noise, Plan};

const LINK: Rate = Rate(125e6);

/// With erratic load on one host.
pub(super) async fn run(setup: &Setup) -> Result<Vec<Row>, Error> {
    measure(setup, true).await
}

/// Without.
pub(super) async fn control(setup: &Setup) -> Result<Vec<Row>, Error> {
    measure(setup, false).await
}

async fn measure(setup: &Setup, noisy: bool) -> Result<Vec<Row>, Error> {
    setup.need_root()?;
    let quotas = HOSTS
        .iter()
        .map(|&(_, cores)| CpuQuota::new(cores))
        .collect::<io::Result<Vec<_>>>();
    let quotas = quotas.map_err(|error| {
        Error::Skipped(format!("needs to make cgroups with CPU quotas: {error}"))
    })?;
    let mut plan = Plan::new(&setup.program, Net::Loopback, 0, LINK);
    plan.hosts
        .extend(HOSTS.map(|(name, _)| HostPlan::new(name, LINK)));
    let cluster =
        LocalCluster::start(plan.daemons(&["--sample-interval", SAMPLE_INTERVAL])).await?;
    for (host, quota) in quotas.iter().enumerate() {
        quota.adopt(
            cluster
                .pid(Node::Host(host))
                .ok_or_else(|| Error::Failed("a daemon has gone".into()))?,
        )?;
    }
    let noise = Noise::new(&quotas[NOISY_HOST], if noisy { *BURST.end() } else { 0 })?;
    let job = cluster.folder().join("pi.json");
    let operator = json!({"name": "pi", "tasks": TASKS, "load": TASK_LOAD, "work": setup.size(WORK, WORK / 100.0)});
    fs::write(&job, json!({"operators": [operator]}).to_string())?;

    disturbed(
        &noise,
        0,
        sleep(setup.size(WARM_UP, Duration::from_millis(1500))),
    )
    .await?;
    let length = setup.size(
        if noisy { TRIAL } else { CONTROL_TRIAL },
        Duration::from_millis(100),
    );
    let mut rows = Vec::new();
    for &clients in setup.size(&CONCURRENCY[..], &CONCURRENCY[1..2]) {
        let mut trials = CHOOSERS.map(|_| Vec::new());
        for repeat in 0..setup.repeats {
            // All choosers meet the same noise in a repeat, and a different one goes first in each.
            for turn in (0..CHOOSERS.len()).map(|turn| (turn + repeat) % CHOOSERS.len()) {
                let trial = Trial::run(&cluster, &job, CHOOSERS[turn], clients, length);
                trials[turn].push(disturbed(&noise, 1 + repeat as u64, trial).await??);
            }
        }
        rows.extend(compare(clients, &trials, noisy));
    }
    Ok(rows)
}

/// Does `work` amid the bursts that `seed` gives.
async fn disturbed<T>(noise: &Noise, seed: u64, work: impl Future<Output = T>) -> io::Result<T> {
    async fn disturb(noise: &Noise, mut dice: Xoshiro256PlusPlus) -> io::Result<Infallible> {
        let mut bursting = dice.random();
        loop {
            noise.set(if bursting {
                dice.random_range(BURST)
            } else {
                0
            })?;
            sleep(Duration::from_millis(dice.random_range(PHASE_MS))).await;
            bursting = !bursting;
        }
    }
    tokio::select! {
        outcome = work => Ok(outcome),
        Err(error) = disturb(noise, Xoshiro256PlusPlus::seed_from_u64(seed)) => Err(error),
    }
}

/// `trials` holds each chooser's repeats.
fn compare(clients: usize, trials: &[Vec<Trial>], judged: bool) -> Vec<Row> {
    let mut rows = Vec::new();
    let mut add = |what: &str, unit, figure: fn(&Trial) -> f64, target: Option<Target>| {
        let row = |(chooser, trials): (&&str, &Vec<Trial>)| {
            Row::new(
                format!("{what}, {clients} at once, {chooser}"),
                unit,
                trials.iter().map(figure),
            )
        };
        let first = rows.len();
        for (row, chooser) in CHOOSERS.iter().zip(trials).map(row).zip(CHOOSERS) {
            let row = match rows
                .get(first)
                .filter(|baseline: &&Row| baseline.median > 0.0)
            {
                Some(baseline) => row.against(baseline),
                None => row,
            };
            rows.push(match target.filter(|_| judged && chooser == "scaled") {
                Some(target) => row.target(target),
                None => row,
            });
        }
    };
    add("mean", "ms", Trial::mean, Some(Target::AtMost(MEAN)));
    add(
        "deviation",
        "ms",
        Trial::deviation,
        Some(Target::AtMost(DEVIATION)),
    );
    add("p99", "ms", Trial::p99, None);
    add(
        "throughput",
        "queries/s",
        |trial| trial.throughput,
        Some(Target::AtLeast(THROUGHPUT)),
    );
    add("failures", "queries", |trial| trial.failures as f64, None);
    rows
}
