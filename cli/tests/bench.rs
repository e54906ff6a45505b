//! `convoy bench` at small sizes, and the limits that hold on any machine.

#![allow(clippy::unwrap_used)]

mod support;

use std::{fs, time::Duration};

use convoy_client::{Flow, Status, Submission};
use rustix::process::{Pid, Resource, Rlimit, prlimit};
use serde_json::Value;
use support::{Cluster, complaint, convoy, fastest_convoy};

/// Runs the benchmarks with `--quick`, and returns their rows.
fn measured(names: &[&str]) -> Vec<Value> {
    let output = convoy()
        .args(["bench", "--quick", "--json"])
        .args(names)
        .output()
        .unwrap();
    assert!(output.status.success(), "{:?}", complaint(&output));
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert!(report["hardware"]["cpus"].as_u64().unwrap() > 0);
    let benchmarks = report["benchmarks"].as_array().unwrap();
    assert_eq!(
        benchmarks
            .iter()
            .map(|one| &one["name"])
            .collect::<Vec<_>>(),
        names
    );
    let rows = benchmarks
        .iter()
        .map(|one| one["rows"].as_array().unwrap_or_else(|| panic!("{one}")));
    rows.flatten().cloned().collect()
}

#[track_caller]
fn median(rows: &[Value], what: &str) -> f64 {
    rows.iter().find(|row| row["what"] == what).unwrap()["median"]
        .as_f64()
        .unwrap()
}

#[test]
fn the_benchmarks_of_small_clusters_measure_real_processes() {
    let rows = measured(&["pacing", "latency", "idle", "open-files", "soak"]);
    assert!(median(&rows, "one flow") > 0.9 * median(&rows, "one flow, in theory"));
    assert!(median(&rows, "client's wait, median") > median(&rows, "CCT, median"));
    assert!(median(&rows, "resident memory") > 1.0);
    assert!(median(&rows, "daemons' open files, late") > 12.0);
}

#[test]
fn the_benchmarks_of_scale_hear_from_their_daemons() {
    let rows = measured(&["scale", "overload"]);
    assert!(median(&rows, "arrival to senders, median") > 0.0);
    assert!(median(&rows, "inside the coordinator, p99 at most") > 0.0);
}

#[test]
fn stand_ins_join_and_come_back_after_a_restart() {
    for name in ["hosts", "hosts-list"] {
        let rows = measured(&[name]);
        assert!(median(&rows, "restart: all hosts back") > 0.0);
    }
}

#[test]
fn rounds_and_submissions_are_timed_beside_steady_flows() {
    let rows = measured(&["million"]);
    assert!(median(&rows, "fifo: a submit, median") > median(&rows, "fifo: a round, mean"));
}

#[test]
fn scheduling_is_timed_alone_and_in_a_round() {
    let rows = measured(&["scheduling"]);
    assert!(median(&rows, "ostb, 5000 flows") > 0.0 && median(&rows, "a round, 5000 flows") > 0.0);
}

#[test]
fn a_link_too_fast_for_the_cpu_is_reported_as_such() {
    assert_eq!(
        median(&measured(&["ceiling"]), "runs reported as bound by the CPU"),
        100.0
    );
}

#[test]
#[ignore = "needs iperf3"]
fn the_cost_of_a_byte_is_measured_beside_iperf3() {
    let rows = measured(&["cpu"]);
    assert!(
        ["iperf3", "Convoy", "Convoy with TLS"]
            .iter()
            .all(|what| median(&rows, what) > 0.0)
    );
}

#[test]
#[ignore = "needs root, rsync, curl and python3"]
fn copies_and_downloads_are_measured_beside_rsync_and_plain_tcp() {
    let rows = measured(&["copy", "downloads"]);
    // Nothing can be faster than the shaped link.
    assert!(
        ["5 MB, rsync and sync", "5 MB, convoy cp"]
            .iter()
            .all(|what| median(&rows, what) > 0.039)
    );
    assert!(
        ["2 downloads, cubic", "2 downloads, Convoy"]
            .iter()
            .all(|what| median(&rows, what) > 0.06)
    );
}

#[test]
fn real_bytes_are_measured_beside_a_bare_loop() {
    let rows = measured(&["bytes"]);
    for what in ["a file", "a pipe", "forward", "a pipe, bare"] {
        assert!(median(&rows, &format!("rate of {what}")) > 0.0);
    }
}

#[test]
#[ignore = "needs root, rsync, and libtorrent for CONVOY_PYTHON"]
fn broadcasts_and_incremental_copies_are_measured_beside_other_tools() {
    let rows = measured(&["incremental", "broadcast", "broadcast-twists"]);
    assert!(median(&rows, "convoy cp --incremental") > 0.0);
    // Nothing can be faster than the shaped link.
    for tool in ["Convoy", "chain of pipes", "libtorrent"] {
        assert!(median(&rows, &format!("a tree to 4 hosts, {tool}")) > 0.3);
    }
}

#[test]
#[ignore = "needs root and rsync"]
fn requests_on_an_idle_connection_are_measured_beside_plain_tcp() {
    let rows = measured(&["requests"]);
    let direct = median(&rows, "after 50ms idle, plain TCP, median");
    assert!(direct > 0.0 && median(&rows, "after 50ms idle, Convoy, median") > 0.0);
}

