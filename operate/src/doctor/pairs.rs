//! Whether each host can send to each other.

use std::{collections::BTreeSet, time::Duration};

use convoy_client::{Client, Error, Flow, Host, Status, Submission};
use futures_util::future::try_join_all;

use super::{
    finding::{Finding, Level, host_names},
    trial::trial,
};

/// Up to 64 hosts, every pair is tried. Beyond that, each host is tried with fewer peers.
const MAX_PAIRS: usize = 4096;
/// With fewer peers than this, a host's failure could not be told from its peer's.
const MIN_PEERS: usize = 2;
/// The most test coflows, which take places in the history. Each tells why one of its flows failed.
const MAX_COFLOWS: usize = 64;
/// One packet.
const PROBE_BYTES: u64 = 1000;
/// The most hosts that get a finding of their own.
const MAX_FINDINGS: usize = 10;
/// How much a failed pair counts against each end. A closed port or a wrong address is the
/// receiver's.
const SENDER_BLAME: usize = 2;
const RECEIVER_BLAME: usize = 3;

/// Two positions in the list of hosts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Pair {
    from: usize,
    to: usize,
}

struct Failure {
    pair: Pair,
    cause: Option<String>,
}

/// Reports on the pairs, and returns hosts without which no pair failed.
pub(super) async fn check<'a>(
    client: &Client,
    hosts: &[&'a Host],
    timeout: Duration,
    report: &mut impl FnMut(Finding),
) -> Result<BTreeSet<&'a str>, Error> {
    let pairs = sample(hosts.len());
    let pairs_per_host = pairs.len() / hosts.len();
    let groups = pairs.chunks(pairs_per_host * hosts.len().div_ceil(MAX_COFLOWS));
    // Shared coflows outlive a flow's failure, but those of one name would be merged.
    let run = getrandom::u32().unwrap_or_default();
    let probes = groups.enumerate().map(|(group, pairs)| {
        let name = format!("doctor: reach {run:08x}-{group}");
        probe(client, hosts, pairs, name, timeout)
    });
    let mut failures: Vec<_> = try_join_all(probes).await?.into_iter().flatten().collect();
    if failures.is_empty() {
        report(all_reachable(hosts.len(), pairs.len()));
    }
    failures.sort_by_key(|failure| failure.pair);
    Ok(report_failures(hosts, failures, report))
}

/// The pairs to try, by receiver.
fn sample(hosts: usize) -> Vec<Pair> {
    let offsets = offsets(hosts);
    let mut pairs = Vec::new();
    for to in 0..hosts {
        for offset in &offsets {
            let from = (to + offset) % hosts;
            pairs.push(Pair { from, to });
        }
    }
    pairs
}

/// How far along the list of hosts each host's senders are.
fn offsets(hosts: usize) -> Vec<usize> {
    let others = hosts - 1;
    let peers = (MAX_PAIRS / hosts).max(MIN_PEERS).min(others);
    (0..peers).map(|peer| 1 + peer * others / peers).collect()
}

/// Tries `pairs` in one coflow.
async fn probe(
    client: &Client,
    hosts: &[&Host],
    pairs: &[Pair],
    name: String,
    timeout: Duration,
) -> Result<Vec<Failure>, Error> {
    let flow =
        |pair: &Pair| Flow::generated(&hosts[pair.from].name, &hosts[pair.to].name, PROBE_BYTES);
    let submission = Submission::new(pairs.iter().map(flow)).shared().name(name);
    let result = trial(client, submission, timeout).await?;
    if result.status == Status::Completed {
        return Ok(Vec::new());
    }
    let reason = result.reason.unwrap_or_default();
    let mut failures = Vec::new();
    for (&pair, flow) in pairs.iter().zip(client.flows(result.id).await?) {
        let cause = match flow.status {
            Status::Completed => continue,
            Status::Cancelled => Some(format!("no answer within {timeout:?}")),
            _ => cause(&reason, &flow.source, &flow.destination),
        };
        failures.push(Failure { pair, cause });
    }
    Ok(failures)
}

