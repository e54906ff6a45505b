//! Starting and stopping coordinators and daemons.

use std::fs;

use rustix::process::Signal;

use crate::support::{Cluster, Process, complaint, convoy, eventually};

#[test]
fn bad_flags_get_exit_2_and_the_cause() {
    let state = tempfile::tempdir().unwrap();
    for (arguments, expected) in [
        ("daemon --name a --link 100M", &["100Mbit", "100MB/s"][..]),
        ("daemon --name a/b", &["is not a host name"]),
        (
            "daemon --name a --listen 0.0.0.0:0",
            &["--tls", "--insecure"],
        ),
        ("daemon --name a --root missing", &["missing"]),
        ("daemon --name a --utilization NaN", &["utilization"]),
        ("daemon --name a --advertise a:b", &["--advertise"]),
        ("daemon --name a --congestion nonesuch", &["nonesuch"]),
        ("daemon --name a --tls missing", &["ca.pem", "convoy certs"]),
        ("coordinator --listen 0.0.0.0:0", &["--tls", "--insecure"]),
        ("coordinator --sync 0", &["sync interval"]),
        ("coordinator --alpha 2", &["alpha"]),
        ("coordinator --policy best", &["ostb", "forecast"]),
    ] {
        let mut command = convoy();
        command
            .args(arguments.split(' '))
            .current_dir(&state)
            .env("XDG_STATE_HOME", state.path());
        let (code, said) = complaint(&command.output().unwrap());
        assert!(
            code == 2 && expected.iter().all(|part| said.contains(part)),
            "{arguments}: {code} {said}"
        );
    }
}

#[test]
fn a_config_file_sets_flags_and_flags_win() {
    let cluster = Cluster::new(&[]);
    let path = cluster.folder.path().join("daemon.toml");
    let text = format!(
        "\u{feff}Name = \"filed\"\r\n\r\nlink = \"10Mbit\"\r\nutilization = 0.5\r\nallow_forward = [\"x:1\", \"y:2\"]\r\ncoordinator = {:?}\r\n",
        cluster.address
    );
    fs::write(&path, text).unwrap();
    let _daemon = Process::serve(
        convoy()
            .args(["daemon", "--link", "20Mbit", "--config"])
            .arg(&path),
    );
    eventually("the daemon is up", || {
        cluster.host("filed")["state"] == "up"
    });
    assert_eq!(cluster.host("filed")["usable_mbit"], 10.0);
}

#[test]
fn a_bad_config_file_is_refused_with_its_line() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("daemon.toml");
    for (second_line, expected) in [
        ("lnik = \"1Gbit\"", "\"lnik\" is not a setting"),
        ("link = \"100M\"", "ambiguous"),
        ("link = 1Gbit", "link = 1Gbit"),
        ("[link]", "cannot be a table"),
    ] {
        fs::write(&path, format!("name = \"a\"\n{second_line}\n")).unwrap();
        let (code, said) = complaint(
            &convoy()
                .args(["daemon", "--config"])
                .arg(&path)
                .output()
                .unwrap(),
        );
        assert!(
            code == 2 && said.contains("line 2") && said.contains(expected),
            "{second_line}: {said}"
        );
    }
}

#[test]
fn a_daemon_may_start_before_its_coordinator() {
    let mut cluster = Cluster::new(&[]);
    cluster.coordinator = None;
    let _daemon = Process::serve(&mut cluster.command(&["daemon", "--name", "early"]));
    cluster.restart_coordinator();
    eventually("the daemon is up", || {
        cluster.host("early")["state"] == "up"
    });
}

#[test]
fn a_second_daemon_with_the_same_name_is_refused() {
    let cluster = Cluster::of(&["a"], &[]);
    let (code, said) = complaint(&cluster.run(&["daemon", "--name", "a"]));
    assert!(code == 1 && said.contains("its own --name"), "{said}");
    assert_eq!(cluster.host("a")["address"], cluster.daemons["a"].address);
}

#[test]
fn a_frozen_daemon_that_has_been_replaced_exits_when_it_thaws() {
    let mut cluster = Cluster::of(&["a", "b"], &["--link", "20Mbit"]);
    let id = cluster.detach(&["submit", "--flow", "a,b,5MB"]);
    let mut old = cluster.daemons.remove("a").unwrap();
    old.signal(Signal::STOP);
    eventually("it is seen to be silent", || {
        cluster.host("a")["state"] == "silent"
    });
    cluster.add("a", &[]);
    old.signal(Signal::CONT);
    assert_eq!(old.exit_code(), Some(1));
    assert_eq!(cluster.json(&["wait", &id])["bytes"], 5_000_000);
}

#[test]
fn sigterm_finishes_running_flows_and_takes_no_new_ones() {
    let mut cluster = Cluster::of(&["a", "b"], &["--link", "10Mbit", "--drain", "60s"]);
    let (short, long) = (
        cluster.detach(&["submit", "--flow", "a,b,1MB"]),
        cluster.detach(&["submit", "--flow", "a,b,1GB"]),
    );
    cluster.await_sent(&long, 1);
    cluster.daemons["b"].signal(Signal::TERM);
    eventually("it is draining", || {
        cluster.host("b")["state"] == "draining"
    });
    assert!(
        complaint(&cluster.run(&["submit", "--flow", "a,b,1"]))
            .1
            .contains("is shutting down")
    );
    assert_eq!(cluster.json(&["wait", &short])["status"], "completed");
    cluster.json(&["cancel", &long]);
    assert_eq!(cluster.daemons.get_mut("b").unwrap().exit_code(), Some(0));
}

#[test]
fn draining_ends_at_its_deadline() {
    let mut cluster = Cluster::of(&["a", "b"], &["--link", "10Mbit", "--drain", "200ms"]);
    cluster.await_sent(&cluster.detach(&["submit", "--flow", "a,b,1TB"]), 1);
    for process in [
        cluster.daemons.get_mut("a").unwrap(),
        cluster.coordinator.as_mut().unwrap(),
    ] {
        process.signal(Signal::TERM);
        assert_eq!(process.exit_code(), Some(0));
    }
}
