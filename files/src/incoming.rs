//! Applies the records of a stream to the disk, trusting none of them.

use std::path::Path;

use cap_std::fs::Dir;
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;

use crate::attempt::Attempt;
use crate::batch::{self, Batch};
use crate::destination::{Destination, Target};
use crate::error::{Context, Error};
use crate::format::{Entry, Header, Kind, Position};
use crate::partial::Partial;
use crate::paths::{below, last_name};
use crate::root::{LastDir, Root, open_in};
use crate::seal::seal;
use crate::staged::Staged;
use crate::staging::Staging;
use crate::validate;

/// A file of this size begins a new batch, since only the first file of a batch can be resumed.
const LARGE: u64 = 4 << 20;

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
}

impl Incoming {
    /// `held` is what `staging` has from earlier attempts.
    pub(crate) fn start(
        root: &Root,
        mut staging: Staging,
        target: &Target,
        held: Position,
        header: Header,
    ) -> Result<Self, Error> {
        validate::header(&header, held).map_err(|cause| Error::stream(&target.path, cause))?;
        if header.start != held {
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
        })
    }

    /// Creates an entry. For a file, returns what its content is to be written to.
    pub(crate) fn begin(
        &mut self,
        entry: Entry,
        attempt: &mut Attempt,
    ) -> Result<Option<Partial>, Error> {
        validate::entry(&entry, &self.header, self.position)
            .map_err(|cause| self.invalid(cause))?;
        if entry.size >= LARGE {
            self.commit()?;
        }
        let path = below(&self.destination.top, &entry.path);
        if entry.kind() == Kind::Directory {
            self.add_directory(&entry, &path)?;
            return Ok(None);
        }

        attempt.claim(&path)?;
        let name = self.staging.name(self.position.entries);
        self.staging.note(&path.with_file_name(&name))?;
        let staged = Staged {
            entry,
            name,
            path,
            content: None,
        };
        let prefix = self.position.prefix;
        let dir = self.holder(&staged.path)?;
        if staged.entry.kind() == Kind::File {
            return Partial::open(dir, staged, prefix).map(Some);
        }
        staged.create_link(dir)?;
        self.add_staged(staged)?;
        Ok(None)
    }

    /// Takes no more than the file has remaining.
    pub(crate) fn append(&mut self, partial: &mut Partial, bytes: &[u8]) -> Result<(), Error> {
        let before = partial.prefix();
        let dir = self.holder(partial.path())?;
        partial.append(dir, bytes)?;
        let prefix = partial.prefix();
        if self.batch.is_empty() && prefix != before {
            self.staging.save(Position {
                prefix: Some(prefix),
                ..self.position
            })?;
        }
        Ok(())
    }

    pub(crate) fn complete(&mut self, partial: Partial, digest: &[u8]) -> Result<(), Error> {
        let dir = self.holder(partial.path())?;
        let staged = partial.complete(dir, digest)?;
        self.add_staged(staged)
    }

    pub(crate) fn seal(&mut self, entry: Entry) -> Result<(), Error> {
        validate::seal(&entry, &self.header).map_err(|cause| self.invalid(cause))?;
        let keeps_own_mode = entry.path.is_empty() && self.destination.contents_only;
        if !keeps_own_mode {
            self.seals.push(entry);
        }
        if self.seals.len() >= batch::MAX_ENTRIES {
            self.commit_and_seal()?;
        }
        Ok(())
    }

    /// Commits what is left, and returns the content bytes of the whole tree.
    pub(crate) fn finish(&mut self) -> Result<u64, Error> {
        validate::end(&self.header, self.position).map_err(|cause| self.invalid(cause))?;
        self.commit_and_seal()?;
        Ok(self.header.total)
    }

    /// Closes its file descriptors, at the end of a call.
    pub(crate) fn close(&mut self) {
        self.last = LastDir::default();
        self.staging.close();
    }

    /// The directory that holds `path`.
    fn holder(&mut self, path: &Path) -> Result<&Dir, Error> {
        let unlock = self.destination.unlock();
        self.last
            .holding(&self.root, path, unlock)
            .cannot("write", path)
    }

    fn add_directory(&mut self, entry: &Entry, path: &Path) -> Result<(), Error> {
        let holder = self.holder(path)?;
        let name = last_name(path);
        match rustix::fs::mkdirat(holder, name, entry.permissions() | Mode::RWXU) {
            Err(Errno::EXIST) => {
                let existing = open_in(holder, name, OFlags::PATH | OFlags::DIRECTORY);
                existing.cannot("copy a directory onto", path)?;
            }
            other => other.cannot("create", path)?,
        }
        self.position = self.position.after(entry);
        self.batch.note_created(path);
        if self.batch.is_due() {
            self.commit()?;
        }
        Ok(())
    }

    fn add_staged(&mut self, staged: Staged) -> Result<(), Error> {
        let is_large = staged.entry.size >= LARGE;
        self.position = self.position.after(&staged.entry);
        self.batch.add(staged);
        if is_large || self.batch.is_due() {
            self.commit()?;
        }
        Ok(())
    }

    fn commit(&mut self) -> Result<(), Error> {
        if self.batch.is_empty() {
            return Ok(());
        }
        let batch = std::mem::take(&mut self.batch);
        batch.commit(&self.root, self.destination.unlock())?;
        self.staging.save(self.position)?;
        self.staging.forget_staged()
    }

    fn commit_and_seal(&mut self) -> Result<(), Error> {
        self.commit()?;
        let seals = std::mem::take(&mut self.seals);
        seal(
            &self.root,
            &self.destination.top,
            self.destination.unlock(),
            &seals,
        )
    }

    fn invalid(&self, cause: &'static str) -> Error {
        Error::stream(&self.destination.top, cause)
    }
}
