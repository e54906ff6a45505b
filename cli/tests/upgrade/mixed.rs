//! Clusters whose coordinator, daemons and clients are of different versions.

use std::{
    collections::BTreeSet,
    fs,
    io::{self, Read, Write},
    net::{TcpListener, TcpStream},
    path::Path,
    process::Stdio,
};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{
    batch_job, current, released, run_job, stop_when_tuples_cross, stream_job,
    support::{Cluster, Process, complaint, eventually, noise, traffic},
};

const SOCKS_NOT_ALLOWED: u8 = 2;

/// The binary of each part of a cluster.
struct Versions<'a> {
    coordinator: &'a Path,
    daemons: [&'a Path; 2],
    client: &'a Path,
}

/// Carries each kind of flow both ways and runs both kinds of job, with TLS and without.
fn check_all_work(versions: &Versions) {
    const HOSTS: [&str; 2] = ["a", "b"];
    for certified in [None, Some(&HOSTS[..])] {
        let echo_server = traffic::echo_server();
        let mut cluster = Cluster::start(versions.coordinator, &[], certified);
        for (name, binary) in HOSTS.into_iter().zip(versions.daemons) {
            let flags = ["--cores", "2", "--allow-forward", &echo_server];
            cluster.switch_to(binary).add(name, &flags);
        }
        cluster.switch_to(versions.client);
        traffic::every_kind(&cluster, "a", "b", &echo_server);
        traffic::every_kind(&cluster, "b", "a", &echo_server);
        check_jobs(&cluster);
        check_failures(&cluster);
    }
}

fn check_jobs(cluster: &Cluster) {
    let batch = run_job(cluster, &batch_job(), &["--wait"]);
    assert_eq!(batch["status"], "completed");
    let logs = cluster.json(&["job", "logs", &batch["id"].to_string()]);
    let mut hosts = BTreeSet::new();
    for log in logs["logs"].as_array().unwrap() {
        assert!(log["text"].as_str().unwrap().starts_with("pi = 3.1415"));
        hosts.insert(log["host"].as_str().unwrap());
    }
    assert_eq!(hosts, ["a", "b"].into());

    let flags = ["--strategy", "round-robin", "--review", "0"];
    let id = run_job(cluster, &stream_job(), &flags)["id"].to_string();
    stop_when_tuples_cross(cluster, &id);
}

/// A failure's cause reaches the client from either daemon.
fn check_failures(cluster: &Cluster) {
    for arguments in [["cp", "a:missing", "b:x"], ["cp", "b:missing", "a:x"]] {
        let (code, said) = complaint(&cluster.run(&arguments));
        assert!(code == 1 && said.contains("\"missing\""), "{said}");
    }
    for to in ["a", "b"] {
        let mut forward = cluster.command(&["forward", "--socks", "--listen", "127.0.0.1:0"]);
        let proxy = Process::serve(forward.args(["--from", "a", "--to", to]));
        assert_eq!(socks_reply_for_unlisted_target(&proxy), SOCKS_NOT_ALLOWED);
    }
}

fn socks_reply_for_unlisted_target(proxy: &Process) -> u8 {
    let unlisted = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = unlisted.local_addr().unwrap().port().to_be_bytes();
    let mut socket = TcpStream::connect(&proxy.address).unwrap();
    let greeting_and_connect = [5, 1, 0, 5, 1, 0, 1, 127, 0, 0, 1, port[0], port[1]];
    socket.write_all(&greeting_and_connect).unwrap();
    let mut replies = [0; 4];
    socket.read_exact(&mut replies).unwrap();
    replies[3]
}

#[test]
#[ignore = "needs the released binary"]
fn a_released_daemon_works_with_a_current_coordinator_and_daemon() {
    for client in [released(), current()] {
        check_all_work(&Versions {
            coordinator: &current(),
            daemons: [&released(), &current()],
            client: &client,
        });
    }
}

#[test]
#[ignore = "needs the released binary"]
fn a_released_daemon_gets_a_broadcast_directly_and_is_given_no_options() {
    let mut cluster = Cluster::of(&["a", "w1", "w3"], &[]);
    cluster.switch_to(&released()).add("w2", &[]);
    cluster.switch_to(&current());
    let content = noise(1_000_000);
    fs::write(cluster.root("a").join("file"), &content).unwrap();
    for (source, targets, relays) in [
        ("a:file", "w[1-3]:", json!([null, null, "w1"])),
        ("w2:file", "w1,w3:again", json!([null, null])),
    ] {
        let id = cluster.json(&["cp", source, targets])["id"].to_string();
        let shown = cluster.json(&["show", &id, "--flows"]);
        let flows = shown["flow_list"].as_array().unwrap().iter();
        assert_eq!(
            flows.map(|flow| flow["relay"].clone()).collect::<Value>(),
            relays
        );
    }
    assert!(fs::read(cluster.root("w3").join("again")).unwrap() == content);

    let (code, said) = complaint(&cluster.run(&["cp", "--dry-run", "a:file", "w2:x"]));
    assert!(code == 1 && said.contains("host \"w2\" lacks"), "{said}");
}

