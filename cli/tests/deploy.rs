//! The configs in deploy/, and `convoy cluster` against real ssh servers.

#![allow(clippy::unwrap_used)]

#[path = "deploy/mock_ssh.rs"]
mod mock_ssh;
#[path = "deploy/ssh.rs"]
mod ssh;
mod support;

use std::fs;

use support::{Cluster, Process, complaint, convoy, eventually};

const COORDINATOR: &str = include_str!("../../deploy/config/coordinator.toml");
const DAEMON: &str = include_str!("../../deploy/config/daemon.toml");

/// The settings that are commented out, as keys and values.
fn suggestions(config: &str) -> impl Iterator<Item = (&str, &str)> {
    config.lines().filter_map(|line| {
        line.strip_prefix('#')
            .filter(|rest| !rest.starts_with(' '))?
            .split_once(" = ")
    })
}

#[test]
fn the_commented_configs_parse_with_and_without_their_suggestions() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("config.toml");
    let missing = folder.path().join("no-certificates");
    for (server, config) in [("coordinator", COORDINATOR), ("daemon", DAEMON)] {
        assert!(suggestions(config).count() >= 4);
        let suggested: String = suggestions(config)
            .map(|(key, value)| format!("{key} = {value}\n"))
            .collect();
        for text in [config.to_owned(), format!("{config}{suggested}")] {
            // Certificates are looked for once every setting has been read, and before anything is
            // opened.
            let text = text.replace(
                &format!("\"/etc/convoy/{server}\""),
                &format!("{missing:?}"),
            );
            fs::write(
                &path,
                format!("{}\n", text.replace("coordinator.example", "127.0.0.1")),
            )
            .unwrap();
            let (code, text) = complaint(
                &convoy()
                    .args([server, "--config"])
                    .arg(&path)
                    .output()
                    .unwrap(),
            );
            assert!(
                code == 2 && text.contains("no-certificates/ca.pem"),
                "{text}"
            );
        }
    }
}

#[test]
fn the_coordinators_config_states_the_true_defaults() {
    let help = String::from_utf8(
        convoy()
            .args(["coordinator", "--help"])
            .output()
            .unwrap()
            .stdout,
    )
    .unwrap();
    let help = help.split_whitespace().collect::<Vec<_>>().join(" ");
    for (key, value) in suggestions(COORDINATOR) {
        let default = help
            .split(&format!("--{key} <"))
            .nth(1)
            .and_then(|rest| rest.split("[default: ").nth(1));
        assert_eq!(
            default.unwrap().split(']').next(),
            Some(value.trim_matches('"')),
            "{key}"
        );
    }
}

#[test]
fn the_daemons_config_joins_a_cluster() {
    let cluster = Cluster::secure(&[], &["w1"]);
    let path = cluster.folder.path().join("daemon.toml");
    fs::write(&path, DAEMON).unwrap();
    let mut command = cluster.command(&[
        "daemon",
        "--listen",
        "127.0.0.1:0",
        "--http",
        "127.0.0.1:0",
        "--config",
    ]);
    let _daemon = Process::serve(command.arg(path).arg("--root").arg(cluster.root("w1")));
    eventually("it has joined", || cluster.host("w1")["state"] == "up");
}

#[test]
fn a_bad_hosts_file_is_refused_before_anything_is_made() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("hosts"), "\n-oProxyCommand=true\n").unwrap();
    let output = convoy()
        .args(["cluster", "up", "--hosts", "hosts"])
        .current_dir(&folder)
        .output()
        .unwrap();
    let (code, text) = complaint(&output);
    assert!(code == 2 && text.contains("hosts: line 2"), "{text}");
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
}
