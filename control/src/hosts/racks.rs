//! Racks, and the links that they and their hosts make.

use std::sync::Arc;

use convoy_scheduler::{HostId, Links, Owner, PortId, Rate, Topology};
use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use super::{Host, Membership, PortRates, Registry, left_for_coflows};

/// By name. A rack's place here is its number in a [`Topology`].
pub(crate) type Uplinks = IndexMap<Arc<str>, Uplink, FxBuildHasher>;

/// The link between a rack and the rest of the cluster. A rack with none is not limited.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Uplink {
    /// The line rate in each direction.
    pub link: Rate,
    /// The share of it that is handed out.
    pub usable: Rate,
    /// In the last round.
    pub granted: PortRates,
    /// How many hosts had flows through it in the last round.
    pub(crate) senders: usize,
}

impl Registry {
    pub(crate) fn topology(&self) -> Topology {
        let rack_of = |host| self.uplinks.get_index_of(self[host].rack.as_ref()?);
        Topology::new(self.hosts.len(), self.uplinks.len(), rack_of)
    }

    /// What coflows may have of each port.
    pub(crate) fn links(&self) -> Links {
        Links::new(self.topology(), |owner, port| match owner {
            Owner::Host(host) => for_coflows(&self[host], port),
            Owner::Rack(rack) => self.uplinks[rack].usable,
        })
    }

    pub(crate) fn uplink_of(&self, host: HostId) -> Option<&Uplink> {
        self.uplinks.get(self[host].rack.as_ref()?)
    }

    /// Counts a host among those that send through its rack's uplink.
    pub(crate) fn count_rack_sender(&mut self, host: HostId) {
        let rack = self.hosts[host.0 as usize].rack.as_ref();
        if let Some(uplink) = rack.and_then(|rack| self.uplinks.get_mut(rack)) {
            uplink.senders += 1;
        }
    }

    /// The host's even share of its rack's uplink, with the others that send through that.
    pub(crate) fn rack_share(&self, host: HostId) -> Option<Rate> {
        let uplink = self.uplink_of(host)?;
        let senders = uplink.senders + usize::from(!self[host].sends_out);
        Some(Rate(uplink.usable.0 / senders.max(1) as f64))
    }
}

fn for_coflows(host: &Host, port: PortId) -> Rate {
    let usable = match host.membership {
        Membership::Member => host.usable,
        Membership::Lost | Membership::Forgotten => Rate(0.0),
    };
    left_for_coflows(usable, host.unscheduled().of(port))
}
