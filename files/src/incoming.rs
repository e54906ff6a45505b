//! Applies the records of a stream to the disk, trusting none of them.

use std::fs::File;
use std::num::NonZeroU64;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Advice, AtFlags, Mode, OFlags};
use rustix::io::Errno;

use crate::attempt::Attempt;
use crate::batch::{self, Batch};
use crate::destination::{Destination, Target};
use crate::digest::{BLOCK, Digest};
use crate::error::{Context, Error};
use crate::format::{Entry, Header, Kind, MAX_PATH, Position, Prefix};
use crate::root::{LastDir, Root, as_path, below, is_plain, is_reserved, last_name, open_in};
use crate::staging::Staging;

/// A file of this size begins a new batch, since only the first file of a batch can be resumed.
const LARGE: u64 = 4 << 20;
/// How much of a file gathers in the page cache before it is sent to the disk.
const WRITEBACK: u64 = 4 << 20;

/// The tree that one attempt is receiving.
pub(crate) struct Incoming {
    root: Root,
    staging: Staging,
    header: Header,
    destination: Destination,
    /// What has arrived whole, committed or not.
    position: Position,
    batch: Batch,
    seals: Vec<Entry>,
    last: LastDir,
    open_file: Option<File>,
}

/// A file whose content is arriving.
pub(crate) struct Partial {
    entry: Entry,
    path: PathBuf,
    staged: String,
    digest: Digest,
}

impl Partial {
    pub(crate) fn remaining(&self) -> u64 {
        self.entry.size - self.digest.length()
    }
}

impl Incoming {
    pub(crate) fn start(
        root: &Root,
        mut staging: Staging,
        target: &Target,
        held: Position,
        header: Header,
    ) -> Result<Self, Error> {
        let invalid = |cause| {
            Err(Error::Stream {
                path: target.path.clone(),
                cause,
            })
        };
        let is_contents = header.name.is_empty() && header.kind() == Kind::Directory;
        if !is_contents && !is_allowed(&header.name) {
            return invalid("the source's name is not allowed");
        }
        if header.start != held {
            if header.start != held.without_prefix() && header.start != Position::default() {
                return invalid("it resumes from a point that this side does not hold");
            }
            staging.save(header.start)?;
            staging.remove_staged(None)?;
        }
        Ok(Self {
            root: root.clone(),
            destination: target.place(root, &staging, &header)?,
            staging,
            position: header.start,
            header,
            batch: Batch::default(),
            seals: Vec::new(),
            last: LastDir::default(),
            open_file: None,
        })
    }

    /// Creates an entry. For a file, returns what its content is to be written to.
    pub(crate) fn begin(
        &mut self,
        entry: Entry,
        attempt: &mut Attempt,
    ) -> Result<Option<Partial>, Error> {
        self.check_entry(&entry)?;
        if entry.size >= LARGE {
            self.commit()?;
        }
        let path = below(&self.destination.top, &entry.path);
        let staged = self.staging.name(self.position.entries);
        let prefix = self.position.prefix;
        if entry.kind() != Kind::Directory {
            attempt.claim(&path)?;
            self.staging.note(&path.with_file_name(&staged))?;
        }
        let dir = self
            .last
            .holding(&self.root, &path, self.destination.unlock())
            .cannot("write", &path)?;
        match entry.kind() {
            Kind::File => {
                let fresh = if prefix.is_some() {
                    OFlags::empty()
                } else {
                    OFlags::CREATE | OFlags::TRUNC
                };
                self.open_file = Some(
                    open_in(dir, staged.as_ref(), OFlags::RDWR | fresh).cannot("write", &path)?,
                );
                return Ok(Some(Partial {
                    entry,
                    path,
                    staged,
                    digest: Digest::after(prefix),
                }));
            }
            Kind::Link => {
                rustix::fs::symlinkat(as_path(&entry.link), dir, staged.as_str())
                    .cannot("write", &path)?;
                rustix::fs::utimensat(
                    dir,
                    staged.as_str(),
                    &entry.times(),
                    AtFlags::SYMLINK_NOFOLLOW,
                )
                .cannot("set the time of", &path)?;
            }
            Kind::Directory => {
                match rustix::fs::mkdirat(dir, last_name(&path), entry.permissions() | Mode::RWXU) {
                    Err(Errno::EXIST) => {
                        let existing =
                            open_in(dir, last_name(&path), OFlags::PATH | OFlags::DIRECTORY);
                        existing.cannot("copy a directory onto", &path)?;
                    }
                    other => other.cannot("create", &path)?,
                }
            }
        }
        self.arrived(&entry, staged, path).map(|()| None)
    }

    /// Takes no more than the file has remaining.
    pub(crate) fn append(&mut self, partial: &mut Partial, bytes: &[u8]) -> Result<(), Error> {
        let file = self.reopen(partial)?;
        let before = partial.digest.length();
        file.write_all_at(bytes, before)
            .cannot("write", &partial.path)?;
        partial.digest.update(bytes);
        let after = partial.digest.length();
        let (from, to) = (
            before / WRITEBACK * WRITEBACK,
            after / WRITEBACK * WRITEBACK,
        );
        if let Some(length) = NonZeroU64::new(to - from) {
            // Only advice, which Linux takes by starting to write the range back without waiting.
            let _ = rustix::fs::fadvise(&file, from, Some(length), Advice::DontNeed);
        }
        if self.batch.is_empty() && after / BLOCK > before / BLOCK {
            let prefix = Some(partial.digest.whole_blocks(partial.entry.stamp));
            self.staging.save(Position {
                prefix,
                ..self.position
            })?;
        }
        self.check_prefix(partial, &file)?;
        self.open_file = Some(file);
        Ok(())
    }

