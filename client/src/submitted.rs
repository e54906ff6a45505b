//! When each of a client's own coflows or jobs was submitted.
//!
//! A coordinator whose store is restored from a backup may give a number out again. Calls take only
//! a number, so the client adds the time, and is never answered about somebody else's work.

use std::{collections::BTreeMap, sync::Arc};

use convoy_control::limits;
use parking_lot::Mutex;

/// Nanoseconds since the Unix epoch, by number. Clones share them.
#[derive(Clone, Default)]
pub(crate) struct Submitted(Arc<Mutex<BTreeMap<u64, u64>>>);

impl Submitted {
    /// Keeps as many of the newest as can be running at once.
    pub(crate) fn remember(&self, id: u64, submitted_ns: u64) {
        let mut times = self.0.lock();
        times.insert(id, submitted_ns);
        if times.len() > limits::RUNNING_COFLOWS {
            times.pop_first();
        }
    }

    /// The value for a `submitted_ns` field: 0 for work that this client did not submit.
    pub(crate) fn time_of(&self, id: u64) -> u64 {
        self.0.lock().get(&id).copied().unwrap_or(0)
    }
}
