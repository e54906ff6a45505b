//! Hosts and their ports. Nothing blocks between an uplink and a downlink.

use crate::Rate;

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

    pub(crate) fn port_slots(&self) -> usize {
        2 * self.uplinks.len().max(self.downlinks.len())
    }

    pub(crate) fn present_hosts(&self) -> usize {
        let hosts = 0..(self.port_slots() / 2) as u32;
        hosts
            .filter(|host| self.capacity(2 * host) + self.capacity(2 * host + 1) > 0.0)
            .count()
    }

    pub(crate) fn capacity(&self, port: Port) -> f64 {
        let links = if is_uplink(port) {
            &self.uplinks
        } else {
            &self.downlinks
        };
        links
            .get(port as usize / 2)
            .map(|rate| rate.0)
            .filter(|&rate| is_usable(rate))
            .unwrap_or(0.0)
    }
}

/// Bounded on both sides so that a load divided by a capacity is always finite.
fn is_usable(capacity: f64) -> bool {
    (1e-6..1e30).contains(&capacity)
}

/// Twice the host's index for its uplink, and one more for its downlink.
pub(crate) type Port = u32;

pub(crate) fn is_uplink(port: Port) -> bool {
    port.is_multiple_of(2)
}

/// The two ports of a route.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct Path {
    pub up: Port,
    pub down: Port,
}

impl From<Route> for Path {
    fn from(route: Route) -> Self {
        let uplink = |host: HostId| host.0.min(u32::MAX / 2) * 2;
        Self {
            up: uplink(route.source),
            down: uplink(route.destination) + 1,
        }
    }
}
