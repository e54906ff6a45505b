//! The links of hosts and racks, as placement is told of them.

use std::collections::BTreeMap;

use convoy_placement::Node;
use convoy_scheduler::{Rate, Timestamp};

use super::JobId;
use crate::{
    Cluster,
    hosts::{Host, PortRates},
};

/// Placement counts links in MB/s, and divides by them.
const BYTES_PER_MEGABYTE: f64 = 1e6;
const SLOWEST_LINK: f64 = 1e-6;
/// Traffic of less than this share of a link is left out, so that a trickle changes no placement.
const TRICKLE: f64 = 0.05;

/// What the links carry at one moment, but for the streams of the job that is being placed.
pub(super) struct Network<'a> {
    cluster: &'a Cluster,
    own: Option<JobId>,
    now: Timestamp,
    by_rack: BTreeMap<&'a str, PortRates>,
}

impl<'a> Network<'a> {
    pub(super) fn measure(cluster: &'a Cluster, own: Option<JobId>, now: Timestamp) -> Self {
        let mut by_rack = BTreeMap::<&str, PortRates>::new();
        for host in cluster.hosts.listed() {
            if let Some(rack) = &host.rack {
                let across = cluster.carried(host.id, own, now).across_racks;
                let rates = by_rack.entry(rack).or_default();
                rates.uplink.0 += across.uplink.0;
                rates.downlink.0 += across.downlink.0;
            }
        }
        Self {
            cluster,
            own,
            now,
            by_rack,
        }
    }

    /// Gives a host's node its links and their traffic.
    pub(super) fn describe(&self, host: &Host, node: &mut Node) {
        let carried = self.cluster.carried(host.id, self.own, self.now).all;
        node.link = Some(link(host.usable));
        node.busy.sent = busy(carried.uplink, host.usable);
        node.busy.received = busy(carried.downlink, host.usable);

        let carried = host.rack.as_deref().and_then(|rack| self.by_rack.get(rack));
        if let Some((uplink, carried)) = self.cluster.hosts.uplink_of(host.id).zip(carried) {
            node.rack_uplink = Some(link(uplink.usable));
            node.busy.rack_sent = busy(carried.uplink, uplink.usable);
            node.busy.rack_received = busy(carried.downlink, uplink.usable);
        }
    }
}

fn link(usable: Rate) -> f64 {
    (usable.0 / BYTES_PER_MEGABYTE).max(SLOWEST_LINK)
}

fn busy(carried: Rate, usable: Rate) -> f64 {
    if carried.0 < TRICKLE * usable.0 {
        return 0.0;
    }
    carried.0.min(usable.0) / BYTES_PER_MEGABYTE
}
