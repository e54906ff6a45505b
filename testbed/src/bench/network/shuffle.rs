//! A small shuffle while a bulk all-to-all fills every link.

use std::{ops::Range, time::Duration};

use convoy_client::{Flow, Submission};
use convoy_scheduler::{Policy, Rate};
use tokio::time::sleep;

use super::{Scheme, need_network};
use crate::{
    LocalCluster,
    bench::{
        Error, Row, Setup, Target,
        timing::{ENDLESS_BYTES, cct_ms},
    },
};

const LINK: Rate = Rate::mbit(250.0);
const HOSTS: usize = 8;
const MAPPERS: Range<usize> = 0..HOSTS / 2;
const REDUCERS: Range<usize> = HOSTS / 2..HOSTS;
/// The share of an Ethernet frame that is TCP payload.
const PAYLOAD: f64 = 1448.0 / 1514.0;

pub(in crate::bench) async fn run(setup: &Setup) -> Result<Vec<Row>, Error> {
    need_network(setup)?;
    let flow_bytes = setup.size(1_000_000, 20_000);
    let link_bytes = REDUCERS.len() as f64 * flow_bytes as f64;
    let ideal = Row::new("in theory", "ms", [link_bytes / (LINK.0 * PAYLOAD) * 1e3]);

    let mut schemes = vec![
        Scheme::paced(Policy::Forecast),
        Scheme::paced(Policy::Ostb),
        Scheme::PLAIN_TCP,
    ];
    schemes.extend(Scheme::OTHER_TCP);
    let mut rows = Vec::new();
    for scheme in schemes {
        let times = measure(setup, scheme, flow_bytes).await?;
        let mut row = Row::new(scheme.to_string(), "ms", times).against(&ideal);
        if scheme.policy == Policy::Forecast {
            row = row.target(Target::AtMost(1.25));
        }
        rows.push(row);
    }
    rows.push(ideal);
    Ok(rows)
}

/// The shuffle's CCT in each repeat.
async fn measure(setup: &Setup, scheme: Scheme, flow_bytes: u64) -> Result<Vec<f64>, Error> {
    let cluster = LocalCluster::start(scheme.plan(setup, HOSTS, LINK)).await?;
    let bulk = all_pairs(&cluster, 0..HOSTS, 0..HOSTS, ENDLESS_BYTES);
    cluster.client().submit(Submission::new(bulk)).await?;
    // TCP settles at first, and recovers from each shuffle.
    let pause = Duration::from_millis(setup.size(300, 10));
    sleep(pause * 3).await;
    let mut times = Vec::new();
    for _ in 0..setup.repeats {
        sleep(pause).await;
        let shuffle = all_pairs(&cluster, MAPPERS, REDUCERS, flow_bytes);
        times.push(cct_ms(cluster.client(), shuffle).await?);
    }
    Ok(times)
}

/// A flow from each sender to each receiver other than itself.
fn all_pairs(
    cluster: &LocalCluster,
    senders: Range<usize>,
    receivers: Range<usize>,
    bytes: u64,
) -> Vec<Flow> {
    let mut flows = Vec::new();
    for from in senders {
        for to in receivers.clone().filter(|&to| to != from) {
            flows.push(Flow::generated(cluster.name(from), cluster.name(to), bytes));
        }
    }
    flows
}
