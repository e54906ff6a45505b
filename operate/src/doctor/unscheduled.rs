//! Traffic that belongs to no coflow, which daemons that shape an interface measure.

use convoy_client::{Cluster, Host};
use convoy_scheduler::Rate;

use super::finding::{Finding, Level, host_names};

/// Less than this share of a port hardly slows coflows, or spoils a measurement.
const NOTABLE_SHARE: f64 = 0.05;

pub(super) fn is_notable(host: &Host) -> bool {
    let most = host
        .unscheduled_sending_mbit
        .max(host.unscheduled_receiving_mbit);
    most > NOTABLE_SHARE * host.usable_mbit
}

pub(super) fn check(cluster: &Cluster) -> Vec<Finding> {
    let shaping = || cluster.hosts.iter().filter(|host| host.shaped.is_some());
    let findings: Vec<Finding> = shaping().filter_map(judge).collect();
    if !findings.is_empty() || shaping().next().is_none() {
        return findings;
    }
    let detail = format!(
        "{}: little that belongs to no coflow",
        host_names(shaping())
    );
    vec![Finding::new(Level::Ok, "traffic", detail)]
}

fn judge(host: &Host) -> Option<Finding> {
    let name = &host.name;
    let detail = format!(
        "{name} sends {} and receives {} of unscheduled traffic, which belongs to no coflow and \
         leaves coflows less of its {}",
        Rate::mbit(host.unscheduled_sending_mbit),
        Rate::mbit(host.unscheduled_receiving_mbit),
        Rate::mbit(host.link_mbit),
    );
    let remedy = "if it is between the cluster's hosts, start its program with `convoy run \
                  --direct`, or give the sender's daemon a --shape-rule for it";
    is_notable(host).then(|| Finding::new(Level::Warning, "traffic", detail).remedy(remedy))
}
