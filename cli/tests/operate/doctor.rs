use std::{process::Command, time::Duration};

use convoy_client::Client;
use convoy_control::{Hello, PROTOCOL};
use convoy_proto::v1::{self, daemon_sync_client::DaemonSyncClient};
use convoy_scheduler::Rate;
use convoy_testbed::{Link, LocalCluster, Net, Network, Node, Plan};
use futures_util::{StreamExt, stream};

use crate::{
    free_address,
    support::{BINARY, Cluster, Process, convoy, eventually},
};

/// The exit code and the report.
fn doctor(command: &mut Command) -> (i32, String) {
    let output = command.output().unwrap();
    let report = String::from_utf8(output.stdout).unwrap();
    println!("{report}");
    (output.status.code().unwrap(), report)
}

#[track_caller]
fn assert_line(report: &str, start: &str, parts: &[&str]) {
    let fits = |line: &str| {
        line.split_whitespace()
            .collect::<Vec<_>>()
            .join(" ")
            .starts_with(start)
            && parts.iter().all(|part| line.contains(part))
    };
    assert!(
        report.lines().any(fits),
        "no line {start:?} with {parts:?} in\n{report}"
    );
}

/// Says hello as a daemon of another release would, and stays connected while the answer is kept.
async fn greet(
    client: &Client,
    name: &str,
    version: &str,
    protocol: u32,
) -> Result<impl Sized + use<>, convoy_client::Error> {
    let hello = Hello {
        name: name.into(),
        version: version.into(),
        protocol,
        link: Rate(1e6),
        file_limit: 256,
        ..Hello::default()
    };
    let requests = || stream::iter([v1::SyncRequest::from(hello.clone())]).chain(stream::pending());
    client
        .call(|channel| {
            let requests = requests();
            async { DaemonSyncClient::new(channel).sync(requests).await }
        })
        .await
}

#[test]
fn a_sound_cluster_has_no_problems() {
    let cluster = Cluster::of(&["a", "b", "c"], &[]);
    let (code, report) = doctor(&mut cluster.command(&["doctor", "--no-rates"]));
    assert_eq!(code, 0);
    assert_line(&report, "ok reach all 6 pairs", &[]);
    assert_line(&report, "ok version", &[env!("CARGO_PKG_VERSION")]);
    assert_eq!(
        cluster.json(&["doctor", "--no-rates", "--host", "a,b"])["problems"],
        0
    );
    assert_eq!(
        doctor(&mut cluster.command(&["doctor", "--host", "a,z"])).0,
        2
    );
}

#[test]
fn a_host_that_peers_cannot_reach_is_named_with_the_remedy() {
    let mut cluster = Cluster::of(&["a", "b"], &[]);
    let closed = free_address();
    cluster.add("c", &["--advertise", &closed]);
    let (code, report) =
        doctor(&mut cluster.command(&["doctor", "--no-rates", "--timeout", "60s"]));
    assert_eq!((code, report.matches("cannot reach").count()), (1, 1));
    assert_line(
        &report,
        &format!("PROBLEM reach a, b cannot reach c at {closed}: Connection refused"),
        &["--advertise"],
    );
}

