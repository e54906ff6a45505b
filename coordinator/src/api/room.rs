//! Keeps new work from filling a store that has a quota. A full etcd takes no write at all, not even
//! one that would make room, until an operator has seen to it.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use convoy_scheduler::Bytes;
use prost::Message;
use tonic::{Request, Status};

use super::Api;

const REMEDY: &str = "raise etcd's quota and --etcd-quota";

/// The bytes of the requests that have been let in, and are not yet in the store.
#[derive(Clone, Default)]
pub(super) struct Reserved(Arc<AtomicU64>);

/// One request's part of that, until this is dropped.
pub(super) struct Reservation {
    all: Reserved,
    bytes: u64,
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.all.0.fetch_sub(self.bytes, Relaxed);
    }
}

impl Api {
    /// Compressed, work mostly takes less in the store than in its request. Random paths take about
    /// twice as much, for which the quota has slack.
    pub(super) fn reserve_room(
        &self,
        request: &Request<impl Message>,
    ) -> Result<Option<Reservation>, Status> {
        let Some(usage) = self.store.usage() else {
            return Ok(None);
        };
        let bytes = request.get_ref().encoded_len() as u64;
        let most = usage.room_beside_history();
        if bytes > most {
            let [size, most] = [bytes, most].map(Bytes);
            return Err(Status::out_of_range(format!(
                "a request of {size} is past this store's limit of {most}; split it, or {REMEDY}"
            )));
        }
        let all = self.reserved.clone();
        let others = all.0.fetch_add(bytes, Relaxed);
        let reservation = Reservation { all, bytes };
        if usage.bytes + others + bytes > usage.most_bytes {
            return Err(Status::resource_exhausted(format!(
                "the stored state would pass its limit of {}; wait for work to end, or {REMEDY}",
                Bytes(usage.most_bytes)
            )));
        }
        Ok(Some(reservation))
    }
}
