//! One flow on a shaped link of its own.

use convoy_client::Flow;
use convoy_scheduler::{Policy, Rate};
use futures_util::future::try_join_all;

use super::{Contender, SHAPED, need_network};
use crate::{
    LocalCluster, Node, Plan,
    bench::{Error, Row, Setup, Target, timing::cct_ms},
};

pub(in crate::bench) async fn lone(setup: &Setup) -> Result<Vec<Row>, Error> {
    need_network(setup)?;
    let mut rows = Vec::new();
    for link in [100.0, 1000.0].map(Rate::mbit) {
        for contender in [Contender::paced(Policy::Ostb), Contender::BASELINES[0]] {
            let cluster = LocalCluster::start(contender.plan(setup, 2, link)).await?;
            let mut shares = Vec::new();
            for _ in 0..setup.repeats {
                shares.push(percent(&cluster, 0, link, setup.size(1.0, 0.02)).await?);
            }
            let row = Row::new(format!("{link}, {contender}"), "% of line rate", shares);
            rows.push(if contender.policy == Policy::Tcp {
                row
            } else {
                row.target(Target::AtLeast(90.0))
            });
        }
    }
    Ok(rows)
}

/// Each rate has a pair of hosts whose links are just fast enough to have it handed out. All run side by side.
pub(in crate::bench) async fn steady(setup: &Setup) -> Result<Vec<Row>, Error> {
    need_network(setup)?;
    let rates = [1.0, 10.0, 100.0, 1000.0].map(Rate::mbit);
    let line = |rate: Rate| Rate(rate.0 / convoy_control::Config::default().utilization);
    let mut plan = Plan::new(&setup.program, SHAPED, 2 * rates.len(), rates[0]);
    plan.hosts
        .iter_mut()
        .enumerate()
        .for_each(|(index, host)| host.link = line(rates[index / 2]));
    let cluster = LocalCluster::start(plan).await?;
    let (seconds, mut runs) = (setup.size(10.0, 0.05), Vec::new());
    for _ in 0..setup.repeats {
        let flows = rates
            .iter()
            .enumerate()
            .map(|(pair, &rate)| percent(&cluster, 2 * pair, rate, seconds));
        runs.push(try_join_all(flows).await?);
    }
    let mut rows = Vec::new();
    for (pair, rate) in rates.into_iter().enumerate() {
        let shares = runs.iter().map(|run| run[pair]);
        rows.push(
            Row::new(rate.to_string(), "% of the grant", shares)
                .target(Target::Between(99.0, 101.0)),
        );
    }
    // A link's burst can hide for seconds that a slow flow and its reports do not fit.
    let wire = cluster
        .network()
        .map(|network| network.counters(Node::Host(0)))
        .transpose()?;
    let room = line(rates[0]).0 * seconds * setup.repeats as f64;
    let used = wire.map(|wire| 100.0 * wire.sent as f64 / room);
    rows.push(Row::new(
        format!("{}, with headers and reports", rates[0]),
        "% of line rate",
        used,
    ));
    Ok(rows)
}

/// Sends what `rate` carries in `seconds` from a host to the next, and says how near to `rate` that came.
async fn percent(
    cluster: &LocalCluster,
    host: usize,
    rate: Rate,
    seconds: f64,
) -> Result<f64, Error> {
    let flow = Flow::generated(
        cluster.name(host),
        cluster.name(host + 1),
        (rate.0 * seconds) as u64,
    );
    Ok(100.0 * seconds * 1e3 / cct_ms(cluster.client(), [flow]).await?)
}
