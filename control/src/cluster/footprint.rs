//! What a coflow has on each of its ports.
//!
//! A round that computes a coflow's rates sums this up from its flows, and reports then keep the
//! bytes up to date. So nothing else has to pass over the flows.

use convoy_scheduler::{Bytes, PortId, Rate, Topology};

use super::flow::Flow;

/// One coflow's running flows on one port.
#[derive(Clone, Copy, Default)]
pub(super) struct Stake {
    pub(super) port: PortId,
    /// A flow to its own host has a stake in its uplink, for a place in the order, and is not counted.
    pub(super) flows: u32,
    /// Bytes a second.
    pub(super) rate: f64,
    /// Of the flows whose sizes are known.
    pub(super) bytes_left: f64,
    /// The flows that could use more of the port, and the bytes left in them.
    pub(super) waiting_flows: u32,
    pub(super) waiting_bytes: f64,
    /// Some of the flows have a grant.
    pub(super) is_granted: bool,
    /// Some of those cross the ports of a rack.
    pub(super) leaves_rack: bool,
}

#[derive(Default)]
pub(super) struct Footprint {
    topology: Topology,
    /// In order of port.
    stakes: Vec<Stake>,
    /// The coflow's flows from this index on may have ports that it lacks.
    pub(super) flows_seen: usize,
    /// The grants of all flows together.
    pub(super) rate: Rate,
}

impl Footprint {
    pub(super) fn empty(flows_seen: usize) -> Self {
        Self {
            flows_seen,
            ..Self::default()
        }
    }

    pub(super) fn stakes(&self) -> &[Stake] {
        &self.stakes
    }

    pub(super) fn ports(&self) -> impl Iterator<Item = PortId> {
        self.stakes.iter().map(|stake| stake.port)
    }

    /// Takes a flow's grant out of the total. Its stakes wait for the next round.
    pub(super) fn count_ended(&mut self, flow: &Flow) {
        let grant = flow.grant.unwrap_or_default();
        self.rate = Rate((self.rate.0 - grant.0).max(0.0));
    }

    /// Notes that a flow which uses ports has sent `more`.
    pub(super) fn count_sent(&mut self, flow: &Flow, more: Bytes) {
        if flow.size.is_none() {
            return;
        }
        let more = more.0 as f64;
        self.topology.visit_ports(flow.route, |port| {
            let Ok(at) = self.stakes.binary_search_by_key(&port, |stake| stake.port) else {
                return;
            };
            let stake = &mut self.stakes[at];
            stake.bytes_left = (stake.bytes_left - more).max(0.0);
            if flow.demand.is_none() {
                stake.waiting_bytes = (stake.waiting_bytes - more).max(0.0);
            }
        });
    }
}

/// Sums up one footprint after another, at a cost that follows the flows and not the cluster.
#[derive(Default)]
pub(super) struct FootprintBuilder {
    footprint: Footprint,
    /// By port, where its stake is in the footprint.
    places: Vec<Option<u32>>,
}

impl FootprintBuilder {
    pub(super) fn begin(&mut self, topology: &Topology, flows_seen: usize) {
        self.places.resize(topology.port_count(), None);
        self.footprint = Footprint::empty(flows_seen);
        self.footprint.topology = topology.clone();
    }

    /// Adds a running flow that has been given its grant, if it is to have one.
    pub(super) fn add(&mut self, flow: &Flow, can_move: bool) {
        let Footprint {
            topology,
            stakes,
            rate: total_rate,
            ..
        } = &mut self.footprint;
        let uplink = stake_in(PortId::uplink(flow.route.source), stakes, &mut self.places);
        if flow.grant.is_some() {
            uplink.is_granted = true;
            uplink.leaves_rack |= topology.leaves_rack(flow.route);
        }
        if !flow.uses_ports() {
            return;
        }
        let rate = flow.rate().0;
        let bytes_left = flow.bytes_left().unwrap_or(0.0);
        let is_waiting = can_move && flow.demand.is_none();
        total_rate.0 += rate;
        topology.visit_ports(flow.route, |port| {
            let stake = stake_in(port, stakes, &mut self.places);
            stake.flows += 1;
            stake.rate += rate;
            stake.bytes_left += bytes_left;
            if is_waiting {
                stake.waiting_flows += 1;
                stake.waiting_bytes += bytes_left;
            }
        });
    }

    pub(super) fn finish(&mut self) -> Footprint {
        let mut footprint = std::mem::take(&mut self.footprint);
        for port in footprint.ports() {
            self.places[port.index()] = None;
        }
        footprint.stakes.sort_unstable_by_key(|stake| stake.port);
        footprint
    }
}

/// The port's stake, which is added if it is not there.
#[inline(always)]
fn stake_in<'a>(
    port: PortId,
    stakes: &'a mut Vec<Stake>,
    places: &mut [Option<u32>],
) -> &'a mut Stake {
    if let Some(at) = places[port.index()] {
        return &mut stakes[at as usize];
    }
    places[port.index()] = Some(stakes.len() as u32);
    stakes.push_mut(Stake {
        port,
        ..Stake::default()
    })
}