#[test]
fn a_link_that_is_slower_than_stated_is_named_with_the_remedy() {
    let cluster = Cluster::of(&["a", "b"], &["--link", "100Tbit"]);
    let (code, report) = doctor(&mut cluster.command(&["doctor"]));
    assert_eq!(code, 1);
    assert_line(
        &report,
        "PROBLEM link a is set to 100000Gbit",
        &["hands out more", "start a's daemon with --link"],
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn other_releases_are_named_whether_or_not_they_were_admitted() {
    let mut cluster = Cluster::new(&[]);
    let client = cluster.client().await;
    assert!(
        greet(&client, "newer", "9.0.0", PROTOCOL + 1)
            .await
            .is_err()
    );
    let _session = greet(&client, "older", "0.0.9", PROTOCOL).await.unwrap();
    let (code, report) = doctor(&mut cluster.command(&["doctor"]));
    assert_eq!(code, 1);
    assert_line(
        &report,
        "PROBLEM version newer was refused",
        &["9.0.0 with protocol", "install", "on newer"],
    );
    assert_line(
        &report,
        "warning version",
        &["0.0.9 is on older", "install the same release"],
    );
    assert_line(&report, "warning files older", &["256", "LimitNOFILE"]);

    cluster.add("newer", &[]);
    assert!(
        !doctor(&mut cluster.command(&["doctor", "--host", "newer"]))
            .1
            .contains("was refused")
    );
}

#[test]
#[ignore = "needs root, for network namespaces"]
fn on_shaped_links_only_the_wrong_rate_and_the_cut_pair_are_blamed() {
    let links = [100.0, 20.0, 100.0].map(|mbit| Link {
        rate: Rate::mbit(mbit),
        queue: Duration::from_millis(20),
    });
    let network = Network::new(&links).unwrap();
    let state = tempfile::tempdir().unwrap();
    let coordinator = format!("{}:7400", network.address(Node::Coordinator));
    let on = |node, arguments: &[&str]| {
        let mut command = network.command(node, convoy().get_program());
        command
            .args(arguments)
            .env("CONVOY_COORDINATOR", &coordinator)
            .env("XDG_STATE_HOME", state.path());
        command
    };
    let mut servers = vec![Process::serve(&mut on(
        Node::Coordinator,
        &["coordinator", "--insecure", "--listen", &coordinator],
    ))];
    for (index, name) in ["a", "b", "c"].into_iter().enumerate() {
        // Under the true rate of a and c, so that a busy machine does not make them look slow.
        let daemon = [
            "daemon",
            "--insecure",
            "--listen",
            "0.0.0.0:7401",
            "--link",
            "60Mbit",
            "--name",
            name,
        ];
        servers.push(Process::serve(&mut on(Node::Host(index), &daemon)));
    }
    eventually("all have joined", || {
        doctor(&mut on(Node::Coordinator, &["top"]))
            .1
            .contains("3 of 3")
    });

    network.cut_pair(Node::Host(0), Node::Host(2)).unwrap();
    let (code, report) = doctor(&mut on(
        Node::Coordinator,
        &["doctor", "--no-rates", "--timeout", "3s"],
    ));
    assert_eq!((code, report.matches("PROBLEM").count()), (1, 1));
    assert_line(
        &report,
        "PROBLEM reach a cannot reach c",
        &["nor can it reach a", "no answer", "open that port"],
    );

    network.heal_pair(Node::Host(0), Node::Host(2)).unwrap();
    let (code, report) = doctor(&mut on(Node::Coordinator, &["doctor"]));
    assert_eq!((code, report.matches("PROBLEM").count()), (1, 1));
    assert_line(
        &report,
        "PROBLEM link b is set to 60Mbit",
        &["more than there is"],
    );
    let advised: Rate = report
        .split("start b's daemon with --link ")
        .nth(1)
        .unwrap()
        .lines()
        .next()
        .unwrap()
        .parse()
        .unwrap();
    assert!((14.0..=23.0).contains(&advised.as_mbit()), "{advised}");
}

#[tokio::test]
#[ignore = "needs root, iproute2 and util-linux"]
async fn an_uplink_is_measured_and_no_host_is_blamed_for_it() {
    let net = Net::Emulated {
        queue: Duration::from_millis(10),
    };
    let plan = Plan::new(BINARY, net, 4, Rate::mbit(40.0));
    let plan = plan.rack(0..2, Rate::mbit(20.0));
    let cluster = LocalCluster::start(plan).await.unwrap();
    cluster.client().set_uplink("r0", Some(80.0)).await.unwrap();
    let (code, report) = doctor(cluster.command(Node::Coordinator).arg("doctor"));
    assert_eq!(code, 1);
    assert_line(
        &report,
        "PROBLEM uplink rack r0 is set to 80Mbit",
        &["convoy rack set r0 --uplink "],
    );
    assert_eq!(report.matches("PROBLEM").count(), 1);
}
