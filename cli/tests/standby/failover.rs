//! The leader, or etcd, goes away.

use std::{fs, process::Stdio, thread};

use rustix::process::Signal;
use serde_json::json;

use crate::{
    etcd::Etcd,
    standbys::Standbys,
    support::{Cluster, Process, complaint, eventually, noise},
};

const KEYED: [&str; 7] = [
    "submit", "--flow", "a,b,1kB", "--key", "once", "--tenant", "red",
];

#[test]
#[ignore = "needs etcd"]
fn all_state_outlasts_a_leader_that_is_killed_stopped_or_frozen() {
    let mut standbys = Standbys::usual(&["--link", "100Mbit", "--allow-exec", "--rack", "r"]);
    let cluster = &standbys.cluster;
    cluster.json(&["tenant", "set", "red", "--weight", "3"]);
    cluster.json(&["rack", "set", "r", "--uplink", "1Gbit"]);
    cluster.json(&["policy", "forecast"]);
    let first = cluster.json(&KEYED);
    let flows = cluster.json(&["show", "1", "--flows"]);
    let content = noise(5_000_000);
    fs::write(cluster.root("a").join("file"), &content).unwrap();
    let copy = cluster.detach(&["cp", "a:file", "b:file", "--limit", "1Mbit"]);
    let mut waiter = Process::spawn(cluster.command(&["wait", &copy]).stdout(Stdio::null()));

    let folder = cluster.folder.path().to_owned();
    let script = r#"echo run >> "$0/runs"; until [ -e "$0/go" ]; do sleep 0.05; done"#;
    let job = json!({
        "operators": [{ "name": "t", "tasks": 1, "load": 0.01 }],
        "command": ["sh", "-c", script, folder],
    });
    let job_file = folder.join("job.json");
    fs::write(&job_file, job.to_string()).unwrap();
    let job = cluster.json(&["job", "run", job_file.to_str().unwrap()])["id"].to_string();
    eventually("the task runs", || folder.join("runs").exists());

    for signal in [Signal::KILL, Signal::TERM, Signal::STOP] {
        let leader = standbys.leader();
        let term = standbys.term();
        standbys.process(leader).signal(signal);
        if signal == Signal::TERM {
            assert_eq!(standbys.process(leader).exit_code(), Some(0));
        }
        // One command, which waits for the election by itself.
        let next = standbys.cluster.json(&["submit", "--flow", "b,a,1kB"]);
        assert_eq!(next["status"], "completed");
        assert_ne!(standbys.leader(), leader);
        assert!(standbys.term() > term);
        assert_eq!(standbys.cluster.json(&KEYED), first);

        let successor = standbys.leader();
        match signal {
            Signal::STOP => standbys.process(leader).signal(Signal::CONT),
            _ => standbys.restart(leader),
        }
        standbys.await_all();
        // Asked alone, the old leader gives the new one's answer.
        let id = next["id"].to_string();
        let asked = ["show", &id, "--coordinator", &standbys.addresses[leader]];
        assert_eq!(standbys.cluster.json(&asked), next);
        assert_eq!(standbys.leader(), successor);
    }

    let cluster = &standbys.cluster;
    let status = cluster.json(&["status"]);
    assert_eq!(status["settings"]["policy"], "forecast");
    assert_eq!(status["tenants"][1]["weight"], 3.0);
    assert_eq!(
        status["racks"][0]["uplink"]["link_mbit"], 1000.0,
        "{status}"
    );
    assert_eq!(status["coflows"].as_array().unwrap().len(), 5);
    assert_eq!(cluster.json(&["show", "1", "--flows"]), flows);
    cluster.json(&["set", &copy, "--limit", "100Mbit"]);
    assert_eq!(waiter.exit_code(), Some(0));
    assert!(fs::read(cluster.root("b").join("file")).unwrap() == content);
    fs::write(folder.join("go"), "").unwrap();
    assert_eq!(cluster.json(&["job", "wait", &job])["status"], "completed");
    assert_eq!(fs::read_to_string(folder.join("runs")).unwrap(), "run\n");
}

