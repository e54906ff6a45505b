//! Gives directories their modes and times, once nothing more will be written in them.

use std::fs::File;
use std::path::Path;

use rustix::io::Errno;

use crate::error::{Context, Error};
use crate::format::Entry;
use crate::paths::below;
use crate::root::{Root, Unlock};

/// How many directories are held open to be synced together, so that they share one commit of the
/// filesystem's journal. They cannot be opened again for that, which would unlock them.
const OPEN_AT_ONCE: usize = 64;

/// Applies `seals`, which come children first, to the directories below `top`.
pub(crate) fn seal(root: &Root, top: &Path, unlock: Unlock, seals: &[Entry]) -> Result<(), Error> {
    for group in seals.chunks(OPEN_AT_ONCE) {
        let mut sealed = Vec::new();
        for entry in group {
            let path = below(top, &entry.path);
            let dir = root
                .open_directory(&path, unlock)
                .cannot("open the directory", &path)?;
            set_attributes(&dir, entry, &path)?;
            sealed.push((dir, path));
        }
        for (dir, path) in sealed {
            dir.sync_all().cannot("sync", &path)?;
        }
    }
    Ok(())
}

fn set_attributes(dir: &File, entry: &Entry, path: &Path) -> Result<(), Error> {
    let timed = rustix::fs::futimens(dir, &entry.times());
    match timed.and_then(|()| rustix::fs::fchmod(dir, entry.permissions())) {
        // It was there before, and belongs to someone else.
        Err(Errno::PERM) => Ok(()),
        other => other.cannot("set the mode and time of", path),
    }
}
