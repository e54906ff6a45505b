//! A file or link that waits under a reserved name until it is known to be whole.

use std::fs::File;
use std::path::PathBuf;

use cap_std::fs::Dir;
use rustix::fs::{AtFlags, Mode, OFlags};

use crate::digest::Digest;
use crate::durable;
use crate::error::{Context, Error};
use crate::format::Entry;
use crate::paths::{as_path, last_name};
use crate::root::open_in;
use crate::stamp::stamp_of;

/// Files up to this size are always read back, which is cheap while they are in the page cache. A
/// larger one might come from the disk, so it is read back only if its stamp has changed.
const ALWAYS_READ_BACK: u64 = 64 << 20;

/// Each method takes the directory that holds both the staged name and the final one.
pub(crate) struct Staged {
    pub(crate) entry: Entry,
    pub(crate) name: String,
    /// Where it belongs.
    pub(crate) path: PathBuf,
    /// Present for a file that has arrived whole.
    pub(crate) content: Option<Content>,
}

/// What was written to a staged file.
pub(crate) struct Content {
    pub(crate) digest: u64,
    /// The file's stamp at the end, or none if something else changed that on the way.
    pub(crate) stamp: Option<u64>,
}

impl Staged {
    pub(crate) fn is_link(&self) -> bool {
        self.content.is_none()
    }

    pub(crate) fn create_link(&self, dir: &Dir) -> Result<(), Error> {
        let target = as_path(&self.entry.link);
        rustix::fs::symlinkat(target, dir, &self.name).cannot("write", &self.path)?;
        let times = self.entry.times();
        rustix::fs::utimensat(dir, &self.name, &times, AtFlags::SYMLINK_NOFOLLOW)
            .cannot("set the time of", &self.path)
    }

    /// Gives a file its time, and its mode with the bits of `extra` added.
    pub(crate) fn set_attributes(&self, file: &File, extra: Mode) -> Result<(), Error> {
        let mode = self.entry.permissions() | extra;
        rustix::fs::fchmod(file, mode).cannot("set the mode of", &self.path)?;
        rustix::fs::futimens(file, &self.entry.times()).cannot("set the time of", &self.path)
    }

    /// Syncs a file, or the directory of a link, which cannot be opened itself.
    pub(crate) fn sync(&self, dir: &Dir) -> Result<(), Error> {
        if self.is_link() {
            return durable::sync_directory(dir).cannot("sync", &self.path);
        }
        let file = open_in(dir, self.name.as_ref(), OFlags::RDONLY).cannot("sync", &self.path)?;
        file.sync_all().cannot("sync", &self.path)?;
        durable::close(file).cannot("sync", &self.path)
    }

    /// Gives it its final name, if it still holds what was written.
    pub(crate) fn publish(&self, dir: &Dir) -> Result<(), Error> {
        match &self.content {
            Some(content) => self.finish_file(dir, content)?,
            None => self.check_link(dir)?,
        }
        rustix::fs::renameat(dir, &self.name, dir, last_name(&self.path))
            .cannot("write", &self.path)
    }

    /// Checks a file's content, and leaves it with its final mode and time.
    ///
    /// A changed stamp is not a failure in itself: network filesystems change times as they flush.
    fn finish_file(&self, dir: &Dir, content: &Content) -> Result<(), Error> {
        let file = open_in(dir, self.name.as_ref(), OFlags::RDONLY).cannot("check", &self.path)?;
        let stamp = stamp_of(&file).cannot("check", &self.path)?;
        let touched = content.stamp != Some(stamp);
        if touched || self.entry.size <= ALWAYS_READ_BACK {
            self.read_back(&file, content, stamp)?;
        }
        if touched || !self.entry.permissions().contains(Mode::RUSR) {
            self.set_attributes(&file, Mode::empty())?;
            file.sync_all().cannot("sync", &self.path)?;
        }
        durable::close(file).cannot("sync", &self.path)
    }

    /// Fails unless the file has the right digest, and keeps its `stamp` while that is computed.
    fn read_back(&self, file: &File, content: &Content, stamp: u64) -> Result<(), Error> {
        let digest = Digest::of(file, self.entry.size).cannot("check", &self.path)?;
        let stamp_after = stamp_of(file).cannot("check", &self.path)?;
        if digest != Some(content.digest) || stamp_after != stamp {
            return Err(Error::Altered(self.path.clone()));
        }
        Ok(())
    }

    fn check_link(&self, dir: &Dir) -> Result<(), Error> {
        let target = rustix::fs::readlinkat(dir, &self.name, []).cannot("check", &self.path)?;
        if target.as_bytes() != self.entry.link {
            return Err(Error::Altered(self.path.clone()));
        }
        Ok(())
    }
}
