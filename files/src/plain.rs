//! Single files that a job reads and writes, under the same confinement as copies.

use std::fs::File;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use cap_std::fs::{Dir, OpenOptions};
use rustix::fs::OFlags;

use crate::durable;
use crate::error::{Context, Error, if_present};
use crate::paths::{is_plain, last_name, parent, refuse_reserved, typed_ending};
use crate::root::{Root, open_in};

/// A file that is written under another name, and takes its own once it is whole.
#[derive(Debug)]
pub struct Output {
    dir: Dir,
    path: PathBuf,
    /// The path with `.partial` added.
    partial: PathBuf,
}

impl Root {
    /// Opens a regular file to read.
    #[doc(hidden)]
    pub fn open_file(&self, path: &Path) -> Result<File, Error> {
        let resolved = self.follow(path, "open")?;
        let dir = self.descend(parent(&resolved)).cannot("open", path)?;
        let file = open_in(&dir, last_name(&resolved), OFlags::RDONLY).cannot("open", path)?;
        let kind = file.metadata().cannot("open", path)?.file_type();
        if kind.is_dir() {
            return Err(ErrorKind::IsADirectory).cannot("read", path);
        }
        if !kind.is_file() {
            return Err(Error::Special(path.into()));
        }
        Ok(file)
    }

    /// The place for a file in a directory that exists. Nothing is written yet.
    #[doc(hidden)]
    pub fn output(&self, path: &Path) -> Result<Output, Error> {
        refuse_reserved(path)?;
        let holder = self.resolve(parent(path))?;
        let dir = self.descend(&holder).cannot("write", path)?;
        if !is_plain(typed_ending(path)) || dir.is_dir(last_name(path)) {
            return Err(ErrorKind::IsADirectory).cannot("write", path);
        }
        Ok(Output {
            dir,
            path: path.into(),
            partial: path.with_added_extension("partial"),
        })
    }
}

impl Output {
    pub fn partial_path(&self) -> &Path {
        &self.partial
    }

    /// Starts the partial file afresh.
    pub fn create_partial(&self) -> Result<File, Error> {
        let name = last_name(&self.partial);
        if_present(self.dir.remove_file(name).cannot("replace", &self.partial))?;
        let file = self
            .dir
            .open_with(name, OpenOptions::new().write(true).create_new(true));
        Ok(file.cannot("create", &self.partial)?.into_std())
    }

    /// Gives the partial file, which must have been synced, its name.
    pub fn commit(&self) -> Result<(), Error> {
        let renamed = self
            .dir
            .rename(last_name(&self.partial), &self.dir, last_name(&self.path));
        renamed.cannot("write", &self.path)?;
        durable::sync_directory(&self.dir).cannot("sync", parent(&self.path))
    }
}
