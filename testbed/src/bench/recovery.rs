//! How soon things move again after a coordinator or a daemon is killed and restarted.

use std::{
    fs::File,
    time::{Duration, Instant},
};

use convoy_client::{Flow, Submission};
use convoy_scheduler::Rate;
use tokio::time::sleep;

use super::{Error, Row, Setup, Target};
use crate::{LocalCluster, Net, Node, Plan};

const LINK: Rate = Rate::mbit(250.0);
/// Far more than can be in flight, so that passing it shows new bytes to be moving.
const MARGIN: u64 = 1_000_000;

pub(super) async fn run(setup: &Setup) -> Result<Vec<Row>, Error> {
    setup.need_root()?;
    let mut plan = Plan::new(
        &setup.program,
        Net::Emulated {
            queue: Duration::from_millis(10),
        },
        2,
        LINK,
    );
    plan.hosts.iter_mut().for_each(|host| host.files = true);
    let mut cluster = LocalCluster::start(plan).await?;
    File::create(cluster.root(0).join("large"))?.set_len(1 << 40)?;
    let client = cluster.client().clone();
    let id = client
        .submit(Submission::new([Flow::files("h0", "large", "h1", "copy")]))
        .await?
        .id;

    let mut samples = [(); 5].map(|()| Vec::new());
    let [alive, dead, scheduled, receiver, sender] = &mut samples;
    for _ in 0..setup.repeats {
        sleep(Duration::from_millis(300)).await;
        alive.push(throughput(&cluster, Duration::from_secs(1)).await?);
        cluster.kill(Node::Coordinator);
        dead.push(throughput(&cluster, Duration::from_secs(2)).await?);
        let began = Instant::now();
        cluster.restart(Node::Coordinator)?;
        until(async || Ok(client.get(id).await?.rate_mbit > 0.9 * LINK.as_mbit())).await?;
        scheduled.push(began.elapsed().as_secs_f64());

        for (host, samples) in [(1, &mut *receiver), (0, &mut *sender)] {
            cluster.kill(Node::Host(host));
            sleep(Duration::from_millis(500)).await;
            let (before, began) = (client.get(id).await?.sent_bytes, Instant::now());
            cluster.restart(Node::Host(host))?;
            until(async || Ok(client.get(id).await?.sent_bytes > before + MARGIN)).await?;
            samples.push(began.elapsed().as_secs_f64());
        }
    }
    let [alive, dead, scheduled, receiver, sender] = samples;
    let alive = Row::new("a copy, with the coordinator", "Mbit/s", alive);
    Ok(vec![
        alive.clone(),
        Row::new("the copy, with the coordinator dead", "Mbit/s", dead).against(&alive),
        Row::new(
            "coordinator started to copy scheduled again",
            "s",
            scheduled,
        )
        .target(Target::AtMost(1.0)),
        Row::new("receiver started to copy past where it was", "s", receiver)
            .target(Target::AtMost(2.0)),
        Row::new("sender started to copy past where it was", "s", sender)
            .target(Target::AtMost(2.0)),
    ])
}

/// What reaches the receiver's interface, in Mbit/s.
async fn throughput(cluster: &LocalCluster, period: Duration) -> Result<f64, Error> {
    let network = cluster
        .network()
        .ok_or_else(|| Error::Failed("the cluster has no network".into()))?;
    let (before, began) = (network.counters(Node::Host(1))?.received, Instant::now());
    sleep(period).await;
    let bytes = network.counters(Node::Host(1))?.received - before;
    Ok(Rate(bytes as f64 / began.elapsed().as_secs_f64()).as_mbit())
}

async fn until(mut done: impl AsyncFnMut() -> Result<bool, Error>) -> Result<(), Error> {
    let began = Instant::now();
    while !done().await? {
        if began.elapsed() > Duration::from_secs(30) {
            return Err(Error::Failed("the copy did not go on".into()));
        }
        sleep(Duration::from_millis(5)).await;
    }
    Ok(())
}
