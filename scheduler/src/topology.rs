//! Which racks' ports a flow crosses, beside those of its two hosts.

use std::sync::Arc;

use crate::{HostId, PortId, Route, port::Path};

/// Hosts, some of them in racks. Nothing blocks within a rack, or between racks' ports.
///
/// A rack's ports are numbered as those of a further host would be. Clones are cheap.
#[derive(Debug, Clone, Default)]
pub struct Topology {
    hosts: usize,
    racks: usize,
    /// By host, the further host that stands for its rack. Empty if there are no racks.
    rack_of: Arc<[Option<HostId>]>,
}

/// Whose a port is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Owner {
    Host(HostId),
    /// Counted from 0.
    Rack(usize),
}

impl Topology {
    /// Hosts on one switch.
    pub fn flat(hosts: usize) -> Self {
        Self {
            hosts,
            ..Self::default()
        }
    }

    /// `rack_of` gives each host's rack, counted from 0 and below `racks`, if it is in one.
    pub fn new(hosts: usize, racks: usize, rack_of: impl Fn(HostId) -> Option<usize>) -> Self {
        if racks == 0 {
            return Self::flat(hosts);
        }
        let stand_in = |host| rack_of(HostId(host)).map(|rack| HostId((hosts + rack) as u32));
        Self {
            hosts,
            racks,
            rack_of: (0..hosts as u32).map(stand_in).collect(),
        }
    }

    pub fn port_count(&self) -> usize {
        PortId::count(self.hosts + self.racks)
    }

    /// The ports that a flow on this route crosses.
    #[inline]
    pub fn ports(&self, route: Route) -> impl Iterator<Item = PortId> + use<> {
        route.ports().chain(self.rack_ports(route))
    }

    /// The uplink of the rack that the route leaves, and the downlink of the one that it enters.
    #[inline]
    pub fn rack_ports(&self, route: Route) -> impl Iterator<Item = PortId> + use<> {
        let rack_of = |host: HostId| self.rack_of.get(host.0 as usize).copied().flatten();
        let left = rack_of(route.source);
        let entered = rack_of(route.destination);
        let crossed = if left == entered {
            [None, None]
        } else {
            [left.map(PortId::uplink), entered.map(PortId::downlink)]
        };
        crossed.into_iter().flatten()
    }

    /// Whether the route crosses a rack's uplink.
    #[inline]
    pub fn leaves_rack(&self, route: Route) -> bool {
        !self.is_flat() && self.rack_ports(route).any(PortId::is_uplink)
    }

    pub fn owner(&self, port: PortId) -> Owner {
        let host = port.host();
        match (host.0 as usize).checked_sub(self.hosts) {
            Some(rack) => Owner::Rack(rack),
            None => Owner::Host(host),
        }
    }

    /// Whether every route of `earlier` has the same ports here.
    pub fn extends(&self, earlier: &Self) -> bool {
        self.racks == earlier.racks && self.rack_of == earlier.rack_of
    }

    pub fn hosts(&self) -> usize {
        self.hosts
    }

    pub(crate) fn is_flat(&self) -> bool {
        self.racks == 0
    }

    pub fn all_ports(&self) -> impl Iterator<Item = PortId> + use<> {
        PortId::all(self.hosts + self.racks)
    }

    /// Visits the ports of [`Self::ports`], and is much faster without racks.
    #[inline(always)]
    pub fn visit_ports(&self, route: Route, visit: impl FnMut(PortId)) {
        self.for_ports(route.into(), visit);
    }

    /// Visits every port of a flow. Without racks, this is much faster than [`Self::ports`].
    #[inline(always)]
    pub(crate) fn for_ports(&self, path: Path, mut visit: impl FnMut(PortId)) {
        visit(path.uplink());
        visit(path.downlink());
        if !self.is_flat() {
            self.rack_ports(path.route()).for_each(visit);
        }
    }

    /// The least value at a flow's ports, from a list that has a number for each port.
    #[inline(always)]
    pub(crate) fn min_of(&self, path: Path, by_port: &[f64]) -> f64 {
        let mut least = f64::INFINITY;
        self.for_ports(path, |port| {
            // This runs for every flow, and `f64::min` would also check for NaN.
            let value = by_port[port.index()];
            least = if least < value { least } else { value };
        });
        least
    }
}