#[test]
#[ignore = "needs etcd"]
fn without_a_quorum_transfers_go_on_and_new_work_is_told_why_not() {
    let mut standbys = Standbys::start(Etcd::start(3, &[]), Cluster::new(&[]), &[]);
    standbys.cluster.add("a", &["--link", "10Mbit"]);
    let receiver = standbys.cluster.add_metered("b", &["--link", "10Mbit"]);
    let endless = standbys.cluster.detach(&["submit", "--flow", "a,b,1TB"]);

    // The first member is the one that is asked first.
    let member = standbys.etcd.members[0].as_ref().unwrap();
    member.signal(Signal::STOP);
    standbys.cluster.json(&["submit", "--flow", "b,a,1"]);
    standbys.etcd.members[1] = None;
    eventually("the leader has given up", || {
        let metrics = |nth| standbys.get(nth, "/metrics");
        (0..3).all(|nth| metrics(nth).contains("convoy_leader 0"))
    });
    for address in [&standbys.cluster.address, &standbys.addresses[0]] {
        let submit = ["submit", "--flow", "b,a,1", "--coordinator", address];
        let (code, said) = complaint(&standbys.cluster.run(&submit));
        assert!(code == 1 && said.contains("etcd has no quorum"), "{said}");
    }
    assert!(standbys.get(0, "/metrics").contains("convoy_etcd_up 0"));
    let before = receiver.bytes_moved();
    eventually("bytes move", || receiver.bytes_moved() > before + 1_000_000);

    standbys.etcd.restart(1);
    standbys.await_all();
    standbys.cluster.json(&["submit", "--flow", "b,a,1"]);
    let status = standbys.cluster.json(&["status"]);
    assert_eq!(status["coflows"].as_array().unwrap().len(), 3);
    assert_eq!(
        standbys.cluster.json(&["show", &endless])["status"],
        "running"
    );
}

#[test]
#[ignore = "needs etcd"]
fn submissions_through_failovers_are_each_kept_once() {
    const CLIENTS: usize = 4;
    const EACH: usize = 40;
    let mut standbys = Standbys::usual(&[]);
    let command = |client| {
        let mut command = standbys.cluster.command(&["submit", "--flow", "a,b,1kB"]);
        command.args(["--name", &format!("client {client}")]);
        command
    };
    let commands: Vec<_> = (0..CLIENTS).map(command).collect();
    thread::scope(|scope| {
        let submit = |mut command: std::process::Command| {
            scope.spawn(move || {
                for _ in 0..EACH {
                    let output = command.output().unwrap();
                    assert!(output.status.success(), "{:?}", complaint(&output));
                }
            })
        };
        let clients: Vec<_> = commands.into_iter().map(submit).collect();
        while !clients.iter().all(|client| client.is_finished()) {
            let leader = standbys.leader();
            // The leader loses its key under it, with writes on their way.
            standbys.etcd.run(&["del", "/convoy/election/leader"]);
            standbys.await_all();
            standbys.process(leader).signal(Signal::TERM);
            standbys.process(leader).exit_code();
            standbys.restart(leader);
        }
    });
    let status = standbys.cluster.json(&["status"]);
    assert_eq!(status["coflows"].as_array().unwrap().len(), CLIENTS * EACH);
    assert!(standbys.term() > 2);
}

#[test]
#[ignore = "needs etcd"]
fn status_doctor_and_the_metrics_say_who_leads() {
    let mut standbys = Standbys::usual(&[]);
    let leader = standbys.leader();
    let standby = standbys.a_standby();
    let leads = format!("{} leads", standbys.addresses[leader]);
    let printed = |standbys: &Standbys, arguments: &[&str]| {
        String::from_utf8(standbys.cluster.run(arguments).stdout).unwrap()
    };
    let doctor = ["doctor", "--no-rates"];
    for arguments in [&["status"][..], &doctor] {
        let text = printed(&standbys, arguments);
        assert!(text.contains(&leads), "{text}");
        assert!(text.contains(&standbys.addresses[standby]), "{text}");
        assert!(!text.contains("other flags"), "{text}");
    }
    let named = format!("address=\"{}\"", standbys.addresses[leader]);
    for (nth, value) in [(leader, 1), (standby, 0)] {
        let metrics = standbys.get(nth, "/metrics");
        for line in [
            &format!("convoy_leader {value}"),
            "convoy_coordinators 3",
            &named,
        ] {
            assert!(metrics.contains(line), "{line}: {metrics}");
        }
        assert!(standbys.get(nth, "/readyz").contains("200 OK"));
    }
    assert!(standbys.get(standby, "/").contains(&leads));
    let metrics = standbys.get(leader, "/metrics");
    for name in crate::support::alerted_metrics("convoy-standby") {
        assert!(metrics.contains(&format!("\n{name} ")), "{name}");
    }

    standbys.flags = vec!["--policy=fifo".into()];
    standbys.restart(standby);
    eventually("doctor warns of the other flags", || {
        printed(&standbys, &doctor).contains("other flags")
    });
}

#[test]
#[ignore = "needs etcd"]
fn a_leader_whose_fence_has_moved_writes_nothing_more() {
    let standbys = Standbys::usual(&[]);
    // Its lease and its key are as they were, so only a write can show it that it is deposed.
    let fence = br#"{"term": 40, "leader": "another", "writes": 0}"#;
    standbys.etcd.put("/convoy/election/fence", fence);
    standbys.cluster.json(&["submit", "--flow", "a,b,1"]);
    // Its number may be 2, if a daemon has heard of the one that was never written.
    let status = standbys.cluster.json(&["status"]);
    assert_eq!(status["coflows"].as_array().unwrap().len(), 1, "{status}");
    assert_eq!(standbys.term(), 41);
}
