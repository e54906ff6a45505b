//! Sums of flows' weights, port by port.

use crate::{
    Topology,
    port::{Path, PortId},
};

/// The summed weight of some flows on one port.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Load {
    pub port: PortId,
    pub weight: f64,
}

/// Sums positive weights by port, at a cost that follows the flows and not the fabric.
#[derive(Debug, Default)]
pub(crate) struct Tally {
    sums: Vec<f64>,
    /// The ports whose sum is not zero.
    used: Vec<PortId>,
}

impl Tally {
    pub(crate) fn resize(&mut self, port_count: usize) {
        self.sums.resize(port_count, 0.0);
    }

    pub(crate) fn add(&mut self, port: PortId, weight: f64) {
        let sum = &mut self.sums[port.index()];
        if *sum == 0.0 {
            self.used.push(port);
        }
        *sum += weight;
    }

    pub(crate) fn add_flow(&mut self, path: Path, weight: f64, topology: &Topology) {
        topology.for_ports(path, |port| self.add(port, weight));
    }

    pub(crate) fn get(&self, port: PortId) -> f64 {
        self.sums[port.index()]
    }

    /// Yields the sums. The tally is empty once the iterator has been used up.
    pub(crate) fn drain(&mut self) -> impl Iterator<Item = Load> {
        let sums = &mut self.sums;
        self.used.drain(..).map(|port| {
            let weight = sums[port.index()];
            sums[port.index()] = 0.0;
            Load { port, weight }
        })
    }

    pub(crate) fn clear(&mut self) {
        for port in self.used.drain(..) {
            self.sums[port.index()] = 0.0;
        }
    }
}
