//! Rounds and small submissions beside a million steady flows, while five `top`s watch.

use std::{
    process::Stdio,
    time::{Duration, Instant},
};

use convoy_client::{Flow, Submission};
use convoy_scheduler::{Policy, Rate};
use tokio::{process::Child, time::sleep};

use super::{
    Error, Row, Setup, Target,
    command::run_command,
    metrics::{Metrics, Times},
    timing::{ENDLESS_BYTES, median},
    usage::Usage,
    wait::Poll,
};
use crate::{LocalCluster, Net, Node, Plan};

const LINK: Rate = Rate::mbit(100.0);
/// The steady flows go from the first host to the second.
const HOSTS: usize = 4;
const TOPS: usize = 5;
/// Between small submissions.
const PAUSE: Duration = Duration::from_millis(100);
/// Until the sender has been told of every flow, and has begun to report.
const START_POLL: Poll = Poll {
    every: Duration::from_millis(100),
    within: Duration::from_secs(120),
};

/// What was seen in one repeat. Times are in ms.
struct Window {
    rounds: Times,
    /// Of `convoy submit` from start to end, for a byte between the other two hosts.
    submits: Vec<f64>,
    cores: f64,
}

struct Scenario {
    cluster: LocalCluster,
    metrics: Metrics,
}

pub(super) async fn run(setup: &Setup) -> Result<Vec<Row>, Error> {
    let mut rows = Vec::new();
    for policy in [Policy::Fifo, Policy::Ostb, Policy::Informed] {
        rows.extend(under(policy, setup).await?);
    }
    Ok(rows)
}

async fn under(policy: Policy, setup: &Setup) -> Result<Vec<Row>, Error> {
    let scenario = Scenario::start(policy, setup).await?;
    let submits = setup.size(30, 2);
    let alone = scenario.watch(submits).await?;
    scenario.start_flows(setup.size(1_000_000, 1000)).await?;
    let mut tops = scenario.start_tops()?;
    // The sender is still being told of flows when it first reports.
    sleep(Duration::from_millis(setup.size(8000, 100))).await;
    let mut windows = Vec::new();
    for _ in 0..setup.repeats {
        windows.push(scenario.watch(submits).await?);
    }
    let mut sharing = Vec::new();
    for _ in 0..setup.repeats {
        sharing.push(scenario.submit(0, 3).await?);
        sleep(Duration::from_millis(setup.size(2000, 10))).await;
    }

    for top in &mut tops {
        if let Some(status) = top.try_wait()? {
            return Err(Error::Failed(format!("a `top` ended with {status}")));
        }
    }

    let name = |what: &str| format!("{policy}: {what}");
    let row = |what, unit, pick: fn(&Window) -> f64| Row::of(name(what), unit, &windows, pick);
    let mut round = row("a round, mean", "ms", |one| one.rounds.mean_ms());
    let mut submit = row("a submit, median", "ms", |one| median(&one.submits));
    if policy == Policy::Fifo {
        round = round.target(Target::AtMost(10.0));
        submit = submit.target(Target::AtMost(100.0));
    }
    Ok(vec![
        round,
        row("slowest round, at most", "ms", |one| {
            one.rounds.bound_ms(1.0)
        }),
        Row::new(name("a submit, with no flows"), "ms", alone.submits),
        submit,
        row("slowest submit", "ms", |one| {
            one.submits.iter().copied().fold(0.0, f64::max)
        }),
        Row::new(name("a submit on their uplink"), "ms", sharing),
        row("coordinator's CPU", "cores", |one| one.cores),
    ])
}

impl Scenario {
    async fn start(policy: Policy, setup: &Setup) -> Result<Self, Error> {
        let mut plan = Plan::new(&setup.program, Net::Loopback, HOSTS, LINK);
        let metrics = Metrics::add_to(&mut plan)?;
        let flags = ["--policy", policy.name()];
        plan.coordinator_flags.extend(flags.map(String::from));
        let cluster = LocalCluster::start(plan).await?;
        Ok(Self { cluster, metrics })
    }

    async fn start_flows(&self, count: usize) -> Result<(), Error> {
        let cluster = &self.cluster;
        let flow = Flow::generated(cluster.name(0), cluster.name(1), ENDLESS_BYTES);
        let submission = Submission::new(vec![flow; count]);
        let id = cluster.client().submit(submission).await?.id;
        let has_begun = async || Ok(cluster.client().get(id).await?.sent_bytes > 0);
        START_POLL.until("the flows did not start", has_begun).await
    }

    /// They end when they are dropped, or else with the coordinator.
    fn start_tops(&self) -> Result<Vec<Child>, Error> {
        let mut tops = Vec::new();
        for _ in 0..TOPS {
            let mut top = tokio::process::Command::from(self.cluster.command(Node::Coordinator));
            top.args(["top", "--every", "100ms", "--frames", &u64::MAX.to_string()])
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .kill_on_drop(true);
            tops.push(top.spawn()?);
        }
        Ok(tops)
    }

    async fn watch(&self, submits: usize) -> Result<Window, Error> {
        let rounds_before = self.metrics.rounds().await?;
        let cpu_before = Usage::of(&self.cluster, Node::Coordinator)?.cpu_seconds;
        let began = Instant::now();
        let mut times = Vec::new();
        for _ in 0..submits {
            times.push(self.submit(2, 3).await?);
            sleep(PAUSE).await;
        }
        let cpu = Usage::of(&self.cluster, Node::Coordinator)?.cpu_seconds - cpu_before;
        Ok(Window {
            cores: cpu / began.elapsed().as_secs_f64(),
            rounds: self.metrics.rounds().await?.since(&rounds_before),
            submits: times,
        })
    }

    /// The ms that `convoy submit` takes to send one byte.
    async fn submit(&self, from: usize, to: usize) -> Result<f64, Error> {
        let flow = format!("{},{},1", self.cluster.name(from), self.cluster.name(to));
        let command = self.cluster.command(Node::Coordinator);
        let finished = run_command(command, &["submit", "--flow", &flow]).await?;
        Ok(finished.seconds * 1e3)
    }
}
