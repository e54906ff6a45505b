//! How soon a bulk flow leaves the wire when an urgent one wants its link.

use std::time::{Duration, Instant};

use convoy_client::{Flow, Submission};
use convoy_scheduler::{Policy, Rate};
use tokio::time::sleep;

use super::{Contender, need_network};
use crate::{
    Counters, LocalCluster, Node,
    bench::{
        Error, Row, Setup, Target,
        timing::{cct_ms, ms},
    },
};

/// Shorter than the urgent flow lasts. A bulk flow that never stops scores this.
const WINDOW: Duration = Duration::from_millis(100);
const URGENT: u64 = 2_000_000;
/// Control messages are smaller than this.
const SEGMENT: u64 = 1448;
const TWO_SYNCS_MS: f64 = 20.0;

pub(in crate::bench) async fn run(setup: &Setup) -> Result<Vec<Row>, Error> {
    need_network(setup)?;
    let mut rows = Vec::new();
    for contender in [Contender::paced(Policy::Ostb), Contender::BASELINES[0]] {
        let cluster = LocalCluster::start(contender.plan(setup, 3, Rate::mbit(100.0))).await?;
        cluster
            .client()
            .submit(Submission::new([Flow::generated("h0", "h1", 1 << 40)]))
            .await?;
        // It takes the bulk flow most of a second to leave the first queue.
        sleep(Duration::from_secs(1)).await;
        let (mut uplink, mut downlink) = (Vec::new(), Vec::new());
        // Each is watched at the end that the urgent flow does not share.
        for _ in 0..setup.repeats {
            uplink.push(
                last_seen(&cluster, ("h0", "h2"), Node::Host(1), |link| link.received).await?,
            );
            downlink
                .push(last_seen(&cluster, ("h2", "h1"), Node::Host(0), |link| link.sent).await?);
        }
        for (port, samples) in [("sender", uplink), ("receiver", downlink)] {
            let row = Row::new(format!("same {port}, {contender}"), "ms", samples);
            rows.push(if contender.policy == Policy::Tcp {
                row
            } else {
                row.target(Target::AtMost(TWO_SYNCS_MS))
            });
        }
    }
    Ok(rows)
}

/// The time from the submission of an urgent flow until a counter last showed data.
async fn last_seen(
    cluster: &LocalCluster,
    (from, to): (&str, &str),
    node: Node,
    counter: fn(Counters) -> u64,
) -> Result<f64, Error> {
    let network = cluster
        .network()
        .ok_or_else(|| Error::Failed("there is no network".into()))?;
    let read = || network.counters(node).map(counter);
    let before = read()?;
    sleep(WINDOW * 2).await;
    let (began, mut count, mut last) = (Instant::now(), read()?, Duration::ZERO);
    if count - before < 20 * SEGMENT {
        return Err(Error::Failed("the bulk flow was not running".into()));
    }
    let watch = async {
        while began.elapsed() < WINDOW {
            sleep(Duration::from_micros(100)).await;
            let earlier = std::mem::replace(&mut count, read()?);
            if count - earlier >= SEGMENT {
                last = began.elapsed();
            }
        }
        Ok(ms(last))
    };
    Ok(tokio::try_join!(
        cct_ms(cluster.client(), [Flow::generated(from, to, URGENT)]),
        watch
    )?
    .1)
}
