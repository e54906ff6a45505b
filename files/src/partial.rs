//! A file whose content is arriving.

use std::fs::File;
use std::io::Write;
use std::num::NonZeroU64;
use std::path::Path;

use cap_std::fs::{Dir, Metadata};
use rustix::fs::{Advice, Mode, OFlags};

use crate::digest::Digest;
use crate::durable;
use crate::error::{Context, Error};
use crate::format::Prefix;
use crate::root::open_in;
use crate::staged::{Content, Staged};
use crate::stamp::{stamp, stamp_of};

/// How much of a file gathers in the page cache before it is sent to the disk.
const WRITEBACK: u64 = 4 << 20;
/// With `APPEND`, a file that is truncated between two writes ends up short. Writing at an offset
/// would leave it the right length, with a hole.
const ACCESS: OFlags = OFlags::RDWR.union(OFlags::APPEND);

pub(crate) struct Partial {
    staged: Staged,
    digest: Digest,
    file: Option<File>,
    /// The file's stamp at the end of the last call that wrote to it.
    stamp: Option<u64>,
    /// It has been written to since then.
    is_in_use: bool,
    /// Whether the stamp has ever changed between calls.
    touched: bool,
    /// The length of the last prefix to be saved.
    saved: u64,
}

impl Partial {
    /// Creates the staged file in `dir`, or goes on from the `prefix` that it holds.
    pub(crate) fn open(dir: &Dir, staged: Staged, prefix: Option<Prefix>) -> Result<Self, Error> {
        let flags = match prefix {
            Some(_) => ACCESS,
            None => ACCESS | OFlags::CREATE | OFlags::TRUNC,
        };
        let file = open_in(dir, staged.name.as_ref(), flags).cannot("write", &staged.path)?;
        Ok(Self {
            staged,
            digest: Digest::after(prefix),
            file: Some(file),
            stamp: None,
            is_in_use: true,
            touched: false,
            saved: prefix.map_or(0, |prefix| prefix.length),
        })
    }

    /// The file's final path.
    pub(crate) fn path(&self) -> &Path {
        &self.staged.path
    }

    pub(crate) fn remaining(&self) -> u64 {
        self.staged.entry.size - self.digest.length()
    }

    pub(crate) fn length(&self) -> u64 {
        self.digest.length()
    }

    /// What a later attempt could go on from, if that is more than at the last call.
    pub(crate) fn take_new_prefix(&mut self) -> Option<Prefix> {
        let prefix = self.digest.whole_blocks(self.staged.entry.stamp);
        let is_new = prefix.length > self.saved;
        self.saved = prefix.length;
        is_new.then_some(prefix)
    }

    /// Takes no more than the file has remaining. `dir` holds the file.
    pub(crate) fn append(&mut self, dir: &Dir, bytes: &[u8]) -> Result<(), Error> {
        let mut file = self.take_file(dir)?;
        let before = self.digest.length();
        file.write_all(bytes).cannot("write", self.path())?;
        self.digest.update(bytes);
        start_writeback(&file, before, self.digest.length());
        self.check_prefix(&file)?;
        self.file = Some(file);
        Ok(())
    }

    pub(crate) fn is_withdrawn_by(&self, digest: u64) -> bool {
        self.digest.withdrawal() == digest
    }

    pub(crate) fn remove(self, dir: &Dir) -> Result<(), Error> {
        dir.remove_file(&self.staged.name)
            .cannot("remove", self.path())
    }

    /// Checks the content against the sender's `digest`, and gives the file its mode and time.
    pub(crate) fn complete(mut self, dir: &Dir, digest: u64) -> Result<Staged, Error> {
        let file = self.take_file(dir)?;
        self.check_prefix(&file)?;
        if self.digest.value() != digest {
            return Err(Error::Checksum(self.staged.path));
        }
        // The commit must be able to open the file, whatever its final mode.
        self.staged.set_attributes(&file, Mode::RUSR)?;
        self.file = Some(file);
        self.close()?;
        self.staged.content = Some(Content {
            digest,
            stamp: self.stamp.filter(|_| !self.touched),
        });
        Ok(self.staged)
    }

    /// Notes how the file is left, at the end of a call.
    pub(crate) fn pause(&mut self) -> Result<(), Error> {
        let Some(file) = self.file.as_ref().filter(|_| self.is_in_use) else {
            return Ok(());
        };
        let metadata = Metadata::from_file(file).cannot("write", self.path())?;
        if metadata.len() != self.digest.length() {
            return Err(Error::Altered(self.path().into()));
        }
        self.stamp = Some(stamp(&metadata));
        self.is_in_use = false;
        Ok(())
    }

    /// Closes the file if it is open. Any close may be the one that reports a lost write.
    pub(crate) fn close(&mut self) -> Result<(), Error> {
        let paused = self.pause();
        if let Some(file) = self.file.take() {
            durable::close(file).cannot("write", self.path())?;
        }
        paused
    }

    fn take_file(&mut self, dir: &Dir) -> Result<File, Error> {
        let file = match self.file.take() {
            Some(file) => file,
            None => open_in(dir, self.staged.name.as_ref(), ACCESS).cannot("write", self.path())?,
        };
        if !self.is_in_use {
            self.is_in_use = true;
            let stamp = stamp_of(&file).cannot("write", self.path())?;
            self.touched |= self.stamp != Some(stamp);
        }
        Ok(file)
    }

    fn check_prefix(&mut self, file: &File) -> Result<(), Error> {
        let checked = self.digest.check_prefix(file, self.staged.entry.size);
        if !checked.cannot("check", self.path())? {
            return Err(Error::Checksum(self.path().into()));
        }
        Ok(())
    }
}

/// Sends to the disk each stretch of [`WRITEBACK`] bytes that was filled as the file grew.
fn start_writeback(file: &File, old_length: u64, new_length: u64) {
    let start = old_length / WRITEBACK * WRITEBACK;
    let end = new_length / WRITEBACK * WRITEBACK;
    if let Some(length) = NonZeroU64::new(end - start) {
        // Only advice, which Linux takes by starting to write the range back without waiting.
        let _ = rustix::fs::fadvise(file, start, Some(length), Advice::DontNeed);
    }
}
