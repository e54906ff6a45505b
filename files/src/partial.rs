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
    /// Open until the end of the writer's call.
    file: Option<File>,
    /// The file's stamp when it was last closed.
    stamp: Option<u64>,
    /// Whether the stamp has ever changed while the file was closed.
    touched: bool,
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
            touched: false,
        })
    }

    /// The file's final path.
    pub(crate) fn path(&self) -> &Path {
        &self.staged.path
    }

    pub(crate) fn remaining(&self) -> u64 {
        self.staged.entry.size - self.digest.length()
    }

    /// What a later attempt could go on from.
    pub(crate) fn prefix(&self) -> Prefix {
        self.digest.whole_blocks(self.staged.entry.stamp)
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

    /// Checks the content against the sender's `digest`, and gives the file its mode and time.
    pub(crate) fn complete(mut self, dir: &Dir, digest: &[u8]) -> Result<Staged, Error> {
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
            digest: self.digest.value(),
            stamp: self.stamp.filter(|_| !self.touched),
        });
        Ok(self.staged)
    }

    /// Closes the file if it is open. Any close may be the one that reports a lost write.
    pub(crate) fn close(&mut self) -> Result<(), Error> {
        let Some(file) = self.file.take() else {
            return Ok(());
        };
        let metadata = Metadata::from_file(&file).cannot("write", self.path())?;
        durable::close(file).cannot("write", self.path())?;
        if metadata.len() != self.digest.length() {
            return Err(Error::Altered(self.path().into()));
        }
        self.stamp = Some(stamp(&metadata));
        Ok(())
    }

    fn take_file(&mut self, dir: &Dir) -> Result<File, Error> {
        if let Some(file) = self.file.take() {
            return Ok(file);
        }
        let file = open_in(dir, self.staged.name.as_ref(), ACCESS).cannot("write", self.path())?;
        let stamp = stamp_of(&file).cannot("write", self.path())?;
        if self.stamp != Some(stamp) {
            self.touched = true;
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
