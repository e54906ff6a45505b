//! `convoy send`, `receive` and `record`, and the library's streams, between real daemons.

#![allow(clippy::unwrap_used)]

mod support;

use std::{
    io::{Read, Write},
    process::Stdio,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    thread,
    time::Duration,
};

use convoy_client::{Flow, Status, Submission};
use serde_json::Value;
use support::{Cluster, Process, complaint, eventually};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};

fn pattern(length: usize) -> Vec<u8> {
    (0..length)
        .map(|at| (at ^ (at >> 8) ^ (at >> 16)) as u8)
        .collect()
}

fn start(cluster: &Cluster, arguments: &[&str]) -> Process {
    Process::spawn(
        cluster
            .command(arguments)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped()),
    )
}

fn sender(cluster: &Cluster, name: &str) -> Process {
    start(
        cluster,
        &[
            "send", "--coflow", name, "--from", "a", "--to", "b", "--json",
        ],
    )
}

fn receiver(cluster: &Cluster, name: &str) -> Process {
    start(cluster, &["receive", "--coflow", name])
}

/// Writes to its stdin, and closes that, in the background.
fn feed(process: &mut Process, bytes: Vec<u8>) {
    let mut stdin = process.child.stdin.take().unwrap();
    thread::spawn(move || stdin.write_all(&bytes));
}

/// The exit code, stdout and stderr.
fn finish(mut process: Process) -> (i32, Vec<u8>, String) {
    let (mut out, mut error) = (Vec::new(), String::new());
    process
        .child
        .stdout
        .take()
        .map(|mut stdout| stdout.read_to_end(&mut out).unwrap());
    process
        .child
        .stderr
        .take()
        .unwrap()
        .read_to_string(&mut error)
        .unwrap();
    (
        process.child.wait().unwrap().code().unwrap_or(-1),
        out,
        error,
    )
}

/// Waits until the coordinator has the coflow of that number.
fn show(cluster: &Cluster, id: &str) -> Value {
    eventually("the coflow exists", || {
        cluster.run(&["show", id]).status.success()
    });
    cluster.json(&["show", id])
}

#[test]
fn a_stream_arrives_whichever_side_starts_first() {
    let cluster = Cluster::of(&["a", "b"], &[]);
    for (id, receiver_first, length) in [
        ("1", true, 5_000_000),
        ("2", false, 5_000_000),
        ("3", false, 0),
    ] {
        let early = receiver_first.then(|| receiver(&cluster, "backup"));
        let mut send = sender(&cluster, "backup");
        feed(&mut send, pattern(length));
        show(&cluster, id);
        let (code, received, error) = finish(early.unwrap_or_else(|| receiver(&cluster, "backup")));
        assert!(code == 0 && received == pattern(length), "{code} {error}");
        let (code, result, error) = finish(send);
        assert_eq!(code, 0, "{error}");
        assert_eq!(
            serde_json::from_slice::<Value>(&result).unwrap()["bytes"],
            length
        );
    }
    let (code, message) =
        complaint(&cluster.run(&["receive", "--coflow", "backup", "--timeout", "100ms"]));
    assert!(
        code == 1 && message.contains("no stream called"),
        "{message}"
    );
}

#[test]
fn streams_of_one_name_each_go_to_one_receiver() {
    let cluster = Cluster::of(&["a", "b"], &[]);
    let mut senders = [(); 2].map(|()| sender(&cluster, "same"));
    let receivers = [(); 2].map(|()| receiver(&cluster, "same"));
    senders
        .iter_mut()
        .zip(1..)
        .for_each(|(sender, byte)| feed(sender, vec![byte; 1_000_000]));
    let mut received = receivers.map(|receiver| finish(receiver).1);
    received.sort();
    assert!(received == [vec![1; 1_000_000], vec![2; 1_000_000]]);
}

#[test]
fn a_sender_that_dies_after_its_last_byte_is_not_delivered_to_a_later_receiver() {
    let cluster = Cluster::of(&["a", "b"], &[]);
    let mut dead = sender(&cluster, "report");
    feed(&mut dead, b"old".to_vec());
    show(&cluster, "1");
    cluster.await_sent("1", 3);
    drop(dead);
    cluster.run(&["wait", "1"]);
    assert_eq!(show(&cluster, "1")["failure"], "client_gone");

    let mut rerun = sender(&cluster, "report");
    feed(&mut rerun, b"new".to_vec());
    assert_eq!(finish(receiver(&cluster, "report")).1, b"new");
}

