//! `convoy replay` and `convoy demo`, with real processes.

#![allow(clippy::unwrap_used, reason = "tests")]

mod support;

use std::{
    fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use convoy_simulator::{Results, Status};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use support::{Cluster, Process, complaint, convoy, eventually, fastest_convoy};
use tempfile::TempDir;

/// The first coflow would take hours, and the second has yet to arrive.
const ENDLESS: &str = "2 2\n1 0 1 0 1 1:100000\n2 90000 1 1 1 0:1\n";

/// A folder with a trace, the results, and the temporary files of whatever runs in it.
struct Desk(TempDir);

impl Desk {
    fn new(trace: &str) -> Self {
        let folder = TempDir::new().unwrap();
        fs::write(folder.path().join("trace"), trace).unwrap();
        fs::create_dir(folder.path().join("tmp")).unwrap();
        Self(folder)
    }

    fn tmp(&self) -> PathBuf {
        self.0.path().join("tmp")
    }

    fn command(&self, line: &str) -> Command {
        self.configure(convoy(), line)
    }

    fn configure(&self, mut command: Command, line: &str) -> Command {
        command
            .args(line.split(' '))
            .args(["--out", "out"])
            .current_dir(self.0.path())
            .env("TMPDIR", self.tmp());
        command
    }

    #[track_caller]
    fn run(&self, line: &str) -> String {
        let output = self.command(line).output().unwrap();
        assert!(output.status.success(), "{:?}", complaint(&output));
        String::from_utf8(output.stdout).unwrap()
    }

    fn results(&self) -> Results {
        Results::read(&self.0.path().join("out")).unwrap()
    }

    fn statuses(&self) -> Vec<Status> {
        self.results().rows.iter().map(|row| row.status).collect()
    }

    /// The processes that were started in it and whose arguments include `word`.
    fn processes(&self, word: &str) -> Vec<Pid> {
        let holds = |file: &Path, text: &str| {
            String::from_utf8_lossy(&fs::read(file).unwrap_or_default()).contains(text)
        };
        let mark = format!("TMPDIR={}\0", self.tmp().display());
        let all = fs::read_dir("/proc").unwrap().flatten();
        all.filter(|entry| {
            holds(&entry.path().join("environ"), &mark)
                && holds(&entry.path().join("cmdline"), word)
        })
        .filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?))
        .collect()
    }

    /// Starts [`ENDLESS`], and waits until its first coflow has a data connection.
    fn start(&self, flags: &str) -> Process {
        let replay = Process::spawn(
            self.command(&format!("replay trace --link 10Mbit {flags}"))
                .stdout(Stdio::null()),
        );
        eventually("bytes are moving", || {
            self.processes("\0daemon\0").iter().any(|pid| {
                let io = fs::read_to_string(format!("/proc/{pid}/io")).unwrap_or_default();
                io.lines()
                    .find_map(|line| line.strip_prefix("wchar: ")?.parse().ok())
                    > Some(200_000_u64)
            })
        });
        replay
    }

    #[track_caller]
    fn await_nothing_left(&self) {
        eventually("nothing is left", || {
            self.processes("").is_empty() && fs::read_dir(self.tmp()).unwrap().count() == 0
        });
    }
}

