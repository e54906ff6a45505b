//! Puts a tree's records and content in the order of a stream.

use prost::Message;

use crate::digest::{BLOCK, Digest};
use crate::error::Error;
use crate::format::{
    Body, Entry, Header, Kind, MAGIC, Needs, Position, Prefix, Record, Survey, frame,
};
use crate::origin::Origin;
use crate::reader::Size;

/// A survey's record is closed once it is this long, which leaves room for the longest entry.
const SURVEY_RECORD: usize = 4 << 10;
/// Nothing comes of a call while it hashes files for a survey, so it stops after this many bytes.
const HASHED_PER_RECORD: u64 = 64 << 20;

/// Why a reader has no more bytes for now.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stop {
    /// It can go on at once.
    Budget,
    /// It has passed on all that its relay has.
    Starved,
    /// It waits for the writer's answer to its survey.
    Asked,
    End,
}

pub(crate) struct Outgoing {
    origin: Box<dyn Origin>,
    /// What the writer says that it holds.
    held: Position,
    header: Header,
    size: Option<Size>,
    /// The content bytes of each entry that the survey has listed.
    sizes: Vec<u64>,
    needs: Needs,
    records: u64,
    next: Step,
}

enum Step {
    /// Finds out how much of what is held is still valid, of which this much has been compared.
    Locate(Position),
    Header,
    Survey,
    Answer,
    Entry(usize),
    Content(Box<Content>),
    /// The directories before this index are still to be sealed.
    Seal(usize),
    Done,
}

struct Content {
    index: usize,
    size: u64,
    digest: Digest,
    /// The file cannot be had after all, and the rest of its length is filled with zeros.
    is_withdrawn: bool,
}

impl Outgoing {
    pub(crate) fn new(origin: Box<dyn Origin>, resume: &[u8]) -> Self {
        Self {
            origin,
            held: Position::from_token(resume),
            header: Header::default(),
            size: None,
            sizes: Vec::new(),
            needs: Needs::default(),
            records: 0,
            next: Step::Locate(Position::default()),
        }
    }

    pub(crate) fn size(&self) -> Option<Size> {
        self.size
    }

    pub(crate) fn close(&mut self) {
        self.origin.close();
    }

    pub(crate) fn answer(&mut self, bytes: &[u8]) {
        self.needs.receive(bytes, self.sizes.len());
    }

    pub(crate) fn fill(&mut self, budget: usize, out: &mut Vec<u8>) -> Result<Stop, Error> {
        while out.len() < budget {
            let advanced = match self.next {
                Step::Locate(_) => self.locate()?,
                Step::Header => {
                    self.put_header(out);
                    continue;
                }
                Step::Survey => match self.put_survey(out)? {
                    Some(hashed) if hashed >= HASHED_PER_RECORD => return Ok(Stop::Budget),
                    other => other.map(drop),
                },
                Step::Answer if !self.needs.covers(self.sizes.len()) => return Ok(Stop::Asked),
                Step::Answer => {
                    self.count_needs();
                    continue;
                }
                Step::Entry(index) => self.put_entry(index, out)?,
                Step::Content(_) => self.put_content(budget - out.len(), out)?,
                Step::Seal(end) => self.put_seal(end, out)?,
                Step::Done => return Ok(Stop::End),
            };
            if advanced.is_none() {
                return Ok(Stop::Starved);
            }
        }
        Ok(Stop::Budget)
    }

    /// Starts after as much of what is held as was copied from the source as it is now.
    pub(crate) fn locate(&mut self) -> Result<Option<()>, Error> {
        let Some(header) = self.origin.header()? else {
            return Ok(None);
        };
        let Step::Locate(seen) = &mut self.next else {
            return Ok(Some(()));
        };
        while seen.entries < self.held.entries.min(header.entries) {
            let Some(entry) = self.origin.entry(seen.entries as usize)? else {
                return Ok(None);
            };
            *seen = seen.after(&entry);
        }
        seen.unsent = self.held.unsent;
        let mut start = Position::default();
        if *seen == self.held.without_prefix() {
            start = *seen;
            if let Some(prefix) = self.held.prefix.filter(|_| start.entries < header.entries) {
                let Some(next) = self.origin.entry(start.entries as usize)? else {
                    return Ok(None);
                };
                start.prefix = is_prefix_of(&prefix, &next).then_some(prefix);
            }
        }
        self.size = (!header.is_surveyed).then_some(Size {
            total: header.total,
            skipped: start.bytes.saturating_add(start.prefix_length()),
        });
        self.header = Header { start, ..header };
        self.next = Step::Header;
        Ok(Some(()))
    }

    fn put_header(&mut self, out: &mut Vec<u8>) {
        out.extend(MAGIC);
        self.put_record(Body::Header(self.header.clone()), out);
        self.next = match self.header.is_surveyed {
            true => Step::Survey,
            false => Step::Entry(self.header.start.entries as usize),
        };
    }

