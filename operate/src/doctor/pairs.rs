//! Whether each host can send to each other.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use convoy_client::{Client, Error, Flow, Host, Status, Submission};
use futures_util::future::try_join_all;

use super::{Finding, Level, names, trial};

/// Up to 64 hosts, every pair is tried. Beyond that, each host is tried with fewer peers, and at least two.
const PAIRS: usize = 4096;
/// The most test coflows, which take places in the history. Each tells why one of its flows failed.
const COFLOWS: usize = 64;
const PROBE_BYTES: u64 = 1000;
/// The most findings of this check.
const SHOWN: usize = 10;

/// How far along the list of hosts each host's senders are.
fn offsets(hosts: usize) -> Vec<usize> {
    let peers = (PAIRS / hosts).max(2).min(hosts - 1);
    (0..peers)
        .map(|peer| 1 + peer * (hosts - 1) / peers)
        .collect()
}

/// Reports on the pairs, and returns hosts without which no pair failed.
pub(super) async fn check<'a>(
    client: &Client,
    hosts: &[&'a Host],
    timeout: Duration,
    report: &mut impl FnMut(Finding),
) -> Result<BTreeSet<&'a str>, Error> {
    let (count, offsets) = (hosts.len(), offsets(hosts.len()));
    let pairs: Vec<(usize, usize)> = (0..count)
        .flat_map(|to| {
            offsets
                .iter()
                .map(move |offset| ((to + offset) % count, to))
        })
        .collect();
    // Shared coflows outlive a flow's failure, but those of one name would be merged.
    let run = getrandom::u32().unwrap_or_default();
    let groups = pairs
        .chunks(offsets.len() * count.div_ceil(COFLOWS))
        .enumerate()
        .map(|(group, pairs)| async move {
            let flows = pairs.iter().map(|&(from, to)| {
                Flow::generated(&hosts[from].name, &hosts[to].name, PROBE_BYTES)
            });
            let submission = Submission::new(flows)
                .shared()
                .name(format!("doctor: reach {run:08x}-{group}"));
            let result = trial(client, submission, timeout).await?;
            let flows = if result.status == Status::Completed {
                Vec::new()
            } else {
                client.flows(result.id).await?
            };
            let failed = pairs
                .iter()
                .zip(flows)
                .filter(|(_, flow)| flow.status != Status::Completed);
            let cause = |flow: &convoy_client::FlowState| match flow.status {
                Status::Cancelled => Some(format!("no answer within {timeout:?}")),
                _ => cause(result.reason.as_deref()?, &flow.source, &flow.destination),
            };
            Ok::<_, Error>(
                failed
                    .map(|(&pair, flow)| (pair, cause(&flow)))
                    .collect::<Vec<_>>(),
            )
        });
    let mut failed: BTreeMap<_, _> = try_join_all(groups).await?.into_iter().flatten().collect();
    if failed.is_empty() {
        let detail = match count * (count - 1) {
            all if all == pairs.len() => format!("all {all} pairs of hosts can send to each other"),
            all => format!(
                "a sample of {} of the {all} pairs can send to each other; choose others with --host",
                pairs.len()
            ),
        };
        report(Finding::new(Level::Ok, "reach", detail));
    }

    // The host with the most failures is the likeliest cause, so it is named first and its pairs set aside.
    let mut cut = BTreeSet::new();
    for _ in 0..SHOWN {
        let mut blame = vec![0; count];
        failed
            .keys()
            .for_each(|&(from, to)| (blame[from], blame[to]) = (blame[from] + 2, blame[to] + 3));
        let Some(worst) = (0..count)
            .max_by_key(|&host| blame[host])
            .filter(|&host| blame[host] > 0)
        else {
            break;
        };
        let own: Vec<_> = failed
            .extract_if(.., |&(from, to), _| from == worst || to == worst)
            .collect();
        report(finding(hosts, worst, &own));
        cut.insert(&*hosts[worst].name);
    }
    if !failed.is_empty() {
        report(
            Finding::new(
                Level::Problem,
                "reach",
                format!("{} more pairs failed", failed.len()),
            )
            .remedy("fix those above, and run doctor again"),
        );
        cut.extend(failed.keys().map(|&(_, to)| &*hosts[to].name));
    }
    Ok(cut)
}

/// What the network said, out of a coflow's reason, if that is about this pair.
fn cause(reason: &str, from: &str, to: &str) -> Option<String> {
    let (_, cause) = reason.split_once(&format!(" from {from} to {to}: "))?;
    let bracketed = cause
        .split_once(" (")
        .and_then(|(_, rest)| rest.rsplit_once("); "));
    Some(bracketed.map_or(cause, |(inner, _)| inner).to_owned())
}

fn finding(hosts: &[&Host], host: usize, failed: &[((usize, usize), Option<String>)]) -> Finding {
    let Host { name, address, .. } = hosts[host];
    let (inward, outward): (Vec<_>, Vec<_>) = failed
        .iter()
        .map(|&(pair, _)| pair)
        .partition(|&(_, to)| to == host);
    let senders = names(inward.iter().map(|&(from, _)| &*hosts[from].name));
    let receivers = names(outward.iter().map(|&(_, to)| &*hosts[to].name));
    let (detail, remedy) = if inward.is_empty() {
        (
            format!("{name} cannot reach {receivers}"),
            format!("check {name}'s routes and firewall, and --advertise on the others"),
        )
    } else {
        let also = if outward.is_empty() {
            String::new()
        } else {
            format!(", nor can it reach {receivers}")
        };
        (
            format!("{senders} cannot reach {name} at {address}{also}"),
            format!(
                "open that port and check the routes, or give {name}'s daemon --advertise with an address that its peers can reach"
            ),
        )
    };
    let cause = failed.iter().find_map(|(_, cause)| cause.as_deref());
    Finding::new(
        Level::Problem,
        "reach",
        cause.map_or(detail.clone(), |cause| format!("{detail}: {cause}")),
    )
    .remedy(remedy)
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
