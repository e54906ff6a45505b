use std::{
    io::{Read, Write},
    net::TcpStream,
    process::{Command, Stdio},
};

use convoy_operate::health;
use convoy_proto::security::{Identity, Security};

use crate::{
    MARKUP, free_address,
    support::{Cluster, alerted_metrics, complaint, convoy, eventually},
};

fn request(address: &str, line: &str, host: &str) -> String {
    let mut stream = TcpStream::connect(address).unwrap();
    let mut answer = String::new();
    stream
        .write_all(format!("{line} HTTP/1.0\r\nHost: {host}\r\n\r\n").as_bytes())
        .unwrap();
    stream.read_to_string(&mut answer).unwrap();
    answer
}

fn get(address: &str, path: &str) -> String {
    let answer = request(address, &format!("GET {path}"), address);
    assert!(answer.starts_with("HTTP/1.0 200"), "{answer}");
    answer.split_once("\r\n\r\n").unwrap().1.into()
}

/// A cluster that has carried one coflow, and the HTTP addresses of its coordinator, sender and
/// receiver.
fn used_cluster() -> (Cluster, [String; 3]) {
    let addresses = [(); 3].map(|()| free_address());
    let mut cluster = Cluster::new(&["--http", &addresses[0]]);
    cluster.add("a", &["--http", &addresses[1], "--rack", "r1"]);
    cluster.json(&["rack", "set", "r1", "--uplink", "10Gbit"]);
    cluster.add("b", &["--http", &addresses[2]]);
    cluster.json(&["submit", "--name", MARKUP, "--flow", "a,b,3MB"]);
    (cluster, addresses)
}

#[test]
fn metrics_count_what_was_carried_and_name_no_coflow() {
    let (_cluster, addresses) = used_cluster();
    let [coordinator, sender, receiver] = addresses.map(|address| get(&address, "/metrics"));
    for (metrics, line) in [
        (
            &coordinator,
            "convoy_coflows_ended_total{status=\"completed\"} 1",
        ),
        (
            &coordinator,
            "convoy_coflows_ended_total{status=\"failed\"} 0",
        ),
        (&coordinator, "convoy_coflow_sent_bytes_total 3000000"),
        (
            &coordinator,
            "convoy_tenant_sent_bytes_total{tenant=\"default\"} 3000000",
        ),
        (&coordinator, "convoy_cct_seconds_count 1"),
        (&coordinator, "convoy_sync_configured_seconds 0.01"),
        (
            &coordinator,
            "convoy_port_usable_bytes_per_second{host=\"a\"} 115000000",
        ),
        (
            &coordinator,
            "convoy_rack_usable_bytes_per_second{rack=\"r1\"} 1150000000",
        ),
        (&sender, "convoy_daemon_sent_bytes_total 3000000"),
        (&sender, "convoy_daemon_link_bytes_per_second 125000000"),
        (&receiver, "convoy_daemon_received_bytes_total 3000000"),
    ] {
        assert!(
            metrics
                .lines()
                .any(|found| found.trim_end_matches(".0") == line),
            "no {line} in\n{metrics}"
        );
        assert!(
            metrics
                .lines()
                .all(|line| line.starts_with(['#']) || line.starts_with("convoy_"))
        );
    }
    assert!(
        coordinator.contains("\nconvoy_sync_interval_seconds ") && !coordinator.contains("img")
    );
    assert!(
        coordinator.contains("convoy_round_duration_seconds_count")
            && !coordinator.contains("seconds_count 0")
    );
}

#[test]
#[ignore = "needs promtool"]
fn promtool_accepts_the_metrics() {
    let (_cluster, addresses) = used_cluster();
    for address in addresses {
        let mut promtool = Command::new("promtool")
            .args(["check", "metrics"])
            .stdin(Stdio::piped())
            .spawn()
            .unwrap();
        promtool
            .stdin
            .take()
            .unwrap()
            .write_all(get(&address, "/metrics").as_bytes())
            .unwrap();
        assert!(promtool.wait().unwrap().success());
    }
}

