//! This tree's binary beside the last release's, which `CONVOY_RELEASED` names.
//!
//! ```sh
//! CONVOY_RELEASED=$(.ci/promises binary) cargo test --test upgrade -- --ignored
//! ```

#![allow(clippy::unwrap_used)]

#[path = "upgrade/mixed.rs"]
mod mixed;
#[path = "upgrade/stored.rs"]
mod stored;
mod support;
#[path = "upgrade/tenants.rs"]
mod tenants;

use std::{fs, path::PathBuf};

use serde_json::{Value, json};
use support::{Cluster, released};

fn current() -> PathBuf {
    support::BINARY.into()
}

/// Runs `convoy job run` on a job, with further flags.
#[track_caller]
fn run_job(cluster: &Cluster, job: &Value, flags: &[&str]) -> Value {
    let path = cluster.folder.path().join("job.json");
    fs::write(&path, job.to_string()).unwrap();
    cluster.json(&[&["job", "run", path.to_str().unwrap()], flags].concat())
}

/// More tasks than one host of two cores can run at once.
fn batch_job() -> Value {
    json!({ "operators": [{ "name": "pi", "tasks": 4, "load": 1, "work": 0.1 }] })
}

/// Needs both of two hosts with two cores each, so tuples cross between them.
fn stream_job() -> Value {
    let operator = |name| json!({ "name": name, "tasks": 2, "load": 0.8, "actual_load": 0.002 });
    json!({
        "operators": [operator("read"), operator("write")],
        "streams": [{ "from": "read", "to": "write", "grouping": "shuffle", "rate": 0.1 }],
    })
}

/// Waits until a running stream job's coflow has carried more, then stops the job and checks that
/// it lost nothing.
#[track_caller]
fn stop_when_tuples_cross(cluster: &Cluster, id: &str) {
    let mut job = Value::Null;
    support::eventually("the job runs", || {
        job = cluster.json(&["job", "status", id]);
        assert_ne!(job["status"], "failed", "{job}");
        job["status"] == "running" && job["coflow"].is_u64()
    });
    let coflow = job["coflow"].to_string();
    let sent = cluster.json(&["show", &coflow])["sent_bytes"].take();
    cluster.await_sent(&coflow, sent.as_u64().unwrap() + 50_000);

    let job = cluster.json(&["job", "stop", id]);
    assert_eq!(job["tuples_lost"], 0, "{job}");
    assert_eq!(job["tuples_sent"], job["tuples_received"], "{job}");
}
