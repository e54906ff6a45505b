//! What a job gains from being placed with the network in view. Its baseline is placed while the
//! coordinator cannot see what will slow it, and is scheduled just the same from then on.

use std::time::Duration;

use convoy_client::{Client, CoflowChange, Flow, Submission, Terms};
use convoy_placement::{Job, Strategy};
use tokio::time::sleep;

use super::{
    PAPER_JOBS, SLOW_LINK, light_job, plan,
    trial::{self, Sample},
};
use crate::{
    LocalCluster,
    bench::{Error, Row, Setup, Target},
};

/// Any four of them hold the job.
const HOSTS: [f64; 8] = [5.0; 8];
/// How many hosts a rack has, and how many the bulk coflows fill the links of.
const HALF: usize = 4;
const BULK_BYTES: u64 = 1_000_000_000;
/// Bulk at this rate is a trickle, which placement leaves out.
const TRICKLE_MBIT: f64 = 0.1;
/// Long enough for placement to see bulk begin, or to forget it.
const SETTLE: Duration = Duration::from_secs(5);
const GAIN: f64 = 1.5;

#[derive(Clone, Copy, PartialEq)]
enum Sight {
    Blind,
    Aware,
}

#[derive(Clone, Copy)]
pub(in crate::bench) enum Obstacle {
    /// Coflows that fill half of the hosts' links, both ways.
    Bulk,
    /// Two racks, whose uplinks are a quarter of their hosts' links together.
    Racks,
}

pub(in crate::bench) async fn run(setup: &Setup, obstacle: Obstacle) -> Result<Vec<Row>, Error> {
    setup.need_root()?;
    let names = setup.size(PAPER_JOBS, &PAPER_JOBS[..1]);
    let mut rows = Vec::new();
    for job in names.iter().filter_map(|name| light_job(name)) {
        rows.extend(compare(setup, &job, obstacle).await?);
    }
    Ok(rows)
}

async fn compare(setup: &Setup, job: &Job, obstacle: Obstacle) -> Result<Vec<Row>, Error> {
    let mut plan = plan(setup, SLOW_LINK, &HOSTS);
    if let Obstacle::Racks = obstacle {
        plan = plan
            .rack(0..HALF, SLOW_LINK)
            .rack(HALF..2 * HALF, SLOW_LINK);
    }
    let mut blind = Vec::new();
    let mut aware = Vec::new();
    for repeat in 0..setup.repeats {
        let mut turns = [(Sight::Blind, &mut blind), (Sight::Aware, &mut aware)];
        turns.rotate_left(repeat % 2);
        for (sight, samples) in turns {
            let cluster = LocalCluster::start(plan.clone()).await?;
            let id = match obstacle {
                Obstacle::Bulk => start_beside_bulk(&cluster, job, sight).await?,
                Obstacle::Racks => start_in_racks(cluster.client(), job, sight).await?,
            };
            samples.push(trial::measure(setup, cluster.client(), job, id).await?);
            trial::stop(cluster.client(), id).await?;
        }
    }
    let place = match obstacle {
        Obstacle::Bulk => "on full links",
        Obstacle::Racks => "in the first rack",
    };
    let tuples = |what, samples: &[Sample]| {
        Row::of(
            format!("{}, {what}", job.name),
            "tuples/s",
            samples,
            |one| one.tuples_per_second,
        )
    };
    let tasks = |what, samples: &[Sample]| {
        Row::of(
            format!("{}, {what}, {place}", job.name),
            "tasks",
            samples,
            tasks_on_first_half,
        )
    };
    let baseline = tuples("placed blind", &blind);
    let gain = tuples("placed aware", &aware).against(&baseline);
    Ok(vec![
        baseline,
        gain.target(Target::AtLeast(GAIN)),
        tasks("placed blind", &blind),
        tasks("placed aware", &aware),
    ])
}

fn tasks_on_first_half(sample: &Sample) -> f64 {
    let first_half: Vec<String> = (0..HALF).map(|host| format!("h{host}")).collect();
    let workers = sample.state.workers.iter();
    let there = workers.filter(|worker| first_half.contains(&worker.host));
    there.map(|worker| worker.tasks.len()).sum::<usize>() as f64
}

/// Each of the first hosts sends a coflow to the next. They come before the job either way.
async fn start_beside_bulk(cluster: &LocalCluster, job: &Job, sight: Sight) -> Result<u64, Error> {
    let client = cluster.client();
    let mut terms = Terms::default();
    terms.limit_mbit = (sight == Sight::Blind).then_some(TRICKLE_MBIT);
    let mut coflows = Vec::new();
    for host in 0..HALF {
        let flow = Flow::generated(
            cluster.name(host),
            cluster.name((host + 1) % HALF),
            BULK_BYTES,
        );
        let bulk = client.with_terms(terms.clone());
        coflows.push(bulk.submit(Submission::new([flow])).await?.id);
    }
    if sight == Sight::Aware {
        sleep(SETTLE).await;
        return trial::start(client, job, Strategy::Balanced).await;
    }
    let id = trial::start(client, job, Strategy::Balanced).await?;
    for coflow in coflows {
        let mut change = CoflowChange::default();
        change.limit_mbit = Some(None);
        client.change(coflow, change).await?;
    }
    sleep(SETTLE).await;
    Ok(id)
}

async fn start_in_racks(client: &Client, job: &Job, sight: Sight) -> Result<u64, Error> {
    let set_uplinks = async |mbit| {
        for rack in ["r0", "r1"] {
            client.set_uplink(rack, mbit).await?;
        }
        Ok::<(), Error>(())
    };
    if sight == Sight::Blind {
        set_uplinks(None).await?;
    }
    let id = trial::start(client, job, Strategy::Balanced).await?;
    set_uplinks(Some(SLOW_LINK.as_mbit())).await?;
    Ok(id)
}
