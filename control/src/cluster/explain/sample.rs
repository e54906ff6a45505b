//! Finds every coflow's bottleneck under the grants in force, in one pass over the flows.
//!
//! A coflow's bottleneck is the port where its unsent bytes would take longest, given what other
//! coflows leave free. Where a size is unknown, each of the coflow's flows counts the same.

use std::ops::Range;

use convoy_scheduler::{Owner, PortId, Topology};

use super::{Port, RACK};
use crate::{
    CoflowId,
    cluster::{coflow::Coflow, flow::Flow},
    hosts::Registry,
};

/// How many of a port's largest holders a sample names.
const HOLDERS: usize = 4;
/// A port counts as having this share free, so that full ports are told apart by what waits there.
const LEAST_FREE: f64 = 1e-3;
/// Less unscheduled traffic than this share of a port explains nothing.
const NOTABLE_UNSCHEDULED: f64 = 0.05;

/// One coflow at one moment. Shares are of a port's usable rate.
#[derive(Clone)]
pub(super) struct Sample {
    /// Nothing if none of its flows could use more of a port.
    pub(super) bottleneck: Option<Shares>,
    /// Its port with the largest share of unscheduled traffic, if any has some.
    pub(super) shared: Option<(Port, f64)>,
}

/// How a port is shared out.
#[derive(Clone)]
pub(super) struct Shares {
    pub(super) port: Port,
    pub(super) own_share: f64,
    pub(super) others_share: f64,
    pub(super) holders: Vec<(CoflowId, f64)>,
}

/// One coflow's use of one port.
#[derive(Clone, Copy)]
struct PortUse {
    port: PortId,
    rate: f64,
    /// Bytes that could use more of the port, or else the number of such flows.
    waiting: f64,
}

/// All coflows' use of one port.
#[derive(Clone, Copy, Default)]
struct PortTotal {
    rate: f64,
    largest: [(CoflowId, f64); HOLDERS],
    /// Where the port was last listed among the uses.
    last_use: Option<usize>,
}

struct Tally<'a> {
    hosts: &'a Registry,
    topology: Topology,
    /// By [`PortId::index`].
    totals: Vec<PortTotal>,
    /// Those of each coflow in turn.
    uses: Vec<PortUse>,
}

pub(super) fn of_each(coflows: &[&Coflow], hosts: &Registry) -> Vec<Sample> {
    let topology = hosts.topology();
    let mut tally = Tally {
        hosts,
        totals: vec![PortTotal::default(); topology.port_count()],
        topology,
        uses: Vec::new(),
    };
    let mut spans = Vec::with_capacity(coflows.len());
    for coflow in coflows {
        spans.push(tally.add(coflow));
    }
    let coflows = coflows.iter().zip(spans);
    coflows
        .map(|(coflow, span)| Sample {
            bottleneck: tally.bottleneck(coflow.header.id, span.clone()),
            shared: tally.most_shared(span),
        })
        .collect()
}

impl Tally<'_> {
    /// Lists a coflow's use of each of its ports, and says where among the uses it is.
    fn add(&mut self, coflow: &Coflow) -> Range<usize> {
        let flows = || {
            coflow
                .running_flows()
                .map(|(_, flow)| flow)
                .filter(|flow| flow.uses_ports())
        };
        let first = self.uses.len();
        let all_sized = flows().all(|flow| flow.size.is_some());
        for flow in flows() {
            let waiting = match flow.size {
                _ if !self.could_use_more(flow) => 0.0,
                Some(size) if all_sized => (size - flow.sent).0 as f64,
                _ => 1.0,
            };
            for port in self.topology.ports(flow.route) {
                let port_use = self.use_of(port, first);
                port_use.rate += flow.rate().0;
                port_use.waiting += waiting;
            }
        }
        for port_use in &self.uses[first..] {
            self.totals[port_use.port.index()].add(coflow.header.id, port_use.rate);
        }
        first..self.uses.len()
    }

    fn could_use_more(&self, flow: &Flow) -> bool {
        flow.demand.is_none() && flow.can_move(|host| self.hosts[host].is_responsive())
    }

    /// The use of `port` by the coflow whose uses start at `first`.
    fn use_of(&mut self, port: PortId, first: usize) -> &mut PortUse {
        let total = &mut self.totals[port.index()];
        if let Some(at) = total.last_use.filter(|&at| at >= first) {
            return &mut self.uses[at];
        }
        total.last_use = Some(self.uses.len());
        self.uses.push_mut(PortUse {
            port,
            rate: 0.0,
            waiting: 0.0,
        })
    }

    fn bottleneck(&self, id: CoflowId, uses: Range<usize>) -> Option<Shares> {
        let waited_for = self.uses[uses]
            .iter()
            .filter(|port_use| port_use.waiting > 0.0);
        let worst =
            waited_for.max_by(|a, b| self.time_needed(a).total_cmp(&self.time_needed(b)))?;
        let usable = self.usable(worst);
        let largest = self.totals[worst.port.index()].largest.into_iter();
        let holders = largest.filter(|&(holder, rate)| rate > 0.0 && holder != id);
        Some(Shares {
            port: self.port(worst),
            own_share: worst.rate / usable,
            others_share: self.others_share(worst),
            holders: holders
                .map(|(holder, rate)| (holder, rate / usable))
                .collect(),
        })
    }

    fn most_shared(&self, uses: Range<usize>) -> Option<(Port, f64)> {
        let shares = self.uses[uses]
            .iter()
            .map(|port_use| (port_use, self.unscheduled_share(port_use)));
        let (most, share) = shares.max_by(|(_, a), (_, b)| a.total_cmp(b))?;
        (share >= NOTABLE_UNSCHEDULED).then(|| (self.port(most), share))
    }

    fn port(&self, port_use: &PortUse) -> Port {
        let host = match self.topology.owner(port_use.port) {
            Owner::Host(host) => self.hosts[host].name.clone(),
            Owner::Rack(rack) => format!("{RACK}{}", self.hosts.uplinks.keys()[rack]).into(),
        };
        Port {
            host,
            uplink: port_use.port.is_uplink(),
        }
    }

    /// Only hosts measure that traffic.
    fn unscheduled_share(&self, port_use: &PortUse) -> f64 {
        let Owner::Host(host) = self.topology.owner(port_use.port) else {
            return 0.0;
        };
        self.hosts[host].unscheduled().of(port_use.port).0 / self.usable(port_use)
    }

    fn usable(&self, port_use: &PortUse) -> f64 {
        match self.topology.owner(port_use.port) {
            Owner::Host(host) => self.hosts[host].usable.0,
            Owner::Rack(rack) => self.hosts.uplinks[rack].usable.0,
        }
    }

    fn others_share(&self, port_use: &PortUse) -> f64 {
        let total = self.totals[port_use.port.index()].rate;
        (total - port_use.rate).max(0.0) / self.usable(port_use)
    }

    fn time_needed(&self, port_use: &PortUse) -> f64 {
        let taken = self.others_share(port_use) + self.unscheduled_share(port_use);
        let free_share = (1.0 - taken).max(LEAST_FREE);
        port_use.waiting / (self.usable(port_use) * free_share)
    }
}

impl PortTotal {
    fn add(&mut self, coflow: CoflowId, rate: f64) {
        self.rate += rate;
        if let Some(place) = self.largest.iter().position(|&(_, held)| held < rate) {
            self.largest[place..].rotate_right(1);
            self.largest[place] = (coflow, rate);
        }
    }
}
