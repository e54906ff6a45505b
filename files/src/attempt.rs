//! Keeps the writers of one root out of each other's way.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use twox_hash::XxHash3_64;

use crate::error::Error;

/// Which attempt at a transfer may touch the disk. It is locked for the length of each call, so an
/// old writer that is still in a call cannot overlap its successor.
pub(crate) type Turn = Arc<Mutex<u64>>;

#[derive(Debug, Default)]
pub(crate) struct Attempts {
    turns: Mutex<HashMap<Arc<str>, Turn>>,
    /// The transfer that is writing each final path, by the path's hash.
    claims: Mutex<HashMap<u64, Arc<str>>>,
    seed: RandomState,
}

impl Attempts {
    /// Tells these writers from those of another process.
    pub(crate) fn mark(&self) -> [u8; 8] {
        self.seed.hash_one(()).to_le_bytes()
    }
}

/// One writer's place among the others, given up when it is dropped.
pub(crate) struct Attempt {
    all: Arc<Attempts>,
    pub(crate) transfer: Arc<str>,
    pub(crate) turn: Turn,
    pub(crate) number: u64,
    claimed: Vec<u64>,
}

impl Attempt {
    /// Ends any earlier attempt at `transfer`, waiting for a call that it has under way.
    pub(crate) fn begin(all: &Arc<Attempts>, transfer: &str) -> Self {
        let transfer = Arc::<str>::from(transfer);
        let mut turns = all.turns.lock();
        let turn = turns.entry(transfer.clone()).or_default().clone();
        drop(turns);

        let mut current = turn.lock();
        *current += 1;
        let number = *current;
        drop(current);
        Self {
            all: all.clone(),
            transfer,
            turn,
            number,
            claimed: Vec::new(),
        }
    }

    /// Reserves a final path until the attempt ends, unless another transfer is writing it.
    pub(crate) fn claim(&mut self, path: &Path) -> Result<(), Error> {
        let key = XxHash3_64::oneshot(path.as_os_str().as_bytes());
        let mut claims = self.all.claims.lock();
        if let Some(other) = claims.get(&key).filter(|owner| **owner != self.transfer) {
            return Err(Error::Clash {
                path: path.into(),
                other: other.to_string(),
            });
        }
        claims.insert(key, self.transfer.clone());
        self.claimed.push(key);
        Ok(())
    }

    fn release_claims(&self) {
        let mut claims = self.all.claims.lock();
        for key in &self.claimed {
            // A later attempt at the same transfer may have taken the claim over.
            if let Some(owner) = claims.get(key)
                && Arc::ptr_eq(owner, &self.transfer)
            {
                claims.remove(key);
            }
        }
        if claims.is_empty() {
            claims.shrink_to_fit();
        }
    }

    /// Forgets the transfer's turn if no other attempt has it.
    fn release_turn(&mut self) {
        let mut turns = self.all.turns.lock();
        // Letting go under the lock means that the last of two attempts sees that it is the last.
        self.turn = Turn::default();
        if let Some(turn) = turns.get(&self.transfer)
            && Arc::strong_count(turn) == 1
        {
            turns.remove(&self.transfer);
        }
    }
}

impl Drop for Attempt {
    fn drop(&mut self) {
        self.release_claims();
        self.release_turn();
    }
}
