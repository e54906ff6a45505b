//! The directory that confines every read and write.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use cap_std::fs::{Dir, Permissions, PermissionsExt};
use rustix::fs::{Mode, OFlags};

use crate::attempt::Attempts;
use crate::error::{Context, Error};
use crate::staging;

/// The start of every name that belongs to an unfinished copy.
pub(crate) const RESERVED: &str = ".convoy-staging";

/// A directory outside which nothing is read or written.
///
/// Open it once and clone it: only writers that share a root know of each other.
#[derive(Clone, Debug)]
pub struct Root {
    pub(crate) dir: Arc<Dir>,
    pub(crate) attempts: Arc<Attempts>,
}

impl Root {
    /// Opens an existing directory. To receive files, the directory itself must be writable.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let dir = Dir::open_ambient_dir(path, cap_std::ambient_authority())
            .cannot("open the root", path)?;
        Ok(Self {
            dir: Arc::new(dir),
            attempts: Arc::default(),
        })
    }

    /// Discards every transfer with something staged here for which `keep` returns false.
    ///
    /// A failure does not stop the sweep; the first one is returned.
    pub fn sweep(&self, keep: impl Fn(&str) -> bool) -> Result<(), Error> {
        let mut outcome = Ok(());
        for transfer in staging::transfers(self)?
            .iter()
            .filter(|transfer| !keep(transfer))
        {
            outcome = outcome.and(staging::discard(self, transfer));
        }
        outcome
    }

    /// Resolves a user's path to a directory into one made of plain names, with no symlinks.
    pub(crate) fn resolve(&self, path: &Path) -> Result<PathBuf, Error> {
        let path = if path.as_os_str().is_empty() {
            Path::new(".")
        } else {
            path
        };
        // Opening it as a directory first means that resolving never opens a FIFO.
        let resolved = match self
            .dir
            .open_dir(path)
            .and_then(|_| self.dir.canonicalize(path))
        {
            // cap-std reports an escape as a denial that did not come from the kernel.
            Err(error)
                if error.kind() == ErrorKind::PermissionDenied
                    && error.raw_os_error().is_none() =>
            {
                return Err(Error::Outside(path.into()));
            }
            other => other.cannot("open the directory", path)?,
        };
        refuse_reserved(&resolved)?;
        Ok(resolved
            .components()
            .filter(|part| *part != Component::CurDir)
            .collect())
    }

    /// Opens a directory by plain names, following no symlink.
    pub(crate) fn descend(&self, path: &Path, unlock: Unlock) -> io::Result<Dir> {
        let mut dir = self.dir.try_clone()?;
        for (depth, part) in (1..).zip(path.components()) {
            let Component::Normal(name) = part else {
                return Err(ErrorKind::InvalidInput.into());
            };
            let child = Dir::from_std_file(open_in(&dir, name, OFlags::PATH | OFlags::DIRECTORY)?);
            if matches!(unlock, Unlock::FromDepth(first) if depth >= first) {
                let mode = rustix::fs::fstat(&child)?.st_mode & 0o7777;
                if mode & 0o700 != 0o700 {
                    // Someone else's directory may be writable as it is; if not, the write says so.
                    let _ = dir.set_permissions(name, Permissions::from_mode(mode | 0o700));
                }
            }
            dir = child;
        }
        Ok(dir)
    }

    /// Opens a directory so that it can be synced or have its attributes set.
    pub(crate) fn open_directory(&self, path: &Path, unlock: Unlock) -> io::Result<File> {
        open_in(
            &self.descend(path, unlock)?,
            OsStr::new("."),
            OFlags::RDONLY,
        )
    }

    pub(crate) fn sync_directory(&self, path: &Path) -> Result<(), Error> {
        self.open_directory(path, Unlock::Never)
            .and_then(|dir| dir.sync_all())
            .cannot("sync", path)
    }
}

/// Which read-only directories to make writable on the way down: those that a seal will close again.
#[derive(Clone, Copy)]
pub(crate) enum Unlock {
    Never,
    FromDepth(usize),
}

/// The directory last used within one call, since neighbours in a stream mostly share theirs.
#[derive(Default)]
pub(crate) struct LastDir(Option<(PathBuf, Dir)>);

impl LastDir {
    /// The directory that holds `path`, opened as by [`Root::descend`].
    pub(crate) fn holding(&mut self, root: &Root, path: &Path, unlock: Unlock) -> io::Result<&Dir> {
        let wanted = parent(path);
        let last = match self.0.take() {
            Some(last) if last.0.as_os_str() == wanted.as_os_str() => last,
            _ => (wanted.into(), root.descend(wanted, unlock)?),
        };
        Ok(&self.0.insert(last).1)
    }
}

/// Opens one name, without following a symlink or waiting on a FIFO.
pub(crate) fn open_in(dir: &Dir, name: &OsStr, flags: OFlags) -> io::Result<File> {
    let flags = flags | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    Ok(rustix::fs::openat(dir, name, flags, Mode::RUSR | Mode::WUSR)?.into())
}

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