#[test]
fn each_format_gives_a_row_for_each_policy_and_repeat() {
    for trace in [
        "3 2\nb 5000020 1 2 1 0:0\na 5000000 2 0 1 1 2:0.46\n",
        "3 2\na 5000000 2 2 1 0 2 0.23 1 2 0.23\nb 5000020 1 1 1 2 0 0\n",
        "coflow,arrival_ms,source,destination,bytes\na,0,rack 1,ü,230000\na,0,rack 2,ü,230000\nb,20,ü,rack 1,0\n",
    ] {
        let desk = Desk::new(trace);
        let json = desk.run(
            "replay trace --policy ostb,fair,ostb --repeats 2 --link 40Mbit --alpha 0.2 --json",
        );
        let json: Value = serde_json::from_str(&json).unwrap();
        assert_eq!(
            (
                json["policies"][1]["completed"].as_u64(),
                json["run"]["settings"]["alpha"].as_f64()
            ),
            (Some(4), Some(0.2))
        );
        let rows = desk.results().rows;
        let turns: Vec<_> = rows
            .iter()
            .map(|row| format!("{} {} {}", row.policy, row.repeat, row.coflow))
            .collect();
        assert_eq!(
            turns.join(","),
            "ostb 1 a,ostb 1 b,fair 1 a,fair 1 b,ostb 2 a,ostb 2 b,fair 2 a,fair 2 b"
        );
        // The receiver's link needs 100 ms, and a loaded machine only makes that longer.
        assert!(
            rows.iter()
                .step_by(2)
                .all(|row| row.cct_ms > Some(80.0) && row.drf_cct_ms == Some(100.0)),
            "{rows:?}"
        );
        desk.await_nothing_left();
    }
}

#[test]
fn a_coflow_does_not_wait_for_the_one_before() {
    let desk = Desk::new("4 2\n1 0 1 0 1 1:100000\n2 0 1 2 1 3:0.001\n");
    let mut replay = desk.start("--net loopback");
    replay.signal(Signal::INT);
    assert_eq!(replay.child.wait().unwrap().code(), Some(1));
    assert_eq!(desk.statuses(), [Status::Cancelled, Status::Completed]);
    desk.await_nothing_left();
}

#[test]
fn links_too_fast_for_the_machine_are_reported() {
    let table = Desk::new("2 1\n1 0 1 0 1 1:500\n").run("replay trace --link 10000Gbit");
    assert!(
        table.contains("CPU, not the links, was the limit"),
        "{table}"
    );
}

fn leaves_nothing_when_stopped(net: &str) {
    for signal in [Signal::INT, Signal::KILL] {
        let desk = Desk::new(ENDLESS);
        let mut replay = desk.start(net);
        replay.signal(signal);
        assert!(!replay.child.wait().unwrap().success());
        desk.await_nothing_left();
    }
}

#[test]
fn nothing_outlives_a_loopback_replay() {
    leaves_nothing_when_stopped("--net loopback");
}

#[test]
#[ignore = "needs root, iproute2 and util-linux"]
fn nothing_outlives_a_netns_replay() {
    leaves_nothing_when_stopped("--net netns");
}

#[test]
#[ignore = "needs root, iproute2 and util-linux"]
fn tcp_is_held_to_a_netns_link() {
    let desk = Desk::new("3 1\n1 0 2 0 1 1 2:2\n");
    for flags in ["--congestion cubic", "--congestion bbr --queue 50ms"] {
        desk.run(&format!(
            "replay trace --net netns --policy tcp --link 40Mbit {flags}"
        ));
        assert!(desk.results().rows[0].cct_ms > Some(380.0));
    }
}

#[test]
#[ignore = "needs root, iproute2 and util-linux"]
fn the_network_benchmarks_run() {
    let names = ["trace", "trace-tcp", "shuffle", "preempt", "lone", "rates"];
    let output = convoy()
        .args(["bench", "--quick", "--json"])
        .args(names)
        .output()
        .unwrap();
    assert!(output.status.success(), "{:?}", complaint(&output));
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert!(
        (0..names.len()).all(|nth| report["benchmarks"][nth]["outcome"] == "measured"),
        "{report}"
    );
}

#[test]
fn failed_coflows_keep_their_rows() {
    let desk = Desk::new(ENDLESS);
    let mut replay = desk.start("--net loopback");
    kill_process(desk.processes("\0coordinator\0")[0], Signal::KILL).unwrap();
    assert_eq!(replay.child.wait().unwrap().code(), Some(1));
    assert_eq!(desk.statuses(), [Status::Failed; 2]);
    assert!(desk.results().run.notes[0].contains("2 of 2 coflows failed"));
}

