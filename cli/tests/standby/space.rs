//! What is written to etcd, and how much of it stays there.

use std::{fmt::Write, time::Duration};

use convoy_client::{Client, Flow, Options, Status, Submission};
use futures_util::future::try_join_all;

use crate::{
    etcd::Etcd,
    standbys::Standbys,
    support::{Cluster, noise},
};

const QUOTA: u64 = 16 << 20;

/// Copies whose paths are random, and take about `bytes`.
fn bulky(bytes: usize) -> Vec<Flow> {
    let flow = |random: &[u8]| {
        let mut path = String::new();
        for byte in random {
            write!(path, "{byte:02x}").unwrap();
        }
        Flow::files("a", &path[..200], "b", &path[200..])
    };
    noise(bytes / 400 * 200).chunks(200).map(flow).collect()
}

#[test]
#[ignore = "needs etcd"]
fn rates_and_progress_are_never_written() {
    let standbys = Standbys::usual(&["--link", "100Mbit"]);
    let cluster = &standbys.cluster;
    let id = cluster.detach(&["submit", "--flow", "a,b,1TB"]);
    cluster.await_sent(&id, 1_000_000);
    let log = standbys.etcd.keys("/convoy/log/");
    cluster.await_sent(&id, 30_000_000);
    assert!(!log.is_empty());
    assert_eq!(standbys.etcd.keys("/convoy/log/"), log);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs etcd"]
async fn a_coflow_past_etcds_request_limit_is_kept_whole() {
    let mut standbys = Standbys::usual(&["--link", "1Mbit"]);
    let client = standbys.cluster.client().await;
    let first = Submission::new([Flow::generated("a", "b", 1 << 40)]);
    let first = client.submit(first).await.unwrap().id;
    // They wait, so nobody looks for their files.
    let flows = bulky(6 << 20);
    let count = flows.len();
    let submitted = client.submit(Submission::new(flows).after(first)).await;
    let id = submitted.unwrap().id;
    let before = client.flows(id).await.unwrap();
    assert_eq!(before.len(), count);

    for ends in [false, true] {
        if ends {
            client.cancel(id).await.unwrap();
        }
        let leader = standbys.leader();
        standbys.restart(leader);
        let after = client.flows(id).await.unwrap();
        assert_eq!(after.len(), count);
        assert!(ends || after == before);
    }
    assert_eq!(client.get(id).await.unwrap().status, Status::Cancelled);
    assert!(standbys.etcd.keys("/convoy/snapshot/").len() > 3);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs etcd"]
async fn the_history_gives_way_before_etcd_fills() {
    let etcd = Etcd::start(1, &["--quota-backend-bytes", &QUOTA.to_string()]);
    let flags = ["--etcd-quota", "16MiB"];
    let mut standbys = Standbys::start(etcd, Cluster::new(&[]), &flags);
    standbys.cluster.add("a", &["--link", "1Mbit"]);
    standbys.cluster.add("b", &["--link", "1Mbit"]);
    let client = standbys.cluster.client().await;
    let first = Submission::new([Flow::generated("a", "b", 1 << 40)]);
    let first = client.submit(first).await.unwrap().id;

    // Each submission waits while the store is full, until older results have had their time. With
    // the snapshots, they come to more than the quota.
    let large = || Submission::new(bulky(QUOTA as usize / 28)).after(first);
    let mut last = 0;
    for _ in 0..10 {
        last = client.submit(large()).await.unwrap().id;
        client.cancel(last).await.unwrap();
    }
    let dropped = client.get(first + 1).await.unwrap_err().to_string();
    assert!(dropped.contains("dropped out of the history"), "{dropped}");
    assert_eq!(client.get(last).await.unwrap().status, Status::Cancelled);

    // Running work cannot give way, so new work is refused.
    let mut options = Options::default();
    options.patience = Duration::ZERO;
    let impatient = Client::connect_with(&standbys.cluster.address, &options);
    let impatient = impatient.await.unwrap();
    let fill = try_join_all((0..5).map(|_| impatient.submit(large())));
    let refusal = fill.await.unwrap_err().to_string();
    assert!(refusal.contains("wait for work to end"), "{refusal}");
    let too_large = Submission::new(bulky(QUOTA as usize / 5));
    let refusal = client.submit(too_large).await.unwrap_err().to_string();
    assert!(refusal.contains("split it"), "{refusal}");
    assert_eq!(standbys.etcd.run(&["alarm", "list"]), "");
    let size = standbys.etcd.status()["dbSize"].as_u64().unwrap();
    assert!(size < QUOTA * 3 / 4, "{size}");
}