#[test]
fn a_stream_cut_short_fails_on_the_sides_that_are_left() {
    for victim in ["sender", "receiver", "daemon", "coflow"] {
        let mut cluster = Cluster::of(&["a", "b"], &[]);
        let (mut send, mut receive) = (sender(&cluster, "cut"), receiver(&cluster, "cut"));
        send.child
            .stdin
            .as_mut()
            .unwrap()
            .write_all(b"start")
            .unwrap();
        receive
            .child
            .stdout
            .as_mut()
            .unwrap()
            .read_exact(&mut [0; 5])
            .unwrap();
        let mut left = vec![send, receive];
        match victim {
            "sender" => drop(left.remove(0)),
            "receiver" => drop(left.remove(1)),
            "daemon" => cluster.add("b", &[]),
            _ => drop(cluster.json(&["cancel", "1"])),
        }
        for (code, _, error) in left.into_iter().map(finish) {
            assert!(
                code == 1 && error.starts_with("error: "),
                "without the {victim}: {code} {error}"
            );
        }
        assert_eq!(complaint(&cluster.run(&["wait", "1"])).0, 1);
    }
}

#[test]
fn a_sender_that_dies_while_blocked_leaves_no_coflow_running() {
    let cluster = Cluster::of(&["a", "b"], &[]);
    let mut send = sender(&cluster, "orphan");
    feed(&mut send, vec![0; 50_000_000]);
    show(&cluster, "1");
    cluster.await_sent("1", 1);
    drop(send);
    let (code, message) = complaint(&cluster.run(&["wait", "1"]));
    assert!(
        code == 1 && (message.contains("left it open") || message.contains("went away")),
        "{message}"
    );
    eventually("nothing is granted", || {
        cluster.host("a")["sending_mbit"] == 0.0
    });
}

#[tokio::test]
async fn the_completion_time_ends_at_a_slow_readers_last_byte() {
    let cluster = Cluster::of(&["a", "b"], &[]);
    let client = cluster.client().await;
    let coflow = client.open(Submission::new([])).await.unwrap();
    let (stream, mut writer) = coflow.stream("a", "b").await.unwrap();
    let mut reader = client.reader(stream).await.unwrap();
    let id = coflow.close().await.unwrap().id;
    let write = async {
        writer.write_all(&pattern(1_000_000)).await.unwrap();
        writer.shutdown().await.unwrap();
    };
    let read = async {
        reader.read_exact(&mut vec![0; 999_999]).await.unwrap();
        tokio::time::sleep(Duration::from_millis(400)).await;
        assert_eq!(client.get(id).await.unwrap().status, Status::Running);
        assert_eq!(reader.read_to_end(&mut Vec::new()).await.unwrap(), 1);
    };
    tokio::join!(write, read);
    assert!(client.wait(id).await.unwrap().cct_ms.unwrap() >= 400.0);
}

