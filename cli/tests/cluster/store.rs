//! What the coordinator keeps on disk.

use std::{
    fs, io,
    path::Path,
    process::{Command, Stdio},
};

use serde_json::json;

use crate::support::{BINARY, Cluster, Process, complaint, convoy, traffic};

fn refusal(state_dir: &Path) -> (i32, String) {
    let mut command = convoy();
    complaint(
        &command
            .args(["coordinator", "--listen", "127.0.0.1:0", "--state-dir"])
            .arg(state_dir)
            .output()
            .unwrap(),
    )
}

#[test]
fn results_keys_and_changed_settings_outlast_a_crash() {
    let mut cluster = Cluster::of(&["a", "b"], &[]);
    let submit = ["submit", "--flow", "a,b,1kB", "--key", "nightly"];
    let first = cluster.json(&submit);
    cluster.json(&["policy", "forecast", "--alpha", "auto"]);
    cluster.restart_coordinator();

    assert_eq!(cluster.json(&submit), first);
    let (code, said) =
        complaint(&cluster.run(&["submit", "--flow", "a,b,2kB", "--key", "nightly"]));
    assert!(
        code == 2 && said.contains("was used for other flows"),
        "{said}"
    );
    let settings = cluster.json(&["policy"]);
    assert_eq!(
        (&settings["policy"], &settings["alpha"]),
        (&json!("forecast"), &json!("auto"))
    );
}

#[test]
fn a_key_outlasts_forwarded_connections_the_history_and_a_restart() {
    let echo_server = traffic::echo_server();
    let mut cluster = Cluster::new(&["--history", "2"]);
    for name in ["a", "b"] {
        cluster.add(name, &["--allow-forward", &echo_server]);
    }
    let keyed = ["submit", "--flow", "a,b,1kB", "--key", "nightly"];
    let first = cluster.json(&keyed);
    let unkeyed = cluster.json(&["submit", "--flow", "a,b,1"]);
    for _ in 0..4 {
        traffic::connection(&cluster, "a", "b", &echo_server);
    }
    assert_eq!(cluster.json(&["show", "2"]), unkeyed);

    for _ in 0..3 {
        cluster.json(&["submit", "--flow", "a,b,1"]);
    }
    assert!(!cluster.run(&["show", "2"]).status.success());
    assert_eq!(cluster.json(&keyed), first);
    cluster.restart_coordinator();
    assert_eq!(cluster.json(&keyed), first);
}

#[test]
fn a_first_start_that_cannot_write_leaves_nothing_in_the_way_of_the_next() {
    const NO_ROOM: &str = r#"trap "" XFSZ; ulimit -f "$1"; shift; exec "$@""#;
    let mut cluster = Cluster::new(&[]);
    for blocks in ["0", "1", "64"] {
        cluster.coordinator = None;
        fs::remove_dir_all(cluster.state_dir()).unwrap();
        let mut start = Command::new("sh");
        start.args(["-c", NO_ROOM, "sh", blocks, BINARY, "coordinator"]);
        start.args([
            "--listen",
            "127.0.0.1:0",
            "--exit-with-stdin",
            "--state-dir",
        ]);
        start.arg(cluster.state_dir());
        let mut refused = Process::spawn(start.stdin(Stdio::piped()).stderr(Stdio::piped()));
        assert_ne!(refused.exit_code(), Some(0));
        let said = io::read_to_string(refused.child.stderr.take().unwrap()).unwrap();
        assert!(said.contains("File too large"), "{said}");

        cluster.restart_coordinator();
        assert_eq!(cluster.json(&["policy", "fifo"])["policy"], "fifo");
    }
}

#[test]
fn new_flags_win_over_settings_changed_at_run_time() {
    let mut cluster = Cluster::new(&[]);
    cluster.json(&["policy", "forecast"]);
    for (flags, expected) in [
        (vec!["--policy=aalo".to_owned()], "aalo"),
        (Vec::new(), "ostb"),
    ] {
        cluster.flags = flags;
        cluster.restart_coordinator();
        assert_eq!(cluster.json(&["policy"])["policy"], expected);
    }
}

