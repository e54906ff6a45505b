//! Gets data onto the disk, and sees every error on the way.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::thread;

use cap_std::fs::{Dir, MetadataExt};
use rustix::fs::OFlags;

use crate::cursor::{Cursor, Unlock};
use crate::error::{Context, Error};
use crate::root::{Root, open_in};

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
    let mut cursor = Cursor::default();
    for path in directories {
        let dir = cursor.enter(root, path, unlock).cannot("sync", path)?;
        let device = dir.dir_metadata().cannot("sync", path)?.dev();
        let is_new = devices.insert(device);
        if is_new {
            sync_filesystem(dir).cannot("sync", path)?;
        }
    }
    Ok(())
}

/// A directory that may be written but not read cannot be opened. A nameless file in it then stands
/// for its filesystem. NFS has no such files, and needs none: it changes directories synchronously.
fn sync_filesystem(dir: &Dir) -> io::Result<()> {
    let opened = match open_in(dir, ".".as_ref(), OFlags::RDONLY) {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            open_in(dir, ".".as_ref(), OFlags::TMPFILE | OFlags::WRONLY)
        }
        other => other,
    };
    match opened {
        Err(error) if error.kind() == ErrorKind::Unsupported => Ok(()),
        other => Ok(rustix::fs::syncfs(other?)?),
    }
}

pub(crate) fn sync_directory(dir: &Dir) -> io::Result<()> {
    match open_in(dir, ".".as_ref(), OFlags::RDONLY) {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => sync_filesystem(dir),
        other => other?.sync_all(),
    }
}

pub(crate) fn sync_directories(
    root: &Root,
    unlock: Unlock,
    directories: &[&Path],
) -> Result<(), Error> {
    if directories.len() > FEW {
        sync_filesystems(root, unlock, directories)?;
    }
    share_out(directories, |path, cursor| {
        let dir = cursor.enter(root, path, unlock);
        dir.and_then(sync_directory).cannot("sync", path)
    })
}

/// Calls `work` on every item, from several threads if there are many.
pub(crate) fn share_out<T: Sync>(
    items: &[T],
    work: impl Fn(&T, &mut Cursor) -> Result<(), Error> + Sync,
) -> Result<(), Error> {
    let in_turn = |items: &[T]| {
        let mut cursor = Cursor::default();
        for item in items {
            work(item, &mut cursor)?;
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
