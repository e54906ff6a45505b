//! Applies the records of a stream to the disk, trusting none of them.

mod surveyed;

use std::path::Path;

use cap_std::fs::Dir;
use convoy_control::copy::Notes;
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;

use self::surveyed::Surveyed;
use crate::attempt::Attempt;
use crate::batch::{self, Batch};
use crate::commit::Commits;
use crate::cursor::Cursor;
use crate::destination::{Destination, Target};
use crate::error::{Context, Error};
use crate::format::{Entry, Header, Kind, Position};
use crate::partial::Partial;
use crate::paths::{below, last_name};
use crate::relay::Arrival;
use crate::root::{Root, open_in};
use crate::seal::seal;
use crate::staged::Staged;
use crate::staging::Staging;
use crate::validate;
use crate::writer::Terms;

/// A file of this size begins a new batch, since only the first file of a batch can be resumed.
const LARGE: u64 = 4 << 20;

/// The tree that one attempt is receiving.
pub(crate) struct Incoming {
    root: Root,
    terms: Terms,
    staging: Staging,
    header: Header,
    destination: Destination,
    survey: Option<Surveyed>,
    /// What has arrived whole, committed or not.
    position: Position,
    batch: Batch,
    pub(crate) commits: Commits,
    seals: Vec<Entry>,
    notes: Notes,
    cursor: Cursor,
}

impl Incoming {
    /// `held` is what `staging` has from earlier attempts.
    pub(crate) fn start(
        root: &Root,
        terms: &Terms,
        mut staging: Staging,
        target: &Target,
        held: Position,
        header: Header,
    ) -> Result<Self, Error> {
        validate::header(&header, held, terms)
            .map_err(|cause| Error::stream(&target.path, cause))?;
        if header.start != held {
            staging.save(header.start)?;
            staging.remove_staged(None)?;
        }
        let destination = target.place(root, &staging, &header, terms)?;
        if let Some(relay) = &terms.relay {
            relay.begin(&header, root, destination.top.clone(), &staging);
        }
        let survey = header.is_surveyed.then(|| Surveyed::new(&terms.options));
        let mut notes = Notes::default();
        notes.totals.leaving_links = header.leaving_links;
        Ok(Self {
            root: root.clone(),
            terms: terms.clone(),
            commits: Commits::new(root, destination.unlock()),
            destination,
            survey: survey.transpose()?,
            staging,
            position: header.start,
            header,
            batch: Batch::default(),
            seals: Vec::new(),
            notes,
            cursor: Cursor::default(),
        })
    }

    /// Creates an entry. For a file, returns what its content is to be written to.
    pub(crate) fn begin(
        &mut self,
        entry: Entry,
        attempt: &mut Attempt,
    ) -> Result<Option<Partial>, Error> {
        if self.survey.is_none() {
            if let Some(relay) = &self.terms.relay {
                relay.list(&entry);
            }
        } else if !self.approach(&entry)? {
            return Ok(None);
        }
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
        let dir = self.holder(partial.path())?;
        partial.append(dir, bytes)?;
        if let Some(relay) = &self.terms.relay {
            relay.grow(partial.length());
        }
        Ok(())
    }

    pub(crate) fn complete(&mut self, partial: Partial, digest: u64) -> Result<(), Error> {
        if self.terms.options.keep_going && partial.is_withdrawn_by(digest) {
            self.omit("it changed, or could not be read, while it was being copied")?;
            let dir = self.holder(partial.path())?;
            return partial.remove(dir);
        }
        let dir = self.holder(partial.path())?;
        let staged = partial.complete(dir, digest)?;
        self.add_staged(staged)
    }

    pub(crate) fn seal(&mut self, entry: Entry) -> Result<(), Error> {
        validate::seal(&entry, &self.header).map_err(|cause| self.invalid(cause))?;
        let keeps_own_mode = entry.path.is_empty() && self.destination.contents_only;
        if !keeps_own_mode && !self.terms.options.dry_run {
            self.seals.push(entry);
        }
        if self.seals.len() >= batch::MAX_ENTRIES {
            self.commit_and_seal()?;
        }
        Ok(())
    }

    /// Commits what is left, and returns the content bytes that the copy has moved.
    pub(crate) fn finish(&mut self) -> Result<(u64, Notes), Error> {
        self.commit_and_seal()?;
        let moved = self.header.total.saturating_sub(self.position.unsent);
        Ok((moved, std::mem::take(&mut self.notes)))
    }

    /// Commits the entries that are whole, so that another attempt need not bring them again.
    pub(crate) fn salvage(&mut self) -> Result<(), Error> {
        if !self.batch.is_empty() {
            let batch = std::mem::take(&mut self.batch);
            self.commits.start(batch, self.position, &self.staging)?;
        }
        self.commits.wait(&self.staging)
    }

    /// Saves how far the copy has come, with what there is of the file that is arriving.
    pub(crate) fn save(&mut self, partial: Option<&mut Partial>) -> Result<(), Error> {
        if !(self.commits.are_done(&self.staging)? && self.batch.is_empty()) {
            return Ok(());
        }
        match partial.and_then(Partial::take_new_prefix) {
            None => Ok(()),
            prefix => self.staging.save(Position {
                prefix,
                ..self.position
            }),
        }
    }

    pub(crate) fn close(&mut self) {
        self.cursor = Cursor::default();
        self.staging.close();
    }

    /// The directory that holds `path`.
    fn holder(&mut self, path: &Path) -> Result<&Dir, Error> {
        let unlock = self.destination.unlock();
        self.cursor
            .holding(&self.root, path, unlock)
            .cannot("write", path)
    }

    /// Moves the position past an entry.
    fn pass(&mut self, entry: &Entry, arrival: Arrival) {
        self.position = self.position.after(entry);
        if let Some(relay) = &self.terms.relay {
            relay.arrive(arrival);
        }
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
        self.pass(entry, Arrival::Nothing);
        self.batch.note_created(path);
        if self.batch.is_due() {
            self.commit()?;
        }
        Ok(())
    }

    fn add_staged(&mut self, staged: Staged) -> Result<(), Error> {
        let is_large = staged.entry.size >= LARGE;
        let arrival = match &staged.content {
            Some(content) => Arrival::File(content.digest),
            None => Arrival::Nothing,
        };
        self.pass(&staged.entry, arrival);
        self.batch.add(staged);
        if is_large || self.batch.is_due() {
            self.commit()?;
        }
        Ok(())
    }

    /// Commits the batch, or starts to. No file may be arriving.
    fn commit(&mut self) -> Result<(), Error> {
        if self.batch.is_empty() {
            return Ok(());
        }
        let batch = std::mem::take(&mut self.batch);
        self.commits.start(batch, self.position, &self.staging)?;
        if self.commits.are_done(&self.staging)? {
            self.staging.forget_staged()?;
        }
        Ok(())
    }

    /// Seals come after every entry.
    fn commit_and_seal(&mut self) -> Result<(), Error> {
        self.pass_unneeded();
        validate::end(&self.header, self.position).map_err(|cause| self.invalid(cause))?;
        self.salvage()?;
        self.staging.forget_staged()?;
        self.tidy()?;
        let seals = std::mem::take(&mut self.seals);
        let may_be_sealed = self.header.is_surveyed;
        seal(&self.root, &self.destination, &seals, may_be_sealed)
    }

    fn invalid(&self, cause: &'static str) -> Error {
        Error::stream(&self.destination.top, cause)
    }
}