#[test]
#[ignore = "needs the released binary"]
fn the_release_does_not_carry_out_a_stored_dry_run() {
    let mut cluster = Cluster::of(&["a", "b"], &[]);
    fs::write(cluster.root("a").join("file"), "new").unwrap();
    cluster.daemons["a"].signal(Signal::STOP);
    let id = cluster.detach(&["cp", "--dry-run", "a:file", "b:file"]);
    cluster.coordinator = None;
    cluster.daemons.clear();

    cluster.switch_to(&released()).restart_coordinator();
    for host in ["a", "b"] {
        cluster.add(host, &[]);
    }
    let (code, said) = complaint(&cluster.run(&["wait", &id]));
    assert!(
        code == 1 && said.contains("needs a later release"),
        "{said}"
    );
    assert!(!cluster.root("b").join("file").exists());
}

#[test]
#[ignore = "needs the released binary"]
fn a_released_client_works_with_a_current_cluster() {
    check_all_work(&Versions {
        coordinator: &current(),
        daemons: [&current(), &current()],
        client: &released(),
    });
}

#[test]
#[ignore = "needs the released binary"]
fn current_daemons_and_clients_work_with_a_released_coordinator() {
    check_all_work(&Versions {
        coordinator: &released(),
        daemons: [&current(), &current()],
        client: &current(),
    });
}

#[test]
#[ignore = "needs the released binary"]
fn a_released_client_inspects_and_steers_a_current_cluster() {
    let mut cluster = Cluster::of(&["a", "b"], &["--link", "10Mbit"]);
    cluster.switch_to(&released());
    assert_eq!(cluster.json(&["policy", "fifo"])["policy"], "fifo");
    let id = cluster.detach(&["submit", "--flow", "a,b,1TB", "--name", "endless"]);
    cluster.await_sent(&id, 1);

    assert_eq!(cluster.json(&["status"])["coflows"][0]["name"], "endless");
    let shown = cluster.json(&["show", &id, "--flows"]);
    assert_eq!(shown["flow_list"][0]["destination"], "b");
    for (arguments, expected) in [
        (&["explain", &id][..], "endless"),
        (&["top"], "endless"),
        (&["record"], ",a,b,"),
        (&["rank", "--json"], "\"name\": \"b\""),
    ] {
        let output = cluster.run(arguments);
        assert!(output.status.success(), "{:?}", complaint(&output));
        let printed = String::from_utf8(output.stdout).unwrap();
        assert!(printed.contains(expected), "{arguments:?}: {printed}");
    }
    assert_eq!(cluster.json(&["cancel", &id])["status"], "cancelled");
}

fn stop(mut server: Process) {
    server.signal(Signal::TERM);
    assert_eq!(server.exit_code(), Some(0));
}

#[test]
#[ignore = "needs the released binary"]
fn a_copy_and_its_waiting_client_outlast_an_upgrade_of_one_process_at_a_time() {
    const SIZE: u64 = 60_000_000;
    const STEP: u64 = 1_000_000;
    for order in [["a", "b"], ["b", "a"]] {
        let mut cluster = Cluster::start(&released(), &[], None);
        for name in order {
            cluster.add(name, &["--link", "20Mbit", "--drain", "500ms"]);
        }
        let content = noise(SIZE as usize);
        fs::write(cluster.root("a").join("file"), &content).unwrap();
        let mut cp = cluster.command(&["cp", "a:file", "b:copy"]);
        let mut cp = Process::spawn(cp.stdout(Stdio::piped()));
        eventually("the copy is accepted", || {
            cluster.run(&["show", "1"]).status.success()
        });
        let await_progress = |cluster: &Cluster| {
            let sent = cluster.json(&["show", "1"])["sent_bytes"].take();
            cluster.await_sent("1", sent.as_u64().unwrap() + STEP);
            assert_eq!(cluster.json(&["show", "1"])["status"], "running");
        };

        await_progress(&cluster);
        stop(cluster.coordinator.take().unwrap());
        cluster.switch_to(&current()).restart_coordinator();
        for name in order {
            await_progress(&cluster);
            stop(cluster.daemons.remove(name).unwrap());
            // The copy speeds up once neither end has its slow link.
            cluster.add(name, &["--link", "1Gbit"]);
        }

        assert_eq!(cp.exit_code(), Some(0));
        let printed = io::read_to_string(cp.child.stdout.take().unwrap()).unwrap();
        assert!(printed.contains("completed"), "{printed}");
        assert!(fs::read(cluster.root("b").join("copy")).unwrap() == content);
    }
}

#[test]
#[ignore = "needs the released binary"]
fn a_request_that_needs_a_feature_is_refused_where_a_released_server_would_ignore_it() {
    let submit = |flow| ["submit", "--require", "file-checks", "--flow", flow];
    let assert_refused = |cluster: &Cluster, flow, culprit| {
        let (code, said) = complaint(&cluster.run(&submit(flow)));
        assert!(code == 1 && said.contains(culprit), "{said}");
        assert!(!cluster.run(&["show", "1"]).status.success());
    };
    let mut cluster = Cluster::start(&released(), &[], None);
    cluster.add("old", &[]);
    cluster.switch_to(&current()).add("new", &[]);
    assert_refused(&cluster, "new,new,1", "the coordinator lacks");

    cluster.restart_coordinator();
    assert_refused(&cluster, "new,old,1", "the daemon on host \"old\" lacks");
    assert_refused(&cluster, "old,new,1", "the daemon on host \"old\" lacks");
    assert_eq!(cluster.json(&submit("new,new,1"))["status"], "completed");
}
