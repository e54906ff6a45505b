//! Carries every kind of work through real faults, and checks for false successes and failures.
//!
//! Work that is reported as done must have the right bytes in place, and all work must end: either
//! lapse stops the run. Work may fail only for a cause in [`causes`], and the rest is counted.

mod causes;
mod clients;
mod faults;
mod rounds;
mod store;
mod tree;
mod work;

use std::time::{Duration, Instant};

use convoy_client::Client;
use convoy_scheduler::Rate;
use futures_util::future::try_join_all;
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use tokio::time::sleep;

use self::{
    causes::Causes,
    faults::Injector,
    rounds::Rounds,
    work::{ECHO_ADDRESS, Kind, Workload},
};
use super::{Error, Row, Setup, Target};
use crate::{LocalCluster, Net, Plan};

const HOSTS: usize = 4;
const LINK: Rate = Rate::mbit(100.0);
const QUEUE: Duration = Duration::from_millis(10);
/// Shorter than the default, so that faults can outlast it many times in a run.
const HOST_TIMEOUT: Duration = Duration::from_secs(12);
/// Several times what any work should take, with the faults that it meets on the way.
const PATIENCE: Duration = Duration::from_secs(120);
const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// `--repeats 10` makes 1,000 faults.
const FAULTS_PER_REPEAT: usize = 100;
/// Enough for each kind of fault, and a few pairs of them.
const QUICK_FAULTS_PER_REPEAT: usize = 24;
/// The faults are the same in every run, though what they interrupt is not.
const SEED: u64 = 8;

pub(super) async fn run(setup: &Setup) -> Result<Vec<Row>, Error> {
    setup.need_root()?;
    let cluster = LocalCluster::start(plan(setup)).await?;
    let client = cluster.client().clone();
    let rng = ChaCha8Rng::seed_from_u64(SEED);
    let causes = Causes::default();
    let workload = Workload::start(&cluster, &causes, rng.clone()).await?;
    let mut injector = Injector::new(cluster, &causes)?;
    let mut rounds = Rounds::new(rng);
    let wanted = setup.repeats * setup.size(FAULTS_PER_REPEAT, QUICK_FAULTS_PER_REPEAT);

    let inject = async {
        while injector.injected() < wanted {
            injector.run(&rounds.draw()).await?;
            workload.check_running_copies().await?;
        }
        workload.stop();
        Ok(())
    };
    let sources = (0..HOSTS).flat_map(|source| Kind::ALL.map(|kind| (kind, source)));
    let work = try_join_all(sources.map(|(kind, source)| workload.repeat(kind, source)));
    tokio::try_join!(inject, work)?;
    await_no_coflows(&client).await?;

    let mut rows = vec![count("faults", injector.injected())];
    for (what, times) in injector.counts() {
        rows.push(count(format!("faults: {what}"), times));
    }
    for kind in Kind::ALL {
        let tally = workload.tally(kind);
        let plural = kind.plural();
        let completed = count(kind.completed_label(), tally.completed);
        let unexplained = count(
            format!("{plural} that failed with no cause"),
            tally.failed_without_cause,
        );
        rows.push(completed.target(Target::AtLeast(1.0)));
        rows.push(count(
            format!("{plural} that failed with a cause"),
            tally.failed_with_cause,
        ));
        rows.push(unexplained.target(Target::AtMost(0.0)));
    }
    Ok(rows)
}

fn plan(setup: &Setup) -> Plan {
    let mut plan = Plan::new(&setup.program, Net::Emulated { queue: QUEUE }, HOSTS, LINK)
        .coordinator(&["--host-timeout", &format!("{}s", HOST_TIMEOUT.as_secs())])
        .daemons(&["--allow-forward", ECHO_ADDRESS]);
    for host in &mut plan.hosts {
        host.files = true;
    }
    plan
}

/// The name that [`Plan::new`] gives a host.
fn host_name(host: usize) -> String {
    format!("h{host}")
}

fn count(what: impl Into<String>, count: usize) -> Row {
    Row::new(what, "", [count as f64])
}

/// Coflows that no client waits for must end too, such as those that a restored store brings back.
async fn await_no_coflows(client: &Client) -> Result<(), Error> {
    let began = Instant::now();
    while let Some(coflow) = client.running().await?.first() {
        if began.elapsed() > PATIENCE {
            let flows = client.flows(coflow.id).await?;
            let stuck = flows.iter().find(|flow| flow.status == coflow.status);
            return Err(Error::Failed(format!(
                "coflow {} ({}) never ended; its first running flow is {stuck:?}",
                coflow.id, coflow.name
            )));
        }
        sleep(POLL_INTERVAL).await;
    }
    Ok(())
}
