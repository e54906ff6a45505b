//! Many flows at one daemon, under the usual limit on open files.

use std::{fs, io, time::Duration};

use convoy_client::Flow;
use convoy_scheduler::Rate;
use rustix::process::{Pid, Resource, Rlimit, prlimit};

use super::{Error, Row, Setup, Target, timing::cct_ms, usage::Usage};
use crate::{LocalCluster, Net, Node, Plan};

const LIMIT: u64 = 1024;
const PEERS: usize = 8;
const SIZE: usize = 10_000;

pub(super) async fn run(setup: &Setup) -> Result<Vec<Row>, Error> {
    let mut rows = Vec::new();
    for (kind, files) in [("generated", false), ("file", true)] {
        let (mut open, mut memory, mut seconds) = (Vec::new(), Vec::new(), Vec::new());
        for _ in 0..setup.repeats {
            let (peak, cct) = measure(setup, files).await?;
            open.push(peak.open_files);
            memory.push(peak.peak_mb);
            seconds.push(cct / 1e3);
        }
        rows.extend([
            Row::new(format!("{kind} flows: most open"), "files", open)
                .target(Target::AtMost(LIMIT as f64)),
            Row::new(format!("{kind} flows: peak memory"), "MB", memory),
            Row::new(format!("{kind} flows: CCT"), "s", seconds),
        ]);
    }
    Ok(rows)
}

/// One host sends half of the flows and receives the other half, all at once.
async fn measure(setup: &Setup, files: bool) -> Result<(Usage, f64), Error> {
    let mut plan = Plan::new(&setup.program, Net::Loopback, 1 + PEERS, Rate::mbit(400.0));
    plan.hosts.iter_mut().for_each(|host| host.files = true);
    let cluster = LocalCluster::start(plan).await?;
    let pid = cluster
        .pid(Node::Host(0))
        .and_then(|pid| Pid::from_raw(pid as i32));
    let limit = Rlimit {
        current: Some(LIMIT),
        maximum: Some(LIMIT),
    };
    prlimit(
        Some(pid.ok_or(io::Error::from(io::ErrorKind::NotFound))?),
        Resource::Nofile,
        limit,
    )?;
    for host in 0..=PEERS {
        fs::write(cluster.root(host).join("source"), [7; SIZE])?;
    }
    let flows = (0..setup.size(10_000, 32)).map(|index| {
        let (hub, peer) = (cluster.name(0), cluster.name(1 + index / 2 % PEERS));
        let (from, to) = if index % 2 == 0 {
            (hub, peer)
        } else {
            (peer, hub)
        };
        if files {
            Flow::files(from, "source", to, format!("copy{index}"))
        } else {
            Flow::generated(from, to, SIZE as u64)
        }
    });
    let mut transfer = std::pin::pin!(cct_ms(cluster.client(), flows));
    let mut most = 0.0_f64;
    loop {
        let outcome = tokio::time::timeout(Duration::from_millis(10), &mut transfer).await;
        let usage = Usage::of(&cluster, Node::Host(0))?;
        most = most.max(usage.open_files);
        if let Ok(cct) = outcome {
            return Ok((
                Usage {
                    open_files: most,
                    ..usage
                },
                cct?,
            ));
        }
    }
}
