//! Coordinators that stand by for each other.

use convoy_proto::v1;
use serde::Serialize;

/// The coordinators that share a store in etcd.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Leadership {
    /// The leader's address.
    pub leader: String,
    /// It grows with each election.
    pub term: u64,
    /// The leader and its standbys, in order of address.
    pub coordinators: Vec<Coordinator>,
    /// The size of the stored state.
    pub stored_bytes: u64,
    /// The size past which new work is refused.
    pub most_stored_bytes: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Coordinator {
    /// Where the other coordinators reach it.
    pub address: String,
    /// Its release.
    pub version: String,
    /// A digest of the flags that should be the same on every coordinator.
    pub settings_digest: String,
}

impl Leadership {
    pub(crate) fn read(leadership: v1::Leadership) -> Self {
        let coordinator = |coordinator: v1::Coordinator| Coordinator {
            address: coordinator.address,
            version: coordinator.version,
            settings_digest: coordinator.settings_digest,
        };
        Self {
            leader: leadership.leader,
            term: leadership.term,
            coordinators: leadership
                .coordinators
                .into_iter()
                .map(coordinator)
                .collect(),
            stored_bytes: leadership.stored_bytes,
            most_stored_bytes: leadership.most_stored_bytes,
        }
    }

    pub fn standbys(&self) -> impl Iterator<Item = &Coordinator> {
        let all = self.coordinators.iter();
        all.filter(|coordinator| coordinator.address != self.leader)
    }
}