    /// Returns the content bytes of the files that came with a digest.
    fn put_survey(&mut self, out: &mut Vec<u8>) -> Result<Option<u64>, Error> {
        let mut entries = Vec::new();
        let mut length = 0;
        let mut hashed = 0_u64;
        while length < SURVEY_RECORD && hashed < HASHED_PER_RECORD {
            let Some(entry) = self.origin.surveyed(self.sizes.len())? else {
                break;
            };
            length += entry.encoded_len();
            hashed = hashed.saturating_add(entry.digest.map_or(0, |_| entry.size));
            self.sizes.push(entry.size);
            entries.push(entry);
            if self.sizes.len() as u64 == self.header.entries {
                self.next = Step::Answer;
                break;
            }
        }
        if entries.is_empty() {
            return Ok(None);
        }
        self.put_record(Body::Survey(Survey { entries }), out);
        Ok(Some(hashed))
    }

    fn count_needs(&mut self) {
        let start = self.header.start;
        let first = start.entries as usize;
        let needed = (first..self.sizes.len()).filter(|&index| self.needs.has(index));
        let sizes = needed.map(|index| self.sizes[index]);
        let moved = start.bytes.saturating_sub(start.unsent);
        let prefix = self.needs.has(first).then(|| start.prefix_length());
        self.size = Some(Size {
            total: sizes.fold(moved, u64::saturating_add),
            skipped: moved.saturating_add(prefix.unwrap_or(0)),
        });
        self.next = Step::Entry(first);
    }

    fn put_entry(&mut self, index: usize, out: &mut Vec<u8>) -> Result<Option<()>, Error> {
        let count = self.header.entries as usize;
        let is_wanted = |index: &usize| !self.header.is_surveyed || self.needs.has(*index);
        let Some(index) = (index..count).find(is_wanted) else {
            self.next = Step::Seal(count);
            return Ok(Some(()));
        };
        let Some(mut entry) = self.origin.entry(index)? else {
            return Ok(None);
        };
        let mut next = Step::Entry(index + 1);
        if entry.kind() == Kind::File {
            let is_first = index as u64 == self.header.start.entries;
            let mut digest = Digest::after(self.header.start.prefix.filter(|_| is_first));
            // A file that is already gone need not be filled with zeros.
            let probed = match self.header.is_surveyed {
                true => self.origin.read(index, &mut digest, 0, out),
                false => Ok(Some(())),
            };
            match probed {
                Ok(None) => return Ok(None),
                Ok(Some(())) => next = Step::content(index, entry.size, digest),
                Err(error @ Error::Omitted(_)) => entry = Entry::omitted(entry.path, &error),
                Err(error) => return Err(error),
            }
        }
        self.put_record(Body::Entry(entry), out);
        self.next = next;
        Ok(Some(()))
    }

    fn put_content(&mut self, room: usize, out: &mut Vec<u8>) -> Result<Option<()>, Error> {
        let Step::Content(content) = &mut self.next else {
            return Ok(Some(()));
        };
        match content.advance(&mut *self.origin, room, out) {
            Ok(None) => return Ok(None),
            Ok(Some(false)) => {}
            Ok(Some(true)) => self.next = Step::Entry(content.index + 1),
            Err(Error::Omitted(_)) => content.is_withdrawn = true,
            Err(error) => return Err(error),
        }
        Ok(Some(()))
    }

    /// Seals the last directory before index `end`, or ends the stream if there is none.
    fn put_seal(&mut self, end: usize, out: &mut Vec<u8>) -> Result<Option<()>, Error> {
        let Some(index) = end.checked_sub(1) else {
            self.put_record(Body::End(()), out);
            self.next = Step::Done;
            return Ok(Some(()));
        };
        let Some(entry) = self.origin.entry(index)? else {
            return Ok(None);
        };
        if entry.kind() == Kind::Directory {
            self.put_record(Body::Seal(entry), out);
        }
        self.next = Step::Seal(index);
        Ok(Some(()))
    }

    fn put_record(&mut self, body: Body, out: &mut Vec<u8>) {
        frame(&Record { body: Some(body) }, self.records, out);
        self.records += 1;
    }
}

impl Step {
    fn content(index: usize, size: u64, digest: Digest) -> Self {
        Self::Content(Box::new(Content {
            index,
            size,
            digest,
            is_withdrawn: false,
        }))
    }
}

impl Content {
    /// Adds more of the file and, after the last of it, its digest. Says whether that is done.
    fn advance(
        &mut self,
        origin: &mut dyn Origin,
        room: usize,
        out: &mut Vec<u8>,
    ) -> Result<Option<bool>, Error> {
        let digest = &mut self.digest;
        if self.is_withdrawn {
            let from = out.len();
            let length = (self.size - digest.length()).min(room as u64);
            out.resize(from + length as usize, 0);
            digest.update(&out[from..]);
        } else if origin.read(self.index, digest, room, out)?.is_none() {
            return Ok(None);
        }
        if digest.length() < self.size {
            return Ok(Some(false));
        }
        if self.is_withdrawn {
            out.extend(digest.withdrawal().to_le_bytes());
        } else if origin.verify(self.index, digest)?.is_some() {
            out.extend(digest.value().to_le_bytes());
        } else {
            return Ok(None);
        }
        Ok(Some(true))
    }
}

fn is_prefix_of(prefix: &Prefix, entry: &Entry) -> bool {
    prefix.stamp == entry.stamp
        && (1..=entry.size).contains(&prefix.length)
        && prefix.length.is_multiple_of(BLOCK)
}
