//! Turns a tree into a stream.

use std::os::unix::fs::FileExt;
use std::path::Path;

use rustix::fs::OFlags;

use crate::digest::{BLOCK, Digest};
use crate::error::{Context, Error};
use crate::format::{Body, Entry, Header, Kind, MAGIC, Position, Prefix, Record, frame};
use crate::listing::Listing;
use crate::paths::{below, last_name};
use crate::root::{LastDir, Root, Unlock, open_in};
use crate::stamp::stamp_of;

/// The most content that one call returns, whatever its budget.
const MAX_BUDGET: usize = 16 << 20;

/// One attempt at sending a file, link or directory.
pub struct TreeReader {
    root: Root,
    listing: Listing,
    total: u64,
    start: Position,
    records: u64,
    next: Step,
}

enum Step {
    Header,
    Entry(usize),
    Content(usize, Box<Digest>),
    /// The directories before this index are still to be sealed.
    Seal(usize),
    Done,
    Failed,
}

impl TreeReader {
    /// Lists `path`, and skips what the writer's `resume` token says it holds, if that is
    /// unchanged.
    pub fn open(root: &Root, path: &Path, resume: &[u8]) -> Result<Self, Error> {
        let root = root.current();
        let listing = Listing::of(&root, path)?;
        let sizes = listing.entries.iter().map(|entry| entry.size);
        let total = sizes.fold(0, u64::saturating_add);
        let start = still_valid(Position::from_token(resume), &listing.entries);
        Ok(Self {
            root,
            listing,
            total,
            start,
            records: 0,
            next: Step::Header,
        })
    }

    /// The content bytes of the whole tree.
    pub fn total(&self) -> u64 {
        self.total
    }

    /// The content bytes that this attempt leaves out because the writer holds them.
    pub fn skipped(&self) -> u64 {
        let prefix = self.start.prefix.map_or(0, |prefix| prefix.length);
        self.start.bytes.saturating_add(prefix)
    }

    /// The next piece of the stream, or `None` at its end.
    ///
    /// A piece is never empty, and exceeds `budget` by no more than one record.
    pub fn read(&mut self, budget: usize) -> Result<Option<Vec<u8>>, Error> {
        let budget = budget.clamp(1, MAX_BUDGET);
        let mut out = Vec::new();
        let mut last = LastDir::default();
        while out.len() < budget && !matches!(self.next, Step::Done) {
            let step = std::mem::replace(&mut self.next, Step::Failed);
            self.next = self.advance(step, budget, &mut last, &mut out)?;
        }
        Ok((!out.is_empty()).then_some(out))
    }

    /// Adds the bytes of `step` to `out`, and returns the step after it.
    fn advance(
        &mut self,
        step: Step,
        budget: usize,
        last: &mut LastDir,
        out: &mut Vec<u8>,
    ) -> Result<Step, Error> {
        match step {
            Step::Header => Ok(self.put_header(out)),
            Step::Entry(index) => Ok(self.put_entry(index, out)),
            Step::Content(index, mut digest) => {
                let entry = &self.listing.entries[index];
                self.put_content(entry, &mut digest, budget - out.len(), last, out)?;
                if digest.length() < entry.size {
                    return Ok(Step::Content(index, digest));
                }
                out.extend(digest.value());
                Ok(Step::Entry(index + 1))
            }
            Step::Seal(end) => Ok(self.put_seal(end, out)),
            Step::Done | Step::Failed => Err(Error::Ended(self.listing.top.clone())),
        }
    }

    fn put_header(&mut self, out: &mut Vec<u8>) -> Step {
        let header = Header {
            name: self.listing.name.clone(),
            kind: self.listing.entries[0].kind,
            total: self.total,
            start: self.start,
        };
        out.extend(MAGIC);
        self.put_record(Body::Header(header), out);
        Step::Entry(self.start.entries as usize)
    }

    fn put_entry(&mut self, index: usize, out: &mut Vec<u8>) -> Step {
        let Some(entry) = self.listing.entries.get(index).cloned() else {
            return Step::Seal(index);
        };
        let kind = entry.kind();
        self.put_record(Body::Entry(entry), out);
        if kind != Kind::File {
            return Step::Entry(index + 1);
        }
        let is_first = index as u64 == self.start.entries;
        let prefix = if is_first { self.start.prefix } else { None };
        Step::Content(index, Box::new(Digest::after(prefix)))
    }

    /// Seals the last directory before index `end`, or ends the stream if there is none.
    fn put_seal(&mut self, end: usize, out: &mut Vec<u8>) -> Step {
        let unsealed = &self.listing.entries[..end];
        let Some(index) = unsealed
            .iter()
            .rposition(|entry| entry.kind() == Kind::Directory)
        else {
            self.put_record(Body::End(()), out);
            return Step::Done;
        };
        let seal = Body::Seal(unsealed[index].clone());
        self.put_record(seal, out);
        Step::Seal(index)
    }

    fn put_record(&mut self, body: Body, out: &mut Vec<u8>) {
        frame(&Record { body: Some(body) }, self.records, out);
        self.records += 1;
    }

    fn put_content(
        &self,
        entry: &Entry,
        digest: &mut Digest,
        room: usize,
        last: &mut LastDir,
        out: &mut Vec<u8>,
    ) -> Result<(), Error> {
        let path = below(&self.listing.top, &entry.path);
        let dir = last
            .holding(&self.root, &path, Unlock::Never)
            .cannot("read", &path)?;
        let file = open_in(dir, last_name(&path), OFlags::RDONLY).cannot("read", &path)?;
        let from = out.len();
        let length = (entry.size - digest.length()).min(room as u64) as usize;
        out.resize(from + length, 0);
        let read = file.read_exact_at(&mut out[from..], digest.length());
        // A file that shrank fails the read too, but the change is the cause.
        if stamp_of(&file).cannot("read", &path)? != entry.stamp {
            return Err(Error::Changed(path));
        }
        read.cannot("read", &path)?;
        digest.update(&out[from..]);
        let checked = digest.check_prefix(&file, entry.size);
        if !checked.cannot("read", &path)? {
            return Err(Error::Changed(path));
        }
        Ok(())
    }
}

/// As much of `held` as was copied from the source as it is now.
fn still_valid(held: Position, entries: &[Entry]) -> Position {
    let count = usize::try_from(held.entries).unwrap_or(usize::MAX);
    let start = entries
        .iter()
        .take(count)
        .fold(Position::default(), Position::after);
    if start != held.without_prefix() {
        return Position::default();
    }
    let next = entries.get(count);
    let prefix = held
        .prefix
        .filter(|prefix| next.is_some_and(|entry| is_prefix_of(prefix, entry)));
    Position { prefix, ..start }
}

fn is_prefix_of(prefix: &Prefix, entry: &Entry) -> bool {
    prefix.stamp == entry.stamp
        && (1..=entry.size).contains(&prefix.length)
        && prefix.length.is_multiple_of(BLOCK)
}
