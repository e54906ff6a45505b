//! The cluster's hosts, by address.

use std::{collections::BTreeMap, net::IpAddr, sync::Arc};

use super::Change;
use crate::sync::Peer;

#[derive(Default)]
pub(super) struct Peers {
    by_name: BTreeMap<Arc<str>, Vec<IpAddr>>,
    /// As the kernel has been told.
    by_address: BTreeMap<IpAddr, Arc<str>>,
}

impl Peers {
    pub(super) fn at(&self, address: IpAddr) -> Option<&Arc<str>> {
        self.by_address.get(&address)
    }

    pub(super) fn addresses(&self) -> impl Iterator<Item = IpAddr> {
        self.by_address.keys().copied()
    }

    /// Has the next [`Self::update`] replace every host.
    pub(super) fn clear(&mut self) {
        self.by_name.clear();
    }

    /// An address that several hosts claim belongs to the first by name.
    pub(super) fn update(&mut self, peers: &[Peer], changes: &mut Vec<Change>) {
        for Peer { name, addresses } in peers {
            if addresses.is_empty() {
                self.by_name.remove(name);
            } else {
                self.by_name.insert(name.clone(), addresses.clone());
            }
        }
        let mut by_address = BTreeMap::new();
        for (name, addresses) in &self.by_name {
            for &address in addresses {
                by_address.entry(address).or_insert_with(|| name.clone());
            }
        }
        let before = std::mem::replace(&mut self.by_address, by_address);
        let gone = before.keys().filter(|&&old| self.at(old).is_none());
        changes.extend(gone.copied().map(Change::RemovePeer));
        let new = self.addresses().filter(|new| !before.contains_key(new));
        changes.extend(new.map(Change::AddPeer));
    }
}
