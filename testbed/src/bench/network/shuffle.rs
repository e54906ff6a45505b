//! A small shuffle while a bulk all-to-all fills every link.

use std::time::Duration;

use convoy_client::{Flow, Submission};
use convoy_scheduler::{Policy, Rate};
use tokio::time::sleep;

use super::{Contender, need_network};
use crate::{
    LocalCluster,
    bench::{Error, Row, Setup, Target, timing::cct_ms},
};

const LINK: Rate = Rate::mbit(250.0);
const HOSTS: usize = 8;
/// The share of an Ethernet frame that is TCP payload.
const PAYLOAD: f64 = 1448.0 / 1514.0;

pub(in crate::bench) async fn run(setup: &Setup) -> Result<Vec<Row>, Error> {
    need_network(setup)?;
    let size = setup.size(1_000_000, 20_000);
    let ideal = Row::new(
        "in theory",
        "ms",
        [(HOSTS / 2) as f64 * size as f64 / (LINK.0 * PAYLOAD) * 1e3],
    );
    let mut rows = Vec::new();
    for contender in [Policy::Forecast, Policy::Ostb]
        .map(Contender::paced)
        .into_iter()
        .chain(Contender::BASELINES)
    {
        let row = Row::new(
            contender.to_string(),
            "ms",
            measure(setup, contender, size).await?,
        )
        .against(&ideal);
        rows.push(if contender.policy == Policy::Forecast {
            row.target(Target::AtMost(1.25))
        } else {
            row
        });
    }
    rows.push(ideal);
    Ok(rows)
}

async fn measure(setup: &Setup, contender: Contender, size: u64) -> Result<Vec<f64>, Error> {
    let cluster = LocalCluster::start(contender.plan(setup, HOSTS, LINK)).await?;
    let pairs = || (0..HOSTS).flat_map(|from| (0..HOSTS).map(move |to| (from, to)));
    let flow = |(from, to), size| Flow::generated(cluster.name(from), cluster.name(to), size);
    let bulk = pairs()
        .filter(|(from, to)| from != to)
        .map(|pair| flow(pair, 1 << 40));
    cluster.client().submit(Submission::new(bulk)).await?;
    // TCP settles at first, and recovers from each shuffle.
    let pause = Duration::from_millis(setup.size(300, 10));
    sleep(pause * 3).await;
    let mut times = Vec::new();
    for _ in 0..setup.repeats {
        sleep(pause).await;
        let shuffle = pairs().filter(|&(from, to)| from < HOSTS / 2 && to >= HOSTS / 2);
        times.push(cct_ms(cluster.client(), shuffle.map(|pair| flow(pair, size))).await?);
    }
    Ok(times)
}
