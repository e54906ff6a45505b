//! Gets data onto the disk, and sees every error on the way.

use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::thread;

use crate::error::{Context, Error};
use crate::root::{LastDir, Root, Unlock};

/// Up to this many entries are synced without their filesystem, which spares them waiting for other
/// programs' data.
pub(crate) const FEW: usize = 8;
/// Syncing a clean file still waits for a flush of the disk's cache, but syncs that overlap share
/// one flush.
const MAX_THREADS: usize = 16;
/// Fewer items than this are not worth a thread.
const ITEMS_PER_THREAD: usize = 64;

/// Closes a file. Dropping it would hide the error with which NFS and FUSE report lost writes.
pub(crate) fn close(file: File) -> io::Result<()> {
    Ok(nix::unistd::close(file)?)
}

/// Syncs each filesystem that holds one of `directories`, once.
///
/// This only makes later syncs cheap. It does nothing on FUSE, and reports no errors before Linux
/// 5.8.
pub(crate) fn sync_filesystems(
    root: &Root,
    unlock: Unlock,
    directories: &[&Path],
) -> Result<(), Error> {
    let mut devices = HashSet::new();
    for path in directories {
        let dir = root.open_directory(path, unlock).cannot("sync", path)?;
        let device = dir.metadata().cannot("sync", path)?.dev();
        let is_new = devices.insert(device);
        if is_new {
            rustix::fs::syncfs(&dir).cannot("sync", path)?;
        }
    }
    Ok(())
}

pub(crate) fn sync_directories(
    root: &Root,
    unlock: Unlock,
    directories: &[&Path],
) -> Result<(), Error> {
    if directories.len() > FEW {
        sync_filesystems(root, unlock, directories)?;
    }
    share_out(directories, |path, _| {
        let dir = root.open_directory(path, unlock).cannot("sync", path)?;
        dir.sync_all().cannot("sync", path)
    })
}

/// Calls `work` on every item, from several threads if there are many.
pub(crate) fn share_out<T: Sync>(
    items: &[T],
    work: impl Fn(&T, &mut LastDir) -> Result<(), Error> + Sync,
) -> Result<(), Error> {
    let in_turn = |items: &[T]| {
        let mut last = LastDir::default();
        for item in items {
            work(item, &mut last)?;
        }
        Ok(())
    };
    if items.len() <= ITEMS_PER_THREAD {
        return in_turn(items);
    }
    let share = items.len().div_ceil(MAX_THREADS).max(ITEMS_PER_THREAD);
    thread::scope(|scope| {
        let mut threads = Vec::new();
        for items in items.chunks(share) {
            match thread::Builder::new().spawn_scoped(scope, || in_turn(items)) {
                Ok(thread) => threads.push(thread),
                // A limit on threads costs only time.
                Err(_) => in_turn(items)?,
            }
        }
        for thread in threads {
            thread
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        }
        Ok(())
    })
}
