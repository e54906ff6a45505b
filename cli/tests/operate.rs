//! Watching and examining a cluster: metrics, the live page, `explain`, `top`, `health` and
//! `doctor`.

#![allow(clippy::unwrap_used)]

#[path = "operate/browser.rs"]
mod browser;
#[path = "operate/doctor.rs"]
mod doctor;
#[path = "operate/http.rs"]
mod http;
#[path = "operate/names.rs"]
mod names;
#[path = "operate/order.rs"]
mod order;
mod support;

use support::{Cluster, complaint, convoy};

/// A name that would be markup, were it not escaped.
const MARKUP: &str = "<img src=x onerror=alert(1)>&amp;";

fn stdout(cluster: &Cluster, arguments: &[&str]) -> String {
    let output = cluster.run(arguments);
    assert!(
        output.status.success(),
        "{arguments:?}: {:?}",
        complaint(&output)
    );
    String::from_utf8(output.stdout).unwrap()
}

/// A port on a loopback address that nothing else uses.
fn free_address() -> String {
    let pick = getrandom::u32().unwrap().to_le_bytes();
    let socket = std::net::TcpListener::bind((
        std::net::Ipv4Addr::new(127, 201 + pick[0] % 50, pick[1], 1 + pick[2] % 250),
        0,
    ));
    socket.unwrap().local_addr().unwrap().to_string()
}

#[test]
fn explain_names_the_port_and_the_coflow_that_held_it_even_after_the_end() {
    let mut cluster = Cluster::new(&["--policy", "fifo"]);
    for name in ["a", "b", "c"] {
        cluster.add(name, &["--link", "10Mbit"]);
    }
    let bulk = cluster.detach(&["submit", "--name", "backup", "--flow", "a,c,10GB"]);
    let small = cluster.detach(&["submit", "--flow", "b,c,10GB"]);
    support::eventually("it has waited", || {
        cluster.json(&["explain", &small])["observed_ms"]
            .as_f64()
            .unwrap()
            > 300.0
    });

    let top = stdout(&cluster, &["top"]);
    assert!(
        top.contains("3 of 3 hosts up; 2 running")
            && top.contains("backup")
            && !top.contains('\x1b'),
        "{top}"
    );
    stdout(&cluster, &["cancel", &small]);
    let explanation = cluster.json(&["explain", &small]);
    let bottleneck = &explanation["bottlenecks"][0];
    assert_eq!(
        [
            &explanation["status"],
            &bottleneck["host"],
            &bottleneck["port"]
        ],
        ["cancelled", "c", "downlink"]
    );
    assert_eq!(bottleneck["holders"][0]["id"].to_string(), bulk);
    let text = stdout(&cluster, &["explain", &small]);
    assert!(
        text.contains("c downlink") && text.contains(&format!("coflow {bulk} (backup)")),
        "{text}"
    );
    assert_eq!(
        complaint(&cluster.run(&["explain", "99"])),
        (2, "error: there is no coflow 99\n".into())
    );
}

#[test]
fn completions_know_the_commands_and_their_flags() {
    for shell in ["bash", "zsh", "fish"] {
        let script = String::from_utf8(
            convoy()
                .args(["completions", shell])
                .output()
                .unwrap()
                .stdout,
        )
        .unwrap();
        assert!(
            script.contains("doctor") && script.contains("allow-forward"),
            "{shell}"
        );
    }
}
