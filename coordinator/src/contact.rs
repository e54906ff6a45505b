//! Whether anybody has been heard from, by which the coordinator knows that it is not cut off.

use std::{
    net::{IpAddr, UdpSocket},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use convoy_control::coordinator::Origin;

/// A flag for each origin, which gRPC connections set whenever bytes arrive. Clones share them.
#[derive(Clone, Default)]
pub(crate) struct Contacts {
    local: Arc<AtomicBool>,
    remote: Arc<AtomicBool>,
}

impl Contacts {
    pub(crate) fn flag(&self, origin: Origin) -> &Arc<AtomicBool> {
        match origin {
            Origin::Local => &self.local,
            Origin::Remote => &self.remote,
        }
    }

    /// Whether that origin has been heard from since the last call.
    pub(crate) fn take(&self, origin: Origin) -> bool {
        self.flag(origin).swap(false, Ordering::Relaxed)
    }
}

/// Only an address of this machine can be bound.
pub(crate) fn origin_of(peer: IpAddr) -> Origin {
    let peer = peer.to_canonical();
    if peer.is_loopback() || UdpSocket::bind((peer, 0)).is_ok() {
        Origin::Local
    } else {
        Origin::Remote
    }
}
