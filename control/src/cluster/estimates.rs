//! When running coflows will end, if no others arrive.
//!
//! On each port, a coflow is done when its present rate has carried its bytes. It is done sooner if
//! the port has by then carried all that is moving there, and all that waits ahead of it.

use std::{collections::BTreeMap, time::Duration};

use convoy_scheduler::{PortId, Timestamp, Topology};

use super::{Cluster, coflow::Coflow};

/// Estimates are renewed this often, or less where that would take a notable part of the time.
const INTERVAL: Duration = Duration::from_millis(100);
const TIME_PER_FLOW: Duration = Duration::from_micros(5);

/// What a coflow has on one port.
#[derive(Default)]
struct Stake {
    bytes: f64,
    /// Bytes a second.
    rate: f64,
}

impl Cluster {
    pub(super) fn estimate_if_due(&mut self, now: Timestamp) {
        if now < self.next_estimate || self.running.is_empty() {
            return;
        }
        self.next_estimate = now + INTERVAL.max(TIME_PER_FLOW * self.running_flows as u32);
        let mut links = self.hosts.links();
        let mut backlogs = vec![0.0; links.topology().port_count()];
        let mut sized = Vec::new();
        for coflow in self.running.values_mut() {
            coflow.ends_in = None;
            let stakes = stakes(coflow, links.topology());
            let has_sizes = coflow.has_sizes();
            for (&port, stake) in stakes.iter().filter(|(_, stake)| stake.rate > 0.0) {
                if has_sizes {
                    backlogs[port.index()] += stake.bytes;
                } else {
                    // For all that is known, it will keep its rate for ever.
                    links[port].0 = (links[port].0 - stake.rate).max(0.0);
                }
            }
            if has_sizes && coflow.awaited.is_empty() && !coflow.has_ended() {
                sized.push((coflow, stakes));
            }
        }

        sized.sort_by_key(|(coflow, _)| coflow.rank);
        for (coflow, stakes) in sized {
            let ceilings = [
                coflow.terms.limit,
                self.tenants.share_of(&coflow.terms.owner).cap,
            ];
            let ceiling = ceilings
                .into_iter()
                .flatten()
                .fold(f64::INFINITY, |least, rate| least.min(rate.0));
            let mut seconds = 0.0_f64;
            for (port, stake) in stakes.into_iter().filter(|(_, stake)| stake.bytes > 0.0) {
                let backlog = &mut backlogs[port.index()];
                if stake.rate == 0.0 {
                    *backlog += stake.bytes;
                }
                let until_empty = (*backlog / links[port].0).max(stake.bytes / ceiling);
                seconds = seconds.max(until_empty.min(stake.bytes / stake.rate));
            }
            if coflow.promise.is_some() && now < coflow.due() {
                seconds = seconds.min((coflow.due() - now).as_secs_f64());
            }
            coflow.ends_in = Duration::try_from_secs_f64(seconds).ok();
        }
    }
}

fn stakes(coflow: &Coflow, topology: &Topology) -> BTreeMap<PortId, Stake> {
    let mut stakes = BTreeMap::<PortId, Stake>::new();
    for (_, flow) in coflow.running_flows().filter(|(_, flow)| flow.uses_ports()) {
        for port in topology.ports(flow.route) {
            let stake = stakes.entry(port).or_default();
            stake.bytes += flow.bytes_left().unwrap_or(0.0);
            stake.rate += flow.rate().0;
        }
    }
    stakes
}

impl Coflow {
    fn has_sizes(&self) -> bool {
        !self.is_open() && self.running_flows().all(|(_, flow)| flow.size.is_some())
    }
}
