//! Paths between two daemons that stop carrying, while both still reach the coordinator.

#![allow(clippy::unwrap_used)]

mod support;

use std::time::Duration;

use convoy_client::{FailureCode, Flow, Submission};
use convoy_scheduler::Rate;
use convoy_testbed::{LocalCluster, Net, Node, Plan};
use futures_util::future::join_all;

const SENDER: Node = Node::Host(0);
const RECEIVER: Node = Node::Host(1);
/// Far longer than a stall and a host timeout, and far shorter than the kernel's own patience.
const PATIENCE: Duration = Duration::from_secs(120);
/// Lets connections open, and carries none of their data.
const DROP_LARGE_PACKETS: &str = "table inet black_hole { chain in { type filter hook input priority 0; meta length > 1000 drop; }; }";

#[derive(Debug, Clone, Copy)]
enum Break {
    Cut,
    LargePacketsLost,
}

async fn fails_with_its_cause(policy: &str, path: Break) {
    let net = Net::Emulated {
        queue: Duration::from_millis(20),
    };
    let plan = Plan::new(support::BINARY, net, 2, Rate::mbit(10.0));
    let plan = plan.coordinator(&["--policy", policy, "--host-timeout", "5s"]);
    let cluster = LocalCluster::start(plan).await.unwrap();
    let client = cluster.client();
    let endless = Submission::new([Flow::generated("h0", "h1", 1 << 40)]);
    let id = client.submit(endless).await.unwrap().id;
    while client.get(id).await.unwrap().sent_bytes < 100_000 {
        tokio::time::sleep(Duration::from_millis(50)).await;
    }

    let network = cluster.network().unwrap();
    match path {
        Break::Cut => network.cut_pair(SENDER, RECEIVER).unwrap(),
        Break::LargePacketsLost => {
            let dropped = network
                .command(RECEIVER, "nft")
                .arg(DROP_LARGE_PACKETS)
                .status();
            assert!(dropped.unwrap().success());
        }
    }
    let result = tokio::time::timeout(PATIENCE, client.wait(id)).await;
    let result = result.unwrap_or_else(|_| panic!("it still runs: {policy}, {path:?}"));
    let result = result.unwrap();
    assert_eq!(
        result.failure,
        Some(FailureCode::PeerUnreachable),
        "{policy}, {path:?}: {result:?}"
    );
}

#[tokio::test]
#[ignore = "needs root, for network namespaces"]
async fn a_dead_path_fails_its_flows_whether_they_are_paced_or_not() {
    let cases = ["ostb", "tcp"].map(|policy| {
        [Break::Cut, Break::LargePacketsLost].map(|path| fails_with_its_cause(policy, path))
    });
    join_all(cases.into_iter().flatten()).await;
}
