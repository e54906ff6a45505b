//! A public trace on plain sockets, beside the daemons' own data path.

use convoy_client::Flow;
use convoy_scheduler::Bytes;
use convoy_simulator::{Coflow, Trace};
use futures_util::future::try_join_all;
use tokio::time::{Instant, sleep_until};

use super::{
    Measured, Scheme, Site,
    sockets::{Sockets, Transfer, rule},
};
use crate::bench::{
    Error, Row, Setup, Target,
    network::trace::{LINK, load},
    timing::{cct_ms, median, ms},
};

/// Each coflow has a port of its own, from this one on.
const FIRST_PORT: u16 = 20_000;

/// Of the CCTs in one replay, in milliseconds.
struct Sample {
    mean: f64,
    median: f64,
}

#[derive(Clone, Copy)]
enum Path {
    Sockets(Scheme),
    Daemons,
}

pub(in crate::bench) async fn run(setup: &Setup) -> Result<Vec<Row>, Error> {
    let trace = load(setup)?;
    let own = measure(setup, &trace, Path::Daemons).await?;
    let on_sockets = async |scheme| measure(setup, &trace, Path::Sockets(scheme)).await;
    let measured = Measured::by(on_sockets).await?;

    let own_mean = Row::of("mean CCT, Convoy's own path", "ms", &own, |one| one.mean);
    let own_median = Row::of("median CCT, Convoy's own path", "ms", &own, |one| {
        one.median
    });
    let means = measured.rows("mean CCT", "ms", |sample| sample.mean);
    let medians = measured.rows("median CCT", "ms", |sample| sample.median);
    let mut rows = means.judged(|row| row.against(&own_mean).target(Target::AtMost(1.15)));
    rows.push(own_mean);
    rows.extend(medians.judged(|row| row.against(&own_median)));
    rows.push(own_median);
    Ok(rows)
}

async fn measure(setup: &Setup, trace: &Trace, path: Path) -> Result<Vec<Sample>, Error> {
    let mut samples = Vec::new();
    for _ in 0..setup.repeats {
        let times = replay(setup, trace, path).await?;
        samples.push(Sample {
            mean: times.iter().sum::<f64>() / times.len() as f64,
            median: median(&times),
        });
    }
    Ok(samples)
}

/// Each coflow's CCT in milliseconds.
async fn replay(setup: &Setup, trace: &Trace, path: Path) -> Result<Vec<f64>, Error> {
    let coflows = trace.coflows();
    let ports = FIRST_PORT..FIRST_PORT + u16::try_from(coflows.len())?;
    let rules: Vec<String> = ports.clone().map(rule).collect();
    let scheme = match path {
        Path::Sockets(scheme) => scheme,
        Path::Daemons => Scheme::plain("cubic"),
    };
    let plan = scheme.plan(setup, trace.hosts().len(), LINK, &rules);
    let site = Site::start(setup, scheme, plan).await?;
    let sockets = Sockets::listen(&site, ports.clone()).await?;

    let began = Instant::now();
    let send = async |coflow: &Coflow, port| {
        sleep_until(began + (coflow.arrival() - coflows[0].arrival())).await;
        let cluster = &site.cluster;
        let flow = |Transfer { from, to, bytes }| {
            Flow::generated(cluster.name(from), cluster.name(to), bytes)
        };
        match path {
            Path::Sockets(_) => Ok(ms(sockets.time(transfers(coflow), port).await?)),
            Path::Daemons => cct_ms(cluster.client(), transfers(coflow).map(flow)).await,
        }
    };
    let all = coflows.iter().zip(ports);
    try_join_all(all.map(|(coflow, port)| send(coflow, port))).await
}

fn transfers(coflow: &Coflow) -> impl Iterator<Item = Transfer> {
    coflow.flows().map(|(route, Bytes(bytes))| Transfer {
        from: route.source.0 as usize,
        to: route.destination.0 as usize,
        bytes,
    })
}
