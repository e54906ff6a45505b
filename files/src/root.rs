//! The directory that confines every read and write.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;
use std::sync::Arc;

use cap_std::fs::{Dir, MetadataExt};
use parking_lot::Mutex;
use rustix::fs::{Mode, OFlags};

use crate::attempt::Attempts;
use crate::cursor::{Cursor, Unlock};
use crate::durable;
use crate::error::{Context, Error};
use crate::paths::{is_reserved, last_name, parent};

/// A directory outside which nothing is read or written.
///
/// Open it once and clone it: only writers that share a root know of each other.
#[derive(Clone, Debug)]
pub struct Root {
    pub(crate) dir: Arc<Dir>,
    pub(crate) attempts: Arc<Attempts>,
    pub(crate) path: Arc<Path>,
    /// The directory last found at `path`, whose descriptor all new attempts share.
    latest: Arc<Mutex<Arc<Dir>>>,
    /// The tenants' folders that have been used, by name.
    pub(crate) tenants: Arc<Mutex<HashMap<String, Root>>>,
}

impl Root {
    /// Opens an existing directory. To receive files, the directory itself must be writable.
    ///
    /// If a filesystem is later mounted on `path`, copies that start from then on use it.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let absolute = std::path::absolute(path).cannot("open the root", path)?;
        let dir = open_ambient(path).cannot("open the root", path)?;
        Ok(Self::at(dir, &absolute))
    }

    pub(crate) fn at(dir: Dir, absolute: &Path) -> Self {
        let dir = Arc::new(dir);
        Self {
            dir: dir.clone(),
            attempts: Arc::default(),
            path: absolute.into(),
            latest: Arc::new(Mutex::new(dir)),
            tenants: Arc::default(),
        }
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

    /// Whether there is anything at a user's `path`, if only a link that leads nowhere.
    pub(crate) fn has(&self, path: &Path) -> bool {
        let holder = self.resolve(parent(path)).ok();
        let dir = holder.and_then(|holder| self.descend(&holder).ok());
        dir.is_some_and(|dir| dir.symlink_metadata(last_name(path)).is_ok())
    }

    /// Opens a directory by plain names, following no symlink.
    pub(crate) fn descend(&self, path: &Path) -> io::Result<Dir> {
        let mut cursor = Cursor::default();
        cursor.enter(self, path, Unlock::Never)?.try_clone()
    }

    /// The names in a directory, sorted, and without those that are reserved.
    pub(crate) fn names_in(&self, cursor: &mut Cursor, path: &Path) -> io::Result<Vec<Vec<u8>>> {
        let mut names = Vec::new();
        for entry in cursor.enter(self, path, Unlock::Never)?.entries()? {
            let name = entry?.file_name();
            if !is_reserved(&name) {
                names.push(name.into_vec());
            }
        }
        names.sort_unstable();
        Ok(names)
    }

    pub(crate) fn sync_directory(&self, path: &Path) -> Result<(), Error> {
        self.descend(path)
            .and_then(|dir| durable::sync_directory(&dir))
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

/// Opens one name, without following a symlink or waiting on a FIFO.
pub(crate) fn open_in(dir: &Dir, name: &OsStr, flags: OFlags) -> io::Result<File> {
    let flags = flags | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    Ok(rustix::fs::openat(dir, name, flags, Mode::RUSR | Mode::WUSR)?.into())
}
