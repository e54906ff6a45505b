//! The directory that confines every read and write.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use cap_std::fs::{Dir, MetadataExt, Permissions, PermissionsExt};
use parking_lot::Mutex;
use rustix::fs::{Mode, OFlags};

use crate::attempt::Attempts;
use crate::error::{Context, Error};
use crate::paths::{parent, refuse_reserved};

/// A directory outside which nothing is read or written.
///
/// Open it once and clone it: only writers that share a root know of each other.
#[derive(Clone, Debug)]
pub struct Root {
    pub(crate) dir: Arc<Dir>,
    pub(crate) attempts: Arc<Attempts>,
    path: Arc<Path>,
    /// The directory last found at `path`, whose descriptor all new attempts share.
    latest: Arc<Mutex<Arc<Dir>>>,
}

impl Root {
    /// Opens an existing directory. To receive files, the directory itself must be writable.
    ///
    /// If a filesystem is later mounted on `path`, copies that start from then on use it.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let absolute = std::path::absolute(path).cannot("open the root", path)?;
        let dir = Arc::new(open_ambient(path).cannot("open the root", path)?);
        Ok(Self {
            dir: dir.clone(),
            attempts: Arc::default(),
            path: absolute.into(),
            latest: Arc::new(Mutex::new(dir)),
        })
    }

    /// The root as its path shows it now. Files written under a later mount would be out of sight.
    pub(crate) fn current(&self) -> Self {
        let found = open_ambient(&self.path);
        let mut latest = self.latest.lock();
        if let Ok(found) = found
            && identity(&found) != identity(&latest)
        {
            *latest = Arc::new(found);
        }
        Self {
            dir: latest.clone(),
            ..self.clone()
        }
    }

    /// Resolves a user's path to a directory into one made of plain names, with no symlinks.
    pub(crate) fn resolve(&self, path: &Path) -> Result<PathBuf, Error> {
        let path = if path.as_os_str().is_empty() {
            Path::new(".")
        } else {
            path
        };
        // Opening it as a directory first means that resolving never opens a FIFO.
        let opened = self.dir.open_dir(path);
        let resolved = match opened.and_then(|_| self.dir.canonicalize(path)) {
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
                make_writable(&dir, name, &child)?;
            }
            dir = child;
        }
        Ok(dir)
    }

    /// Opens a directory so that it can be synced or have its attributes set.
    pub(crate) fn open_directory(&self, path: &Path, unlock: Unlock) -> io::Result<File> {
        let dir = self.descend(path, unlock)?;
        open_in(&dir, OsStr::new("."), OFlags::RDONLY)
    }

    pub(crate) fn sync_directory(&self, path: &Path) -> Result<(), Error> {
        self.open_directory(path, Unlock::Never)
            .and_then(|dir| dir.sync_all())
            .cannot("sync", path)
    }
}

fn open_ambient(path: &Path) -> io::Result<Dir> {
    Dir::open_ambient_dir(path, cap_std::ambient_authority())
}

/// A directory's device and inode numbers.
fn identity(dir: &Dir) -> Option<(u64, u64)> {
    let metadata = dir.dir_metadata().ok()?;
    Some((metadata.dev(), metadata.ino()))
}

/// Gives the owner full access to `child`, which is `name` in `holder`.
fn make_writable(holder: &Dir, name: &OsStr, child: &Dir) -> io::Result<()> {
    let mode = Mode::from_raw_mode(rustix::fs::fstat(child)?.st_mode);
    if !mode.contains(Mode::RWXU) {
        let writable = Permissions::from_mode((mode | Mode::RWXU).bits());
        // Someone else's directory may be writable as it is; if not, the write says so.
        let _ = holder.set_permissions(name, writable);
    }
    Ok(())
}

/// Which read-only directories to make writable on the way down: those whose modes a seal will
/// restore.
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
        let entry = match self.0.take() {
            Some((last, dir)) if last.as_os_str() == wanted.as_os_str() => (last, dir),
            _ => (wanted.into(), root.descend(wanted, unlock)?),
        };
        let (_, dir) = self.0.insert(entry);
        Ok(dir)
    }
}

/// Opens one name, without following a symlink or waiting on a FIFO.
pub(crate) fn open_in(dir: &Dir, name: &OsStr, flags: OFlags) -> io::Result<File> {
    let flags = flags | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    Ok(rustix::fs::openat(dir, name, flags, Mode::RUSR | Mode::WUSR)?.into())
}
