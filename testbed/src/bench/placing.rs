//! How long placement takes, and whether it holds up the coordinator's sync loop.

use std::time::{Duration, Instant};

use convoy_client::{Client, Flow};
use convoy_placement::{Grouping, Job, Node, Operator, Problem, Strategy, Stream};
use convoy_scheduler::Rate;
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

use super::{
    Error, Row, Setup, Target,
    timing::{cct_ms, ms, quantile},
};
use crate::{LocalCluster, Net, Plan};

/// No multiple of the sync interval.
const PROBE_PAUSE: Duration = Duration::from_millis(3);

/// Pipelines of ten operators, on nodes of two sizes that they fill to 85%.
fn generate(operators: usize, tasks: usize, nodes: usize) -> Job {
    let mut dice = Xoshiro256PlusPlus::seed_from_u64(1);
    let operator = |n: usize| {
        Operator::new(
            n.to_string(),
            tasks,
            f64::from(dice.random_range(2..=8)) / 4.0,
        )
    };
    let mut job = Job::new((0..operators).map(operator).collect(), Vec::new());
    for n in (0..operators).filter(|n| n % 10 != 0) {
        let grouping = if dice.random_bool(0.6) {
            Grouping::Shuffle
        } else {
            Grouping::Forward
        };
        let rate = dice.random_range(10.0..200.0);
        job.streams.push(Stream::new(
            (n - 1).to_string(),
            n.to_string(),
            grouping,
            rate,
        ));
    }
    let small =
        job.tasks().map(|(_, operator)| operator.load).sum::<f64>() / 0.85 / (1.5 * nodes as f64);
    job.nodes = (0..nodes)
        .map(|n| Node::new(n.to_string(), small * (1 + n % 2) as f64))
        .collect();
    job
}

pub(super) async fn speed(setup: &Setup) -> Result<Vec<Row>, Error> {
    let sizes = [
        (generate(10, 6, 8), 100.0),
        (generate(250, 20, 300), 5000.0),
    ];
    let mut rows = Vec::new();
    for (job, target) in &sizes[..setup.size(2, 1)] {
        for &strategy in Strategy::ALL {
            let time = || {
                let began = Instant::now();
                Problem::new(job, &job.nodes)?
                    .place(strategy)
                    .map(|_| ms(began.elapsed()))
            };
            let what = format!(
                "{} tasks on {} nodes, {strategy}",
                job.tasks().count(),
                job.nodes.len()
            );
            let times = (0..setup.repeats)
                .map(|_| time())
                .collect::<Result<Vec<_>, _>>()?;
            rows.push(Row::new(what, "ms", times).target(Target::AtMost(*target)));
            tokio::task::yield_now().await;
        }
    }
    Ok(rows)
}

/// A transfer's CCT, and the times of calls that the sync loop's thread answered meanwhile.
async fn probe(client: &Client, bytes: u64) -> Result<(f64, Vec<f64>), Error> {
    let mut answers = Vec::new();
    let ask = async {
        loop {
            tokio::time::sleep(PROBE_PAUSE).await;
            let began = Instant::now();
            client.cluster().await?;
            answers.push(ms(began.elapsed()));
        }
    };
    let cct = tokio::select! {
        cct = cct_ms(client, [Flow::generated("h0", "h1", bytes)]) => cct,
        failure = ask => failure,
    };
    Ok((cct?, answers))
}

pub(super) async fn beside_sync(setup: &Setup) -> Result<Vec<Row>, Error> {
    let cluster = LocalCluster::start(Plan::new(
        &setup.program,
        Net::Loopback,
        2,
        Rate::mbit(100.0),
    ))
    .await?;
    let (client, bytes) = (cluster.client(), setup.size(23_000_000, 1_000_000));
    let job = setup.size(generate(250, 20, 300), generate(10, 2, 4));
    let (mut idle, mut placing) = (Vec::new(), Vec::new());
    for _ in 0..setup.repeats {
        idle.push(probe(client, bytes).await?);
        let place = async || Ok(client.place(&job, Strategy::Refine).await?);
        placing.push(tokio::try_join!(probe(client, bytes), place(), place())?.0);
    }
    type Pick = fn(&(f64, Vec<f64>)) -> f64;
    let pair = |what: &str, pick: Pick| {
        let baseline = Row::new(format!("{what}, idle"), "ms", idle.iter().map(pick));
        [
            Row::new(
                format!("{what}, during two placements"),
                "ms",
                placing.iter().map(pick),
            )
            .against(&baseline),
            baseline,
        ]
    };
    Ok([
        pair("CCT", |run| run.0),
        pair("the sync thread's answer, p99", |run| {
            quantile(&run.1, 0.99)
        }),
        pair("the sync thread's answer, worst", |run| {
            quantile(&run.1, 1.0)
        }),
    ]
    .concat())
}
