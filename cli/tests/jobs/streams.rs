//! The built-in stream worker, and jobs that move.

use rustix::process::{Pid, Signal, kill_process};

use super::*;

/// Tuples that an operator's tasks have processed.
fn processed(job: &Value, operator: &str) -> u64 {
    let tasks = list(&job["workers"])
        .iter()
        .flat_map(|worker| list(&worker["tasks"]));
    let own = tasks.filter(|task| task["name"].as_str().unwrap().starts_with(operator));
    own.map(|task| task["tuples"].as_u64().unwrap()).sum()
}

#[track_caller]
fn await_more_tuples(cluster: &Cluster, id: &str, operator: &str) -> Value {
    let before = processed(&cluster.json(&["job", "status", id]), operator);
    await_job(cluster, id, "tuples flow", |job| {
        processed(job, operator) > before + 100
    })
}

/// Stops a job, and checks that it processed every tuple and left no worker.
#[track_caller]
fn stop_whole(cluster: &Cluster, id: &str) -> Value {
    let job = cluster.json(&["job", "stop", id]);
    assert_eq!(
        (&job["tuples_lost"], &job["tuples_sent"]),
        (&json!(0), &job["tuples_received"]),
        "{job}"
    );
    assert!(
        list(&job["workers"])
            .iter()
            .all(|worker| worker["exit_code"] == 0),
        "{job}"
    );
    assert!(!pids(&job).into_iter().any(is_alive));
    job
}

#[test]
fn only_tuples_between_hosts_travel_as_flows_and_tls_carries_them() {
    let mut cluster = Cluster::secure(&[], &["a", "b"]);
    ["a", "b"]
        .iter()
        .for_each(|name| cluster.add(name, &["--cores", "3"]));
    let mut job = pipeline(3, 1.0);
    job["tasks_per_worker"] = json!(2);
    let id = start(
        &cluster,
        &job,
        &["--strategy", "round-robin", "--review", "0"],
    );
    let coflow = await_more_tuples(&cluster, &id, "write")["coflow"].to_string();
    let job = stop_whole(&cluster, &id);
    assert_eq!(processed(&job, "read"), processed(&job, "write"));

    // Dealt out in turn, five of the nine pairs are on different hosts.
    let coflow = cluster.json(&["wait", &coflow]);
    let share = coflow["sent_bytes"].as_f64().unwrap() / (1000.0 * processed(&job, "write") as f64);
    assert!(
        (share - 5.0 / 9.0).abs() < 0.06,
        "{share} of the bytes crossed"
    );
}

#[test]
fn a_job_with_wrong_rates_moves_once_and_loses_no_tuple() {
    let cluster = Cluster::of(&["a", "b"], &["--slots", "1"]);
    let operator = |name| json!({ "name": name, "tasks": 1, "load": 0.005 });
    let stream = |from, to, rate, actual| json!({ "from": from, "to": to, "grouping": "shuffle", "rate": rate, "actual_rate": actual });
    let job = json!({
        "tasks_per_worker": 2,
        "operators": [operator("p"), operator("q"), operator("r"), operator("s")],
        "streams": [stream("p", "q", 9.0, 0.02), stream("r", "s", 9.0, 0.02), stream("p", "s", 0.1, 0.5), stream("r", "q", 0.1, 0.5)],
    });
    let together = |job: &Value| {
        let names = list(&job["workers"]).iter().map(|worker| {
            list(&worker["tasks"])
                .iter()
                .map(|task| task["name"].as_str().unwrap())
                .collect::<String>()
        });
        names.min().unwrap_or_default()
    };
    let id = start(&cluster, &job, &["--review", "1s"]);
    let moved = await_job(&cluster, &id, "it moves", |job| together(job) == "p:0s:0");
    assert!(
        moved["events"][0]["text"]
            .as_str()
            .unwrap()
            .starts_with("moved for a gain"),
        "{moved}"
    );
    await_job(&cluster, &id, "three reviews have passed", |job| {
        job["elapsed_ms"].as_f64().unwrap() > moved["elapsed_ms"].as_f64().unwrap() + 4000.0
    });
    let job = stop_whole(&cluster, &id);
    assert_eq!((&job["moves"], &*together(&job)), (&json!(1), "p:0s:0"));
    // Each source sends 1.04 tuples for each that it makes, rounded down on two streams in two
    // starts.
    let made = (processed(&job, "p") + processed(&job, "r")) as f64 * 1.04;
    let arrived = (processed(&job, "q") + processed(&job, "s")) as f64;
    assert!(
        (-1e-6..4.0).contains(&(made - arrived)),
        "{made} were made and {arrived} arrived"
    );
}

