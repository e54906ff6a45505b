//! Crashes and restarts in the middle of transfers.

use std::{fs, io::Read, net::TcpListener, process::Stdio};

use rustix::process::Signal;

use crate::support::{Cluster, Metrics, Process, complaint, eventually, noise};

/// How far behind its last report a flow may resume, as bytes in flight are lost with a daemon.
const LOST_IN_FLIGHT: u64 = 4_000_000;

/// Checks the bytes that a restarted daemon has moved, of a flow that had `left` to go.
#[track_caller]
fn assert_resumed(daemon: &Metrics, left: u64) {
    let moved = daemon.bytes_moved();
    assert!(moved > 0, "the flow was over before the restart");
    assert!(
        moved <= left + LOST_IN_FLIGHT,
        "moved {moved} bytes when {left} were left"
    );
}

#[test]
fn a_restarted_coordinator_gets_back_arrival_queue_and_bytes_and_wait_rides_through() {
    let mut cluster = Cluster::new(&["--first-threshold", "100kB", "--threshold-factor", "1000"]);
    ["a", "b", "c"]
        .iter()
        .for_each(|name| cluster.add(name, &["--link", "10Mbit"]));
    let id = cluster.detach(&["submit", "--flow", "a,b,6MB", "a,b,10"]);
    let mut waiter = Process::spawn(cluster.command(&["wait", &id]).stdout(Stdio::piped()));
    cluster.await_sent(&id, 300_000);
    let before = cluster.json(&["show", &id]);

    cluster.restart_coordinator();
    cluster.await_sent(&id, before["sent_bytes"].as_u64().unwrap());
    eventually("its queue is back", || {
        cluster.json(&["show", &id])["queue"] == 2
    });
    assert_eq!(
        cluster.json(&["show", &id])["submitted_ms"],
        before["submitted_ms"]
    );
    let mut said = String::new();
    waiter
        .child
        .stdout
        .take()
        .unwrap()
        .read_to_string(&mut said)
        .unwrap();
    assert!(
        waiter.child.wait().unwrap().success() && said.contains("completed"),
        "{said}"
    );
}

#[test]
fn files_arrive_while_the_coordinator_is_dead() {
    let mut cluster = Cluster::of(&["a", "b"], &["--link", "20Mbit"]);
    let contents = [noise(3_000_000), noise(1_000_000)];
    let ids = [0, 1].map(|n| {
        fs::write(cluster.root("a").join(n.to_string()), &contents[n]).unwrap();
        cluster.detach(&["cp", &format!("a:{n}"), &format!("b:{n}")])
    });
    cluster.await_sent(&ids[0], 1);
    eventually("the second has been assigned", || {
        cluster.json(&["show", &ids[1]])["bytes"] == 1_000_000
    });
    cluster.coordinator = None;
    for (n, content) in contents.iter().enumerate() {
        eventually("the file is there", || {
            fs::read(cluster.root("b").join(n.to_string())).is_ok_and(|read| read == *content)
        });
    }
    cluster.restart_coordinator();
    ids.iter()
        .for_each(|id| assert_eq!(cluster.json(&["wait", id])["status"], "completed"));
}

#[test]
fn a_file_resumes_when_either_daemon_is_killed_and_restarted() {
    for victim in ["a", "b"] {
        let mut cluster = Cluster::of(&["a", "b"], &["--link", "40Mbit"]);
        let (content, target) = (noise(16_000_000), cluster.root("b").join("copy"));
        fs::write(cluster.root("a").join("file"), &content).unwrap();
        let id = cluster.detach(&["cp", "a:file", "b:copy"]);
        cluster.await_sent(&id, 8_000_000);
        cluster.daemons.remove(victim);
        assert!(
            !fs::read(&target).is_ok_and(|read| read != content),
            "a partial file has the final name"
        );
        let restarted = cluster.add_metered(victim, &[]);
        assert_eq!(cluster.json(&["wait", &id])["bytes"], 16_000_000);
        assert!(fs::read(&target).unwrap() == content);
        assert_resumed(&restarted, 8_000_000);
    }
}

#[test]
fn a_generated_flow_resumes_when_either_daemon_is_killed_and_restarted() {
    let mut cluster = Cluster::of(&["a", "b"], &["--link", "100Mbit"]);
    let id = cluster.detach(&["submit", "--flow", "a,b,40MB"]);
    let restarts = [("b", 8_000_000), ("a", 16_000_000)].map(|(victim, after)| {
        cluster.await_sent(&id, after);
        let restarted = cluster.add_metered(victim, &["--link", "100Mbit"]);
        (restarted, 40_000_000 - after)
    });
    assert_eq!(cluster.json(&["wait", &id])["sent_bytes"], 40_000_000);
    for (restarted, left) in restarts {
        assert_resumed(&restarted, left);
    }
}

#[test]
fn a_copy_fails_if_its_receiver_stays_away_and_its_leftovers_go_when_it_returns() {
    let mut cluster = Cluster::new(&["--host-timeout", "3s"]);
    ["a", "b"]
        .iter()
        .for_each(|name| cluster.add(name, &["--link", "10Mbit"]));
    fs::write(cluster.root("a").join("file"), noise(30_000_000)).unwrap();
    let id = cluster.detach(&["cp", "a:file", "b:copy"]);
    cluster.await_sent(&id, 1_000_000);
    cluster.daemons.remove("b");
    let (code, said) = complaint(&cluster.run(&["wait", &id]));
    assert!(code == 1 && said.contains("host \"b\""), "{said}");
    assert!(!cluster.root("b").join("copy").exists());

    cluster.add("b", &[]);
    let staged = || {
        fs::read_dir(cluster.root("b"))
            .unwrap()
            .filter(|entry| entry.as_ref().unwrap().path().is_file())
            .count()
    };
    eventually("nothing is staged", || staged() == 0);
}

#[test]
fn an_address_that_peers_cannot_reach_is_named_with_the_pair_and_the_flag() {
    let mut cluster = Cluster::of(&["a", "other"], &[]);
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let closed = format!("{}:1", cluster.address.rsplit_once(':').unwrap().0);
    let addresses = [
        closed,
        silent.local_addr().unwrap().to_string(),
        cluster.daemons["other"].address.clone(),
    ];
    let ids = [0, 1, 2].map(|n| {
        cluster.add(&format!("b{n}"), &["--advertise", &addresses[n]]);
        cluster.detach(&["submit", "--flow", &format!("a,b{n},1MB")])
    });
    for (n, id) in ids.iter().enumerate() {
        let (code, said) = complaint(&cluster.run(&["wait", id]));
        let pair = format!("host \"a\" cannot reach host \"b{n}\" at {}", addresses[n]);
        assert!(
            code == 1 && said.contains(&pair) && said.contains("--advertise"),
            "{said}"
        );
    }
}

#[test]
fn a_frozen_host_delays_no_other_coflow_and_carries_on_when_it_thaws() {
    let mut cluster = Cluster::new(&["--policy", "fifo", "--host-timeout", "5m"]);
    ["a", "b", "c"]
        .iter()
        .for_each(|name| cluster.add(name, &["--link", "50Mbit"]));
    let first = cluster.detach(&["submit", "--flow", "a,c,20MB"]);
    cluster.await_sent(&first, 1);
    cluster.daemons["a"].signal(Signal::STOP);
    assert_eq!(
        cluster.json(&["submit", "--flow", "b,c,2MB"])["status"],
        "completed"
    );
    cluster.daemons["a"].signal(Signal::CONT);
    assert_eq!(cluster.json(&["wait", &first])["status"], "completed");
}
