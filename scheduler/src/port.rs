//! Ports, and the path of ports that a flow crosses.
//!
//! Only this module knows how ports are numbered. `topology.rs` adds those of racks to a path.

use crate::{HostId, Route};

/// The uplink or downlink of a host or a rack.
///
/// Ports are numbered from 0 without gaps, so that what is kept for each port fits in a plain list.
#[doc(hidden)]
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PortId(u32);

impl PortId {
    /// An uplink, then a downlink.
    const PER_HOST: u32 = 2;

    /// How many ports `hosts` hosts have.
    #[inline]
    pub fn count(hosts: usize) -> usize {
        hosts * Self::PER_HOST as usize
    }

    /// The ports of `hosts` hosts, in order of [`index`](Self::index).
    pub(crate) fn all(hosts: usize) -> impl Iterator<Item = Self> {
        (0..Self::count(hosts) as u32).map(Self)
    }

    /// The port by which the host sends.
    #[inline]
    pub fn uplink(host: HostId) -> Self {
        // An absurd host must not wrap around to a port that exists.
        let host = host.0.min(u32::MAX / Self::PER_HOST);
        Self(host * Self::PER_HOST)
    }

    /// The port by which the host receives.
    #[inline]
    pub fn downlink(host: HostId) -> Self {
        Self(Self::uplink(host).0 + 1)
    }

    #[inline]
    pub fn host(self) -> HostId {
        HostId(self.0 / Self::PER_HOST)
    }

    #[inline]
    pub fn is_uplink(self) -> bool {
        self.0.is_multiple_of(Self::PER_HOST)
    }

    /// The port's position in a list that has an item for each port.
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// The ends of a flow's path: its source's uplink and its destination's downlink.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct Path([PortId; 2]);

impl Path {
    pub(crate) fn ports(self) -> [PortId; 2] {
        self.0
    }

    pub(crate) fn uplink(self) -> PortId {
        self.0[0]
    }

    pub(crate) fn downlink(self) -> PortId {
        self.0[1]
    }

    pub(crate) fn route(self) -> Route {
        Route {
            source: self.uplink().host(),
            destination: self.downlink().host(),
        }
    }
}

impl From<Route> for Path {
    #[inline]
    fn from(route: Route) -> Self {
        Self([
            PortId::uplink(route.source),
            PortId::downlink(route.destination),
        ])
    }
}

impl Route {
    /// The ports of its two hosts.
    #[doc(hidden)]
    #[inline]
    pub fn ports(self) -> impl Iterator<Item = PortId> {
        Path::from(self).ports().into_iter()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_port_has_an_index_of_its_own() {
        let ports = [0, 1, 2].map(|host| {
            let host = HostId(host);
            [PortId::uplink(host), PortId::downlink(host)]
        });
        assert!(PortId::all(3).eq(ports.into_iter().flatten()));
        assert!(PortId::all(3).map(PortId::index).eq(0..PortId::count(3)));
    }

    #[test]
    fn a_path_gives_back_its_route() {
        for (source, destination) in [(0, 1), (7, 2), (4, 4)] {
            let route = Route {
                source: HostId(source),
                destination: HostId(destination),
            };
            assert_eq!(Path::from(route).route(), route);
        }
    }
}
