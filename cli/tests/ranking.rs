//! Live hosts' loads and ranks.

#![allow(clippy::unwrap_used, reason = "helpers of tests")]

mod support;

use std::{fs, sync::mpsc, thread, time::Duration};

use convoy_proto::{
    channel,
    security::{Identity, Security},
    v1::{self, daemon_loads_client::DaemonLoadsClient},
};
use convoy_testbed::{CpuQuota, Noise};
use futures_util::stream;
use serde_json::{Value, json};
use support::{Cluster, complaint, eventually};
use tonic::Code;

fn ranked(cluster: &Cluster, formula: &str) -> Vec<Value> {
    cluster.json(&["rank", "--formula", formula])["hosts"]
        .as_array()
        .cloned()
        .unwrap_or_default()
}

fn file(cluster: &Cluster, job: &Value) -> String {
    let path = cluster.folder.path().join("job.json");
    fs::write(&path, job.to_string()).unwrap();
    path.to_str().unwrap().into()
}

/// Starts a batch that runs until its daemon ends, and returns its tasks' hosts.
fn batch_hosts(cluster: &Cluster, tasks: usize, load: f64, command: &[&str]) -> Vec<String> {
    let job =
        json!({ "operators": [{ "name": "t", "tasks": tasks, "load": load }], "command": command });
    let id = cluster.json(&["job", "run", &file(cluster, &job)])["id"].to_string();
    let mut hosts = Vec::new();
    eventually("its tasks have started", || {
        let workers = cluster.json(&["job", "status", &id])["workers"].take();
        hosts = workers
            .as_array()
            .unwrap()
            .iter()
            .map(|worker| worker["host"].as_str().unwrap().into())
            .collect();
        hosts.len() == tasks
    });
    hosts
}

/// The live hosts on which a strategy would put two connected tasks of this load.
fn stream_hosts(cluster: &Cluster, strategy: &str, load: f64) -> Vec<String> {
    let job = json!({
        "operators": [{ "name": "a", "tasks": 1, "load": load }, { "name": "b", "tasks": 1, "load": load }],
        "streams": [{ "from": "a", "to": "b", "grouping": "shuffle", "rate": 1 }],
    });
    let placed = cluster.json(&["place", &file(cluster, &job), "--strategy", strategy]);
    let mut hosts = ["a:0", "b:0"].map(|task| {
        placed["assignment"][task]["node"]
            .as_str()
            .unwrap()
            .to_owned()
    });
    hosts.sort();
    hosts.into()
}

const SLEEP: &[&str] = &["sleep", "600"];

fn samples(cluster: &Cluster) -> Vec<u64> {
    ranked(cluster, "scaled")
        .iter()
        .filter_map(|host| host["samples"].as_u64())
        .collect()
}

#[test]
fn live_hosts_are_ranked_with_their_factors_until_they_leave() {
    let mut cluster = Cluster::secure(&[], &["big", "small"]);
    cluster.add("small", &["--cores", "0.5", "--sample-interval", "60s"]);
    cluster.add("big", &["--cores", "8", "--sample-interval", "100ms"]);
    eventually("both have reported", || {
        matches!(samples(&cluster)[..], [0, 3..=30] | [3..=30, 0])
    });
    for formula in ["scaled", "paper"] {
        let hosts = ranked(&cluster, formula);
        assert!(hosts[0]["rank"].as_f64() >= hosts[1]["rank"].as_f64());
        for host in hosts {
            let [rank, cores, ghz, utilization, entropy, swing] =
                ["rank", "cores", "ghz", "utilization", "entropy", "swing"]
                    .map(|key| host[key].as_f64().unwrap());
            assert!(
                (rank - cores * ghz * (1.0 - utilization) * (1.0 - entropy * swing)).abs() < 1e-9
            );
            if host["name"] == "small" {
                assert_eq!(
                    (cores, utilization, &host["entropy_assumed"]),
                    (0.5, 0.5, &true.into())
                );
            } else {
                assert_eq!((cores, &host["entropy_assumed"]), (8.0, &false.into()));
            }
        }
    }
    cluster.daemons.remove("big");
    eventually("the dead host has gone", || samples(&cluster) == [0]);
}

