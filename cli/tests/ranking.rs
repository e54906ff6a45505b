//! Live hosts' loads and ranks.

mod support;

use convoy_proto::{
    channel,
    security::{Identity, Security},
    v1::{self, daemon_loads_client::DaemonLoadsClient},
};
use convoy_testbed::{CpuQuota, Noise};
use futures_util::stream;
use serde_json::Value;
use support::{Cluster, complaint, eventually};
use tonic::Code;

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

#[tokio::test]
async fn only_a_connected_host_reports_its_load_and_only_a_possible_one() {
    let mut cluster = Cluster::secure(&[], &["a", "absent"]);
    cluster.add("a", &["--cores", "3"]);
    let load = |name: &str| v1::HostLoad { name: name.into(), cores: 9.0, ..Default::default() };
    let host = |name: &str| Identity::Host(name.into());
    for (caller, load, expected) in [
        (Identity::admin(), load("a"), Code::PermissionDenied),
        (host("absent"), load("a"), Code::PermissionDenied),
        (host("absent"), load("absent"), Code::FailedPrecondition),
        (host("a"), v1::HostLoad { cores: f64::NAN, ..load("a") }, Code::InvalidArgument),
        (host("a"), v1::HostLoad { workers: -1.0, ..load("a") }, Code::InvalidArgument),
        (host("a"), v1::HostLoad { background: vec![101.0], ..load("a") }, Code::InvalidArgument),
        (host("a"), v1::HostLoad { utilization: vec![1.0; 1001], ..load("a") }, Code::InvalidArgument),
    ] {
        let security = Security::tls(cluster.tls.as_ref().unwrap(), &caller).unwrap();
        let mut loads = DaemonLoadsClient::new(channel(&cluster.address, &security));
        assert_eq!(loads.report(stream::iter([load])).await.unwrap_err().code(), expected, "{caller}");
    }
    eventually("its own report stands", || {
        ranked(&cluster, "scaled").iter().any(|host| host["cores"] == 3.0)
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
            hosts
                .iter()
                .any(|host| host["cores"] == cores && used.contains(&host["utilization"].as_f64().unwrap()))
        };
        shows(0.2, 0.0..=0.3) && shows(0.1, 0.9..=1.0)
    });
}
