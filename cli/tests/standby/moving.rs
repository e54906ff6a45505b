//! `convoy store`.

use std::{fs, path::Path};

use serde_json::{Value, json};

use crate::{
    etcd::Etcd,
    standbys::Standbys,
    support::{Cluster, complaint, eventually},
};

const KEYED: [&str; 6] = ["submit", "--flow", "a,b,1kB", "b,a,24", "--key", "once"];

fn text(path: &Path) -> String {
    path.to_str().unwrap().to_owned()
}

/// Leaves a result, a tenant, a changed policy, an ended job and a running coflow, which is number 2.
fn fill(cluster: &Cluster) {
    cluster.json(&KEYED);
    cluster.json(&["tenant", "set", "red", "--weight", "3"]);
    cluster.json(&["policy", "informed"]);
    let job = json!({ "operators": [{ "name": "pi", "tasks": 1, "load": 0.1, "work": 0.01 }] });
    let file = cluster.folder.path().join("job.json");
    fs::write(&file, job.to_string()).unwrap();
    cluster.json(&["job", "run", &text(&file), "--wait"]);
    cluster.detach(&["submit", "--flow", "a,b,1TB", "--limit", "10Mbit"]);
}

/// What clients are told of all that [`fill`] has left.
fn stored(cluster: &Cluster) -> Vec<Value> {
    vec![
        cluster.json(&["show", "1", "--flows"]),
        cluster.json(&KEYED),
        cluster.json(&["policy"]),
        cluster.json(&["status"])["tenants"][1]["weight"].take(),
        cluster.json(&["job", "status", "1"]),
        cluster.json(&["job", "logs", "1"]),
        cluster.json(&["show", "2"])["submitted_ms"].take(),
    ]
}

/// Checks that the same daemons are scheduled again, and that the running coflow goes on.
fn check_followed(cluster: &Cluster) {
    cluster.await_grant("2", 10.0);
    let sent = cluster.json(&["show", "2"])["sent_bytes"].take();
    cluster.await_sent("2", sent.as_u64().unwrap() + 100_000);
    eventually("both hosts take new work", || {
        cluster.run(&["submit", "--flow", "b,a,1"]).status.success()
    });
}

#[test]
fn a_backup_of_a_running_coordinator_restores_all_that_it_had() {
    let mut cluster = Cluster::of(&["a", "b"], &[]);
    fill(&cluster);
    let before = stored(&cluster);
    let backup = text(&cluster.folder.path().join("backups/monday"));
    let state = text(&cluster.state_dir());
    let copied = cluster.json(&["store", "backup", &backup]);
    let expected = json!({ "running_coflows": 1, "ended_coflows": 1, "jobs": 1, "tenants": 1 });
    assert_eq!(copied, expected);
    cluster.json(&["tenant", "set", "red", "--weight", "9"]);

    let restore = format!("store restore {backup} --to {state}");
    cluster.assert_refused(&format!("store backup {backup}"), 2, "pass --replace");
    cluster.assert_refused(&format!("{restore} --replace"), 1, "stop that coordinator");
    cluster.coordinator = None;
    cluster.assert_refused(&restore, 2, "already holds a store");
    let nowhere = format!("store restore {backup}/x --to {state} --replace");
    cluster.assert_refused(&nowhere, 2, "not a folder with a state.redb");
    let unclear = format!("store move {state} --to e1:2379");
    cluster.assert_refused(&unclear, 2, "write http://e1:2379 or ./e1:2379");

    fs::write(cluster.state_dir().join("state.redb"), "damaged").unwrap();
    cluster.json(&["store", "restore", &backup, "--to", &state, "--replace"]);
    cluster.restart_coordinator();
    assert_eq!(stored(&cluster), before);
    check_followed(&cluster);
}

#[test]
#[ignore = "needs etcd"]
fn a_store_moves_to_etcd_and_back_under_running_daemons() {
    let cluster = Cluster::new(&[]);
    let lone = cluster.address.clone();
    let state = text(&cluster.state_dir());
    let mut standbys = Standbys::plan(Etcd::start(1, &[]), cluster, &[]);
    let urls = standbys.etcd.urls();
    let all = format!("{lone},{}", standbys.cluster.address);
    let start_lone = |cluster: &mut Cluster| {
        cluster.address = lone.clone();
        cluster.restart_coordinator();
        cluster.address = all.clone();
    };
    let cluster = &mut standbys.cluster;
    start_lone(cluster);
    cluster.add("a", &[]);
    cluster.add("b", &[]);
    fill(cluster);
    let before = stored(cluster);

    cluster.coordinator = None;
    cluster.json(&["store", "move", &state, "--to", &urls]);
    let old_place = format!("coordinator --listen 127.0.0.1:0 --state-dir {state}");
    cluster.assert_refused(
        &old_place,
        2,
        &format!("was moved to /convoy in etcd at {urls}"),
    );
    standbys.start_all();
    assert_eq!(stored(&standbys.cluster), before);
    check_followed(&standbys.cluster);

    let back = ["store", "move", &urls, "--to", &state];
    let cluster = &standbys.cluster;
    cluster.assert_refused(&back.join(" "), 1, "stop all of its coordinators");
    standbys.stop_all();
    let cluster = &mut standbys.cluster;
    cluster.json(&back);
    let old_place = format!("coordinator --listen 127.0.0.1:0 --etcd {urls}");
    cluster.assert_refused(&old_place, 2, &format!("was moved to {state}"));
    start_lone(cluster);
    assert_eq!(stored(cluster), before);
    check_followed(cluster);
}

