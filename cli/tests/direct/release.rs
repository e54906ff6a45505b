//! Shaping beside the last release, which `CONVOY_RELEASED` names.

use convoy_testbed::Node;

use crate::{
    site::{RECEIVER, SENDER, Site, direct},
    support::{Process, complaint, eventually, released},
};

#[test]
#[ignore = "needs root and the released binary"]
fn a_released_coordinator_is_named_as_the_reason_that_nothing_is_scheduled() {
    let mut plan = Site::plan(&[]);
    plan.binary = released();
    plan.hosts[0].flags.clear();
    let mut site = Site::start(plan);
    site.cluster.stop(SENDER);
    let mut daemon = site.command(SENDER, &["convoy", "daemon", "--name=h0", "--insecure"]);
    daemon.args(["--listen=0.0.0.0:0", "--shape=eth0"]);
    let mut daemon = Process::serve(&mut daemon);
    eventually("the daemon carries its own flows", || {
        let submit = ["convoy", "submit", "--flow", "h0,h1,1kB"];
        let output = site.command(Node::Coordinator, &submit).output();
        output.unwrap().status.success()
    });

    let output = site.command(SENDER, &direct("job")).arg("true").output();
    let (code, said) = complaint(&output.unwrap());
    assert!(code == 1 && said.contains("\"direct-flows\""), "{said}");
    daemon.signal(rustix::process::Signal::TERM);
    assert_eq!(daemon.exit_code(), Some(0));
}

#[test]
#[ignore = "needs root and the released binary"]
fn the_release_opens_a_store_that_holds_bursts() {
    let mut site = Site::with_rules(&["job=port:5000"]);
    let sink = site.sink(RECEIVER);
    let program = site.start_sending(&[], site.address(RECEIVER));
    site.await_scheduled("job", &sink);
    drop(program);
    eventually("its burst ends", || {
        site.coflows("job", "running").is_empty()
    });
    let sizes = |site: &Site| -> Vec<_> {
        let bursts = site.coflows("job", "completed").into_iter();
        bursts.map(|mut burst| burst["sent_bytes"].take()).collect()
    };
    let stored = sizes(&site);

    site.cluster.stop(Node::Coordinator);
    let mut coordinator = site.network().command(Node::Coordinator, released());
    coordinator
        .args(["coordinator", "--insecure", "--listen"])
        .arg(site.cluster.address(Node::Coordinator))
        .arg("--state-dir")
        .arg(site.cluster.folder().join("state"));
    let _coordinator = Process::serve(&mut coordinator);
    assert!(!stored.is_empty());
    assert_eq!(sizes(&site), stored);
}
