//! The servers' releases, states and limits, which take no traffic to check.

use std::collections::BTreeMap;

use convoy_client::{Cluster, Host, HostState};
use convoy_proto::v1::Diagnostics;

use super::finding::{Finding, Level, host_names, names};

const VERSION: &str = env!("CARGO_PKG_VERSION");
/// Open files that a server should be allowed beyond its connections to other hosts.
const SPARE_FILES: u64 = 2048;
/// A daemon has a connection to each peer, and one from it.
const FILES_PER_HOST: u64 = 2;

/// What to say of the hosts that are in some state.
struct Trouble {
    state: HostState,
    level: Level,
    cause: &'static str,
    remedy: &'static str,
}

const TROUBLES: [Trouble; 3] = [
    Trouble {
        state: HostState::Down,
        level: Level::Problem,
        cause: "not connected to the coordinator",
        remedy: "check that the daemon runs and can reach the coordinator; its log says why not",
    },
    Trouble {
        state: HostState::Silent,
        level: Level::Problem,
        cause: "connected, but not reporting",
        remedy: "check the path to the coordinator, \
                 and that the daemon is not stopped or short of CPU",
    },
    Trouble {
        state: HostState::Draining,
        level: Level::Warning,
        cause: "shutting down",
        remedy: "start the daemon again once it has stopped",
    },
];

pub(super) fn check(cluster: &Cluster, diagnostics: &Diagnostics) -> Vec<Finding> {
    let mut findings = versions(cluster, diagnostics);
    findings.extend(states(cluster));
    findings.push(file_limits(cluster, diagnostics));
    findings
}

/// A host that was restored from disk has no version or limits until it connects.
fn connected(cluster: &Cluster) -> impl Iterator<Item = &Host> {
    cluster
        .hosts
        .iter()
        .filter(|host| host.state != HostState::Down)
}

fn versions(cluster: &Cluster, diagnostics: &Diagnostics) -> Vec<Finding> {
    let release = cluster.version.as_str();
    let mut findings = Vec::new();
    for daemon in &diagnostics.refused {
        let detail = format!(
            "{} was refused {} s ago: it runs {} with protocol {}, \
             and the coordinator {release} with protocol {}",
            daemon.name, daemon.seconds_ago, daemon.version, daemon.protocol, diagnostics.protocol
        );
        let remedy = format!(
            "install {release} on {} and start its daemon again",
            daemon.name
        );
        findings.push(Finding::new(Level::Problem, "version", detail).remedy(remedy));
    }
    let mut users = BTreeMap::from([(VERSION, vec!["this command"])]);
    for host in connected(cluster) {
        users.entry(&host.version).or_default().push(&host.name);
    }
    users.remove(release);
    for (version, users) in users {
        let detail = format!(
            "the coordinator runs {release}, but {version} is on {}",
            names(users)
        );
        let remedy = "install the same release everywhere";
        findings.push(Finding::new(Level::Warning, "version", detail).remedy(remedy));
    }
    if findings.is_empty() {
        findings.push(Finding::new(
            Level::Ok,
            "version",
            format!("{release} everywhere"),
        ));
    }
    findings
}

fn states(cluster: &Cluster) -> Vec<Finding> {
    if cluster.hosts.is_empty() {
        let remedy = "start `convoy daemon --name NAME --coordinator HOST:PORT` on each; \
                      its log says why it cannot join";
        return vec![Finding::new(Level::Problem, "hosts", "no daemon has joined").remedy(remedy)];
    }
    let mut findings = Vec::new();
    for trouble in TROUBLES {
        let hosts: Vec<_> = cluster
            .hosts
            .iter()
            .filter(|host| host.state == trouble.state)
            .collect();
        if !hosts.is_empty() {
            let detail = format!("{}: {}", host_names(hosts), trouble.cause);
            findings.push(Finding::new(trouble.level, "hosts", detail).remedy(trouble.remedy));
        }
    }
    if findings.is_empty() {
        let detail = format!("{} up", cluster.hosts.len());
        findings.push(Finding::new(Level::Ok, "hosts", detail));
    }
    findings
}

fn file_limits(cluster: &Cluster, diagnostics: &Diagnostics) -> Finding {
    let needed = SPARE_FILES + FILES_PER_HOST * cluster.hosts.len() as u64;
    let daemons = connected(cluster).map(|host| (host.name.as_str(), host.file_limit));
    let mut least = u64::MAX;
    let mut short = Vec::new();
    for (server, limit) in daemons.chain([("the coordinator", diagnostics.file_limit)]) {
        least = least.min(limit);
        if limit < needed {
            short.push(server);
        }
    }
    if short.is_empty() {
        let detail = format!("every server may open at least {least}");
        return Finding::new(Level::Ok, "files", detail);
    }
    let short = names(short);
    let detail =
        format!("{short} may open as few as {least} files, and this cluster calls for {needed}");
    let remedy = "raise the hard limit: `ulimit -Hn`, LimitNOFILE= under systemd, \
                  or `--ulimit nofile=` in Docker";
    Finding::new(Level::Warning, "files", detail).remedy(remedy)
}