    pub(crate) fn complete(&mut self, mut partial: Partial, digest: &[u8]) -> Result<(), Error> {
        let file = self.reopen(&partial)?;
        self.check_prefix(&mut partial, &file)?;
        let Partial {
            entry,
            path,
            staged,
            digest: computed,
        } = partial;
        if computed.value() != digest {
            return self.reject(&path);
        }
        rustix::fs::fchmod(&file, entry.permissions()).cannot("set the mode of", &path)?;
        rustix::fs::futimens(&file, &entry.times()).cannot("set the time of", &path)?;
        self.arrived(&entry, staged, path)
    }

    pub(crate) fn seal(&mut self, entry: Entry) -> Result<(), Error> {
        self.check_place(&entry)?;
        if self.header.kind() != Kind::Directory {
            return self.invalid("it seals a directory that it does not have");
        }
        if !(entry.path.is_empty() && self.destination.borrowed) {
            self.seals.push(entry);
        }
        if self.seals.len() >= batch::MAX_ENTRIES {
            self.flush()
        } else {
            Ok(())
        }
    }

    /// Commits what is left, and returns the content bytes of the whole tree.
    pub(crate) fn finish(&mut self) -> Result<u64, Error> {
        if self.position.entries == 0
            || self.position.bytes != self.header.total
            || self.position.prefix.is_some()
        {
            return self.invalid("it holds less than its header says");
        }
        self.flush().map(|()| self.header.total)
    }

    /// Closes every file descriptor, at the end of a call.
    pub(crate) fn close(&mut self) {
        self.last = LastDir::default();
        self.open_file = None;
        self.staging.close();
    }

    fn arrived(&mut self, entry: &Entry, staged: String, path: PathBuf) -> Result<(), Error> {
        self.position = self.position.after(entry);
        self.batch.add(entry, staged, path);
        if self.batch.is_due() || entry.size >= LARGE {
            self.commit()
        } else {
            Ok(())
        }
    }

    fn commit(&mut self) -> Result<(), Error> {
        if self.batch.is_empty() {
            return Ok(());
        }
        std::mem::take(&mut self.batch).commit(&self.root, self.destination.unlock())?;
        self.staging.save(self.position)?;
        self.staging.forget_staged()
    }

    fn flush(&mut self) -> Result<(), Error> {
        self.commit()?;
        let seals = std::mem::take(&mut self.seals);
        batch::seal(
            &self.root,
            &self.destination.top,
            self.destination.unlock(),
            &seals,
        )
    }

    fn reopen(&mut self, partial: &Partial) -> Result<File, Error> {
        if let Some(file) = self.open_file.take() {
            return Ok(file);
        }
        let dir = self
            .last
            .holding(&self.root, &partial.path, self.destination.unlock());
        dir.and_then(|dir| open_in(dir, partial.staged.as_ref(), OFlags::RDWR))
            .cannot("write", &partial.path)
    }

    fn check_prefix(&mut self, partial: &mut Partial, file: &File) -> Result<(), Error> {
        let sound = partial
            .digest
            .check_prefix(file, partial.entry.size)
            .cannot("check", &partial.path)?;
        if sound {
            Ok(())
        } else {
            self.reject(&partial.path)
        }
    }

    /// Drops what is staged, so that the next attempt does not build on it.
    fn reject(&mut self, path: &Path) -> Result<(), Error> {
        self.staging.remove_staged(None)?;
        Err(Error::Checksum(path.into()))
    }

    fn check_entry(&self, entry: &Entry) -> Result<(), Error> {
        self.check_place(entry)?;
        let in_order = if self.position.entries == 0 {
            entry.path.is_empty() && entry.kind == self.header.kind
        } else {
            !entry.path.is_empty() && self.header.kind() == Kind::Directory
        };
        let room = if entry.kind() == Kind::File {
            self.header.total.saturating_sub(self.position.bytes)
        } else {
            0
        };
        let continues = |prefix: Prefix| prefix.stamp == entry.stamp && prefix.length <= entry.size;
        if in_order && entry.size <= room && self.position.prefix.is_none_or(continues) {
            Ok(())
        } else {
            self.invalid("an entry contradicts the header")
        }
    }

    fn check_place(&self, entry: &Entry) -> Result<(), Error> {
        let inside =
            entry.path.is_empty() || entry.path.split(|byte| *byte == b'/').all(is_allowed);
        if !inside || entry.path.len() > MAX_PATH {
            return self.invalid("an entry's path is not allowed");
        }
        if Kind::try_from(entry.kind).is_err() || entry.nanoseconds >= 1_000_000_000 {
            return self.invalid("an entry has an unknown kind or an impossible time");
        }
        Ok(())
    }

    fn invalid<T>(&self, cause: &'static str) -> Result<T, Error> {
        Err(Error::Stream {
            path: self.destination.top.clone(),
            cause,
        })
    }
}

fn is_allowed(name: &[u8]) -> bool {
    is_plain(name) && !is_reserved(as_path(name).as_os_str())
}
