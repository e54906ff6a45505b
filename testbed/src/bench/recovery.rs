//! How soon things move again after a coordinator or a daemon is killed and restarted.

use std::{
    fs::File,
    time::{Duration, Instant},
};

use convoy_client::{Flow, Submission};
use convoy_scheduler::Rate;
use tokio::time::sleep;

use super::{
    Error, Row, Setup, Target,
    network::{SHAPED, network_of},
    timing::ENDLESS_BYTES,
    wait::Poll,
};
use crate::{LocalCluster, Node, Plan};

const LINK: Rate = Rate::mbit(250.0);
const SENDER: Node = Node::Host(0);
const RECEIVER: Node = Node::Host(1);
/// A grant above this share of the link is all that the coordinator hands out.
const FULL_GRANT: f64 = 0.9;
/// Far more than can be in flight, so that passing it shows new bytes to be moving.
const MARGIN_BYTES: u64 = 1_000_000;
/// Time for the copy to reach its rate, and for the last reports of a killed daemon to arrive.
const WARM_UP: Duration = Duration::from_millis(300);
const DOWNTIME: Duration = Duration::from_millis(500);
const POLL: Poll = Poll {
    every: Duration::from_millis(5),
    within: Duration::from_secs(30),
};
const STUCK: &str = "the copy did not go on";

struct Sample {
    mbit_with_coordinator: f64,
    mbit_without: f64,
    /// Seconds from each one's start until the copy had recovered.
    coordinator: f64,
    receiver: f64,
    sender: f64,
}

pub(super) async fn run(setup: &Setup) -> Result<Vec<Row>, Error> {
    setup.need_root()?;
    let plan = Plan::new(&setup.program, SHAPED, 2, LINK).serving_files();
    let mut cluster = LocalCluster::start(plan).await?;
    File::create(cluster.root(0).join("large"))?.set_len(ENDLESS_BYTES)?;
    let copy = Submission::new([Flow::files("h0", "large", "h1", "copy")]);
    let coflow = cluster.client().submit(copy).await?.id;
    let mut samples = Vec::new();
    for _ in 0..setup.repeats {
        samples.push(measure(&mut cluster, coflow).await?);
    }

    let column = |pick: fn(&Sample) -> f64| samples.iter().map(pick);
    let alive = column(|sample| sample.mbit_with_coordinator);
    let dead = column(|sample| sample.mbit_without);
    let coordinator = column(|sample| sample.coordinator);
    let receiver = column(|sample| sample.receiver);
    let sender = column(|sample| sample.sender);
    let alive = Row::new("a copy, with the coordinator", "Mbit/s", alive);
    let time =
        |what, seconds, at_most| Row::new(what, "s", seconds).target(Target::AtMost(at_most));
    Ok(vec![
        alive.clone(),
        Row::new("the copy, with the coordinator dead", "Mbit/s", dead).against(&alive),
        time(
            "coordinator started to copy scheduled again",
            coordinator,
            1.0,
        ),
        time("receiver started to copy past where it was", receiver, 2.0),
        time("sender started to copy past where it was", sender, 2.0),
    ])
}

/// Kills and restarts the coordinator, the receiver and the sender, in turn.
async fn measure(cluster: &mut LocalCluster, coflow: u64) -> Result<Sample, Error> {
    sleep(WARM_UP).await;
    let mbit_with_coordinator = received_mbit(cluster, Duration::from_secs(1)).await?;
    cluster.kill(Node::Coordinator);
    let mbit_without = received_mbit(cluster, Duration::from_secs(2)).await?;
    let coordinator = restart_coordinator(cluster, coflow).await?;
    let receiver = kill_and_restart_daemon(cluster, RECEIVER, coflow).await?;
    let sender = kill_and_restart_daemon(cluster, SENDER, coflow).await?;
    Ok(Sample {
        mbit_with_coordinator,
        mbit_without,
        coordinator,
        receiver,
        sender,
    })
}

/// Returns the seconds until the coflow has its full grant again.
async fn restart_coordinator(cluster: &mut LocalCluster, coflow: u64) -> Result<f64, Error> {
    let began = Instant::now();
    cluster.restart(Node::Coordinator)?;
    let is_scheduled = async || {
        let granted = cluster.client().get(coflow).await?.rate_mbit;
        Ok(granted > FULL_GRANT * LINK.as_mbit())
    };
    POLL.until(STUCK, is_scheduled).await?;
    Ok(began.elapsed().as_secs_f64())
}

/// Returns the seconds from the restart until the coflow is past where it was.
async fn kill_and_restart_daemon(
    cluster: &mut LocalCluster,
    daemon: Node,
    coflow: u64,
) -> Result<f64, Error> {
    cluster.kill(daemon);
    sleep(DOWNTIME).await;
    let sent_before = cluster.client().get(coflow).await?.sent_bytes;
    let began = Instant::now();
    cluster.restart(daemon)?;
    let has_moved = async || {
        let sent = cluster.client().get(coflow).await?.sent_bytes;
        Ok(sent > sent_before + MARGIN_BYTES)
    };
    POLL.until(STUCK, has_moved).await?;
    Ok(began.elapsed().as_secs_f64())
}

/// What reaches the receiver's interface during the next `period`.
async fn received_mbit(cluster: &LocalCluster, period: Duration) -> Result<f64, Error> {
    let network = network_of(cluster)?;
    let before = network.counters(RECEIVER)?.received;
    let began = Instant::now();
    sleep(period).await;
    let bytes = network.counters(RECEIVER)?.received - before;
    Ok(Rate(bytes as f64 / began.elapsed().as_secs_f64()).as_mbit())
}
