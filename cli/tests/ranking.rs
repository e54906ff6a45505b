//! Live hosts' loads and ranks.

mod support;

use serde_json::Value;
use support::{Cluster, complaint, eventually};

fn ranked(cluster: &Cluster, formula: &str) -> Vec<Value> {
    cluster.json(&["rank", "--formula", formula])["hosts"].as_array().cloned().unwrap_or_default()
}

fn samples(cluster: &Cluster) -> Vec<u64> {
    ranked(cluster, "scaled").iter().filter_map(|host| host["samples"].as_u64()).collect()
}

#[test]
fn live_hosts_are_ranked_with_their_factors_until_they_leave() {
    let mut cluster = Cluster::secure(&[], &["big", "small"]);
    cluster.add("small", &["--cores", "0.5", "--sample-interval", "60s"]);
    cluster.add("big", &["--cores", "8", "--sample-interval", "100ms"]);
    eventually("both have reported", || matches!(samples(&cluster)[..], [0, 3..=30] | [3..=30, 0]));
    for formula in ["scaled", "paper"] {
        let hosts = ranked(&cluster, formula);
        assert!(hosts[0]["rank"].as_f64() >= hosts[1]["rank"].as_f64());
        for host in hosts {
            let [rank, cores, ghz, utilization, entropy, swing] =
                ["rank", "cores", "ghz", "utilization", "entropy", "swing"]
                    .map(|key| host[key].as_f64().unwrap());
            assert!((rank - cores * ghz * (1.0 - utilization) * (1.0 - entropy * swing)).abs() < 1e-9);
            if host["name"] == "small" {
                assert_eq!((cores, utilization, &host["entropy_assumed"]), (0.5, 0.5, &true.into()));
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
    eventually("the window has filled a while", || matches!(samples(&cluster)[..], [15..=30]));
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
    for flag in
        ["--cores=0", "--cores=-1", "--cores=NaN", "--cores=inf", "--slots=-1", "--sample-interval=1ms"]
    {
        let (code, message) = complaint(&cluster.run(&["daemon", "--name", "a", flag]));
        assert!(code == 2 && message.contains(flag.split('=').next().unwrap()), "{flag}: {message}");
    }
}