#[test]
#[ignore = "needs etcd"]
fn daemons_follow_a_backup_into_an_etcd_that_has_had_fewer_terms() {
    let mut standbys = Standbys::usual(&[]);
    fill(&standbys.cluster);
    let before = stored(&standbys.cluster);
    while standbys.term() < 4 {
        standbys.etcd.run(&["del", "/convoy/election/leader"]);
        check_followed(&standbys.cluster);
    }
    check_followed(&standbys.cluster);
    let term = standbys.term();
    let backup = text(&standbys.cluster.folder.path().join("backup"));
    let standby = &standbys.addresses[standbys.a_standby()];
    let save = ["store", "backup", &backup, "--coordinator", standby];
    standbys.cluster.json(&save);

    standbys.stop_all();
    standbys.etcd = Etcd::start(1, &[]);
    let urls = standbys.etcd.urls();
    let restore = ["store", "restore", &backup, "--to", &urls];
    standbys.cluster.json(&restore);
    let again = restore.join(" ");
    standbys.cluster.assert_refused(&again, 2, "pass --replace");
    standbys.start_all();
    assert_eq!(stored(&standbys.cluster), before);
    check_followed(&standbys.cluster);
    eventually("the term has passed the daemons'", || {
        standbys.term() > term
    });
}

#[test]
#[ignore = "needs etcd"]
fn a_damaged_or_newer_store_stops_the_coordinator_and_a_backup_replaces_it() {
    let mut standbys = Standbys::usual(&[]);
    fill(&standbys.cluster);
    let before = stored(&standbys.cluster);
    let backup = text(&standbys.cluster.folder.path().join("backup"));
    standbys.cluster.json(&["store", "backup", &backup]);
    standbys.stop_all();

    let etcd = &standbys.etcd;
    let urls = etcd.urls();
    let start = format!("coordinator --listen 127.0.0.1:0 --etcd {urls}");
    let check_refused = |cause: &str| standbys.cluster.assert_refused(&start, 2, cause);
    let log = etcd.keys("/convoy/log/");
    etcd.run(&["del", &log[2]]);
    check_refused(&format!("is damaged ({} is missing)", log[2]));
    etcd.put(&log[1], b"\x1a\x01x");
    check_refused("the checksum of record 1 is wrong");
    etcd.put("/convoy/root", br#"{"format": 2}"#);
    check_refused("has format 2, which is newer");
    etcd.put("/convoy/root", b"nonsense");
    check_refused("is damaged");

    let restore = ["store", "restore", &backup, "--to", &urls, "--replace"];
    let restored = standbys.cluster.run(&restore);
    assert!(restored.status.success(), "{:?}", complaint(&restored));
    standbys.start_all();
    assert_eq!(stored(&standbys.cluster), before);
}

#[test]
#[ignore = "needs etcd"]
fn the_first_format_in_etcd_opens_whole() {
    let etcd = Etcd::start(1, &[]);
    let fixture = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/etcd-1");
    for file in fs::read_dir(fixture).unwrap() {
        // A file's name is its key, with dots for slashes.
        let file = file.unwrap();
        let key = file.file_name().to_str().unwrap().replace('.', "/");
        etcd.put(&format!("/convoy/{key}"), &fs::read(file.path()).unwrap());
    }
    let standbys = Standbys::start(etcd, Cluster::new(&[]), &[]);
    let cluster = &standbys.cluster;
    let first = cluster.json(&["show", "1", "--flows"]);
    assert_eq!(first["bytes"], 1024);
    assert_eq!(cluster.json(&KEYED)["id"], 1);
    assert_eq!(cluster.json(&["show", "2"])["tenant"], "red");
    assert_eq!(cluster.json(&["show", "3"])["flows"], 3000);
    assert_eq!(cluster.json(&["job", "status", "1"])["status"], "completed");
    let status = cluster.json(&["status"]);
    assert_eq!(status["settings"]["policy"], "informed");
    assert_eq!(status["tenants"][1]["weight"], 3.0);
}