#[test]
fn a_cycle_across_hosts_keeps_moving_under_backpressure() {
    let cluster = Cluster::of(&["a", "b"], &["--cores", "3", "--link", "8Mbit"]);
    let operator = |name| json!({ "name": name, "tasks": 2, "load": 1, "actual_load": 0.002 });
    let stream =
        |from, to, rate| json!({ "from": from, "to": to, "grouping": "shuffle", "rate": rate });
    let job = json!({
        "operators": [operator("in"), operator("there"), operator("back")],
        "streams": [stream("in", "there", 1), stream("there", "back", 2), stream("back", "there", 1)],
    });
    let id = start(
        &cluster,
        &job,
        &["--strategy", "round-robin", "--review", "0", "--flat-out"],
    );
    await_job(&cluster, &id, "many windows have gone round", |job| {
        processed(job, "in") > 1500
    });
    let job = stop_whole(&cluster, &id);
    assert!(
        processed(&job, "back").abs_diff(2 * processed(&job, "in")) < 10,
        "{job}"
    );
}

#[test]
fn workers_carry_on_through_a_restart_of_the_coordinator() {
    let mut cluster = Cluster::of(&["a", "b"], &["--cores", "2"]);
    let id = start(&cluster, &pipeline(2, 1.0), &["--review", "0"]);
    let before = await_more_tuples(&cluster, &id, "write");
    cluster.restart_coordinator();
    await_job(&cluster, &id, "the counts are back", |job| {
        processed(job, "write") > processed(&before, "write")
    });
    assert_eq!(
        pids(&await_more_tuples(&cluster, &id, "write")),
        pids(&before)
    );
    assert_eq!(free_cores(&cluster), 0.0);
    stop_whole(&cluster, &id);
}

#[test]
fn a_dead_hosts_tasks_are_placed_again_once_there_is_room() {
    let mut cluster = Cluster::new(&["--host-timeout", "3s"]);
    ["a", "b"]
        .iter()
        .for_each(|name| cluster.add(name, &["--slots", "1"]));
    let mut job = pipeline(2, 0.01);
    job["tasks_per_worker"] = json!(2);
    let id = start(&cluster, &job, &["--review", "0"]);
    let before = await_more_tuples(&cluster, &id, "write");
    cluster.daemons.remove("b");
    let waiting = await_job(&cluster, &id, "it waits", |job| job["status"] == "waiting");
    assert!(
        waiting["reason"].as_str().unwrap().contains("slots"),
        "{waiting}"
    );
    eventually("its workers have gone", || {
        !pids(&before).into_iter().any(is_alive)
    });

    cluster.add("c", &["--slots", "1"]);
    let after = await_more_tuples(&cluster, &id, "write");
    assert_eq!(
        list(&after["workers"])
            .iter()
            .map(|worker| &worker["host"])
            .collect::<Vec<_>>(),
        ["a", "c"]
    );
    assert!(
        after["events"]
            .to_string()
            .contains("the workers on host b were lost"),
        "{after}"
    );
}

#[test]
fn a_host_that_shuts_down_hands_its_tasks_over_with_no_loss() {
    let mut cluster = Cluster::of(&["a", "b"], &["--slots", "1", "--drain", "60s"]);
    let mut job = pipeline(2, 0.01);
    job["tasks_per_worker"] = json!(2);
    let id = start(&cluster, &job, &["--review", "0"]);
    await_more_tuples(&cluster, &id, "write");
    cluster.add("c", &["--slots", "1"]);
    cluster.daemons["b"].signal(Signal::TERM);
    eventually("it exits", || {
        cluster
            .daemons
            .get_mut("b")
            .unwrap()
            .child
            .try_wait()
            .unwrap()
            .is_some()
    });
    await_job(&cluster, &id, "it has moved", |job| {
        job["workers"][1]["host"] == "c"
    });
    await_more_tuples(&cluster, &id, "write");
    let job = stop_whole(&cluster, &id);
    assert_eq!(processed(&job, "read"), processed(&job, "write"));
}

#[test]
fn a_killed_worker_is_started_again_until_that_has_happened_too_often() {
    let cluster = Cluster::of(&["a"], &["--cores", "2"]);
    let (id, mut killed) = (start(&cluster, &pipeline(1, 0.01), &[]), vec![]);
    for _ in 0..4 {
        killed = pids(&await_job(&cluster, &id, "a new worker runs", |job| {
            pids(job).len() == 1 && pids(job) != killed
        }));
        kill_process(Pid::from_raw(killed[0] as i32).unwrap(), Signal::KILL).unwrap();
    }
    let (code, said) = complaint(&cluster.run(&["job", "wait", &id]));
    assert!(code == 1 && said.contains("killed by signal 9"), "{said}");
    assert_eq!(free_cores(&cluster), 2.0);
}