#[tokio::test]
async fn the_page_draws_recent_traffic_and_no_bar_for_an_open_coflow() {
    let (cluster, [address, ..]) = used_cluster();
    let client = cluster.client().await;
    let flow = convoy_client::Flow::generated("a", "b", 1000);
    let submission = convoy_client::Submission::new([flow]);
    let _open = client.open(submission).await.unwrap();
    eventually("both charts have risen", || {
        let page = get(&address, "/");
        assert!(!page.contains(r#"aria-label="sent""#), "{page}");
        // A chart that is not flat has a point at its top.
        page.contains("kB so far") && page.matches(",0.0 ").count() >= 2
    });
}

#[test]
fn the_alert_rules_name_metrics_that_servers_have() {
    let (_cluster, addresses) = used_cluster();
    let metrics = addresses.map(|address| get(&address, "/metrics")).concat();
    for name in alerted_metrics("convoy") {
        assert!(metrics.contains(&format!("\n{name}")), "{name}");
    }
}

#[test]
fn the_page_is_read_only_escaped_and_only_for_local_names() {
    let (_cluster, [address, daemon, _]) = used_cluster();
    let page = request(&address, "GET /", "localhost:8080");
    assert!(
        page.contains("content-security-policy: default-src 'none'"),
        "{page}"
    );
    assert!(
        page.contains("onerror=alert(1)") && !page.contains("<img"),
        "{page}"
    );
    assert!(page.contains("<td>r1<"), "{page}");
    for (address, line, host, status) in [
        (&address, "GET /", "[::1]:80", "200"),
        (&address, "POST /", "localhost", "405"),
        (&address, "GET /", "example.com", "403"),
        (&address, "GET /metrics", "127.0.0.1.example.com", "403"),
        (&daemon, "GET /metrics", "localhost.example.com:80", "403"),
    ] {
        assert_eq!(
            request(address, line, host).split(' ').nth(1),
            Some(status),
            "{line} for {host}"
        );
    }
}

#[test]
fn http_beyond_loopback_needs_tls_or_insecure() {
    let folder = tempfile::tempdir().unwrap();
    for server in [
        &["coordinator", "--listen", "127.0.0.1:0"][..],
        &["daemon", "--name", "a"],
    ] {
        let mut command = convoy();
        command
            .args(server)
            .args(["--http", "0.0.0.0:0", "--coordinator", &free_address()]);
        let (code, text) = complaint(
            &command
                .env("XDG_STATE_HOME", folder.path())
                .output()
                .unwrap(),
        );
        assert!(
            code == 2 && text.contains("--tls") && text.contains("--insecure"),
            "{text}"
        );
    }
}

#[tokio::test]
async fn with_tls_readers_see_everything_hosts_and_tenants_only_health_and_strangers_nothing() {
    let address = free_address();
    let cluster = Cluster::secure(&["--http", &address], &["a"]);
    let holding = |identity| Security::tls(cluster.tls.as_ref().unwrap(), &identity).unwrap();
    let reader = holding(Identity::Reader("viewer".into()));
    let host = holding(Identity::Host("a".into()));
    let authority = cluster.tls.as_ref().unwrap().to_str().unwrap();
    cluster.run(&["certs", "--tenant", "team", "--out", authority]);
    let tenant = holding(Identity::tenant("team"));
    for (security, path, allowed) in [
        (&tenant, "/healthz", true),
        (&tenant, "/", false),
        (&tenant, "/metrics", false),
        (&reader, "/", true),
        (&reader, "/metrics", true),
        (&host, "/healthz", true),
        (&host, "/", false),
        (&host, "/metrics", false),
        (&Security::default(), "/healthz", false),
    ] {
        let outcome = health::check(&address, path, security, &Identity::Coordinator).await;
        assert_eq!(
            outcome.is_ok(),
            allowed,
            "{path} for {:?}: {outcome:?}",
            security.identity()
        );
    }
}

#[test]
fn a_daemon_without_its_coordinator_is_alive_but_not_ready() {
    let coordinator = free_address();
    let daemon = free_address();
    let mut cluster = Cluster::secure(&["--http", &coordinator], &["a"]);
    cluster.add("a", &["--http", &daemon]);
    assert!(cluster.run(&["health", &coordinator]).status.success());
    let ready = ["health", &daemon, "--name", "a"];
    eventually("the daemon is ready", || {
        cluster.run(&ready).status.success()
    });

    cluster.coordinator = None;
    eventually("the daemon is not ready", || {
        let (code, text) = complaint(&cluster.run(&ready));
        code == 1 && text.contains("no schedule from the coordinator")
    });
    assert!(
        cluster
            .run(&["health", &daemon, "--name", "a", "--live"])
            .status
            .success()
    );
    assert_eq!(complaint(&cluster.run(&["health", &coordinator])).0, 1);
}
