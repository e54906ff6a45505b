//! Lists a source in stream order.

use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use cap_std::fs::{Dir, MetadataExt};
use rustix::io::Errno;

use crate::error::{Context, Error};
use crate::format::{Entry, Kind, MAX_PATH, MODE_BITS};
use crate::paths::{
    as_path, below, is_plain, is_reserved, last_name, parent, refuse_reserved, typed_ending,
};
use crate::root::{LastDir, Root, Unlock};
use crate::stamp::stamp;

pub(crate) struct Listing {
    /// The source, resolved.
    pub(crate) top: PathBuf,
    /// The name that a copy takes; empty for the contents of a directory.
    pub(crate) name: Vec<u8>,
    /// Never empty: the source itself comes first.
    pub(crate) entries: Vec<Entry>,
}

impl Listing {
    pub(crate) fn of(root: &Root, source: &Path) -> Result<Self, Error> {
        let (top, name) = locate(root, source)?;
        let mut entries = Vec::new();
        let mut waiting = vec![Vec::new()];
        let mut last = LastDir::default();
        while let Some(relative) = waiting.pop() {
            let path = below(&top, &relative);
            if relative.len() > MAX_PATH {
                return Err(Errno::NAMETOOLONG).cannot("read", &path);
            }
            let dir = last
                .holding(root, &path, Unlock::Never)
                .cannot("read", &path)?;
            let entry = describe(dir, &path, relative)?;
            if entry.kind() == Kind::Directory {
                let names = names_in(root, &path).cannot("list", &path)?;
                // The last one pushed is the first listed.
                for name in names.iter().rev() {
                    let child = below(as_path(&entry.path), name);
                    waiting.push(child.into_os_string().into_vec());
                }
            }
            entries.push(entry);
        }
        entries.shrink_to_fit();
        Ok(Self { top, name, entries })
    }
}

/// The source's resolved path, and the name that a copy takes.
///
/// As with `cp -r`, a symlink in last place is followed only if a slash comes after it.
fn locate(root: &Root, source: &Path) -> Result<(PathBuf, Vec<u8>), Error> {
    refuse_reserved(source)?;
    if source.has_root() {
        return Err(Error::Outside(source.into()));
    }
    let ending = typed_ending(source);
    if is_plain(ending) {
        let holder = root.resolve(parent(source)).map_err(|error| match error {
            Error::Io { cause, .. } => Error::Io {
                action: "read",
                path: source.into(),
                cause,
            },
            Error::Outside(_) => Error::Outside(source.into()),
            other => other,
        })?;
        return Ok((below(&holder, ending), ending.to_vec()));
    }
    let mut names = source.as_os_str().as_bytes().rsplit(|byte| *byte == b'/');
    let name = names
        .find(|name| !name.is_empty())
        .filter(|name| is_plain(name));
    Ok((root.resolve(source)?, name.unwrap_or_default().to_vec()))
}

fn names_in(root: &Root, path: &Path) -> std::io::Result<Vec<Vec<u8>>> {
    let mut names = Vec::new();
    for entry in root.descend(path, Unlock::Never)?.entries()? {
        let name = entry?.file_name();
        if !is_reserved(&name) {
            names.push(name.into_vec());
        }
    }
    names.sort_unstable();
    Ok(names)
}

fn describe(dir: &Dir, path: &Path, relative: Vec<u8>) -> Result<Entry, Error> {
    let metadata = dir.symlink_metadata(last_name(path)).cannot("read", path)?;
    let mut entry = Entry {
        path: relative,
        mode: metadata.mode() & MODE_BITS,
        seconds: metadata.mtime(),
        nanoseconds: metadata.mtime_nsec() as u32,
        stamp: stamp(&metadata),
        ..Entry::default()
    };
    if metadata.is_file() {
        entry.size = metadata.len();
    } else if metadata.is_dir() {
        entry.set_kind(Kind::Directory);
        // Every attempt sends a directory's attributes afresh, so a change in them spoils nothing.
        entry.stamp = 0;
    } else if metadata.is_symlink() {
        entry.set_kind(Kind::Link);
        entry.link = rustix::fs::readlinkat(dir, last_name(path), [])
            .cannot("read", path)?
            .into_bytes();
    } else {
        return Err(Error::Special(path.into()));
    }
    Ok(entry)
}
