//! The capacity of every port, of hosts and of racks.

use std::ops::{Index, IndexMut, Range};

use crate::{Fabric, HostId, Owner, PortId, Rate, Topology};

/// Bytes per second. A port outside these bounds has no capacity, so that a load divided by a
/// capacity is always finite.
const USABLE_CAPACITY: Range<f64> = 1e-6..1e30;

/// A [`Fabric`] that may have racks. Indexing it by a port gives that port's capacity.
#[derive(Debug, Clone)]
pub struct Links {
    topology: Topology,
    capacities: Vec<Rate>,
}

impl Links {
    pub fn new(topology: Topology, capacity: impl Fn(Owner, PortId) -> Rate) -> Self {
        let capacities = topology
            .all_ports()
            .map(|port| capacity(topology.owner(port), port))
            .collect();
        Self {
            topology,
            capacities,
        }
    }

    pub fn topology(&self) -> &Topology {
        &self.topology
    }

    /// How many hosts have any capacity.
    pub fn present_hosts(&self) -> usize {
        let is_present = |&host: &HostId| {
            self.usable(PortId::uplink(host)) + self.usable(PortId::downlink(host)) > 0.0
        };
        let hosts = (0..self.topology.hosts() as u32).map(HostId);
        hosts.filter(is_present).count()
    }

    /// In bytes per second.
    pub(crate) fn usable(&self, port: PortId) -> f64 {
        match self.capacities.get(port.index()) {
            Some(&Rate(capacity)) if USABLE_CAPACITY.contains(&capacity) => capacity,
            _ => 0.0,
        }
    }
}

impl From<&Fabric> for Links {
    fn from(fabric: &Fabric) -> Self {
        let hosts = fabric.uplinks.len().max(fabric.downlinks.len());
        Self::new(Topology::flat(hosts), |_, port| fabric.capacity(port))
    }
}

impl Index<PortId> for Links {
    type Output = Rate;

    fn index(&self, port: PortId) -> &Rate {
        &self.capacities[port.index()]
    }
}

impl IndexMut<PortId> for Links {
    fn index_mut(&mut self, port: PortId) -> &mut Rate {
        &mut self.capacities[port.index()]
    }
}
