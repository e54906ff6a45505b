//! Whether anything is left behind by a long run of coflows. It runs once, whatever the repeats.

use std::{fs, io, ops::Range, time::Instant};

use convoy_client::Flow;
use convoy_scheduler::Rate;
use futures_util::{StreamExt, TryStreamExt, stream};

use super::{Error, Row, Setup, Target, timing::cct_ms, usage::Usage};
use crate::{LocalCluster, Net, Node, Plan};

const HOSTS: usize = 4;
const AT_ONCE: usize = 64;
/// The run is looked at after each of so many equal parts.
const PARTS: usize = 20;
/// The history is full after this many parts, and from then on nothing has reason to grow.
const HISTORY_PARTS: usize = 2;
/// The parts that are compared.
const EARLY: Range<usize> = 3..8;
const LATE: Range<usize> = 15..PARTS;
/// One coflow in so many also copies a file.
const FILE_EVERY: usize = 50;

/// What the cluster holds at one time.
struct Reading {
    coordinator: Usage,
    /// Of all daemons together.
    daemons_mb: f64,
    daemons_open_files: f64,
    state_mb: f64,
}

pub(super) async fn run(setup: &Setup) -> Result<Vec<Row>, Error> {
    let per_part = setup.size(100_000, 200) / PARTS;
    let plan = Plan::new(&setup.program, Net::Loopback, HOSTS, Rate::mbit(1000.0))
        .coordinator(&["--history", &(HISTORY_PARTS * per_part).to_string()])
        .serving_files();
    let cluster = LocalCluster::start(plan).await?;
    for host in 0..HOSTS {
        fs::write(cluster.root(host).join("source"), [7; 1000])?;
    }
    let mut readings = Vec::new();
    let began = Instant::now();
    for part in 0..PARTS {
        run_coflows(&cluster, part * per_part..(part + 1) * per_part).await?;
        readings.push(Reading::take(&cluster)?);
    }
    let per_second = (per_part * PARTS) as f64 / began.elapsed().as_secs_f64();

    let mut rows = vec![Row::new("completed", "coflows/s", [per_second])];
    let mut compare = |what: &str, unit, pick: fn(&Reading) -> f64| {
        let early = Row::of(format!("{what}, early"), unit, &readings[EARLY], pick);
        let late = Row::of(format!("{what}, late"), unit, &readings[LATE], pick)
            .against(&early)
            .target(Target::AtMost(1.1));
        rows.extend([early, late]);
    };
    compare("coordinator's memory", "MB", |one| {
        one.coordinator.resident_mb
    });
    compare("coordinator's open files", "files", |one| {
        one.coordinator.open_files
    });
    compare("daemons' memory", "MB", |one| one.daemons_mb);
    compare("daemons' open files", "files", |one| one.daemons_open_files);
    compare("state on disk", "MB", |one| one.state_mb);
    Ok(rows)
}

async fn run_coflows(cluster: &LocalCluster, numbers: Range<usize>) -> Result<(), Error> {
    stream::iter(numbers)
        .map(|number| cct_ms(cluster.client(), flows(cluster, number)))
        .buffer_unordered(AT_ONCE)
        .try_collect::<Vec<_>>()
        .await?;
    Ok(())
}

fn flows(cluster: &LocalCluster, number: usize) -> Vec<Flow> {
    let host = |offset| cluster.name((number + offset) % HOSTS);
    let mut flows = vec![
        Flow::generated(host(1), host(0), 1000),
        Flow::generated(host(2), host(0), 3000),
    ];
    if number.is_multiple_of(FILE_EVERY) {
        let copy = format!("copy{number}");
        flows.push(Flow::files(host(3), "source", host(0), copy));
    }
    flows
}

impl Reading {
    fn take(cluster: &LocalCluster) -> io::Result<Self> {
        let coordinator = Usage::of(cluster, Node::Coordinator)?;
        let daemons = Usage::of_daemons(cluster, HOSTS)?;
        let mut state_bytes = 0;
        for file in fs::read_dir(cluster.folder().join("state"))? {
            state_bytes += file?.metadata()?.len();
        }
        Ok(Self {
            coordinator,
            daemons_mb: daemons.iter().map(|daemon| daemon.resident_mb).sum(),
            daemons_open_files: daemons.iter().map(|daemon| daemon.open_files).sum(),
            state_mb: state_bytes as f64 / 1e6,
        })
    }
}
