//! How soon a bulk flow leaves the wire when an urgent one wants its link.

use std::time::{Duration, Instant};

use convoy_client::{Flow, Submission};
use convoy_scheduler::{Policy, Rate};
use tokio::time::sleep;

use super::{Scheme, need_network, network_of};
use crate::{
    LocalCluster, Node,
    bench::{
        Error, Row, Setup, Target,
        timing::{ENDLESS_BYTES, cct_ms, ms},
    },
};

/// It takes the bulk flow most of a second to leave the first queue.
const HEAD_START: Duration = Duration::from_secs(1);
/// Shorter than the urgent flow lasts. A bulk flow that never stops scores this.
const WINDOW: Duration = Duration::from_millis(100);
const SAMPLE_INTERVAL: Duration = Duration::from_micros(100);
const URGENT_BYTES: u64 = 2_000_000;
/// Control messages are smaller than this.
const SEGMENT_BYTES: u64 = 1448;
/// More than control messages add up to in two windows.
const RUNNING_BYTES: u64 = 20 * SEGMENT_BYTES;
const TWO_SYNCS_MS: f64 = 20.0;

/// Which end the urgent flow shares with the bulk flow, which runs from h0 to h1.
#[derive(Clone, Copy)]
enum Shared {
    Sender,
    Receiver,
}

pub(in crate::bench) async fn run(setup: &Setup) -> Result<Vec<Row>, Error> {
    need_network(setup)?;
    let mut rows = Vec::new();
    for scheme in [Scheme::paced(Policy::Ostb), Scheme::PLAIN_TCP] {
        let cluster = LocalCluster::start(scheme.plan(setup, 3, Rate::mbit(100.0))).await?;
        let bulk = Submission::new([Flow::generated("h0", "h1", ENDLESS_BYTES)]);
        cluster.client().submit(bulk).await?;
        sleep(HEAD_START).await;
        let mut at_sender = Vec::new();
        let mut at_receiver = Vec::new();
        for _ in 0..setup.repeats {
            at_sender.push(preempt(&cluster, Shared::Sender).await?);
            at_receiver.push(preempt(&cluster, Shared::Receiver).await?);
        }
        for (end, samples) in [("sender", at_sender), ("receiver", at_receiver)] {
            let row = Row::new(format!("same {end}, {scheme}"), "ms", samples);
            rows.push(scheme.target_if_paced(row, Target::AtMost(TWO_SYNCS_MS)));
        }
    }
    Ok(rows)
}

/// The ms from the submission of an urgent flow until the bulk flow was last seen.
async fn preempt(cluster: &LocalCluster, shared: Shared) -> Result<f64, Error> {
    let network = network_of(cluster)?;
    // The bulk flow is watched at its other end.
    let bulk_bytes = || match shared {
        Shared::Sender => network.counters(Node::Host(1)).map(|link| link.received),
        Shared::Receiver => network.counters(Node::Host(0)).map(|link| link.sent),
    };
    let urgent = match shared {
        Shared::Sender => Flow::generated("h0", "h2", URGENT_BYTES),
        Shared::Receiver => Flow::generated("h2", "h1", URGENT_BYTES),
    };

    let before_pause = bulk_bytes()?;
    sleep(WINDOW * 2).await;
    let began = Instant::now();
    let mut previous = bulk_bytes()?;
    if previous - before_pause < RUNNING_BYTES {
        return Err(Error::Failed("the bulk flow was not running".into()));
    }
    let watch = async {
        let mut last_seen = Duration::ZERO;
        while began.elapsed() < WINDOW {
            sleep(SAMPLE_INTERVAL).await;
            let current = bulk_bytes()?;
            if current - previous >= SEGMENT_BYTES {
                last_seen = began.elapsed();
            }
            previous = current;
        }
        Ok(last_seen)
    };
    let (_, last_seen) = tokio::try_join!(cct_ms(cluster.client(), [urgent]), watch)?;
    Ok(ms(last_seen))
}
