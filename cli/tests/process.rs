//! What the processes do with output that nobody reads, and what they pass on to their children.

#![allow(clippy::unwrap_used)]

mod support;

use std::{
    fs,
    io::{self, BufRead, BufReader, PipeReader, PipeWriter, Read, Write},
    net::{TcpListener, TcpStream},
    process::{Command, Stdio},
};

use rustix::{io::ioctl_fionbio, process::Signal};
use serde_json::json;
use support::{Cluster, Process, convoy, eventually};

/// A pipe that takes no more until it is read.
fn full_pipe() -> (PipeReader, PipeWriter) {
    let (reader, mut writer) = io::pipe().unwrap();
    ioctl_fionbio(&writer, true).unwrap();
    while writer.write(&[b'\n'; 4096]).is_ok() {}
    ioctl_fionbio(&writer, false).unwrap();
    (reader, writer)
}

fn free_address() -> String {
    let [third, fourth, ..] = getrandom::u32().unwrap().to_le_bytes();
    let listener = TcpListener::bind((format!("127.251.{third}.{}", fourth | 1), 0));
    listener.unwrap().local_addr().unwrap().to_string()
}

/// Starts a server whose stdout and stderr are both full, and returns their readers, in that order.
fn start_blocked(mut command: Command) -> (Process, PipeReader, PipeReader) {
    let (stdout, stdout_writer) = full_pipe();
    let (stderr, stderr_writer) = full_pipe();
    command.arg("--exit-with-stdin").stdin(Stdio::piped());
    command.stdout(stdout_writer).stderr(stderr_writer);
    (Process::spawn(&mut command), stdout, stderr)
}

fn dropped_lines(http: &str) -> u64 {
    let mut stream = TcpStream::connect(http).unwrap();
    stream
        .write_all(b"GET /metrics HTTP/1.0\r\nHost: localhost\r\n\r\n")
        .unwrap();
    let mut metrics = String::new();
    stream.read_to_string(&mut metrics).unwrap();
    let mut lines = metrics.lines();
    let count = lines.find_map(|line| line.strip_prefix("convoy_log_dropped_lines_total "));
    count.unwrap().parse().unwrap()
}

#[test]
fn servers_whose_output_is_not_read_go_on_and_count_the_lines_that_they_drop() {
    let mut cluster = Cluster::new(&[]);
    cluster.coordinator = None;
    let addresses = [free_address(), free_address()];
    let mut coordinator = cluster.command(&["coordinator", "--listen", &cluster.address]);
    coordinator.arg("--state-dir").arg(cluster.state_dir());
    let daemon = cluster.command(&["daemon", "--name", "a"]);
    let mut servers = Vec::new();
    for (mut command, http) in [coordinator, daemon].into_iter().zip(&addresses) {
        command.args(["--log", "trace", "--log-json", "--http", http]);
        servers.push(start_blocked(command));
    }
    for http in &addresses {
        eventually("it is ready", || {
            cluster.run(&["health", http]).status.success()
        });
    }
    cluster.add("b", &[]);

    let carry = || cluster.json(&["submit", "--flow", "a,b,100kB"])["status"].take();
    eventually("both have dropped lines", || {
        assert_eq!(carry(), "completed");
        addresses.iter().all(|http| dropped_lines(http) > 0)
    });
    assert_eq!(carry(), "completed");

    for (_server, _stdout, stderr) in &mut servers {
        let lines = BufReader::new(stderr).lines().map(Result::unwrap);
        let mut records = lines.filter(|line| !line.is_empty());
        let told = records.any(|line| {
            let record: serde_json::Value = serde_json::from_str(&line).unwrap();
            record["target"] == "convoy::dropped_lines"
        });
        assert!(told);
    }
}

#[test]
fn a_server_that_is_stopped_waits_for_a_slow_reader_of_its_log_but_not_for_ever() {
    let cluster = Cluster::new(&[]);
    for (name, is_read) in [("slow", true), ("never", false)] {
        let address = free_address();
        let command = cluster.command(&[
            "daemon", "--log", "info", "--name", name, "--listen", &address,
        ]);
        let (mut daemon, _stdout, mut stderr) = start_blocked(command);
        eventually("it has joined", || cluster.host(name)["state"] == "up");
        daemon.signal(Signal::TERM);
        eventually("it has closed its port", || {
            TcpStream::connect(&address).is_err()
        });
        if is_read {
            let mut log = String::new();
            stderr.read_to_string(&mut log).unwrap();
            assert!(log.contains("joined the coordinator"), "{}", log.trim());
        }
        assert_eq!(daemon.exit_code(), Some(0));
    }
}

#[test]
fn a_server_that_fails_exits_although_nobody_reads_why() {
    let mut command = convoy();
    command.args(["daemon", "--name", "a", "--utilization", "2"]);
    let (mut daemon, _stdout, _stderr) = start_blocked(command);
    assert_eq!(daemon.exit_code(), Some(2));
}

/// The binary with these arguments, under a soft limit of 300 open files.
fn with_few_files(cluster: &Cluster, arguments: &[&str]) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", r#"ulimit -Sn 300 && exec "$@""#, "sh"]);
    command.arg(convoy().get_program()).args(arguments);
    command.env("CONVOY_COORDINATOR", &cluster.address);
    command
}

#[test]
fn other_programs_get_the_limit_on_open_files_that_convoy_was_started_with() {
    let cluster = Cluster::new(&[]);
    let flags = ["daemon", "--name", "a", "--allow-exec", "--cores", "2"];
    let _daemon = Process::serve(&mut with_few_files(&cluster, &flags));
    eventually("it has joined", || cluster.host("a")["state"] == "up");
    assert!(cluster.host("a")["file_limit"].as_u64().unwrap() > 300);

    let script = "ulimit -Sn; printenv CONVOY_FILE_LIMIT; true";
    let run = with_few_files(&cluster, &["run", "--", "sh", "-c", script]).output();
    assert_eq!(String::from_utf8(run.unwrap().stdout).unwrap(), "300\n");

    let job = json!({
        "operators": [{ "name": "op", "tasks": 1, "load": 1 }],
        "command": ["sh", "-c", script],
    });
    let path = cluster.folder.path().join("job.json");
    fs::write(&path, job.to_string()).unwrap();
    let id = cluster.json(&["job", "run", "--wait", path.to_str().unwrap()])["id"].to_string();
    assert_eq!(
        cluster.json(&["job", "logs", &id])["logs"][0]["text"],
        "300\n"
    );
}
