//! Hosts and their ports. Nothing blocks between an uplink and a downlink.

use crate::{PortId, Rate};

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

    pub(crate) fn capacity(&self, port: PortId) -> Rate {
        let links = if port.is_uplink() {
            &self.uplinks
        } else {
            &self.downlinks
        };
        let listed = links.get(port.host().0 as usize);
        listed.copied().unwrap_or_default()
    }
}
