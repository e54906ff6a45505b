//! Deadlines, and coflows that wait for others.

use std::fs;

use crate::support::{Cluster, eventually, noise};

const SLOW: [&str; 2] = ["--link", "10Mbit"];

#[test]
fn a_deadline_is_admitted_or_refused_with_the_earliest_and_outlasts_a_restart() {
    let mut cluster = Cluster::of(&["a", "b", "c"], &SLOW);
    for flag in ["--json", "--detach"] {
        let words = format!("submit --flow a,b,115MB --deadline 60s {flag}");
        cluster.assert_refused(&words, 1, "the earliest that could be is 106");
    }
    assert_eq!(cluster.json(&["status"])["coflows"], serde_json::json!([]));

    let id = cluster.detach(&["submit", "--flow", "a,b,1150MB", "--deadline", "2000s"]);
    cluster.json(&["tenant", "set", "later", "--weight", "1000"]);
    cluster.detach(&["submit", "--flow", "c,b,10GB", "--tenant", "later"]);
    cluster.await_grant(&id, 4.6);
    eventually("it has an estimate", || {
        let left = cluster.json(&["show", &id])["eta_ms"].as_f64();
        left.is_some_and(|ms| (1.9e6..=2e6).contains(&ms))
    });
    cluster.assert_refused(&format!("set {id} --limit 1Mbit"), 1, "cannot be lowered");
    cluster.restart_coordinator();
    assert_eq!(cluster.json(&["show", &id])["admitted"], true);
    cluster.await_grant(&id, 9.2);

    cluster.json(&["policy", "tcp"]);
    cluster.assert_refused("submit --flow a,c,1 --deadline 1h", 1, "paces nothing");
}

#[test]
fn a_copy_is_measured_before_it_is_admitted_and_a_refused_one_writes_nothing() {
    let cluster = Cluster::of(&["a", "b", "c"], &SLOW);
    let tree = cluster.root("a").join("tree");
    fs::create_dir(&tree).unwrap();
    fs::write(tree.join("a small one"), "first").unwrap();
    fs::write(tree.join("large"), noise(12_000_000)).unwrap();
    for flags in ["--json", "--detach", "--incremental"] {
        let words = format!("cp a:tree b,c: --deadline 8s {flags}");
        cluster.assert_refused(&words, 1, "the earliest that could be is 1");
    }
    for host in ["b", "c"] {
        assert!(!cluster.root(host).join("tree/a small one").exists());
    }

    fs::write(tree.join("large"), noise(100_000)).unwrap();
    let detached = cluster.json(&["cp", "a:tree", "b,c:", "--deadline", "1h", "--detach"]);
    assert_eq!(detached["admitted"], true);
    cluster.json(&["wait", &detached["id"].to_string()]);
    assert_eq!(
        fs::read(cluster.root("c").join("tree/a small one")).unwrap(),
        b"first"
    );

    let local = tree.to_str().unwrap();
    assert_eq!(
        cluster.json(&["cp", local, "b,c:local", "--deadline", "1h"])["status"],
        "completed"
    );
}

#[test]
fn a_copy_starts_when_another_has_completed_and_fails_if_that_does_not() {
    let mut cluster = Cluster::of(&["a", "b", "c"], &SLOW);
    let content = noise(1_000_000);
    fs::write(cluster.root("a").join("file"), &content).unwrap();
    let first = cluster.detach(&["cp", "a:file", "b:", "--limit", "1kbit"]);
    // Its source is not there until the first has completed.
    let second = cluster.detach(&["cp", "b:file", "c:", "--after", &first]);
    cluster.restart_coordinator();
    let waiting = cluster.json(&["show", &second]);
    assert_eq!(
        (&waiting["status"], &waiting["waiting_for"][0]),
        (&"running".into(), &1.into())
    );
    cluster.assert_refused(
        "submit --flow a,b,1 --after 1 --deadline 1h",
        1,
        "has not been promised",
    );

    cluster.json(&["set", &first, "--limit", "none"]);
    let fetched = cluster.folder.path().join("fetched");
    cluster.json(&[
        "cp",
        "c:file",
        fetched.to_str().unwrap(),
        "--after",
        &second,
    ]);
    assert_eq!(fs::read(fetched).unwrap(), content);

    let failing = cluster.detach(&["cp", "a:missing", "b:"]);
    let words = format!("submit --flow a,b,1 --after {first},{failing}");
    cluster.assert_refused(
        &words,
        1,
        &format!("it waited for coflow {failing}, which failed: flow 0"),
    );
}
