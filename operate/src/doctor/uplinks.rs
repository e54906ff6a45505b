//! Each rack's measured uplink, against the one that it was given. Rates are Mbit/s.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use convoy_client::{Client, Cluster, Error, Host, Rack};
use convoy_scheduler::Rate;

use super::{
    finding::{Finding, Level},
    links::{is_busy, is_much_lower, line_rate, measure, payload_share},
    unscheduled,
};

const CHECK: &str = "uplink";
const MAX_RACKS: usize = 16;
/// The most hosts on each side of an uplink that try to fill it.
const MAX_SIDE: usize = 16;
/// Flows that share an uplink take longer to settle than one alone.
const SECONDS: f64 = 1.0;

/// What came of trying to fill an uplink. Rates are of payload.
struct Measured {
    out: f64,
    back: f64,
    /// The most that the other links on the way should have let through.
    ceiling: f64,
    payload_share: f64,
}

pub(super) async fn check(
    client: &Client,
    cluster: &Cluster,
    idle: &[&Host],
    timeout: Duration,
    report: &mut impl FnMut(Finding),
) -> Result<(), Error> {
    let skipped = |detail: String| Finding::new(Level::Skipped, CHECK, detail);
    let in_use = cluster
        .hosts
        .iter()
        .filter(|host| is_busy(host) || unscheduled::is_notable(host));
    let busy_racks: BTreeSet<&str> = in_use.filter_map(rack_of).collect();
    let is_quiet = |host: &&Host| rack_of(host).is_none_or(|rack| !busy_racks.contains(rack));
    let chosen: BTreeSet<&str> = idle.iter().filter_map(|host| rack_of(host)).collect();
    if chosen.len() > MAX_RACKS {
        let all = chosen.len();
        report(skipped(format!(
            "only {MAX_RACKS} of {all} racks are measured; choose others' hosts with --host"
        )));
    }
    let racks = cluster
        .racks
        .iter()
        .filter(|rack| chosen.contains(&*rack.name));
    for rack in racks.take(MAX_RACKS) {
        let quiet = idle.iter().copied().filter(is_quiet);
        let (inside, outside): (Vec<_>, Vec<_>) =
            quiet.partition(|host| rack_of(host) == Some(&rack.name));
        if inside.is_empty() || outside.is_empty() {
            report(skipped(format!(
                "rack {}: measuring takes an idle rack, and an idle host outside it",
                rack.name
            )));
            continue;
        }
        let pairs = pair_up(&inside, &spread(outside));
        let reversed: Vec<_> = pairs.iter().map(|&[from, to]| [to, from]).collect();
        let payload_share = payload_share(inside[0]);
        let measured = Measured {
            out: measure(client, &pairs, SECONDS, timeout).await?,
            back: measure(client, &reversed, SECONDS, timeout).await?,
            ceiling: ceiling(&pairs, &cluster.racks) * payload_share,
            payload_share,
        };
        let stated = rack.uplink.as_ref().map(|uplink| uplink.link_mbit);
        report(judge(&rack.name, stated, &measured));
    }
    Ok(())
}

fn rack_of(host: &Host) -> Option<&str> {
    host.rack.as_deref()
}

/// One host of each rack, then a second of each and so on, so that no other uplink is the limit.
fn spread(mut hosts: Vec<&Host>) -> Vec<&Host> {
    let mut counts = BTreeMap::<_, usize>::new();
    hosts.sort_by_cached_key(|&host| {
        let count = counts.entry(rack_of(host)).or_default();
        *count += 1;
        *count
    });
    hosts
}

/// The hosts of the smaller side are in several pairs.
fn pair_up<'a>(inside: &[&'a Host], outside: &[&'a Host]) -> Vec<[&'a Host; 2]> {
    let count = inside.len().max(outside.len()).min(MAX_SIDE);
    let pairs = inside.iter().cycle().zip(outside.iter().cycle());
    pairs.take(count).map(|(&from, &to)| [from, to]).collect()
}

/// The line rate that equal flows between the pairs could have together, but for the uplink of
/// their first hosts.
fn ceiling(pairs: &[[&Host; 2]], racks: &[Rack]) -> f64 {
    let mut each = f64::INFINITY;
    let mut limit = |link: f64, crosses: &dyn Fn(&[&Host; 2]) -> bool| {
        let flows = pairs.iter().filter(|pair| crosses(pair)).count();
        each = each.min(link / flows as f64);
    };
    for host in pairs.iter().flatten() {
        limit(host.link_mbit, &|pair| pair.contains(host));
    }
    for rack in racks {
        if let Some(uplink) = &rack.uplink {
            limit(uplink.link_mbit, &|[_, to]| rack_of(to) == Some(&rack.name));
        }
    }
    each * pairs.len() as f64
}

fn judge(name: &str, stated: Option<f64>, measured: &Measured) -> Finding {
    let line_rate = |payload, digits| line_rate(payload, measured.payload_share, digits);
    let setting = match stated {
        Some(link) => format!("is set to {}", Rate::mbit(link)),
        None => "has no uplink set".into(),
    };
    let seen = format!(
        "rack {name} {setting}, and measures {} out and {} in",
        line_rate(measured.out, 3),
        line_rate(measured.back, 3)
    );
    let finding = |level, cause: &str| Finding::new(level, CHECK, format!("{seen}{cause}"));

    let rate = measured.out.min(measured.back);
    let set_uplink = format!("run convoy rack set {name} --uplink {}", line_rate(rate, 2));
    let was_the_limit = is_much_lower(rate, measured.ceiling);
    match stated.map(|link| link * measured.payload_share) {
        Some(expected) if is_much_lower(expected, rate) => {
            let remedy = format!("unless that is meant, {set_uplink}");
            finding(Level::Warning, ", so Convoy leaves part of it unused").remedy(remedy)
        }
        Some(expected) if !is_much_lower(rate, expected) => finding(Level::Ok, ""),
        Some(_) if was_the_limit => {
            let cause = ", so Convoy hands out more than it or the links beyond it carry";
            finding(Level::Problem, cause).remedy(set_uplink)
        }
        None if was_the_limit => {
            let cause = ", which is less than its hosts can send";
            finding(Level::Warning, cause).remedy(set_uplink)
        }
        Some(_) => finding(Level::Skipped, ", but the other links tried are no faster"),
        None => finding(Level::Ok, ""),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_uplink_is_blamed_only_if_the_other_links_could_have_carried_more() {
        for (stated, actual, ceiling, level) in [
            (Some(200.0), 200.0, 800.0, Level::Ok),
            (Some(800.0), 200.0, 800.0, Level::Problem),
            (Some(800.0), 200.0, 200.0, Level::Skipped),
            (Some(100.0), 200.0, 800.0, Level::Warning),
            (None, 200.0, 800.0, Level::Warning),
            (None, 800.0, 800.0, Level::Ok),
        ] {
            let measured = Measured {
                out: 0.9 * ceiling,
                back: 0.9 * actual,
                ceiling: 0.9 * ceiling,
                payload_share: 0.9,
            };
            let finding = judge("a", stated, &measured);
            assert_eq!(finding.level, level, "{finding:?}");
            if let Some(remedy) = finding.remedy {
                assert!(remedy.ends_with("set a --uplink 200Mbit"), "{remedy}");
            }
        }
    }
}