#[test]
fn a_stream_goes_on_through_a_restart_of_the_coordinator() {
    let mut cluster = Cluster::of(&["a", "b"], &[]);
    let (mut send, mut receive) = (sender(&cluster, "steady"), receiver(&cluster, "steady"));
    let mut pass = |length| {
        let (stdin, mut received) = (send.child.stdin.as_mut().unwrap(), vec![0; length]);
        thread::scope(|scope| {
            scope.spawn(|| stdin.write_all(&pattern(length)).unwrap());
            receive
                .child
                .stdout
                .as_mut()
                .unwrap()
                .read_exact(&mut received)
                .unwrap();
        });
        assert!(received == pattern(length));
    };
    pass(1_000_000);
    cluster.coordinator = None;
    pass(2_000_000);
    cluster.restart_coordinator();
    pass(3_000_000);
    drop(send.child.stdin.take());
    assert_eq!([finish(receive).0, finish(send).0], [0, 0]);
    assert_eq!(cluster.json(&["wait", "1"])["bytes"], 6_000_000);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stream_is_whole_after_its_data_connection_breaks_again_and_again() {
    let mut cluster = Cluster::of(&["a"], &[]);
    let relay = TcpListener::bind("127.0.0.1:0").await.unwrap();
    cluster.add(
        "b",
        &["--advertise", &relay.local_addr().unwrap().to_string()],
    );
    let (daemon, breaks) = (
        cluster.daemons["b"].address.clone(),
        Arc::new(AtomicUsize::new(0)),
    );
    let counter = breaks.clone();
    // It drops a connection after 1.5 MB towards b. A reader sends next to nothing that way, and so
    // stays.
    tokio::spawn(async move {
        loop {
            let (mut near, mut far) = (
                relay.accept().await.unwrap().0,
                TcpStream::connect(&daemon).await.unwrap(),
            );
            let counter = counter.clone();
            tokio::spawn(async move {
                let ((near_in, mut near_out), (mut far_in, mut far_out)) =
                    (near.split(), far.split());
                let mut some = near_in.take(1_500_000);
                tokio::select! {
                    _ = tokio::io::copy(&mut some, &mut far_out) => {}
                    _ = tokio::io::copy(&mut far_in, &mut near_out) => {}
                }
                counter.fetch_add((some.limit() == 0).into(), Relaxed);
            });
        }
    });
    let (client, sent, mut received) = (cluster.client().await, pattern(8_000_000), Vec::new());
    let receive = async {
        client
            .incoming("rough")
            .await
            .unwrap()
            .copy_to(&mut received)
            .await
            .unwrap()
    };
    let (coflow, ()) = tokio::join!(client.send("rough", "a", "b", &sent[..]), receive);
    assert_eq!(coflow.unwrap().status, Status::Completed);
    assert!(received == sent && breaks.load(Relaxed) >= 5);
}

/// A trace's rows without their arrival times.
fn rows(trace: &[u8]) -> Vec<String> {
    let row = |line: &str| {
        let cells: Vec<&str> = line.split(',').collect();
        [&cells[..1], &cells[2..]].concat().join(" ")
    };
    str::from_utf8(trace)
        .unwrap()
        .lines()
        .skip(1)
        .map(row)
        .collect()
}

#[test]
fn traffic_under_tcp_is_recorded_as_a_trace_that_sim_reads() {
    let cluster = Cluster::of(&["a", "b", "c"], &[]);
    assert_eq!(complaint(&cluster.run(&["record"])).0, 1);
    cluster.json(&["policy", "tcp"]);
    cluster.json(&["submit", "--flow", "a,c,2MB", "b,c,1MB", "c,c,5MB"]);
    cluster.json(&["submit", "--flow", "c,a,300"]);
    assert_eq!(
        rows(&cluster.run(&["record", "--last", "1"]).stdout),
        ["2 c a 300"]
    );
    assert_eq!(complaint(&cluster.run(&["record", "--since", "1us"])).0, 1);

    let file = cluster.folder.path().join("trace.csv");
    let file = file.to_str().unwrap();
    assert!(
        cluster
            .run(&["record", "--since", "1h", "--out", file])
            .status
            .success()
    );
    assert_eq!(
        rows(&std::fs::read(file).unwrap()),
        ["1 a c 2000000", "1 b c 1000000", "2 c a 300"]
    );
    let simulated = cluster.run(&["sim", file, "--policy", "fair,ostb"]);
    assert!(simulated.status.success(), "{:?}", complaint(&simulated));
}

#[tokio::test]
async fn a_recording_has_each_burst_of_a_connection_as_a_coflow() {
    let cluster = Cluster::of(&["a", "b"], &[]);
    let client = cluster.client().await;
    let stream = client
        .submit(Submission::new([Flow::stream("a", "b")]).shared())
        .await
        .unwrap()
        .stream(0);
    let (mut writer, mut reader) = (
        client.writer(stream).await.unwrap(),
        client.reader(stream).await.unwrap(),
    );
    let mut burst = async |length| {
        writer.write_all(&pattern(length)).await.unwrap();
        reader.read_exact(&mut vec![0; length]).await.unwrap();
        tokio::time::sleep(Duration::from_millis(1500)).await;
    };
    burst(100).await;
    let traffic = async {
        burst(2000).await;
        client
            .wait(
                client
                    .submit(Submission::new([Flow::generated("b", "a", 7)]))
                    .await
                    .unwrap()
                    .id,
            )
            .await
            .unwrap();
        burst(30_000).await;
    };
    let carried = client.record(traffic).await.unwrap();
    let seen: Vec<_> = carried
        .iter()
        .map(|one| (one.coflow, one.flows[0].2))
        .collect();
    assert_eq!(seen, [(1, 2000), (2, 7), (1, 30_000)]);
}
