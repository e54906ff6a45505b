//! Many flows at one daemon, under the usual limit on open files.

use std::{fs, io, pin::pin, time::Duration};

use convoy_client::Flow;
use convoy_scheduler::Rate;
use rustix::process::{Resource, Rlimit, prlimit};
use tokio::time::timeout;

use super::{Error, Row, Setup, Target, timing::cct_ms, usage::Usage};
use crate::{LocalCluster, Net, Node, Plan, process::to_pid};

const MAX_OPEN_FILES: u64 = 1024;
/// The host that is at one end of every flow.
const HUB: usize = 0;
const PEERS: usize = 8;
const FLOW_BYTES: usize = 10_000;
const SAMPLE_INTERVAL: Duration = Duration::from_millis(10);

#[derive(Clone, Copy)]
enum Payload {
    Generated,
    File,
}

/// What one coflow cost the hub.
struct Sample {
    most_open_files: f64,
    peak_mb: f64,
    seconds: f64,
}

pub(super) async fn run(setup: &Setup) -> Result<Vec<Row>, Error> {
    let mut rows = Vec::new();
    for (kind, payload) in [("generated", Payload::Generated), ("file", Payload::File)] {
        let mut samples = Vec::new();
        for _ in 0..setup.repeats {
            samples.push(measure(setup, payload).await?);
        }
        let row = |what, unit, pick: fn(&Sample) -> f64| {
            Row::of(format!("{kind} flows: {what}"), unit, &samples, pick)
        };
        rows.extend([
            row("most open", "files", |sample| sample.most_open_files)
                .target(Target::AtMost(MAX_OPEN_FILES as f64)),
            row("peak memory", "MB", |sample| sample.peak_mb),
            row("CCT", "s", |sample| sample.seconds),
        ]);
    }
    Ok(rows)
}

async fn measure(setup: &Setup, payload: Payload) -> Result<Sample, Error> {
    let plan = Plan::new(&setup.program, Net::Loopback, 1 + PEERS, Rate::mbit(400.0));
    let cluster = LocalCluster::start(plan.serving_files()).await?;
    limit_open_files(&cluster)?;
    for host in 0..=PEERS {
        fs::write(cluster.root(host).join("source"), [7; FLOW_BYTES])?;
    }
    let flows = (0..setup.size(10_000, 32)).map(|index| flow(&cluster, index, payload));
    let mut coflow = pin!(cct_ms(cluster.client(), flows));
    let mut most_open_files = 0.0_f64;
    loop {
        let ended = timeout(SAMPLE_INTERVAL, &mut coflow).await;
        let usage = Usage::of(&cluster, Node::Host(HUB))?;
        most_open_files = most_open_files.max(usage.open_files);
        if let Ok(cct) = ended {
            return Ok(Sample {
                most_open_files,
                peak_mb: usage.peak_mb,
                seconds: cct? / 1e3,
            });
        }
    }
}

fn limit_open_files(cluster: &LocalCluster) -> io::Result<()> {
    let hub = cluster
        .pid(Node::Host(HUB))
        .ok_or(io::ErrorKind::NotFound)?;
    let limit = Rlimit {
        current: Some(MAX_OPEN_FILES),
        maximum: Some(MAX_OPEN_FILES),
    };
    prlimit(Some(to_pid(hub)?), Resource::Nofile, limit)?;
    Ok(())
}

/// The hub sends the even flows and receives the odd ones.
fn flow(cluster: &LocalCluster, index: usize, payload: Payload) -> Flow {
    let hub = cluster.name(HUB);
    let peer = cluster.name(1 + index / 2 % PEERS);
    let (from, to) = if index.is_multiple_of(2) {
        (hub, peer)
    } else {
        (peer, hub)
    };
    match payload {
        Payload::Generated => Flow::generated(from, to, FLOW_BYTES as u64),
        Payload::File => Flow::files(from, "source", to, format!("copy{index}")),
    }
}
