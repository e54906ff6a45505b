//! Exact max-min rates by progressive filling.
//!
//! All flows rise together until a port is full. The flows on that port then settle, at a rate
//! called the port's level, and the others rise on. So a flow's rate is the lowest level on its
//! path.

use std::{cmp::Reverse, collections::BinaryHeap, ops::Range};

use crate::{
    Topology,
    port::{Path, PortId},
};

/// Levels that differ by less than this share differ only by rounding.
const ROUNDING: f64 = 1e-12;

/// Scratch space for one filling after another. A filling costs nothing for ports that it does not
/// use.
#[derive(Debug, Default)]
pub(crate) struct MaxMin {
    /// By port.
    states: Vec<PortState>,
    /// By port. One that never fills has an infinite level.
    levels: Vec<f64>,
    used: Vec<UsedPort>,
    /// Without racks: for each used port in turn, the other port of each of its flows. With two
    /// ports to a path, that is all that settling a flow has to change.
    peers: Vec<PortId>,
    /// With racks: for each used port in turn, its flows.
    flows: Vec<u32>,
    /// With racks, by flow.
    is_settled: Vec<bool>,
    /// The ports that have no level yet, the next to fill on top.
    unsettled: BinaryHeap<Reverse<Candidate>>,
}

#[derive(Debug, Clone, Copy, Default)]
struct PortState {
    /// The capacity that is left for the rising flows.
    room: f64,
    /// How many of its flows have not settled. Zero between fillings.
    rising: u32,
    /// Where its peers or flows end in their list, as far as they have been listed.
    list_end: u32,
}

#[derive(Debug, Clone, Copy)]
struct UsedPort {
    port: PortId,
    /// Where its peers or flows start in their list.
    list_start: u32,
}

/// A port with the level at which it would fill, as last computed. That level only rises as the
/// port's peers settle, so a stale one is a lower bound.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Candidate {
    /// The bits of floats that are not negative sort as the floats do.
    level_bits: u64,
    /// An index into [`MaxMin::used`].
    used: u32,
}

impl MaxMin {
    pub(crate) fn resize(&mut self, port_count: usize) {
        self.states.resize(port_count, PortState::default());
        self.levels.resize(port_count, 0.0);
    }

    /// Raises all flows together within `share` of what is free, and takes what they use out of
    /// `free`.
    pub(crate) fn solve(
        &mut self,
        paths: &[Path],
        topology: &Topology,
        share: f64,
        free: &mut [f64],
    ) {
        self.count_flows(paths, topology);
        let length = self.lay_out_lists();
        self.reserve(share, free);
        if topology.is_flat() {
            self.list_peers(paths, length);
            self.settle(free, Self::settle_peers);
        } else {
            self.list_flows(paths, topology, length);
            self.settle(free, |this, list, level| {
                this.settle_flows(list, level, paths, topology);
            });
        }
        for used in &self.used {
            self.states[used.port.index()].rising = 0;
        }
    }

    /// The rate that the last filling gave to one of its flows.
    pub(crate) fn rate(&self, path: Path, topology: &Topology) -> f64 {
        topology.min_of(path, &self.levels)
    }

    /// The ports that the last filling used.
    pub(crate) fn ports(&self) -> impl Iterator<Item = PortId> {
        self.used.iter().map(|used| used.port)
    }

    fn count_flows(&mut self, paths: &[Path], topology: &Topology) {
        self.used.clear();
        let states = self.states.as_mut_slice();
        for &path in paths {
            topology.for_ports(path, |port| {
                let state = &mut states[port.index()];
                if state.rising == 0 {
                    self.used.push(UsedPort {
                        port,
                        list_start: 0,
                    });
                }
                state.rising += 1;
            });
        }
    }

    /// Gives each used port its place in a list, and returns that list's length.
    fn lay_out_lists(&mut self) -> usize {
        let mut total = 0;
        for used in &mut self.used {
            let state = &mut self.states[used.port.index()];
            used.list_start = total;
            state.list_end = total;
            total += state.rising;
        }
        total as usize
    }

    fn list_peers(&mut self, paths: &[Path], length: usize) {
        if self.peers.len() < length {
            self.peers.resize(length, PortId::default());
        }
        let states = self.states.as_mut_slice();
        let peers = self.peers.as_mut_slice();
        for path in paths {
            let [uplink, downlink] = path.ports();
            for (port, peer) in [(uplink, downlink), (downlink, uplink)] {
                let state = &mut states[port.index()];
                peers[state.list_end as usize] = peer;
                state.list_end += 1;
            }
        }
    }

    fn list_flows(&mut self, paths: &[Path], topology: &Topology, length: usize) {
        self.flows.resize(length, 0);
        self.is_settled.clear();
        self.is_settled.resize(paths.len(), false);
        for (flow, &path) in (0..).zip(paths) {
            topology.for_ports(path, |port| {
                let state = &mut self.states[port.index()];
                self.flows[state.list_end as usize] = flow;
                state.list_end += 1;
            });
        }
    }

    /// Moves `share` of each used port's free capacity into its room.
    fn reserve(&mut self, share: f64, free: &mut [f64]) {
        for (index, UsedPort { port, .. }) in self.used.iter().enumerate() {
            let state = &mut self.states[port.index()];
            state.room = free[port.index()] * share;
            free[port.index()] -= state.room;
            let level = state.room / f64::from(state.rising);
            self.unsettled.push(Reverse(Candidate {
                level_bits: level.to_bits(),
                used: index as u32,
            }));
        }
    }

    /// Finds every used port's level, lowest first. Room that no flow can use goes back to `free`.
    /// `settle_list` takes a level from the other ports of the flows in a part of the list.
    fn settle(&mut self, free: &mut [f64], settle_list: impl Fn(&mut Self, Range<usize>, f64)) {
        while let Some(Reverse(mut candidate)) = self.unsettled.pop() {
            let UsedPort { port, list_start } = self.used[candidate.used as usize];
            let state = self.states[port.index()];
            let room = if state.room > 0.0 { state.room } else { 0.0 };
            if state.rising == 0 {
                free[port.index()] += room;
                self.levels[port.index()] = f64::INFINITY;
                continue;
            }
            let level = room / f64::from(state.rising);
            let is_stale = level > f64::from_bits(candidate.level_bits) * (1.0 + ROUNDING);
            if is_stale {
                candidate.level_bits = level.to_bits();
                self.unsettled.push(Reverse(candidate));
                continue;
            }
            self.levels[port.index()] = level;
            settle_list(self, list_start as usize..state.list_end as usize, level);
        }
    }

    fn settle_peers(&mut self, list: Range<usize>, level: f64) {
        // Settled peers are updated too: nobody reads them again, and it saves a branch.
        for peer in &self.peers[list] {
            self.states[peer.index()].settle_one(level);
        }
    }

    fn settle_flows(
        &mut self,
        list: Range<usize>,
        level: f64,
        paths: &[Path],
        topology: &Topology,
    ) {
        for &flow in &self.flows[list] {
            let was_settled = std::mem::replace(&mut self.is_settled[flow as usize], true);
            if !was_settled {
                let settle = |port: PortId| self.states[port.index()].settle_one(level);
                topology.for_ports(paths[flow as usize], settle);
            }
        }
    }
}

impl PortState {
    fn settle_one(&mut self, level: f64) {
        self.room -= level;
        self.rising -= 1;
    }
}
