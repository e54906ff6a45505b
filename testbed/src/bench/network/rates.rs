//! One flow on a shaped link of its own.

use convoy_client::Flow;
use convoy_scheduler::{Policy, Rate};
use futures_util::future::try_join_all;

use super::{SHAPED, Scheme, need_network, network_of};
use crate::{
    LocalCluster, Node, Plan,
    bench::{Error, Row, Setup, Target, timing::cct_ms},
};

pub(in crate::bench) async fn lone(setup: &Setup) -> Result<Vec<Row>, Error> {
    need_network(setup)?;
    let seconds = setup.size(1.0, 0.02);
    let mut rows = Vec::new();
    for link in [100.0, 1000.0].map(Rate::mbit) {
        for scheme in [Scheme::paced(Policy::Ostb), Scheme::PLAIN_TCP] {
            let cluster = LocalCluster::start(scheme.plan(setup, 2, link)).await?;
            let mut percents = Vec::new();
            for _ in 0..setup.repeats {
                percents.push(percent_of_rate(&cluster, 0, link, seconds).await?);
            }
            let row = Row::new(format!("{link}, {scheme}"), "% of line rate", percents);
            rows.push(scheme.target_if_paced(row, Target::AtLeast(90.0)));
        }
    }
    Ok(rows)
}

/// Each rate has a pair of hosts whose links are just fast enough to have it handed out. All run
/// side by side.
pub(in crate::bench) async fn steady(setup: &Setup) -> Result<Vec<Row>, Error> {
    need_network(setup)?;
    let rates = [1.0, 10.0, 100.0, 1000.0].map(Rate::mbit);
    let slowest = rates[0];
    let mut plan = Plan::new(&setup.program, SHAPED, 2 * rates.len(), slowest);
    for (index, host) in plan.hosts.iter_mut().enumerate() {
        host.link = line_rate_for(rates[index / 2]);
    }
    let cluster = LocalCluster::start(plan).await?;
    let seconds = setup.size(10.0, 0.05);
    let mut runs = Vec::new();
    for _ in 0..setup.repeats {
        let pairs = rates.iter().enumerate();
        let flows = pairs.map(|(pair, &rate)| percent_of_rate(&cluster, pair, rate, seconds));
        runs.push(try_join_all(flows).await?);
    }

    let mut rows = Vec::new();
    for (pair, rate) in rates.into_iter().enumerate() {
        let row = Row::of(rate.to_string(), "% of the grant", &runs, |run| run[pair]);
        rows.push(row.target(Target::Between(99.0, 101.0)));
    }
    // A link's burst can hide for seconds that a slow flow and its reports do not fit.
    let on_wire = network_of(&cluster)?.counters(Node::Host(0))?.sent as f64;
    let room = line_rate_for(slowest).0 * seconds * setup.repeats as f64;
    let what = format!("{slowest}, with headers and reports");
    rows.push(Row::new(what, "% of line rate", [100.0 * on_wire / room]));
    Ok(rows)
}

/// The line rate of which `granted` is the share that is handed out.
fn line_rate_for(granted: Rate) -> Rate {
    Rate(granted.0 / convoy_control::Config::default().utilization)
}

/// Sends what `rate` carries in `seconds` within a pair of hosts, and says how near to `rate` that
/// came.
async fn percent_of_rate(
    cluster: &LocalCluster,
    pair: usize,
    rate: Rate,
    seconds: f64,
) -> Result<f64, Error> {
    let sender = cluster.name(2 * pair);
    let receiver = cluster.name(2 * pair + 1);
    let flow = Flow::generated(sender, receiver, (rate.0 * seconds) as u64);
    let cct = cct_ms(cluster.client(), [flow]).await?;
    Ok(100.0 * seconds * 1e3 / cct)
}