#[test]
fn the_history_is_bounded_and_numbers_are_not_reused() {
    let mut cluster = Cluster::new(&["--history", "2"]);
    cluster.add("a", &[]);
    (0..4).for_each(|_| drop(cluster.json(&["submit", "--flow", "a,a,1"])));
    cluster.restart_coordinator();
    cluster.add("a", &[]);
    assert_eq!(cluster.json(&["submit", "--flow", "a,a,1"])["id"], 5);
    assert_eq!(
        cluster.json(&["status"])["coflows"]
            .as_array()
            .unwrap()
            .len(),
        2
    );
    assert!(
        complaint(&cluster.run(&["show", "1"]))
            .1
            .contains("dropped out of the history")
    );
}

#[test]
fn a_second_coordinator_on_the_same_folder_is_refused() {
    let cluster = Cluster::new(&[]);
    let (code, said) = refusal(&cluster.state_dir());
    assert!(
        code == 1 && said.contains("another coordinator is using"),
        "{said}"
    );
}

#[test]
fn a_damaged_store_is_refused() {
    let mut cluster = Cluster::of(&["a"], &[]);
    cluster.json(&["submit", "--flow", "a,a,1", "--name", "a-name-to-find"]);
    cluster.json(&["policy", "fair"]);
    cluster.coordinator = None;
    let path = cluster.state_dir().join("state.redb");
    let whole = fs::read(&path).unwrap();
    let mut flipped = whole.clone();
    (0..whole.len())
        .filter(|&at| whole[at..].starts_with(b"a-name-to-find"))
        .for_each(|at| flipped[at] ^= 1);
    for (how, bytes) in [
        ("garbage", vec![7; 9000]),
        ("cut short", whole[..5000].to_vec()),
        ("emptied", Vec::new()),
        ("one bit", flipped),
    ] {
        fs::write(&path, bytes).unwrap();
        let (code, said) = refusal(&cluster.state_dir());
        assert!(code == 2 && said.contains("is damaged"), "{how}: {said}");
    }
}

#[test]
fn a_newer_format_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let database = redb::Database::create(folder.path().join("state.redb")).unwrap();
    let transaction = database.begin_write().unwrap();
    transaction
        .open_table(redb::TableDefinition::<&str, u64>::new("counters"))
        .unwrap()
        .insert("format", 999)
        .unwrap();
    transaction.commit().unwrap();
    drop(database);
    let (code, said) = refusal(folder.path());
    assert!(
        code == 2 && said.contains("format 999, which is newer"),
        "{said}"
    );
}

/// The fixture was written by a coordinator of that format, and is never made again.
#[test]
fn a_store_of_format_1_opens_whole() {
    let mut cluster = Cluster::new(&[]);
    cluster.coordinator = None;
    fs::write(
        cluster.state_dir().join("state.redb"),
        include_bytes!("../fixtures/store-1.redb"),
    )
    .unwrap();
    cluster.restart_coordinator();

    let status = cluster.json(&["status"]);
    let statuses: Vec<_> = status["coflows"]
        .as_array()
        .unwrap()
        .iter()
        .map(|coflow| &coflow["status"])
        .collect();
    assert_eq!(
        statuses,
        ["running", "cancelled", "failed", "completed", "completed"]
    );
    assert_eq!(
        (&status["settings"]["policy"], &status["settings"]["alpha"]),
        (&json!("forecast"), &json!("auto"))
    );
    let first = cluster.json(&["submit", "--flow", "a,b,1000", "b,a,24", "--key", "once"]);
    assert_eq!(
        (&first["id"], &first["name"], &first["cct_ms"]),
        (&json!(1), &json!("first"), &json!(1.93))
    );
    assert_eq!(
        cluster.json(&["show", "1", "--flows"])["flow_list"][1]["sent_bytes"],
        24
    );
    assert_eq!(
        cluster.json(&["show", "2", "--flows"])["flow_list"][0]["kind"],
        "files"
    );
    assert!(
        cluster.json(&["show", "3"])["reason"]
            .as_str()
            .unwrap()
            .contains("cannot read \"missing\"")
    );
    let job = cluster.json(&["job", "status", "1"]);
    assert_eq!(
        (&job["name"], &job["workers"][1]["exit_code"]),
        (&json!("tiny"), &json!(0))
    );

    ["a", "b"].iter().for_each(|name| cluster.add(name, &[]));
    assert_eq!(cluster.json(&["wait", "5"])["sent_bytes"], 2_000_000);
}
