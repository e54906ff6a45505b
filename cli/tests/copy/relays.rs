//! One source to several hosts.

use std::{fs, net::TcpListener};

use rustix::process::Signal;
use serde_json::Value;

use crate::{
    pattern, put,
    support::{Cluster, complaint, eventually},
    survey,
};

const HOSTS: [&str; 5] = ["a", "w1", "w2", "w3", "w4"];

fn with_tree(coordinator_flags: &[&str], link: &str) -> Cluster {
    let mut cluster = Cluster::new(coordinator_flags);
    for host in HOSTS {
        cluster.add(host, &["--link", link]);
    }
    let top = cluster.root("a").join("model");
    put(&top, "weights", pattern(5_000_000));
    for number in 0..50 {
        put(&top, format!("parts/{number}"), pattern(100 * number));
    }
    cluster
}

#[track_caller]
fn assert_copied(cluster: &Cluster, hosts: &[&str]) {
    let tree = |host| survey(&cluster.root(host).join("model"));
    for host in hosts {
        assert!(tree(host) == tree("a"), "{host}'s copy differs");
    }
}

/// Some field of each flow.
fn column(cluster: &Cluster, id: &str, field: &str) -> Vec<Value> {
    let shown = cluster.json(&["show", id, "--flows"]);
    let flows = shown["flow_list"].as_array().unwrap().iter();
    flows.map(|flow| flow[field].clone()).collect()
}

#[test]
fn the_source_sends_one_copy_and_each_flow_names_its_relay() {
    let mut cluster = with_tree(&[], "1Gbit");
    let source = cluster.add_metered("a", &["--link", "1Gbit"]);
    let id = cluster.json(&["cp", "a:model", "w[1-4]:"])["id"].to_string();
    assert_copied(&cluster, &HOSTS);
    assert!(source.bytes_moved() < 10_000_000);

    cluster.restart_coordinator();
    assert_eq!(column(&cluster, &id, "source"), ["a"; 4]);
    let relays = column(&cluster, &id, "relay");
    assert_eq!(
        relays.iter().filter(|relay| relay.is_null()).count(),
        1,
        "{relays:?}"
    );
}

#[test]
fn the_others_go_round_a_dead_relay_and_the_coflow_then_fails_naming_it() {
    let mut cluster = with_tree(&["--host-timeout", "5s"], "20Mbit");
    let id = cluster.detach(&["cp", "a:model", "w[1-4]:"]);
    cluster.await_sent(&id, 4_000_000);
    cluster.daemons.remove("w1");
    cluster.add("w3", &["--link", "20Mbit"]);

    let (code, said) = complaint(&cluster.run(&["wait", &id]));
    assert!(code == 1 && said.contains("host \"w1\""), "{said}");
    assert_eq!(
        column(&cluster, &id, "status"),
        ["failed", "completed", "completed", "completed"]
    );
    assert_copied(&cluster, &["w2", "w3", "w4"]);
}

#[test]
fn a_restarted_relay_whose_copy_only_its_sender_remembers_is_gone_round() {
    let mut cluster = with_tree(&[], "1Gbit");
    cluster.add("w2", &["--link", "8Mbit"]);
    let id = cluster.detach(&["cp", "a:model", "w1,w2:"]);
    eventually("the relay has its copy", || {
        cluster.json(&["show", &id])["finished_flows"] != 0
    });
    // The relay is told to expect its copy again, gets none of it, and then hears that it has had it.
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let nowhere = silent.local_addr().unwrap().to_string();
    cluster.daemons.remove("w1");
    cluster.daemons["a"].signal(Signal::STOP);
    cluster.restart_coordinator();
    cluster.add("w1", &["--link", "1Gbit", "--advertise", &nowhere]);
    cluster.daemons["a"].signal(Signal::CONT);

    eventually("the copy completes", || {
        cluster.json(&["show", &id])["status"] == "completed"
    });
    assert_copied(&cluster, &["w1", "w2"]);
}

#[test]
fn a_receiver_that_cannot_write_fails_alone_and_a_missing_source_fails_all() {
    let cluster = with_tree(&[], "1Gbit");
    put(&cluster.root("w2"), "model", "in the way");
    let (code, said) = complaint(&cluster.run(&["cp", "a:model", "w[1-4]:"]));
    assert!(code == 1 && said.contains("on host \"w2\""), "{said}");
    assert_copied(&cluster, &["w1", "w3", "w4"]);

    let (code, said) = complaint(&cluster.run(&["cp", "a:missing", "w[1-4]:"]));
    assert!(code == 1 && said.contains("on host \"a\""), "{said}");
}

#[test]
fn an_incremental_broadcast_brings_each_host_what_it_lacks_through_a_restart() {
    let mut cluster = with_tree(&[], "40Mbit");
    cluster.json(&["cp", "a:model", "w1,w3:"]);
    fs::remove_file(cluster.root("w3").join("model/parts/7")).unwrap();
    put(&cluster.root("w3"), "model/old", "");

    let id = cluster.detach(&["cp", "--incremental", "--delete", "a:model", "w[1-4]:"]);
    cluster.await_sent(&id, 2_000_000);
    cluster.restart_coordinator();
    let result = cluster.json(&["wait", &id]);
    assert_copied(&cluster, &HOSTS);
    assert_eq!(result["copy"]["deleted"], 1);
    assert_eq!(
        column(&cluster, &id, "sent_bytes"),
        [0, 5_122_500, 700, 5_122_500]
    );
    eventually("nothing is staged", || {
        HOSTS
            .iter()
            .all(|host| !cluster.root(host).join(".convoy-staging").exists())
    });
}
