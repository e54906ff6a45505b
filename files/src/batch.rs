//! Makes many staged files durable and visible for the price of a few syncs.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::fs::OFlags;
use rustix::io::Errno;

use crate::error::{Context, Error};
use crate::format::{Entry, Kind};
use crate::root::{LastDir, Root, Unlock, below, last_name, open_in, parent};

pub(crate) const MAX_ENTRIES: usize = 4096;
const MAX_BYTES: u64 = 64 << 20;
/// Bounds the work that a slow flow loses when it is interrupted.
const MAX_AGE: Duration = Duration::from_secs(1);
/// Up to this many files are synced one by one, which spares them waiting for other programs' data.
const FEW: usize = 8;

/// Entries that have arrived whole but are not yet committed.
#[derive(Default)]
pub(crate) struct Batch {
    /// The staged name, final path and kind of each file and link.
    staged: Vec<(String, PathBuf, Kind)>,
    changed_directories: BTreeSet<PathBuf>,
    bytes: u64,
    started: Option<Instant>,
}

impl Batch {
    pub(crate) fn add(&mut self, entry: &Entry, staged: String, path: PathBuf) {
        self.started.get_or_insert_with(Instant::now);
        self.bytes += entry.size;
        if !self.changed_directories.contains(parent(&path)) {
            self.changed_directories.insert(parent(&path).into());
        }
        if entry.kind() != Kind::Directory {
            self.staged.push((staged, path, entry.kind()));
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.started.is_none()
    }

    pub(crate) fn is_due(&self) -> bool {
        self.staged.len().max(self.changed_directories.len()) >= MAX_ENTRIES
            || self.bytes >= MAX_BYTES
            || self
                .started
                .is_some_and(|started| started.elapsed() >= MAX_AGE)
    }

    pub(crate) fn commit(self, root: &Root, unlock: Unlock) -> Result<(), Error> {
        let mut last = LastDir::default();
        let mut sync_each = |name: &String, path: &Path| {
            open_in(
                last.holding(root, path, unlock)?,
                name.as_ref(),
                OFlags::RDONLY,
            )
            .map(|file| file.sync_all())
        };
        let mut synced = self.staged.len() <= FEW;
        for (name, path, kind) in &self.staged {
            // A link, or a file whose mode forbids reading, can be synced only with its filesystem.
            match (synced && *kind == Kind::File).then(|| sync_each(name, path)) {
                Some(Ok(outcome)) => outcome.cannot("sync", path)?,
                _ => synced = false,
            }
        }
        if !synced {
            self.sync_directories(root, unlock, Syncer::for_count(usize::MAX))?;
        }
        let mut last = LastDir::default();
        for (name, path, _) in &self.staged {
            let dir = last.holding(root, path, unlock).cannot("write", path)?;
            rustix::fs::renameat(dir, name.as_str(), dir, last_name(path)).cannot("write", path)?;
        }
        self.sync_directories(
            root,
            unlock,
            Syncer::for_count(self.changed_directories.len()),
        )
    }

    fn sync_directories(
        &self,
        root: &Root,
        unlock: Unlock,
        mut syncer: Syncer,
    ) -> Result<(), Error> {
        for path in &self.changed_directories {
            root.open_directory(path, unlock)
                .and_then(|dir| syncer.add(dir, path))
                .cannot("sync", path)?;
        }
        syncer.finish()
    }
}

/// Gives directories their modes and times, once nothing more will be written in them.
pub(crate) fn seal(root: &Root, top: &Path, unlock: Unlock, seals: &[Entry]) -> Result<(), Error> {
    let mut syncer = Syncer::for_count(seals.len());
    for entry in seals {
        let path = below(top, &entry.path);
        let dir = root
            .open_directory(&path, unlock)
            .cannot("open the directory", &path)?;
        let sealed = rustix::fs::futimens(&dir, &entry.times());
        match sealed.and_then(|()| rustix::fs::fchmod(&dir, entry.permissions())) {
            // It was there before, and belongs to someone else.
            Err(Errno::PERM) => {}
            other => other.cannot("set the mode and time of", &path)?,
        }
        syncer.add(dir, &path).cannot("sync", &path)?;
    }
    syncer.finish()
}

/// Syncs a few directories one by one, or each filesystem of many once.
struct Syncer {
    one_by_one: bool,
    filesystems: BTreeMap<u64, (File, PathBuf)>,
}

impl Syncer {
    fn for_count(count: usize) -> Self {
        Self {
            one_by_one: count <= FEW,
            filesystems: BTreeMap::new(),
        }
    }

    fn add(&mut self, dir: File, path: &Path) -> io::Result<()> {
        if self.one_by_one {
            return dir.sync_all();
        }
        self.filesystems
            .entry(dir.metadata()?.dev())
            .or_insert_with(|| (dir, path.into()));
        Ok(())
    }

    fn finish(self) -> Result<(), Error> {
        self.filesystems
            .values()
            .try_for_each(|(dir, path)| rustix::fs::syncfs(dir).cannot("sync", path))
    }
}
