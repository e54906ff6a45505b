//! Hosts' addresses, which a daemon that shapes needs to tell the cluster's traffic from the rest.

use std::net::{IpAddr, SocketAddr};

use convoy_scheduler::HostId;

use super::Registry;
use crate::{limits, sync::Peer};

/// Counts changes to any host's addresses.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Edition(u64);

/// One host's entry.
#[derive(Debug, Clone, Default)]
pub(crate) struct Listing {
    addresses: Vec<IpAddr>,
    changed: Edition,
}

impl Registry {
    pub(crate) fn edition(&self) -> Edition {
        self.edition
    }

    /// Lists a host that has just joined by its data port's address, until it reports others.
    pub(crate) fn list_if_absent(&mut self, id: HostId) {
        if self[id].listing.addresses.is_empty() {
            self.list(id, Vec::new());
        }
    }

    /// Lists a host by these addresses, and that of its data port.
    pub(crate) fn list(&mut self, id: HostId, mut addresses: Vec<IpAddr>) {
        addresses.truncate(limits::ADDRESSES);
        let data_port = self[id].address.parse::<SocketAddr>();
        addresses.extend(data_port.map(|address| address.ip().to_canonical()));
        addresses.sort();
        addresses.dedup();
        self.set_addresses(id, addresses);
    }

    pub(crate) fn unlist(&mut self, id: HostId) {
        self.set_addresses(id, Vec::new());
    }

    fn set_addresses(&mut self, id: HostId, addresses: Vec<IpAddr>) {
        if self[id].listing.addresses != addresses {
            self.edition.0 += 1;
            self[id].listing = Listing {
                addresses,
                changed: self.edition,
            };
        }
    }

    /// Has the daemons that shape told of any addresses that have changed.
    pub(crate) fn wake_shapers_with_new_peers(&mut self) {
        if self.announced == self.edition {
            return;
        }
        self.announced = self.edition;
        for id in self.shapers.clone() {
            if self[id]
                .shaping()
                .is_some_and(|told| told.edition < self.edition)
            {
                self.wake(id);
            }
        }
    }

    /// The hosts other than `reader` that have changed since an edition.
    pub(crate) fn peers_since(&self, known: Edition, reader: HostId) -> Vec<Peer> {
        let others = self.listed().filter(|host| host.id != reader);
        others
            .filter(|host| host.listing.changed > known)
            .map(|host| Peer {
                name: host.name.clone(),
                addresses: host.listing.addresses.clone(),
            })
            .collect()
    }
}
