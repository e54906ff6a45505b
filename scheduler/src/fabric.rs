//! Hosts and their ports. Nothing blocks between an uplink and a downlink.

use std::ops::Range;

use crate::{PortId, Rate};

/// Bytes per second. A port outside these bounds has no capacity, so that a load divided by a
/// capacity is always finite.
const USABLE_CAPACITY: Range<f64> = 1e-6..1e30;

/// A host's index in a [`Fabric`].
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HostId(pub u32);

/// The two ends of a flow. A route from a host to itself uses both of its ports.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Route {
    pub source: HostId,
    pub destination: HostId,
}

/// The capacity of every port, indexed by [`HostId`].
///
/// A port that is not listed has no capacity, and a host with none in either direction is absent.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Fabric {
    pub uplinks: Vec<Rate>,
    pub downlinks: Vec<Rate>,
}

impl Fabric {
    /// A fabric whose ports all have the same capacity.
    pub fn uniform(hosts: usize, link: Rate) -> Self {
        Self {
            uplinks: vec![link; hosts],
            downlinks: vec![link; hosts],
        }
    }

    /// How many ports there are, those of absent hosts included.
    pub(crate) fn port_count(&self) -> usize {
        PortId::count(self.listed_hosts())
    }

    pub(crate) fn ports(&self) -> impl Iterator<Item = PortId> + use<> {
        PortId::all(self.listed_hosts())
    }

    /// How many hosts have any capacity.
    pub(crate) fn present_hosts(&self) -> usize {
        let is_present = |&host: &HostId| {
            self.capacity(PortId::uplink(host)) + self.capacity(PortId::downlink(host)) > 0.0
        };
        let hosts = (0..self.listed_hosts() as u32).map(HostId);
        hosts.filter(is_present).count()
    }

    /// In bytes per second.
    pub(crate) fn capacity(&self, port: PortId) -> f64 {
        let links = if port.is_uplink() {
            &self.uplinks
        } else {
            &self.downlinks
        };
        match links.get(port.host().0 as usize) {
            Some(&Rate(capacity)) if USABLE_CAPACITY.contains(&capacity) => capacity,
            _ => 0.0,
        }
    }

    fn listed_hosts(&self) -> usize {
        self.uplinks.len().max(self.downlinks.len())
    }
}
