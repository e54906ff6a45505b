//! Gives directories their modes and times, once nothing more will be written in them.

use std::fs::File;
use std::path::Path;

use cap_std::fs::{Metadata, MetadataExt};
use rustix::fs::OFlags;
use rustix::io::Errno;

use crate::cursor::Cursor;
use crate::destination::Destination;
use crate::error::{Context, Error};
use crate::format::{Entry, MODE_BITS};
use crate::paths::below;
use crate::root::{Root, open_in};

/// How many directories are held open to be synced together, so that they share one commit of the
/// filesystem's journal. They cannot be opened again for that, which would unlock them.
const OPEN_AT_ONCE: usize = 64;

/// Applies `seals`, which come children first. If the directories `may_be_sealed` by an earlier
/// copy, those that are right are left alone.
pub(crate) fn seal(
    root: &Root,
    destination: &Destination,
    seals: &[Entry],
    may_be_sealed: bool,
) -> Result<(), Error> {
    let mut cursor = Cursor::default();
    for group in seals.chunks(OPEN_AT_ONCE) {
        let mut sealed = Vec::new();
        for entry in group {
            let path = below(&destination.top, &entry.path);
            let dir = cursor
                .enter(root, &path, destination.unlock())
                .and_then(|dir| open_in(dir, ".".as_ref(), OFlags::RDONLY))
                .cannot("open the directory", &path)?;
            if !(may_be_sealed && has_attributes(&dir, entry)) {
                set_attributes(&dir, entry, &path)?;
                sealed.push((dir, path));
            }
        }
        for (dir, path) in sealed {
            dir.sync_all().cannot("sync", &path)?;
        }
    }
    Ok(())
}

fn has_attributes(dir: &File, entry: &Entry) -> bool {
    Metadata::from_file(dir).is_ok_and(|metadata| {
        let modified = (metadata.mtime(), metadata.mtime_nsec() as u32);
        modified == entry.modified() && metadata.mode() & MODE_BITS == entry.mode
    })
}

fn set_attributes(dir: &File, entry: &Entry, path: &Path) -> Result<(), Error> {
    let timed = rustix::fs::futimens(dir, &entry.times());
    match timed.and_then(|()| rustix::fs::fchmod(dir, entry.permissions())) {
        // It was there before, and belongs to someone else.
        Err(Errno::PERM) => Ok(()),
        other => other.cannot("set the mode and time of", path),
    }
}
