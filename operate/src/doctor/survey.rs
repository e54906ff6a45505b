//! The checks that need no traffic.

use std::collections::BTreeMap;

use convoy_client::{Cluster, HostState};
use convoy_proto::v1::Diagnostics;

use super::{Finding, Level, names};

const VERSION: &str = env!("CARGO_PKG_VERSION");
/// Open files that a server should be allowed beyond its connections to other hosts.
const SPARE_FILES: u64 = 2048;
/// A sync interval this many times the configured one is more than a passing delay.
const STRETCHED: f64 = 2.0;

pub(super) fn versions(cluster: &Cluster, diagnostics: &Diagnostics) -> Vec<Finding> {
    let release = &cluster.version;
    let refused = diagnostics.refused.iter().map(|daemon| {
        let detail = format!(
            "{} was refused {} s ago: it runs {} with protocol {}, and the coordinator {release} with protocol {}",
            daemon.name, daemon.seconds_ago, daemon.version, daemon.protocol, diagnostics.protocol
        );
        Finding::new(Level::Problem, "version", detail)
            .remedy(format!("install {release} on {} and start its daemon again", daemon.name))
    });
    let mut users = BTreeMap::from([(VERSION, vec!["this command"])]);
    // A host restored from disk has no version until it connects.
    for host in cluster
        .hosts
        .iter()
        .filter(|host| host.state != HostState::Down)
    {
        users.entry(&host.version).or_default().push(&host.name);
    }
    let others = users
        .into_iter()
        .filter(|(version, _)| version != release)
        .map(|(version, users)| {
            let users = names(users);
            Finding::new(
                Level::Warning,
                "version",
                format!("the coordinator runs {release}, but {version} is on {users}"),
            )
            .remedy("install the same release everywhere")
        });
    or_else(
        refused.chain(others),
        Finding::new(Level::Ok, "version", format!("{release} everywhere")),
    )
}

pub(super) fn states(cluster: &Cluster) -> Vec<Finding> {
    if cluster.hosts.is_empty() {
        let remedy = "start `convoy daemon --name NAME --coordinator HOST:PORT` on each; its log says why it cannot join";
        return vec![Finding::new(Level::Problem, "hosts", "no daemon has joined").remedy(remedy)];
    }
    let troubles = [
        (
            HostState::Down,
            Level::Problem,
            "not connected to the coordinator",
            "check that the daemon runs and can reach the coordinator; its log says why not",
        ),
        (
            HostState::Silent,
            Level::Problem,
            "connected, but not reporting",
            "check the path to the coordinator, and that the daemon is not stopped or short of CPU",
        ),
        (
            HostState::Draining,
            Level::Warning,
            "shutting down",
            "start the daemon again once it has stopped",
        ),
    ];
    let findings = troubles
        .into_iter()
        .filter_map(|(state, level, cause, remedy)| {
            let mut hosts = cluster
                .hosts
                .iter()
                .filter(|host| host.state == state)
                .map(|host| &*host.name)
                .peekable();
            hosts.peek()?;
            Some(Finding::new(level, "hosts", format!("{}: {cause}", names(hosts))).remedy(remedy))
        });
    or_else(
        findings,
        Finding::new(Level::Ok, "hosts", format!("{} up", cluster.hosts.len())),
    )
}

pub(super) fn file_limits(cluster: &Cluster, diagnostics: &Diagnostics) -> Finding {
    let needed = SPARE_FILES + 2 * cluster.hosts.len() as u64;
    let connected = cluster
        .hosts
        .iter()
        .filter(|host| host.state != HostState::Down);
    let limits = connected
        .map(|host| (&*host.name, host.file_limit))
        .chain([("the coordinator", diagnostics.file_limit)]);
    let least = limits
        .clone()
        .map(|(_, limit)| limit)
        .min()
        .unwrap_or_default();
    if least >= needed {
        return Finding::new(
            Level::Ok,
            "files",
            format!("every server may open at least {least}"),
        );
    }
    let short = names(
        limits
            .filter(|&(_, limit)| limit < needed)
            .map(|(name, _)| name),
    );
    Finding::new(
        Level::Warning,
        "files",
        format!("{short} may open as few as {least} files, and this cluster calls for {needed}"),
    )
    .remedy("raise the hard limit: `ulimit -Hn`, LimitNOFILE= under systemd, or `--ulimit nofile=` in Docker")
}

pub(super) fn sync(cluster: &Cluster) -> Vec<Finding> {
    let sync = cluster.sync_ms;
    let mut trips: Vec<(&str, f64)> = cluster
        .hosts
        .iter()
        .filter_map(|host| Some((&*host.name, host.round_trip_ms?)))
        .collect();
    trips.sort_by(|a, b| b.1.total_cmp(&a.1));
    let round_trip = match trips.first() {
        None => Finding::new(
            Level::Skipped,
            "sync",
            "no daemon has been idle long enough to time a round trip",
        ),
        Some((host, worst)) if *worst <= sync => Finding::new(
            Level::Ok,
            "sync",
            format!(
                "the longest round trip is {worst:.2} ms ({host}), within the {sync} ms interval"
            ),
        ),
        Some((_, worst)) => {
            let slow = names(trips.iter().filter(|trip| trip.1 > sync).map(|trip| trip.0));
            Finding::new(
                Level::Warning,
                "sync",
                format!(
                    "round trips from {slow} take up to {worst:.1} ms, longer than the {sync} ms interval"
                ),
            )
            .remedy("look for a busy CPU or a full link, or move the coordinator closer, or raise its --sync")
        }
    };
    let stretched = (cluster.interval_ms > STRETCHED * sync).then(|| {
        let detail = format!(
            "the coordinator cannot keep up, and has stretched its {sync} ms interval to {:.0} ms",
            cluster.interval_ms
        );
        Finding::new(Level::Warning, "sync", detail)
            .remedy("give it a core of its own, or raise its --sync")
    });
    [round_trip].into_iter().chain(stretched).collect()
}

fn or_else(troubles: impl Iterator<Item = Finding>, well: Finding) -> Vec<Finding> {
    Some(troubles.collect::<Vec<_>>())
        .filter(|troubles| !troubles.is_empty())
        .unwrap_or(vec![well])
}
