//! What one version leaves on disk, opened by the other.

use std::{fs, path::Path};

use serde_json::Value;

use crate::{
    batch_job, current, released, run_job, stop_when_tuples_cross, stream_job,
    support::{Cluster, complaint, noise, traffic},
};

const KEYED: [&str; 8] = [
    "submit", "--name", "first", "--key", "once", "--flow", "a,b,1000", "b,a,24",
];

/// What the released client is told of everything that has ended.
fn history(cluster: &mut Cluster, last_ended: u64) -> Vec<Value> {
    cluster.switch_to(&released());
    let mut answers = vec![
        cluster.json(&["policy"]),
        cluster.json(&["job", "status", "1"]),
        cluster.json(&["job", "logs", "1"]),
    ];
    for id in 1..=last_ended {
        answers.push(cluster.json(&["show", &id.to_string(), "--flows"]));
    }
    answers
}

/// Leaves a result of every kind, and returns the last one's number.
fn make_history(cluster: &Cluster, echo_server: &str) -> u64 {
    cluster.json(&["policy", "forecast", "--alpha", "auto"]);
    cluster.json(&KEYED);
    traffic::every_kind(cluster, "a", "b", echo_server);
    assert_eq!(complaint(&cluster.run(&["cp", "a:missing", "b:x"])).0, 1);
    run_job(cluster, &batch_job(), &["--wait"]);
    let cancelled = cluster.detach(&["submit", "--flow", "a,b,1TB"]);
    cluster.json(&["cancel", &cancelled]);
    let last = cancelled.parse().unwrap();
    for id in 1..last {
        cluster.run(&["wait", &id.to_string()]);
    }
    last
}

fn check_store_opens_whole(writer: &Path, reader: &Path) {
    let echo_server = traffic::echo_server();
    let mut cluster = Cluster::start(writer, &[], None);
    for name in ["a", "b"] {
        cluster.add(name, &["--cores", "2", "--allow-forward", &echo_server]);
    }
    cluster.add("slow", &["--cores", "0.01", "--link", "1Mbit"]);
    let last_ended = make_history(&cluster, &echo_server);
    let first = cluster.json(&KEYED);

    let content = noise(10_000_000);
    fs::write(cluster.root("a").join("file"), &content).unwrap();
    let running = [
        cluster.detach(&["submit", "--flow", "a,slow,10MB", "--name", "generated"]),
        cluster.detach(&["cp", "a:file", "slow:copy", "--key", "copy"]),
    ];
    let arrivals = running
        .each_ref()
        .map(|id| cluster.json(&["show", id])["submitted_ms"].take());
    let flags = ["--strategy", "round-robin", "--review", "0"];
    let job = run_job(&cluster, &stream_job(), &flags)["id"].to_string();
    let before = history(&mut cluster, last_ended);

    cluster.switch_to(reader).restart_coordinator();
    assert_eq!(history(&mut cluster, last_ended), before);
    assert_eq!(cluster.json(&KEYED)["id"], first["id"]);
    let repeated = cluster.detach(&["cp", "a:file", "slow:copy", "--key", "copy"]);
    assert_eq!(repeated, running[1]);
    stop_when_tuples_cross(&cluster, &job);

    cluster.switch_to(writer).add("slow", &["--link", "1Gbit"]);
    for (id, arrival) in running.iter().zip(arrivals) {
        let coflow = cluster.json(&["wait", id]);
        assert_eq!(coflow["bytes"], 10_000_000);
        assert_eq!(coflow["submitted_ms"], arrival);
    }
    assert!(fs::read(cluster.root("slow").join("copy")).unwrap() == content);
    let next: u64 = cluster
        .detach(&["submit", "--flow", "a,b,1"])
        .parse()
        .unwrap();
    assert!(next > running[1].parse().unwrap());
}

#[test]
#[ignore = "needs the released binary"]
fn a_released_store_opens_whole() {
    check_store_opens_whole(&released(), &current());
}

#[test]
#[ignore = "needs the released binary"]
fn a_current_store_opens_whole_in_the_release() {
    check_store_opens_whole(&current(), &released());
}

#[test]
#[ignore = "needs the released binary"]
fn the_release_passes_over_a_stored_job_with_rules_and_is_given_none() {
    let mut cluster = Cluster::of(&["a"], &[]);
    let mut pinned = batch_job();
    pinned["operators"][0]["host"] = "a".into();
    let first = run_job(&cluster, &pinned, &["--wait"]);

    cluster.switch_to(&released()).restart_coordinator();
    cluster.switch_to(&current());
    assert_eq!(run_job(&cluster, &batch_job(), &["--wait"])["id"], 2);
    cluster.assert_refused("job run wordcount --input text", 1, "\"job-rules\"");

    cluster.restart_coordinator();
    assert_eq!(cluster.json(&["job", "status", "1"]), first);
}

#[test]
#[ignore = "needs the released binary"]
fn a_copy_resumes_within_a_file_from_a_released_staging_folder() {
    const SIZES: [usize; 2] = [2_000_000, 30_000_000];
    const SENT_BEFORE: u64 = 12_000_000;
    /// Bytes in flight are lost with a daemon.
    const LOST_IN_FLIGHT: u64 = 4_000_000;

    let mut cluster = Cluster::start(&released(), &[], None);
    for name in ["a", "b"] {
        cluster.add(name, &["--link", "50Mbit"]);
    }
    let contents = SIZES.map(noise);
    let source = cluster.root("a").join("tree");
    fs::create_dir(&source).unwrap();
    for (index, content) in contents.iter().enumerate() {
        fs::write(source.join(index.to_string()), content).unwrap();
    }
    let id = cluster.detach(&["cp", "a:tree", "b:tree"]);
    cluster.await_sent(&id, SENT_BEFORE);
    cluster.daemons.clear();

    cluster.switch_to(&current()).restart_coordinator();
    cluster.add("a", &[]);
    let receiver = cluster.add_metered("b", &[]);
    cluster.json(&["wait", &id]);
    let target = cluster.root("b").join("tree");
    for (index, content) in contents.iter().enumerate() {
        assert!(fs::read(target.join(index.to_string())).unwrap() == *content);
    }
    let left = SIZES.iter().sum::<usize>() as u64 - SENT_BEFORE;
    let received = receiver.bytes_moved();
    assert!(
        (1..=left + LOST_IN_FLIGHT).contains(&received),
        "received {received} bytes when {left} were left"
    );
}
