//! Tenants, priorities and limits, set by an administrator.

use std::{fs, io::Write, process::Stdio};

use crate::support::{Cluster, Process, eventually, noise};

const SLOW: [&str; 2] = ["--link", "10Mbit"];

#[test]
fn tenants_share_by_weight_and_follow_changes_through_a_restart() {
    let mut cluster = Cluster::of(&["a", "b", "c"], &SLOW);
    assert_eq!(
        cluster.json(&["tenant", "set", "team", "--weight", "3"])["weight"],
        3.0
    );
    let own = cluster.detach(&["submit", "--flow", "a,c,1GB", "--tenant", "team"]);
    cluster.await_grant(&own, 9.2);
    let other = cluster.detach(&["submit", "--flow", "b,c,1GB"]);
    cluster.await_grant(&own, 6.9);

    let capped = cluster.json(&["tenant", "set", "team", "--cap", "2Mbit"]);
    assert_eq!(capped["weight"], 3.0, "what is not given stays");
    cluster.json(&[
        "set",
        &other,
        "--limit",
        "5Mbit",
        "--priority",
        "Background",
    ]);
    cluster.restart_coordinator();
    cluster.await_grant(&own, 2.0);
    cluster.await_grant(&other, 5.0);
    let status = cluster.json(&["status"]);
    let team = &status["tenants"][1];
    assert_eq!(
        (&team["name"], &team["running_coflows"]),
        (&"team".into(), &1.into())
    );
    assert!(
        team["sent_bytes"].as_u64() > Some(0) && team["rate_mbit"].as_f64() > Some(1.9),
        "{team}"
    );
    assert_eq!(status["coflows"][0]["priority"], "background");

    cluster.assert_refused("tenant remove team", 1, "still runs coflow 1");
    cluster.json(&["cancel", &own]);
    assert!(cluster.run(&["tenant", "remove", "team"]).status.success());
    cluster.json(&["set", &other, "--limit", "none"]);
    cluster.restart_coordinator();
    cluster.await_grant(&other, 9.2);
    assert_eq!(cluster.json(&["show", &own])["tenant"], "team");
    cluster.assert_refused("submit --flow a,b,1 --tenant team", 2, "there is no tenant");
}

#[test]
fn copies_and_streams_take_their_tenant_and_their_limit() {
    let cluster = Cluster::of(&["a", "b", "c"], &SLOW);
    cluster.json(&["tenant", "set", "team"]);
    fs::write(cluster.root("a").join("file"), noise(20_000_000)).unwrap();
    let copy = cluster.detach(&["cp", "a:file", "b:", "--tenant", "team", "--limit", "1Mbit"]);
    cluster.await_grant(&copy, 1.0);

    let mut receive = cluster.command(&["receive", "--coflow", "s"]);
    let _receiver = Process::spawn(receive.stdout(Stdio::null()));
    let mut send = cluster.command(&["send", "--coflow", "s", "--from", "b", "--to", "c"]);
    let mut sender = Process::spawn(
        send.args(["--tenant", "team", "--limit", "2Mbit"])
            .stdin(Stdio::piped()),
    );
    let mut input = sender.child.stdin.take().unwrap();
    std::thread::spawn(move || input.write_all(&vec![0; 30_000_000]));
    eventually("the stream is there", || {
        cluster.run(&["show", "2"]).status.success()
    });
    cluster.await_grant("2", 2.0);
    assert_eq!(cluster.json(&["show", "2"])["tenant"], "team");
}

#[test]
fn bad_tenants_and_terms_are_refused_with_the_cause() {
    let cluster = Cluster::of(&["a", "b"], &SLOW);
    for (words, cause) in [
        ("tenant set t --weight 0", "must be positive"),
        ("tenant set t --weight -1", "must be positive"),
        ("tenant set t --weight NaN", "must be positive"),
        ("tenant set t --cap 0Mbit", "0Mbit"),
        ("tenant set ../t", "is not a tenant name"),
        ("tenant remove default", "cannot be removed"),
        ("tenant remove t", "there is no tenant"),
        ("submit --flow a,b,1 --tenant t", "there is no tenant \"t\""),
        (
            "submit --flow a,b,1 --priority urgent",
            "high, normal, background",
        ),
        ("submit --flow a,b,1 --after 7", "there is no coflow 7"),
        ("run --from a --tenant t -- true", "there is no tenant"),
        ("receive --coflow s --tenant t", "there is no tenant"),
        ("job run linear --tenant t", "there is no tenant"),
        ("set 7 --limit 1Mbit", "there is no coflow 7"),
        ("set 7", "--priority"),
        ("daemon --name c --grant t=exec", "needs --allow-exec"),
        ("certs --tenant default", "administrators'"),
    ] {
        cluster.assert_refused(words, 2, cause);
    }
    assert_eq!(
        cluster.json(&["status"])["tenants"]
            .as_array()
            .unwrap()
            .len(),
        1
    );
}
