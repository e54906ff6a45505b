//! A coordinator that is paused, and one that comes back from a backup.

use std::{
    fs,
    io::{self, Read, Write},
    net::TcpStream,
    process::Stdio,
    thread,
    time::Duration,
};

use rustix::process::Signal;

use crate::support::{Cluster, Process, complaint, eventually, noise, traffic};

/// Longer than the host timeout of these tests, and than an open coflow's lease.
const PAUSE: Duration = Duration::from_secs(11);

#[test]
fn a_paused_coordinator_counts_its_absence_against_no_host_and_no_lease() {
    let mut cluster = Cluster::new(&["--host-timeout", "4s"]);
    for name in ["a", "b"] {
        cluster.add(name, &["--link", "10Mbit"]);
    }
    let endless = cluster.detach(&["submit", "--flow", "a,b,1TB"]);
    let mut send = cluster.command(&["send", "--coflow", "s", "--from", "b", "--to", "a"]);
    let mut send = Process::spawn(send.stdin(Stdio::piped()).stdout(Stdio::null()));
    let mut input = send.child.stdin.take().unwrap();
    input.write_all(b"before").unwrap();
    eventually("the stream is accepted", || {
        cluster.run(&["show", "2"]).status.success()
    });
    cluster.await_sent("2", 1);

    let coordinator = cluster.coordinator.as_ref().unwrap();
    coordinator.signal(Signal::STOP);
    thread::sleep(PAUSE);
    coordinator.signal(Signal::CONT);

    let after = cluster.json(&["submit", "--flow", "b,a,1kB"]);
    assert_eq!(after["status"], "completed");
    input.write_all(b" and after").unwrap();
    drop(input);
    let received = cluster.run(&["receive", "--coflow", "s"]);
    assert_eq!(received.stdout, b"before and after");
    assert_eq!(send.exit_code(), Some(0));
    assert_eq!(cluster.json(&["show", &endless])["status"], "running");
}

/// A copy of the store, made while the coordinator is dead.
struct Backup(Vec<u8>);

impl Backup {
    fn take(cluster: &mut Cluster) -> Self {
        cluster.coordinator = None;
        let bytes = fs::read(cluster.state_dir().join("state.redb")).unwrap();
        cluster.restart_coordinator();
        Self(bytes)
    }

    fn restore(self, cluster: &mut Cluster) {
        cluster.coordinator = None;
        fs::write(cluster.state_dir().join("state.redb"), self.0).unwrap();
        cluster.restart_coordinator();
    }
}

#[test]
fn a_client_whose_coflow_a_restored_store_has_forgotten_is_told_so() {
    for daemons_remember in [true, false] {
        let mut cluster = Cluster::of(&["a", "b"], &["--link", "10Mbit"]);
        let backup = Backup::take(&mut cluster);
        fs::write(cluster.root("a").join("file"), noise(50_000_000)).unwrap();
        let mut cp = cluster.command(&["cp", "a:file", "b:copy"]);
        let mut cp = Process::spawn(cp.stdout(Stdio::null()).stderr(Stdio::piped()));
        eventually("the copy is accepted", || {
            cluster.run(&["show", "1"]).status.success()
        });
        cluster.await_sent("1", 500_000);

        cp.signal(Signal::STOP);
        if !daemons_remember {
            cluster.daemons.clear();
        }
        backup.restore(&mut cluster);
        if !daemons_remember {
            cluster.add("a", &[]);
        }
        let other = cluster.json(&["submit", "--flow", "a,a,1"]);
        assert_eq!(other["id"], if daemons_remember { 2 } else { 1 });
        cp.signal(Signal::CONT);

        assert_eq!(cp.exit_code(), Some(1));
        let said = io::read_to_string(cp.child.stderr.take().unwrap()).unwrap();
        assert!(said.contains("restored from a backup"), "{said}");
    }
}

#[test]
fn connections_that_a_restored_store_has_forgotten_are_not_taken_for_new_ones() {
    let echo_server = traffic::echo_server();
    let mut cluster = Cluster::of(&["a", "b"], &["--allow-forward", &echo_server]);
    let mut forward = cluster.command(&["forward", "--listen", "127.0.0.1:0", "--coflow", "web"]);
    let forward =
        Process::serve(forward.args(["--from", "a", "--to", "b", "--target", &echo_server]));
    let ping = |mut socket: &TcpStream| {
        let mut answer = [0; 4];
        socket.write_all(b"ping").unwrap();
        socket.read_exact(&mut answer).unwrap();
        assert_eq!(&answer, b"ping");
    };
    let connect = || {
        let socket = TcpStream::connect(&forward.address).unwrap();
        let patience = Duration::from_secs(60);
        socket.set_read_timeout(Some(patience)).unwrap();
        ping(&socket);
        socket
    };

    let lasting = connect();
    let backup = Backup::take(&mut cluster);
    drop(connect());
    backup.restore(&mut cluster);
    drop(connect());
    ping(&lasting);
    drop(lasting);
    let waited = cluster.run(&["wait", "1"]);
    assert!(waited.status.success(), "{:?}", complaint(&waited));
}
