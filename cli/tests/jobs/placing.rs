//! Live placement under rules, and beside other traffic.

use std::collections::BTreeSet;

use super::*;

fn hosts_of(job: &Value, operator: &str) -> BTreeSet<String> {
    let has_task = |worker: &&Value| {
        let mut tasks = list(&worker["tasks"]).iter();
        tasks.any(|task| task["name"].as_str().unwrap().starts_with(operator))
    };
    let workers = list(&job["workers"]).iter().filter(has_task);
    workers
        .map(|worker| worker["host"].as_str().unwrap().into())
        .collect()
}

fn named<const N: usize>(hosts: [&str; N]) -> BTreeSet<String> {
    hosts.map(String::from).into()
}

#[test]
fn memory_and_gpus_are_held_until_a_job_ends_and_through_a_restart() {
    let mut cluster = Cluster::new(&[]);
    cluster.add("a", &["--memory", "1GB", "--rack", "r1"]);
    cluster.add(
        "b",
        &["--memory", "1GB", "--rack", "r2", "--resource", "gpu=1"],
    );
    let mut job = pipeline(1, 0.01);
    job["operators"][0]["rack"] = json!("r1");
    job["operators"][0]["memory"] = json!("600MB");
    job["operators"][1]["resources"] = json!({ "gpu": 1 });
    let id = start(&cluster, &job, &[]);
    let running = await_job(&cluster, &id, "it runs", |job| pids(job).len() == 2);
    assert_eq!(hosts_of(&running, "read"), named(["a"]));
    assert_eq!(hosts_of(&running, "write"), named(["b"]));

    cluster.restart_coordinator();
    let refusal = |job: &Value| complaint(&cluster.run(&["job", "run", &file(&cluster, job)])).1;
    eventually("both hosts are back", || {
        refusal(&job).contains("needs 1 gpu, but the most that is free is 0")
    });
    let mut no_gpu = job.clone();
    no_gpu["operators"][1]["resources"] = json!({});
    let said = refusal(&no_gpu);
    assert!(
        said.contains(r#"600 MB of memory, but the most that is free in rack "r1" is 400"#),
        "{said}"
    );

    let batch = json!({ "operators": [{ "name": "pi", "tasks": 2, "load": 0.01, "work": 1, "resources": { "gpu": 1 } }] });
    let waiting = start(&cluster, &batch, &[]);
    assert_eq!(
        cluster.json(&["job", "status", &waiting])["queued_tasks"],
        2
    );
    cluster.json(&["job", "stop", &id]);
    assert_eq!(
        hosts_of(&cluster.json(&["job", "wait", &waiting]), "pi"),
        named(["b"])
    );
}

#[test]
fn a_batch_runs_no_two_tasks_at_once_that_are_kept_apart() {
    let mut cluster = Cluster::new(&[]);
    for (host, rack) in [("a", "r1"), ("b", "r1"), ("c", "r2")] {
        cluster.add(host, &["--rack", rack, "--allow-exec"]);
    }
    let job = json!({
        "command": ["sleep", "600"],
        "operators": [
            { "name": "replica", "tasks": 3, "load": 0.01, "apart": "racks" },
            { "name": "other", "tasks": 4, "load": 0.01, "apart_from": ["replica"] },
        ],
    });
    let id = start(&cluster, &job, &["--chooser", "soonest"]);
    let running = await_job(&cluster, &id, "six run", |job| pids(job).len() == 6);
    assert_eq!(running["queued_tasks"], 1);
    let replicas = hosts_of(&running, "replica");
    assert!(replicas.len() == 2 && replicas.contains("c"), "{running}");
    assert!(
        replicas.is_disjoint(&hosts_of(&running, "other")),
        "{running}"
    );
    cluster.json(&["job", "stop", &id]);

    let pinned = json!({ "operators": [{ "name": "pi", "tasks": 1, "load": 0.01, "host": "z" }] });
    let (_, said) = complaint(&cluster.run(&["job", "run", &file(&cluster, &pinned)]));
    assert!(said.contains(r#"must run on host "z""#), "{said}");
}

#[test]
fn a_job_moves_off_links_that_others_fill_and_not_for_its_own_traffic() {
    let flags = [
        "--link",
        "8Mbit",
        "--slots",
        "1",
        "--sample-interval",
        "60s",
    ];
    let cluster = Cluster::of(&["a", "b", "c", "d"], &flags);
    let mut job = pipeline(1, 0.01);
    job["tasks_per_worker"] = json!(1);
    let id = start(&cluster, &job, &["--review", "1s", "--flat-out"]);
    let before = await_job(&cluster, &id, "four reviews have passed", |job| {
        job["elapsed_ms"].as_f64().unwrap() > 5000.0
    });
    assert_eq!(before["moves"], 0, "{before}");

    let [from, to] =
        ["read", "write"].map(|operator| hosts_of(&before, operator).pop_first().unwrap());
    let flows = [format!("{from},{to},10GB"), format!("{to},{from},10GB")];
    cluster.detach(&[
        "submit",
        "--priority",
        "high",
        "--flow",
        &flows[0],
        "--flow",
        &flows[1],
    ]);
    let is_clear = |job: &Value| hosts_of(job, "").is_disjoint(&named([&from, &to]));
    await_job(&cluster, &id, "it has moved", |job| {
        pids(job).len() == 2 && is_clear(job)
    });
}

#[test]
fn a_job_that_has_stopped_leaves_its_links_free_at_once() {
    let cluster = Cluster::of(&["a", "b"], &["--link", "8Mbit"]);
    let mut job = pipeline(1, 0.01);
    job["operators"][0]["host"] = json!("a");
    job["operators"][1]["host"] = json!("b");
    let path = file(&cluster, &job);
    let busiest_link = || {
        cluster.json(&["place", &path])["busiest_link"]
            .as_f64()
            .unwrap()
    };
    let idle = busiest_link();
    let id = start(&cluster, &job, &["--flat-out"]);
    eventually("its link is busy", || busiest_link() > 3.0 * idle);
    cluster.json(&["job", "stop", &id]);
    assert_eq!(busiest_link(), idle);
}

#[test]
fn soonest_holds_tasks_back_from_a_busy_host_but_not_for_long() {
    let cluster = Cluster::of(&["a"], &["--cores", "1", "--allow-exec"]);
    let operators = json!([{ "name": "nap", "tasks": 5, "load": 0.01 }]);
    let job = json!({ "command": ["sleep", "600"], "operators": operators });
    let id = start(&cluster, &job, &["--chooser", "soonest"]);
    await_job(&cluster, &id, "all run", |job| {
        let is_young = job["elapsed_ms"].as_f64().unwrap() < 1000.0;
        assert!(!is_young || list(&job["workers"]).len() <= 2, "{job}");
        pids(job).len() == 5
    });
    cluster.json(&["job", "stop", &id]);
}

#[test]
fn the_streams_of_a_job_belong_to_its_tenant() {
    let cluster = Cluster::of(&["a", "b"], &["--slots", "1"]);
    cluster.json(&["tenant", "set", "red"]);
    let mut job = pipeline(1, 0.01);
    job["tasks_per_worker"] = json!(1);
    let id = start(&cluster, &job, &["--tenant", "red"]);
    let running = await_job(&cluster, &id, "it has a coflow", |job| {
        job["coflow"].is_u64()
    });
    let coflow = cluster.json(&["show", &running["coflow"].to_string()]);
    assert_eq!(coflow["tenant"], "red", "{coflow}");
}