#[test]
fn a_running_cluster_is_left_as_it_was_found() {
    let cluster = Cluster::of(&["a", "b"], &["--link", "10Mbit"]);
    let settings = || cluster.json(&["status"])["settings"].take();
    let line = format!(
        "replay trace --net cluster --policy aalo --queues 3 --coordinator {}",
        cluster.address
    );
    let (before, desk) = (settings(), Desk::new(ENDLESS));
    let mut replay = Process::spawn(desk.command(&line).stdout(Stdio::null()));
    eventually("the coflow runs", || {
        cluster.json(&["status"])["coflows"][0]["status"] == "running"
    });
    assert_eq!(
        (settings()["policy"].as_str(), settings()["queues"].as_u64()),
        (Some("aalo"), Some(3))
    );
    replay.signal(Signal::INT);
    assert_eq!(replay.child.wait().unwrap().code(), Some(1));
    assert_eq!(cluster.json(&["show", "1"])["status"], "cancelled");
    assert_eq!(
        (settings(), desk.statuses()),
        (before.clone(), vec![Status::Cancelled; 2])
    );

    Desk::new("2 1\n1 0 1 0 1 1:0.01\n").run(&line);
    assert_eq!(settings(), before);
    let (code, message) = complaint(
        &Desk::new("3 1\n1 0 1 0 1 2:1\n")
            .command(&line)
            .output()
            .unwrap(),
    );
    assert!(
        code == 2 && message.contains("3 hosts, and the cluster has 2"),
        "{message}"
    );
}

#[test]
fn what_cannot_run_is_refused() {
    for (trace, flags, words) in [
        ("2 1\n1 0 1 0 1 1:\n", "--stretch 1", "line 2"),
        ("501 1\n1 0 1 0 1 1:1\n", "--net loopback", "limit of 500"),
        ("251 1\n1 0 1 0 1 1:1\n", "--net netns", "limit of 250"),
        (ENDLESS, "--link 1Mbit", "past the limit of 7"),
        (ENDLESS, "--link 100M", "100Mbit"),
        (ENDLESS, "--sync 0", "sync interval"),
        (ENDLESS, "--utilization NaN", "utilization"),
        (ENDLESS, "--beta 2", "beta"),
        (ENDLESS, "--queue 5ms", "--net netns"),
        (ENDLESS, "--net netns --queue 1h", "limit of 4 GB"),
        (ENDLESS, "--net netns", "needs root"),
    ] {
        let output = Desk::new(trace)
            .command(&format!("replay trace {flags}"))
            .env("PATH", "/nowhere")
            .output()
            .unwrap();
        let (code, message) = complaint(&output);
        assert!(
            code == 2 && message.contains(words),
            "{flags}: {code} {message}"
        );
    }
}

#[test]
#[ignore = "needs an idle machine, 15 s, and an optimised build in CONVOY_BINARY"]
fn the_demo_compares_three_policies() {
    let desk = Desk::new("");
    let output = desk.configure(fastest_convoy(), "demo").output().unwrap();
    assert!(output.status.success(), "{:?}", complaint(&output));
    let text = String::from_utf8(output.stdout).unwrap();
    println!("{text}");
    assert!(
        text.contains("ostb was") && text.contains("forecast was"),
        "{text}"
    );
    assert_eq!(desk.statuses(), [Status::Completed; 180]);
    let summaries = desk.results().summaries();
    let [fair, ostb, forecast] = [0, 1, 2].map(|index| summaries[index].mean_ms.unwrap());
    for (policy, mean, least_speedup) in [("ostb", ostb, 1.1), ("forecast", forecast, 1.3)] {
        let speedup = fair / mean;
        let claim = format!("{policy} was {speedup:.1}× as fast as fair on average");
        assert!(text.contains(&claim), "{claim}: {text}");
        assert!(speedup > least_speedup, "{text}");
    }
    desk.await_nothing_left();
}
