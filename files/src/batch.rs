//! Makes many staged files durable and visible together.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::cursor::Unlock;
use crate::durable;
use crate::error::{Context, Error};
use crate::paths::parent;
use crate::root::Root;
use crate::staged::Staged;

/// Bounds the memory that waiting entries take.
pub(crate) const MAX_ENTRIES: usize = 4096;
/// Bounds the work that a fast flow loses when it is interrupted.
const MAX_BYTES: u64 = 64 << 20;
/// Bounds the work that a slow flow loses when it is interrupted.
const MAX_AGE: Duration = Duration::from_secs(1);

/// Entries that have arrived whole but are not yet committed.
#[derive(Default)]
pub(crate) struct Batch {
    staged: Vec<Staged>,
    changed_directories: BTreeSet<PathBuf>,
    bytes: u64,
    started: Option<Instant>,
}

impl Batch {
    pub(crate) fn add(&mut self, staged: Staged) {
        self.note_created(&staged.path);
        self.bytes += staged.entry.size;
        self.staged.push(staged);
    }

    /// Has the directory that holds `path` synced with the batch.
    pub(crate) fn note_created(&mut self, path: &Path) {
        self.started.get_or_insert_with(Instant::now);
        if !self.changed_directories.contains(parent(path)) {
            self.changed_directories.insert(parent(path).into());
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.started.is_none()
    }

    pub(crate) fn is_due(&self) -> bool {
        let entries = self.staged.len().max(self.changed_directories.len());
        let age = self
            .started
            .map_or(Duration::ZERO, |started| started.elapsed());
        entries >= MAX_ENTRIES || self.bytes >= MAX_BYTES || age >= MAX_AGE
    }

    /// Syncs every file, gives each its name, and syncs the names.
    pub(crate) fn commit(&self, root: &Root, unlock: Unlock) -> Result<(), Error> {
        let directories: Vec<_> = self
            .changed_directories
            .iter()
            .map(PathBuf::as_path)
            .collect();
        // Not every filesystem syncs a link's target with its directory.
        if self.staged.len() > durable::FEW || self.staged.iter().any(Staged::is_link) {
            durable::sync_filesystems(root, unlock, &directories)?;
        }
        durable::share_out(&self.staged, |staged, cursor| {
            let dir = cursor.holding(root, &staged.path, unlock);
            staged.sync(dir.cannot("sync", &staged.path)?)
        })?;
        durable::share_out(&self.staged, |staged, cursor| {
            let dir = cursor.holding(root, &staged.path, unlock);
            staged.publish(dir.cannot("write", &staged.path)?)
        })?;
        durable::sync_directories(root, unlock, &directories)
    }
}