#[test]
fn a_window_outlasts_the_coordinator() {
    let mut cluster = Cluster::of(&["a"], &["--sample-interval", "100ms"]);
    eventually("the window has filled a while", || {
        matches!(samples(&cluster)[..], [15..=30])
    });
    cluster.restart_coordinator();
    let mut first = Vec::new();
    eventually("the host is back", || {
        first = samples(&cluster);
        !first.is_empty()
    });
    assert!(first[0] >= 15, "{first:?}");
}

#[test]
fn a_daemon_refuses_impossible_cpu_flags() {
    let cluster = Cluster::new(&[]);
    for flag in [
        "--cores=0",
        "--cores=-1",
        "--cores=NaN",
        "--cores=inf",
        "--slots=-1",
        "--sample-interval=1ms",
    ] {
        let (code, message) = complaint(&cluster.run(&["daemon", "--name", "a", flag]));
        assert!(
            code == 2 && message.contains(flag.split('=').next().unwrap()),
            "{flag}: {message}"
        );
    }
}

#[tokio::test]
async fn only_a_connected_host_reports_its_load_and_only_a_possible_one() {
    let mut cluster = Cluster::secure(&[], &["a", "absent"]);
    cluster.add("a", &["--cores", "3"]);
    let load = |name: &str| v1::HostLoad {
        name: name.into(),
        cores: 9.0,
        ..Default::default()
    };
    let host = |name: &str| Identity::Host(name.into());
    for (caller, load, expected) in [
        (Identity::admin(), load("a"), Code::PermissionDenied),
        (host("absent"), load("a"), Code::PermissionDenied),
        (host("absent"), load("absent"), Code::FailedPrecondition),
        (
            host("a"),
            v1::HostLoad {
                cores: f64::NAN,
                ..load("a")
            },
            Code::InvalidArgument,
        ),
        (
            host("a"),
            v1::HostLoad {
                workers: -1.0,
                ..load("a")
            },
            Code::InvalidArgument,
        ),
        (
            host("a"),
            v1::HostLoad {
                background: vec![101.0],
                ..load("a")
            },
            Code::InvalidArgument,
        ),
        (
            host("a"),
            v1::HostLoad {
                utilization: vec![1.0; 1001],
                ..load("a")
            },
            Code::InvalidArgument,
        ),
    ] {
        let security = Security::tls(cluster.tls.as_ref().unwrap(), &caller).unwrap();
        let mut loads = DaemonLoadsClient::new(channel(&cluster.address, &security));
        assert_eq!(
            loads.report(stream::iter([load])).await.unwrap_err().code(),
            expected,
            "{caller}"
        );
    }
    eventually("its own report stands", || {
        ranked(&cluster, "scaled")
            .iter()
            .any(|host| host["cores"] == 3.0)
    });
}

#[test]
#[ignore = "needs root and cgroups"]
fn a_daemon_under_a_quota_reports_that_quota_and_its_use() {
    let quotas = [0.2, 0.1].map(|cores| CpuQuota::new(cores).unwrap());
    let cluster = Cluster::of(&["calm", "noisy"], &["--sample-interval", "200ms"]);
    for (name, quota) in ["calm", "noisy"].into_iter().zip(&quotas) {
        quota.adopt(cluster.daemons[name].child.id()).unwrap();
    }
    let noise = Noise::new(&quotas[1], 1).unwrap();
    noise.set(1).unwrap();
    eventually("each shows its own quota and use", || {
        let hosts = ranked(&cluster, "paper");
        let shows = |cores: f64, used: std::ops::RangeInclusive<f64>| {
            hosts.iter().any(|host| {
                host["cores"] == cores && used.contains(&host["utilization"].as_f64().unwrap())
            })
        };
        shows(0.2, 0.0..=0.3) && shows(0.1, 0.9..=1.0)
    });
}

