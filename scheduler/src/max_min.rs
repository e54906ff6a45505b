//! Exact max-min rates by progressive filling.

use std::{cmp::Reverse, collections::BinaryHeap};

use crate::fabric::{Path, Port};

#[derive(Debug, Clone, Copy, Default)]
struct PortState {
    room: f64,
    /// Flows whose rate is not settled yet.
    rising: u32,
    /// While peers are being listed, the next free place; afterwards, the end of this port's list.
    end: u32,
}

/// Scratch space for one filling after another. A filling costs nothing for ports that it does not touch.
#[derive(Debug, Default)]
pub(crate) struct MaxMin {
    states: Vec<PortState>,
    levels: Vec<f64>,
    /// Each port in use, and where its list of peers starts.
    ports: Vec<(Port, u32)>,
    /// For each port in turn, the other port of each of its flows.
    peers: Vec<Port>,
    tightest: BinaryHeap<Reverse<(u64, u32)>>,
}

impl MaxMin {
    pub(crate) fn cover(&mut self, ports: usize) {
        self.states.resize(ports, PortState::default());
        self.levels.resize(ports, 0.0);
    }

    /// Raises all flows together within `share` of what is free, and takes what they use out of `free`.
    pub(crate) fn solve(&mut self, paths: &[Path], share: f64, free: &mut [f64]) {
        self.list_peers(paths);
        for (place, &(port, _)) in self.ports.iter().enumerate() {
            let state = &mut self.states[port as usize];
            state.room = free[port as usize] * share;
            free[port as usize] -= state.room;
            self.tightest.push(Reverse((
                (state.room / f64::from(state.rising)).to_bits(),
                place as u32,
            )));
        }
        // A port's level only rises as its peers settle, so a stale key is a lower bound.
        while let Some(Reverse((key, place))) = self.tightest.pop() {
            let (port, start) = self.ports[place as usize];
            let PortState { room, rising, end } = self.states[port as usize];
            let room = if room > 0.0 { room } else { 0.0 };
            if rising == 0 {
                free[port as usize] += room;
                self.levels[port as usize] = f64::INFINITY;
                continue;
            }
            let level = room / f64::from(rising);
            if level > f64::from_bits(key) * (1.0 + 1e-12) {
                self.tightest.push(Reverse((level.to_bits(), place)));
                continue;
            }
            self.levels[port as usize] = level;
            // Settled peers are updated too: nobody reads them again, and it saves a branch.
            for &peer in &self.peers[start as usize..end as usize] {
                let peer = &mut self.states[peer as usize];
                peer.room -= level;
                peer.rising -= 1;
            }
        }
        for &(port, _) in &self.ports {
            self.states[port as usize].rising = 0;
        }
    }

    fn list_peers(&mut self, paths: &[Path]) {
        self.ports.clear();
        let states = self.states.as_mut_slice();
        for path in paths {
            for port in [path.up, path.down] {
                let state = &mut states[port as usize];
                if state.rising == 0 {
                    self.ports.push((port, 0));
                }
                state.rising += 1;
            }
        }
        let mut next = 0;
        for (port, start) in &mut self.ports {
            let state = &mut states[*port as usize];
            (*start, state.end) = (next, next);
            next += state.rising;
        }
        if self.peers.len() < next as usize {
            self.peers.resize(next as usize, 0);
        }
        let peers = self.peers.as_mut_slice();
        for path in paths {
            for (port, peer) in [(path.up, path.down), (path.down, path.up)] {
                let state = &mut states[port as usize];
                peers[state.end as usize] = peer;
                state.end += 1;
            }
        }
    }

    /// The rate that the last filling gave to one of its flows.
    pub(crate) fn rate(&self, path: Path) -> f64 {
        let (up, down) = (
            self.levels[path.up as usize],
            self.levels[path.down as usize],
        );
        if up < down { up } else { down }
    }

    /// The ports that the last filling touched.
    pub(crate) fn ports(&self) -> impl Iterator<Item = Port> {
        self.ports.iter().map(|&(port, _)| port)
    }
}
