//! Turns a tree into a stream.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use cap_std::fs::Metadata;
use rustix::fs::OFlags;

use crate::digest::{BLOCK, Digest};
use crate::error::{Context, Error};
use crate::format::{Body, Entry, Header, Kind, MAGIC, Position, Record, frame};
use crate::listing::{Listing, stamp};
use crate::root::{LastDir, Root, Unlock, below, last_name, open_in};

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
    /// Lists `path`, and skips what the writer's `resume` token says it holds, if that is unchanged.
    pub fn open(root: &Root, path: &Path, resume: &[u8]) -> Result<Self, Error> {
        let listing = Listing::of(root, path)?;
        let total = listing
            .entries
            .iter()
            .fold(0, |sum, entry| entry.size.saturating_add(sum));
        let start = still_valid(Position::from_token(resume), &listing.entries);
        Ok(Self {
            root: root.clone(),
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
        self.start
            .bytes
            .saturating_add(self.start.prefix.map_or(0, |prefix| prefix.length))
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
            self.next = self.take(step, budget, &mut last, &mut out)?;
        }
        Ok((!out.is_empty()).then_some(out))
    }

    fn take(
        &mut self,
        step: Step,
        budget: usize,
        last: &mut LastDir,
        out: &mut Vec<u8>,
    ) -> Result<Step, Error> {
        let entries = &self.listing.entries;
        let (body, next) = match step {
            Step::Header => {
                out.extend(MAGIC);
                let name = self.listing.name.clone();
                let header = Header {
                    name,
                    kind: entries[0].kind,
                    total: self.total,
                    start: self.start,
                };
                (
                    Body::Header(header),
                    Step::Entry(self.start.entries as usize),
                )
            }
            Step::Entry(index) => match entries.get(index) {
                Some(entry) if entry.kind() == Kind::File => {
                    let prefix = self
                        .start
                        .prefix
                        .filter(|_| index as u64 == self.start.entries);
                    (
                        Body::Entry(entry.clone()),
                        Step::Content(index, Box::new(Digest::after(prefix))),
                    )
                }
                Some(entry) => (Body::Entry(entry.clone()), Step::Entry(index + 1)),
                None => return Ok(Step::Seal(index)),
            },
            Step::Content(index, mut digest) => {
                let entry = &entries[index];
                self.read_content(entry, &mut digest, budget - out.len(), last, out)?;
                if digest.length() < entry.size {
                    return Ok(Step::Content(index, digest));
                }
                out.extend(digest.value());
                return Ok(Step::Entry(index + 1));
            }
            Step::Seal(end) => match entries[..end]
                .iter()
                .rposition(|entry| entry.kind() == Kind::Directory)
            {
                Some(index) => (Body::Seal(entries[index].clone()), Step::Seal(index)),
                None => (Body::End(()), Step::Done),
            },
            Step::Done | Step::Failed => return Err(Error::Ended(self.listing.top.clone())),
        };
        frame(&Record { body: Some(body) }, self.records, out);
        self.records += 1;
        Ok(next)
    }

    fn read_content(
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
        unchanged(&file, entry, &path)?;
        read.cannot("read", &path)?;
        digest.update(&out[from..]);
        if digest
            .check_prefix(&file, entry.size)
            .cannot("read", &path)?
        {
            Ok(())
        } else {
            Err(Error::Changed(path))
        }
    }
}

fn unchanged(file: &File, entry: &Entry, path: &Path) -> Result<(), Error> {
    let now = Metadata::from_file(file).cannot("read", path)?;
    if stamp(&now) == entry.stamp {
        Ok(())
    } else {
        Err(Error::Changed(path.into()))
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
    let prefix = held
        .prefix
        .zip(entries.get(count))
        .filter(|(prefix, entry)| {
            prefix.stamp == entry.stamp
                && (1..=entry.size).contains(&prefix.length)
                && prefix.length.is_multiple_of(BLOCK)
        });
    Position {
        prefix: prefix.map(|(prefix, _)| prefix),
        ..start
    }
}