#[test]
fn jobs_take_hosts_in_rank_order_and_do_not_pile_onto_one() {
    // With no samples yet, each host counts as half used, whatever this machine is doing.
    let mut cluster = Cluster::new(&[]);
    for (name, cores) in [("low", "4"), ("top", "10"), ("next", "8")] {
        cluster.add(
            name,
            &["--cores", cores, "--sample-interval", "60s", "--allow-exec"],
        );
    }
    assert_eq!(stream_hosts(&cluster, "t3", 1.0), ["top"; 2]);
    assert_eq!(batch_hosts(&cluster, 3, 1.0, SLEEP), ["top"; 3]);
    for strategy in ["t3", "refine"] {
        assert_eq!(
            stream_hosts(&cluster, strategy, 1.0),
            ["next"; 2],
            "{strategy}"
        );
    }
    assert_eq!(batch_hosts(&cluster, 3, 0.1, SLEEP), ["next"; 3]);
    assert_eq!(batch_hosts(&cluster, 2, 0.1, SLEEP), ["top"; 2]);
}

#[tokio::test]
#[ignore = "needs root and cgroups"]
async fn jobs_avoid_an_erratic_host_while_there_is_room_and_their_own_load_is_not_background() {
    let quotas = [0.4, 0.3].map(|cores| CpuQuota::new(cores).unwrap());
    let cluster = Cluster::of(
        &["erratic", "steady"],
        &["--sample-interval", "300ms", "--allow-exec"],
    );
    for (name, quota) in ["erratic", "steady"].into_iter().zip(&quotas) {
        quota.adopt(cluster.daemons[name].child.id()).unwrap();
    }
    let (noise, (_keep_on, done)) = (Noise::new(&quotas[0], 1).unwrap(), mpsc::channel::<()>());
    thread::spawn(move || {
        let mut bursts = [1, 0].into_iter().cycle();
        while done.recv_timeout(Duration::from_millis(700)) == Err(mpsc::RecvTimeoutError::Timeout)
        {
            bursts.next().and_then(|busy| noise.set(busy).ok());
        }
    });
    eventually("only the noisy host is erratic", || {
        let hosts = ranked(&cluster, "scaled");
        let settled = |host: &Value| {
            host["samples"].as_u64() > Some(20) && host["erratic"] == (host["name"] == "erratic")
        };
        hosts.len() == 2 && hosts.iter().all(settled)
    });
    for strategy in ["t3", "refine", "balanced"] {
        assert_eq!(
            stream_hosts(&cluster, strategy, 0.1),
            ["steady"; 2],
            "{strategy}"
        );
        assert!(
            stream_hosts(&cluster, strategy, 0.18).contains(&"erratic".into()),
            "{strategy}"
        );
    }

    assert_eq!(
        batch_hosts(&cluster, 1, 0.01, &["sh", "-c", "while :; do :; done"]),
        ["steady"]
    );
    let recent = |samples: &[f64]| samples.iter().rev().take(8).sum::<f64>() / 8.0;
    let client = cluster.client().await;
    for _ in 0..300 {
        let loads = client.loads().await.unwrap();
        if let Some(load) = loads
            .iter()
            .find(|load| load.name == "steady" && recent(&load.utilization) > 80.0)
        {
            return assert!(recent(&load.background) < 30.0, "{load:?}");
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    panic!("the task never filled its host");
}

#[test]
#[ignore = "needs root and cgroups"]
fn the_benchmark_runs_its_queries_and_leaves_no_cgroup_even_when_killed() {
    let start = || {
        let mut bench = support::convoy();
        bench
            .args(["bench", "ranking", "--quick", "--json"])
            .stdout(std::process::Stdio::piped())
            .spawn()
            .unwrap()
    };
    let has_cgroup = |pid: u32| {
        let name = format!("convoy-{pid}-0");
        ["", "cpu", "cpuacct"]
            .iter()
            .any(|kind| fs::exists(format!("/sys/fs/cgroup/{kind}/{name}")).unwrap())
    };
    let mut killed = start();
    eventually("it has made a cgroup", || has_cgroup(killed.id()));
    thread::sleep(Duration::from_secs(1));
    killed.kill().unwrap();
    killed.wait().unwrap();
    eventually("its cgroups have gone", || !has_cgroup(killed.id()));

    let whole = start();
    let (pid, output) = (whole.id(), whole.wait_with_output().unwrap());
    assert!(output.status.success() && !has_cgroup(pid));
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    let rows = report["benchmarks"][0]["rows"].as_array().unwrap();
    let throughputs = rows
        .iter()
        .filter(|row| row["unit"] == "queries/s" && row["median"].as_f64() > Some(0.0));
    assert_eq!(throughputs.count(), 5, "{report}");
}
