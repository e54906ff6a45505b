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
/// The operators in one pipeline.
const PIPELINE: usize = 10;
/// The share of streams that are shuffles. The rest are forward streams.
const SHUFFLE_SHARE: f64 = 0.6;
/// The share of the nodes' capacity that a job takes.
const FILL: f64 = 0.85;

/// The size of a generated job.
#[derive(Clone, Copy)]
struct Size {
    operators: usize,
    tasks_each: usize,
    nodes: usize,
}

const TINY: Size = Size {
    operators: 10,
    tasks_each: 2,
    nodes: 4,
};
const SMALL: Size = Size {
    operators: 10,
    tasks_each: 6,
    nodes: 8,
};
const LARGE: Size = Size {
    operators: 250,
    tasks_each: 20,
    nodes: 300,
};

/// A job of pipelines, on nodes of which every other one is twice as large.
fn generate(size: Size) -> Job {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
    let mut job = Job::new(Vec::new(), Vec::new());
    for number in 0..size.operators {
        let load = f64::from(rng.random_range(2..=8)) / 4.0;
        let operator = Operator::new(number.to_string(), size.tasks_each, load);
        job.operators.push(operator);
    }
    for to in (0..size.operators).filter(|number| number % PIPELINE != 0) {
        let grouping = if rng.random_bool(SHUFFLE_SHARE) {
            Grouping::Shuffle
        } else {
            Grouping::Forward
        };
        let rate = rng.random_range(10.0..200.0);
        let stream = Stream::new((to - 1).to_string(), to.to_string(), grouping, rate);
        job.streams.push(stream);
    }
    let load: f64 = job.tasks().map(|(_, operator)| operator.load).sum();
    let small_node = load / FILL / (1.5 * size.nodes as f64);
    for number in 0..size.nodes {
        let capacity = small_node * (1 + number % 2) as f64;
        job.nodes.push(Node::new(number.to_string(), capacity));
    }
    job
}

pub(super) async fn speed(setup: &Setup) -> Result<Vec<Row>, Error> {
    let sizes_and_targets = [(SMALL, 100.0), (LARGE, 5000.0)];
    let mut rows = Vec::new();
    for &(size, target_ms) in &sizes_and_targets[..setup.size(2, 1)] {
        let job = generate(size);
        let tasks = job.tasks().count();
        for &strategy in Strategy::ALL {
            let mut times = Vec::new();
            for _ in 0..setup.repeats {
                times.push(placing_ms(&job, strategy)?);
            }
            let what = format!("{tasks} tasks on {} nodes, {strategy}", size.nodes);
            rows.push(Row::new(what, "ms", times).target(Target::AtMost(target_ms)));
            // Placing blocks this thread, so an interruption can only be seen here.
            tokio::task::yield_now().await;
        }
    }
    Ok(rows)
}

fn placing_ms(job: &Job, strategy: Strategy) -> Result<f64, Error> {
    let began = Instant::now();
    Problem::new(job, &job.nodes)?.place(strategy)?;
    Ok(ms(began.elapsed()))
}

pub(super) async fn beside_sync(setup: &Setup) -> Result<Vec<Row>, Error> {
    let plan = Plan::new(&setup.program, Net::Loopback, 2, Rate::mbit(100.0));
    let cluster = LocalCluster::start(plan).await?;
    let client = cluster.client();
    let bytes = setup.size(23_000_000, 1_000_000);
    let job = generate(setup.size(LARGE, TINY));
    let place = async || Ok(client.place(&job, Strategy::Refine).await?);
    let mut idle = Vec::new();
    let mut placing = Vec::new();
    for _ in 0..setup.repeats {
        idle.push(probe(client, bytes).await?);
        let (during, ..) = tokio::try_join!(probe(client, bytes), place(), place())?;
        placing.push(during);
    }

    let mut rows = Vec::new();
    let mut compare = |what: &str, pick: fn(&Probe) -> f64| {
        let baseline = Row::of(format!("{what}, idle"), "ms", &idle, pick);
        let during = Row::of(
            format!("{what}, during two placements"),
            "ms",
            &placing,
            pick,
        );
        rows.extend([during.against(&baseline), baseline]);
    };
    compare("CCT", |probe| probe.cct_ms);
    compare("the sync thread's answer, p99", |probe| {
        quantile(&probe.answers_ms, 0.99)
    });
    compare("the sync thread's answer, worst", |probe| {
        quantile(&probe.answers_ms, 1.0)
    });
    Ok(rows)
}

/// One transfer, and the calls that the sync loop's thread answered meanwhile.
struct Probe {
    cct_ms: f64,
    answers_ms: Vec<f64>,
}

async fn probe(client: &Client, bytes: u64) -> Result<Probe, Error> {
    let mut answers_ms = Vec::new();
    let keep_asking = async {
        loop {
            tokio::time::sleep(PROBE_PAUSE).await;
            let began = Instant::now();
            client.cluster().await?;
            answers_ms.push(ms(began.elapsed()));
        }
    };
    let cct_ms = tokio::select! {
        cct = cct_ms(client, [Flow::generated("h0", "h1", bytes)]) => cct,
        failure = keep_asking => failure,
    }?;
    Ok(Probe { cct_ms, answers_ms })
}
