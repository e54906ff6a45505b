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
/// The history is full after two parts, and from then on nothing has reason to grow.
const EARLY: Range<usize> = 3..8;
const LATE: Range<usize> = 15..PARTS;
/// One coflow in so many also copies a file.
const FILE_EVERY: usize = 50;

const GAUGES: [(&str, &str); 5] = [
    ("coordinator's memory", "MB"),
    ("coordinator's open files", "files"),
    ("daemons' memory", "MB"),
    ("daemons' open files", "files"),
    ("state on disk", "MB"),
];

pub(super) async fn run(setup: &Setup) -> Result<Vec<Row>, Error> {
    let part = setup.size(100_000, 200) / PARTS;
    let mut plan = Plan::new(&setup.program, Net::Loopback, HOSTS, Rate::mbit(1000.0))
        .coordinator(&["--history", &(2 * part).to_string()]);
    plan.hosts.iter_mut().for_each(|host| host.files = true);
    let cluster = LocalCluster::start(plan).await?;
    for host in 0..HOSTS {
        fs::write(cluster.root(host).join("source"), [7; 1000])?;
    }
    let (mut readings, began) = (Vec::new(), Instant::now());
    for first in (0..PARTS).map(|index| index * part) {
        let coflows = stream::iter(first..first + part)
            .map(|number| cct_ms(cluster.client(), flows(&cluster, number)));
        coflows
            .buffer_unordered(AT_ONCE)
            .try_collect::<Vec<_>>()
            .await?;
        readings.push(read_gauges(&cluster)?);
    }
    let mut rows = vec![Row::new(
        "completed",
        "coflows/s",
        [(part * PARTS) as f64 / began.elapsed().as_secs_f64()],
    )];
    for (gauge, (what, unit)) in GAUGES.into_iter().enumerate() {
        let row = |when, parts: Range<usize>| {
            Row::new(
                format!("{what}, {when}"),
                unit,
                readings[parts].iter().map(|reading| reading[gauge]),
            )
        };
        let early = row("early", EARLY);
        rows.extend([
            early.clone(),
            row("late", LATE)
                .against(&early)
                .target(Target::AtMost(1.1)),
        ]);
    }
    Ok(rows)
}

fn flows(cluster: &LocalCluster, number: usize) -> Vec<Flow> {
    let host = |offset| cluster.name((number + offset) % HOSTS);
    let mut flows = vec![
        Flow::generated(host(1), host(0), 1000),
        Flow::generated(host(2), host(0), 3000),
    ];
    if number.is_multiple_of(FILE_EVERY) {
        flows.push(Flow::files(
            host(3),
            "source",
            host(0),
            format!("copy{number}"),
        ));
    }
    flows
}

/// In the order of [`GAUGES`]. The daemons are added up.
fn read_gauges(cluster: &LocalCluster) -> io::Result<[f64; 5]> {
    let coordinator = Usage::of(cluster, Node::Coordinator)?;
    let daemons = (0..HOSTS)
        .map(|host| Usage::of(cluster, Node::Host(host)))
        .collect::<io::Result<Vec<_>>>()?;
    let state =
        fs::read_dir(cluster.folder().join("state"))?.map(|file| Ok(file?.metadata()?.len()));
    Ok([
        coordinator.resident_mb,
        coordinator.open_files,
        daemons.iter().map(|daemon| daemon.resident_mb).sum(),
        daemons.iter().map(|daemon| daemon.open_files).sum(),
        state.sum::<io::Result<u64>>()? as f64 / 1e6,
    ])
}
