//! Jobs on clusters of real processes.

#![allow(clippy::unwrap_used, reason = "helpers of tests")]

#[path = "jobs/batches.rs"]
mod batches;
#[path = "jobs/commands.rs"]
mod commands;
#[path = "jobs/placing.rs"]
mod placing;
#[path = "jobs/streams.rs"]
mod streams;
mod support;
#[path = "jobs/words.rs"]
mod words;

use std::fs;

use serde_json::{Value, json};
use support::{Cluster, complaint, eventually};

/// Writes a job file, and returns its path.
fn file(cluster: &Cluster, job: &Value) -> String {
    let path = cluster
        .folder
        .path()
        .join(format!("{}.json", getrandom::u64().unwrap()));
    fs::write(&path, job.to_string()).unwrap();
    path.to_str().unwrap().into()
}

/// Starts a job, and returns its number.
#[track_caller]
fn start(cluster: &Cluster, job: &Value, flags: &[&str]) -> String {
    cluster.json(&[&["job", "run", &file(cluster, job)], flags].concat())["id"].to_string()
}

/// Waits for a job to be in some state, and returns that.
#[track_caller]
fn await_job(cluster: &Cluster, id: &str, what: &str, condition: impl Fn(&Value) -> bool) -> Value {
    let mut job = Value::Null;
    eventually(what, || {
        job = cluster.json(&["job", "status", id]);
        assert_ne!(job["status"], "failed", "{job}");
        condition(&job)
    });
    job
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

fn pids(job: &Value) -> Vec<u64> {
    list(&job["workers"])
        .iter()
        .filter_map(|worker| worker["pid"].as_u64())
        .collect()
}

/// A zombie is not.
fn is_alive(pid: u64) -> bool {
    fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

/// Two operators of `tasks` tasks that declare `load` and use next to none.
fn pipeline(tasks: u32, load: f64) -> Value {
    let operator =
        |name| json!({ "name": name, "tasks": tasks, "load": load, "actual_load": 0.002 });
    json!({
        "operators": [operator("read"), operator("write")],
        "streams": [{ "from": "read", "to": "write", "grouping": "shuffle", "rate": 0.1 }],
    })
}

fn free_cores(cluster: &Cluster) -> f64 {
    let probe = file(
        cluster,
        &json!({ "operators": [{ "name": "probe", "tasks": 1, "load": 0 }] }),
    );
    list(&cluster.json(&["place", &probe])["nodes"])
        .iter()
        .map(|node| node["capacity"].as_f64().unwrap())
        .sum()
}

#[test]
fn of_two_jobs_that_each_need_most_of_the_cluster_one_is_refused_whole() {
    let cluster = Cluster::of(&["a", "b"], &["--cores", "5"]);
    let path = file(&cluster, &pipeline(3, 1.0));
    let run = || cluster.run(&["job", "run", &path, "--review", "0"]);
    let mut outcomes = std::thread::scope(|scope| {
        [scope.spawn(run), scope.spawn(run)].map(|one| one.join().unwrap())
    });
    outcomes.sort_by_key(|output| output.status.code());
    assert!(
        outcomes[0].status.success(),
        "{:?}",
        complaint(&outcomes[0])
    );
    assert_eq!(
        complaint(&outcomes[1]),
        (
            1,
            "error: the job needs 6 cores, but only 4 are free\n".into()
        )
    );
    assert_eq!(list(&cluster.json(&["job", "status"])["jobs"]).len(), 1);
    assert_eq!(free_cores(&cluster), 4.0);

    cluster.json(&["job", "stop", "1"]);
    assert_eq!(free_cores(&cluster), 10.0);
    assert!(run().status.success());
}

#[test]
fn a_task_larger_than_any_host_is_named_with_its_need_and_the_most_that_is_free() {
    let cluster = Cluster::of(&["a", "b", "c"], &["--cores", "4"]);
    let mut stream = pipeline(1, 1.0);
    stream["operators"][1]["load"] = json!(8);
    for job in [json!({ "operators": stream["operators"] }), stream] {
        for command in [&["job", "run"][..], &["place"]] {
            let (code, said) =
                complaint(&cluster.run(&[command, &[&file(&cluster, &job)]].concat()));
            assert!(
                code > 0
                    && said.contains(r#""write:0" needs 8 cores, but the most that is free is 4"#),
                "{said}"
            );
        }
    }
    assert_eq!(free_cores(&cluster), 12.0);
}

#[test]
fn a_faulty_job_or_flag_is_refused_with_its_cause() {
    let cluster = Cluster::of(&["a"], &["--cores", "4"]);
    let with = |pointer: &str, value: Value| {
        let mut job = pipeline(1, 0.1);
        *job.pointer_mut(pointer).unwrap() = value;
        job
    };
    for (job, flags, cause) in [
        (
            with("/streams/0/to", json!("wirte")),
            &[][..],
            r#"unknown operator "wirte""#,
        ),
        (
            with("/operators/1/name", json!("read")),
            &[],
            "duplicate operator",
        ),
        (with("/operators/0/load", json!(-1)), &[], "negative"),
        (
            with("/operators/0/tasks", json!(100_000)),
            &[],
            "past the limit of 100000",
        ),
        (
            pipeline(1000, 0.0),
            &[],
            "task pairs in a running job are past the limit of 200000",
        ),
        (pipeline(1, 0.1), &["--threshold", "NaN"], "from 0 to 1"),
        (pipeline(1, 0.1), &["--review", "1ms"], "at least 1s"),
        (pipeline(1, 0.1), &["--chooser", "random"], "is for batches"),
    ] {
        let (code, said) =
            complaint(&cluster.run(&[&["job", "run", &file(&cluster, &job)], flags].concat()));
        assert!(code == 2 && said.contains(cause), "{cause}: {code} {said}");
    }
    assert_eq!(
        complaint(&cluster.run(&["job", "stop", "1"])),
        (2, "error: there is no job 1\n".into())
    );
}

#[tokio::test]
async fn the_service_places_on_given_nodes_or_live_ones_and_checks_the_job_itself() {
    use convoy_placement::{Job, Node, Problem, Strategy};
    let cluster = Cluster::of(&["a"], &["--cores", "4"]);
    let (client, mut job) = (cluster.client().await, Job::built_in("star").unwrap());
    assert!(
        client
            .place(&job, Strategy::T3)
            .await
            .unwrap()
            .values()
            .all(|seat| seat.node == "a")
    );

    job.nodes = vec![Node::new("x", 0.3), Node::new("y", 0.2)];
    let offline = Problem::new(&job, &job.nodes)
        .unwrap()
        .place(Strategy::T3)
        .unwrap();
    assert_eq!(client.place(&job, Strategy::T3).await.unwrap(), offline);

    job.operators[0].load = f64::NAN;
    assert!(matches!(
        client.place(&job, Strategy::T3).await,
        Err(convoy_client::Error::Invalid(_))
    ));
}
