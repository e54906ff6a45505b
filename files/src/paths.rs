//! Names and paths, as bytes that need not be UTF-8.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use convoy_control::copy::{Action, Note};

use crate::error::Error;

/// The start of every name that belongs to an unfinished copy.
pub(crate) const RESERVED: &str = ".convoy-staging";

pub(crate) fn is_reserved(name: &OsStr) -> bool {
    name.as_bytes().starts_with(RESERVED.as_bytes())
}

pub(crate) fn refuse_reserved(path: &Path) -> Result<(), Error> {
    if path.iter().any(is_reserved) {
        Err(Error::Reserved(path.into()))
    } else {
        Ok(())
    }
}

/// Whether `name` is one step down from a directory, and nothing more.
pub(crate) fn is_plain(name: &[u8]) -> bool {
    !matches!(name, b"" | b"." | b"..") && !name.contains(&b'/') && !name.contains(&0)
}

/// What follows the last slash as typed, which `Path` would tidy away if it were empty or a dot.
pub(crate) fn typed_ending(path: &Path) -> &[u8] {
    path.as_os_str()
        .as_bytes()
        .rsplit(|byte| *byte == b'/')
        .next()
        .unwrap_or_default()
}

pub(crate) fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

pub(crate) fn parent(path: &Path) -> &Path {
    path.parent().unwrap_or(Path::new(""))
}

pub(crate) fn last_name(path: &Path) -> &OsStr {
    path.file_name().unwrap_or(OsStr::new("."))
}

/// Joins without leaving a trailing slash when `relative` is empty.
pub(crate) fn below(top: &Path, relative: &[u8]) -> PathBuf {
    if relative.is_empty() {
        top.into()
    } else {
        top.join(as_path(relative))
    }
}

/// Whether a link at `path` in a tree points outside that tree, going by names alone.
pub(crate) fn leaves_tree(path: &[u8], target: &[u8]) -> bool {
    let step = |depth: usize, component| match component {
        Component::Normal(_) => Some(depth + 1),
        Component::CurDir => Some(depth),
        Component::ParentDir => depth.checked_sub(1),
        Component::RootDir | Component::Prefix(_) => None,
    };
    let start = as_path(path).components().count().checked_sub(1);
    start
        .and_then(|depth| as_path(target).components().try_fold(depth, step))
        .is_none()
}

pub(crate) fn note(action: Action, path: &Path, reason: &str) -> Note {
    Note {
        action,
        path: path.to_string_lossy().into_owned(),
        reason: reason.into(),
    }
}
