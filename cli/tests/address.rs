//! The address and the link speed of a daemon that runs beside its coordinator.

#![allow(clippy::unwrap_used)]

mod support;

use std::{process::Command, time::Duration};

use convoy_scheduler::Rate;
use convoy_testbed::{Link, Network, Node};
use serde_json::Value;
use support::{Process, complaint, convoy, eventually};

const BESIDE: Node = Node::Host(0);
const AWAY: Node = Node::Host(1);
/// Shows the namespace's own interfaces in /sys, and then runs its arguments.
const WITH_SYSFS: &str = r#"mount -t sysfs sys /sys && exec "$@""#;
/// Another interface, which leads nowhere and has no carrier until its other end is up.
const DECOY: &str = "ip link add decoy type veth peer name other
    ip address add 1.0.0.1/24 dev decoy
    ip link set decoy up";

fn convoy_on(network: &Network, node: Node, arguments: &str) -> Command {
    let mut command = network.command(node, "unshare");
    command.args(["--mount", "sh", "-c", WITH_SYSFS, "sh"]);
    command
        .arg(convoy().get_program())
        .args(arguments.split(' '));
    command.env(
        "CONVOY_COORDINATOR",
        format!("{}:7400", network.address(BESIDE)),
    );
    command
}

fn json(network: &Network, arguments: &str) -> Value {
    let output = convoy_on(network, AWAY, arguments)
        .arg("--json")
        .output()
        .unwrap();
    assert!(output.status.success(), "{:?}", complaint(&output));
    serde_json::from_slice(&output.stdout).unwrap()
}

#[test]
#[ignore = "needs root, for network namespaces"]
fn a_daemon_that_reaches_its_coordinator_over_loopback_gives_peers_a_real_address() {
    let link = Link {
        rate: Rate::mbit(10_000.0),
        queue: Duration::from_millis(20),
    };
    for (listen, coordinator, interfaces) in [
        ("0.0.0.0", "127.0.1.1", "true".to_owned()),
        ("0.0.0.0", "localhost", "true".to_owned()),
        ("0.0.0.0", "[::1]", "true".to_owned()),
        ("[::]", "127.0.0.1", "true".to_owned()),
        ("0.0.0.0", "127.0.0.1", DECOY.to_owned()),
        (
            "0.0.0.0",
            "127.0.0.1",
            format!("{DECOY}\nip link set other up\nip route add default via $0"),
        ),
    ] {
        let case = format!("{listen}, {coordinator}, {interfaces}");
        let network = Network::new(&[link; 2]).unwrap();
        let mut setup = network.command(BESIDE, "sh");
        setup.args(["-ec", &interfaces, &network.address(AWAY).to_string()]);
        assert!(setup.status().unwrap().success(), "{case}");

        let state = tempfile::tempdir().unwrap();
        let serve = |node, arguments: &str| {
            let mut command = convoy_on(&network, node, arguments);
            Process::serve(
                command
                    .arg("--insecure")
                    .env("XDG_STATE_HOME", state.path()),
            )
        };
        let beside =
            format!("daemon --name a --listen {listen}:7401 --coordinator {coordinator}:7400");
        let _servers = [
            serve(BESIDE, "coordinator --listen [::]:7400"),
            serve(BESIDE, &beside),
            serve(AWAY, "daemon --name b --listen 0.0.0.0:7401"),
        ];
        let hosts = || json(&network, "status")["hosts"].take();
        eventually("both have joined", || hosts()[1]["state"] == "up");

        let host = &hosts()[0];
        assert_eq!(
            host["address"],
            format!("{}:7401", network.address(BESIDE)),
            "{case}"
        );
        assert_eq!(host["link_mbit"], 10_000.0, "a veth's speed: {case}");
        assert_eq!(
            json(&network, "submit --flow b,a,1kB")["status"],
            "completed"
        );
    }
}
