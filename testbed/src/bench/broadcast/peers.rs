//! The other tools, as a Python process on each host. Their start is not timed.

use std::{path::Path, time::Instant};

use tokio::task::spawn_blocking;

use super::NAME;
use crate::{
    LocalCluster, Node,
    bench::{Error, network::network_of},
    process::{Family, Process},
};

const SCRIPT: &str = include_str!("peer.py");

#[derive(Clone, Copy)]
pub(super) enum Tool {
    Chain,
    Torrent,
}

/// The seconds until the `awaited` hosts have their copies.
pub(super) async fn run(
    cluster: &LocalCluster,
    python: &Path,
    tool: Tool,
    receivers: usize,
    awaited: &[usize],
) -> Result<f64, Error> {
    let network = network_of(cluster)?;
    let tool = match tool {
        Tool::Chain => "chain",
        Tool::Torrent => "torrent",
    };
    let addresses: Vec<String> = (0..=receivers)
        .map(|host| network.address(Node::Host(host)).to_string())
        .collect();
    let mut peers = Vec::new();
    for host in 0..=receivers {
        let mut command = network.command(Node::Host(host), "setpriv");
        command
            .args(["--pdeathsig", "KILL"])
            .arg(python)
            .args(["-W", "ignore::DeprecationWarning"])
            .args(["-c", SCRIPT, tool, NAME, &host.to_string()])
            .arg(cluster.folder().join("torrent"))
            .args(&addresses)
            .current_dir(cluster.root(host));
        let mut peer = Family(Process::spawn(&mut command)?);
        // The source makes the torrent, and each host of a chain listens before the next starts.
        expect(&mut peer, "ready")?;
        peers.push(peer);
    }

    let awaited = awaited.to_vec();
    let time = move || {
        let began = Instant::now();
        for peer in peers.iter_mut().rev() {
            peer.0.write_line("go")?;
        }
        for host in awaited {
            expect(&mut peers[host], "done")?;
        }
        Ok(began.elapsed().as_secs_f64())
    };
    spawn_blocking(time).await?
}

fn expect(peer: &mut Family, word: &str) -> Result<(), Error> {
    match peer.0.first_line()? {
        line if line == word => Ok(()),
        _ => Err(Error::Failed(format!("a peer ended before it was {word}"))),
    }
}
