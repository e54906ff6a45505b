//! Local clusters and emulated networks, with real processes.

#![allow(clippy::unwrap_used, reason = "tests")]

use std::{path::Path, time::Duration};

use convoy_client::{Coflow, Flow, Status, Submission};
use convoy_scheduler::Rate;
use convoy_testbed::{LocalCluster, Net, Node, Plan};

const BINARY: &str = env!("CARGO_BIN_EXE_convoy");
const EMULATED: Net = Net::Emulated {
    queue: Duration::from_millis(10),
};

async fn transfer(cluster: &LocalCluster, submission: Submission) -> Coflow {
    let id = cluster.client().submit(submission).await.unwrap().id;
    cluster.client().wait(id).await.unwrap()
}

async fn restarts_and_leaves_nothing(net: Net) {
    let mut cluster = LocalCluster::start(Plan::new(BINARY, net, 2, Rate::mbit(100.0)))
        .await
        .unwrap();
    for node in [Node::Coordinator, Node::Host(1)] {
        let before = cluster.pid(node);
        cluster.restart(node).unwrap();
        cluster.settle().await.unwrap();
        assert_ne!(cluster.pid(node), before);
    }
    let coflow = transfer(
        &cluster,
        Submission::new([Flow::generated("h0", "h1", 100_000)]),
    )
    .await;
    assert_eq!(coflow.status, Status::Completed, "{:?}", coflow.reason);

    let (folder, pid) = (
        cluster.folder().to_owned(),
        cluster.pid(Node::Host(0)).unwrap(),
    );
    drop(cluster);
    assert!(!folder.exists() && !Path::new(&format!("/proc/{pid}")).exists());
}

#[tokio::test]
async fn a_loopback_cluster_restarts_its_processes_and_leaves_nothing() {
    restarts_and_leaves_nothing(Net::Loopback).await;
}

#[tokio::test]
#[ignore = "needs root, iproute2 and util-linux"]
async fn an_emulated_cluster_restarts_its_processes_and_leaves_nothing() {
    restarts_and_leaves_nothing(EMULATED).await;
}

#[tokio::test]
#[ignore = "needs root, iproute2 and util-linux"]
async fn the_kernel_limits_an_emulated_link_in_both_directions() {
    let mut plan = Plan::new(BINARY, EMULATED, 2, Rate::mbit(1000.0));
    plan.hosts[0].shaped = Some(Rate::mbit(40.0));
    let cluster = LocalCluster::start(plan).await.unwrap();
    for (from, to) in [("h0", "h1"), ("h1", "h0")] {
        let coflow = transfer(
            &cluster,
            Submission::new([Flow::generated(from, to, 2_000_000)]).unpaced(),
        )
        .await;
        assert!(coflow.cct_ms.unwrap() > 380.0, "{coflow:?}");
    }
    let counters = cluster.network().unwrap().counters(Node::Host(0)).unwrap();
    assert!(
        counters.sent > 2_000_000 && counters.received > 2_000_000,
        "{counters:?}"
    );
}

#[tokio::test]
#[ignore = "needs root, iproute2, util-linux and nftables"]
async fn a_cut_link_carries_nothing_until_it_is_healed() {
    let cluster = LocalCluster::start(Plan::new(BINARY, EMULATED, 3, Rate::mbit(100.0)))
        .await
        .unwrap();
    let (network, hosts) = (cluster.network().unwrap(), [0, 1, 2].map(Node::Host));
    let reaches = |from: usize, to: usize| {
        let address = cluster.address(hosts[to]).parse().unwrap();
        let dial = move || {
            std::net::TcpStream::connect_timeout(&address, Duration::from_millis(500)).is_ok()
        };
        network
            .spawn(hosts[from], dial)
            .unwrap()
            .join()
            .unwrap()
            .unwrap()
    };
    network.cut_pair(hosts[0], hosts[1]).unwrap();
    assert_eq!(
        [reaches(0, 1), reaches(1, 0), reaches(0, 2)],
        [false, false, true]
    );
    network.heal_pair(hosts[1], hosts[0]).unwrap();
    network.cut(hosts[2]).unwrap();
    assert_eq!(
        [reaches(0, 1), reaches(2, 0), reaches(0, 2)],
        [true, false, false]
    );
    network.heal(hosts[2]).unwrap();
    assert!(reaches(0, 2));
}
