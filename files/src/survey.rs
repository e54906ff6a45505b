//! Compares a source's listing with what is at the destination.

use std::fs::File;
use std::io;
use std::path::Path;

use cap_std::fs::Dir;
use convoy_control::copy::Options;
use rustix::fs::OFlags;

use crate::digest::Digest;
use crate::format::{Entry, Kind};
use crate::listing::describe;
use crate::paths::last_name;
use crate::root::open_in;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Found {
    Same,
    /// A file with the right content, and another mode or time.
    SameContent,
    /// A directory where there should be none, or the other way round.
    InTheWay,
    /// Nothing, something else, or something that cannot be looked at.
    Other,
}

/// What `dir` has at `path`, where `wanted` is to go.
pub(crate) fn compare(dir: &Dir, path: &Path, wanted: &Entry, options: &Options) -> Found {
    let Ok(metadata) = dir.symlink_metadata(last_name(path)) else {
        return Found::Other;
    };
    match (metadata.is_dir(), wanted.kind() == Kind::Directory) {
        // Its seal sees to its mode and time.
        (true, true) => return Found::Same,
        (false, false) => {}
        _ => return Found::InTheWay,
    }
    let Ok(present) = describe(dir, path, &metadata) else {
        return Found::Other;
    };
    let is_alike = (present.kind, present.size) == (wanted.kind, wanted.size);
    let has_same_time = present.modified() == wanted.modified();
    let has_same_content = || match wanted.kind() {
        Kind::File if options.checksum => {
            let digest = open(dir, path).and_then(|file| Digest::of(&file, wanted.size));
            wanted.digest.is_some() && digest.ok() == Some(wanted.digest)
        }
        _ => has_same_time && present.link == wanted.link,
    };
    if !((options.incremental || options.checksum) && is_alike && has_same_content()) {
        Found::Other
    } else if has_same_time && present.mode == wanted.mode {
        Found::Same
    } else {
        Found::SameContent
    }
}

/// Gives a file whose content is right its mode and time.
pub(crate) fn adjust(dir: &Dir, path: &Path, wanted: &Entry) -> io::Result<()> {
    let file = open(dir, path)?;
    rustix::fs::fchmod(&file, wanted.permissions())?;
    Ok(rustix::fs::futimens(&file, &wanted.times())?)
}

fn open(dir: &Dir, path: &Path) -> io::Result<File> {
    open_in(dir, last_name(path), OFlags::RDONLY)
}