#[test]
#[ignore = "needs root, rsync, curl and python3"]
fn programs_on_plain_sockets_are_measured_beside_plain_tcp() {
    let names = ["shuffle", "service", "cost", "kills"].map(|name| format!("programs-{name}"));
    let rows = measured(&names.each_ref().map(String::as_str));
    // Nothing can be faster than the shaped link.
    for scheme in ["Convoy over cubic", "plain bbr"] {
        assert!(median(&rows, &format!("one flow alone, {scheme}")) > 300.0);
        assert!(median(&rows, &format!("p95 when idle, {scheme}")) > 0.0);
        assert!(median(&rows, &format!("the flow, {scheme}")) > 0.0);
    }
    assert!(median(&rows, "daemon killed, Convoy over cubic") > 0.0);
}

#[test]
#[ignore = "needs root, Open MPI, and Dask and mpi4py for CONVOY_PYTHON"]
fn dask_and_mpi_run_unmodified_under_shaping() {
    let rows = measured(&["programs-dask", "programs-periodic"]);
    // Nothing can be faster than the shaped link, or than its computing.
    assert!(median(&rows, "large beside small, Convoy over cubic") > 2.0);
    assert!(median(&rows, "an iteration of four, Convoy over cubic") > 750.0);
}

#[test]
#[ignore = "needs root, an idle machine, 40 s, and an optimised build in CONVOY_BINARY"]
fn live_scheduling_beats_tcp_on_shaped_links() {
    /// Well short of the published 5.0 for `ostb` and 6.8 for `forecast`, to allow for noise.
    const LEAST_SPEEDUP: f64 = 2.0;

    let mut bench = fastest_convoy();
    let output = bench.args(["bench", "shuffle", "--json"]).output().unwrap();
    assert!(output.status.success(), "{:?}", complaint(&output));
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    let shuffle = &report["benchmarks"][0];
    assert_eq!(shuffle["outcome"], "measured", "{shuffle}");
    let rows = shuffle["rows"].as_array().unwrap();

    let tcp = median(rows, "tcp (cubic, 10ms queues)");
    for policy in ["ostb", "forecast"] {
        let scheduled = median(rows, policy);
        println!("{policy} took {scheduled:.0} ms, and tcp {tcp:.0} ms");
        assert!(scheduled * LEAST_SPEEDUP < tcp);
    }
}

#[test]
fn a_benchmark_that_lacks_a_program_is_skipped_with_the_reason() {
    let output = convoy()
        .args(["bench", "cpu"])
        .env("PATH", "/nonexistent")
        .output()
        .unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(
        output.status.success() && text.contains("skipped: needs iperf3"),
        "{text}"
    );
    assert!(text.starts_with("Hardware: "), "{text}");
}

#[test]
fn bad_arguments_are_refused_before_anything_runs() {
    for (arguments, cause) in [
        (["idle", "idel"], "latency"),
        (["--repeats", "0"], "--repeats"),
    ] {
        let output = convoy().arg("bench").args(arguments).output().unwrap();
        let (code, stderr) = complaint(&output);
        assert!(
            code == 2 && stderr.contains(cause) && output.stdout.is_empty(),
            "{stderr}"
        );
    }
}

#[tokio::test]
async fn a_daemon_carries_ten_thousand_flows_within_1024_open_files() {
    const FILES: usize = 1200;
    let cluster = Cluster::of(&["a", "b"], &["--link", "100Mbit"]);
    for daemon in cluster.daemons.values() {
        let limit = Rlimit {
            current: Some(1024),
            maximum: Some(1024),
        };
        prlimit(
            Some(Pid::from_child(&daemon.child)),
            Resource::Nofile,
            limit,
        )
        .unwrap();
    }
    // Each flow is longer than what it may send at once, so all are under way together.
    let content = [7; 10_000];
    fs::write(cluster.root("a").join("source"), content).unwrap();
    let files = (0..FILES).map(|index| Flow::files("a", "source", "b", format!("copy{index}")));
    let generated = (FILES..10_000).map(|_| Flow::generated("a", "b", 2000));

    let client = cluster.client().await;
    let id = client
        .submit(Submission::new(files.chain(generated)))
        .await
        .unwrap()
        .id;
    let coflow = tokio::time::timeout(Duration::from_secs(300), client.wait(id))
        .await
        .unwrap()
        .unwrap();
    assert_eq!(
        (coflow.status, coflow.finished_flows),
        (Status::Completed, 10_000),
        "{:?}",
        coflow.reason
    );
    let root = cluster.root("b");
    assert!(
        (0..FILES).all(|index| fs::read(root.join(format!("copy{index}"))).unwrap() == content)
    );
}

#[test]
#[ignore = "needs root"]
fn racks_are_measured_beside_plain_tcp_and_convoy_that_is_not_told() {
    let rows = measured(&["racks-shuffle", "racks-trace"]);
    assert!(median(&rows, "forecast (rack-blind)") > 0.0);
    // Nothing can be much faster than the uplinks.
    let ideal = median(&rows, "mean CCT, forecast simulated");
    assert!(median(&rows, "mean CCT, forecast (rack-blind)") > 0.5 * ideal);
}

#[test]
#[ignore = "needs root"]
fn tenants_deadlines_and_checkpoints_are_measured_on_shaped_links() {
    let rows = measured(&["tenants", "deadlines", "checkpoints"]);
    assert!(median(&rows, "in the next second, ostb") > 0.0);
    assert!(median(&rows, "checkpoints, informed") > 0.0);
}