/// What the network said, out of a coflow's reason, if that is about this pair.
fn cause(reason: &str, from: &str, to: &str) -> Option<String> {
    let (_, cause) = reason.split_once(&format!(" from {from} to {to}: "))?;
    let bracketed = cause
        .split_once(" (")
        .and_then(|(_, rest)| rest.rsplit_once("); "));
    Some(bracketed.map_or(cause, |(inner, _)| inner).to_owned())
}

fn all_reachable(hosts: usize, tried: usize) -> Finding {
    let all = hosts * (hosts - 1);
    let detail = if tried == all {
        format!("all {all} pairs of hosts can send to each other")
    } else {
        format!(
            "a sample of {tried} of the {all} pairs can send to each other; \
             choose others with --host"
        )
    };
    Finding::new(Level::Ok, "reach", detail)
}

/// The host with the most failures is the likeliest cause, so it is named first and its pairs are
/// set aside. Returns the hosts that were blamed.
fn report_failures<'a>(
    hosts: &[&'a Host],
    mut failures: Vec<Failure>,
    report: &mut impl FnMut(Finding),
) -> BTreeSet<&'a str> {
    let mut blamed = BTreeSet::new();
    while blamed.len() < MAX_FINDINGS
        && let Some(host) = most_blamed(hosts.len(), &failures)
    {
        let involves_host =
            |failure: &mut Failure| failure.pair.from == host || failure.pair.to == host;
        let own: Vec<_> = failures.extract_if(.., involves_host).collect();
        report(finding(hosts, host, &own));
        blamed.insert(hosts[host].name.as_str());
    }
    if !failures.is_empty() {
        let detail = format!("{} more pairs failed", failures.len());
        let remedy = "fix those above, and run doctor again";
        report(Finding::new(Level::Problem, "reach", detail).remedy(remedy));
    }
    for failure in failures {
        blamed.insert(&hosts[failure.pair.to].name);
    }
    blamed
}

fn most_blamed(hosts: usize, failures: &[Failure]) -> Option<usize> {
    if failures.is_empty() {
        return None;
    }
    let mut blame = vec![0; hosts];
    for failure in failures {
        blame[failure.pair.from] += SENDER_BLAME;
        blame[failure.pair.to] += RECEIVER_BLAME;
    }
    (0..hosts).max_by_key(|&host| blame[host])
}

fn finding(hosts: &[&Host], host: usize, failures: &[Failure]) -> Finding {
    let Host { name, address, .. } = hosts[host];
    let mut senders = Vec::new();
    let mut receivers = Vec::new();
    for Failure { pair, .. } in failures {
        if pair.to == host {
            senders.push(hosts[pair.from]);
        } else {
            receivers.push(hosts[pair.to]);
        }
    }
    let mut detail;
    let remedy;
    if senders.is_empty() {
        detail = format!("{name} cannot reach {}", host_names(receivers));
        remedy = format!("check {name}'s routes and firewall, and --advertise on the others");
    } else {
        detail = format!("{} cannot reach {name} at {address}", host_names(senders));
        if !receivers.is_empty() {
            detail += &format!(", nor can it reach {}", host_names(receivers));
        }
        remedy = format!(
            "open that port and check the routes, \
             or give {name}'s daemon --advertise with an address that its peers can reach"
        );
    }
    if let Some(cause) = failures.iter().find_map(|failure| failure.cause.as_ref()) {
        detail += &format!(": {cause}");
    }
    Finding::new(Level::Problem, "reach", detail).remedy(remedy)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_clusters_try_every_pair_and_large_ones_a_bounded_sample() {
        for (hosts, peers) in [(2, 1), (5, 4), (64, 63), (65, 63), (1000, 4), (10_000, 2)] {
            let distinct: BTreeSet<usize> = offsets(hosts).into_iter().collect();
            assert_eq!(distinct.len(), peers, "{hosts} hosts");
            assert!(
                distinct.iter().all(|offset| (1..hosts).contains(offset)),
                "{hosts} hosts"
            );
        }
    }
}
