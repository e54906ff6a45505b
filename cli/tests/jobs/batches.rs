//! Jobs with no streams.

use super::*;

fn batch(tasks: u32) -> Value {
    json!({ "operators": [{ "name": "pi", "tasks": tasks, "load": 1, "work": 0.1 }] })
}

/// Tasks that note their start in the folder's `runs`, and end once it holds `go`.
fn gated(cluster: &Cluster, tasks: u32) -> Value {
    let script = r#"echo "$CONVOY_TASKS" >> "$0/runs"; until [ -e "$0/go" ]; do sleep 0.05; done; echo done"#;
    json!({ "operators": batch(tasks)["operators"], "command": ["sh", "-c", script, cluster.folder.path()] })
}

fn runs(cluster: &Cluster) -> usize {
    fs::read_to_string(cluster.folder.path().join("runs")).map_or(0, |text| text.lines().count())
}

fn open_gate(cluster: &Cluster) {
    fs::write(cluster.folder.path().join("go"), "").unwrap();
}

#[test]
fn every_chooser_runs_each_task_once() {
    let cluster = Cluster::of(&["a", "b"], &["--cores", "2"]);
    for chooser in ["scaled", "paper", "least-utilised", "random"] {
        let job = cluster.json(&[
            "job",
            "run",
            &file(&cluster, &batch(7)),
            "--wait",
            "--chooser",
            chooser,
        ]);
        assert_eq!(
            (&job["status"], &job["strategy"]),
            (&json!("completed"), &json!(chooser))
        );
        let logs = cluster.json(&["job", "logs", &job["id"].to_string()]);
        let mut tasks: Vec<&str> = list(&logs["logs"])
            .iter()
            .map(|log| log["tasks"][0].as_str().unwrap())
            .collect();
        tasks.sort_unstable();
        assert_eq!(
            tasks,
            ["pi:0", "pi:1", "pi:2", "pi:3", "pi:4", "pi:5", "pi:6"]
        );
        assert!(
            list(&logs["logs"])
                .iter()
                .all(|log| log["text"].as_str().unwrap().starts_with("pi = 3.1415"))
        );
    }
    assert_eq!(free_cores(&cluster), 4.0);
}

#[test]
fn tasks_queue_for_cores_and_a_stop_drops_the_queue() {
    let cluster = Cluster::of(&["a"], &["--cores", "2", "--allow-exec"]);
    let (first, second) = (
        start(&cluster, &gated(&cluster, 5), &[]),
        start(&cluster, &batch(1), &[]),
    );
    eventually("two tasks run", || runs(&cluster) == 2);
    assert_eq!(cluster.json(&["job", "status", &first])["queued_tasks"], 3);
    assert_eq!(
        cluster.json(&["job", "status", &second])["status"],
        "waiting"
    );

    assert_eq!(cluster.json(&["job", "stop", &first])["status"], "stopped");
    assert_eq!(
        cluster.json(&["job", "wait", &second])["status"],
        "completed"
    );
    assert_eq!(runs(&cluster), 2);
}

#[test]
fn tasks_that_end_while_the_coordinator_is_dead_are_not_run_again() {
    let mut cluster = Cluster::of(&["a"], &["--cores", "2", "--allow-exec"]);
    let (job, key) = (gated(&cluster, 3), ["--key", "nightly"]);
    let id = start(&cluster, &job, &key);
    let running = await_job(&cluster, &id, "two tasks run", |job| pids(job).len() == 2);
    // Any later change that is answered is on disk after the two starts.
    start(&cluster, &batch(1), &[]);
    cluster.coordinator = None;
    open_gate(&cluster);
    eventually("they end", || !pids(&running).into_iter().any(is_alive));
    cluster.restart_coordinator();
    assert_eq!(cluster.json(&["job", "wait", &id])["status"], "completed");
    assert_eq!(runs(&cluster), 3);

    cluster.restart_coordinator();
    assert_eq!(start(&cluster, &job, &key), id);
    assert!(
        list(&cluster.json(&["job", "logs", &id])["logs"])
            .iter()
            .all(|log| log["text"] == "done\n")
    );
    let (code, said) =
        complaint(&cluster.run(&["job", "run", &file(&cluster, &batch(2)), key[0], key[1]]));
    assert!(
        code == 2 && said.contains("was used for another request"),
        "{said}"
    );
}

#[test]
fn a_task_that_is_lost_with_its_daemon_runs_again() {
    let flags = ["--cores", "1", "--allow-exec"];
    let mut cluster = Cluster::of(&["a"], &flags);
    let id = start(&cluster, &gated(&cluster, 1), &[]);
    eventually("it runs", || runs(&cluster) == 1);
    cluster.add("a", &flags);
    eventually("it runs again", || runs(&cluster) == 2);
    open_gate(&cluster);
    assert_eq!(cluster.json(&["job", "wait", &id])["status"], "completed");
}

#[test]
fn the_history_is_bounded_and_numbers_are_not_reused() {
    let mut cluster = Cluster::new(&["--history", "2"]);
    cluster.add("a", &["--cores", "1"]);
    for _ in 0..4 {
        start(&cluster, &batch(1), &["--wait"]);
    }
    cluster.restart_coordinator();
    let jobs = cluster.json(&["job", "status"]);
    assert_eq!(
        list(&jobs["jobs"])
            .iter()
            .map(|job| &job["id"])
            .collect::<Vec<_>>(),
        [3, 4]
    );
    assert!(
        complaint(&cluster.run(&["job", "logs", "1"]))
            .1
            .contains("dropped out of the history")
    );
    assert_eq!(start(&cluster, &batch(1), &[]), "5");
}
