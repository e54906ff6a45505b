//! Turns a stream back into a tree.

use std::path::Path;

use crate::attempt::Attempt;
use crate::destination::Target;
use crate::error::Error;
use crate::format::{
    Body, CHECKSUM_BYTES, LENGTH_BYTES, MAGIC, MAX_RECORD, Position, Record, declared_length,
    unframe,
};
use crate::incoming::{Incoming, Partial};
use crate::root::Root;
use crate::staging::{self, Staging};

/// One attempt at receiving a file, link or directory. Dropping it keeps what is staged.
pub struct TreeWriter {
    root: Root,
    target: Target,
    attempt: Attempt,
    /// The bytes so far of a record or digest that is split between calls.
    gathered: Vec<u8>,
    records: u64,
    expected: Expected,
}

enum Expected {
    Magic(Staging, Position),
    Header(Staging, Position),
    Record(Box<Incoming>),
    Content(Box<Incoming>, Box<Partial>),
    Nothing(Box<Incoming>),
    Failed,
}

impl TreeWriter {
    /// Starts or resumes `transfer`, and returns the token to open its reader with, which is empty if
    /// nothing is held. An earlier writer of the same transfer fails from now on.
    ///
    /// The source goes inside `target` if that is a directory, ends in a slash, or `into_directory` is
    /// set; a missing directory is created. Otherwise it is copied as `target`.
    pub fn open(
        root: &Root,
        target: &Path,
        into_directory: bool,
        transfer: &str,
    ) -> Result<(Self, Vec<u8>), Error> {
        let mut staging = Staging::of(root, transfer)?;
        let attempt = Attempt::begin(&root.attempts, transfer);
        let (target, held) = {
            let turn = attempt.turn.lock();
            if *turn != attempt.number {
                return Err(Error::Ended(target.into()));
            }
            (
                Target::new(root, &staging, target, into_directory)?,
                staging.recover()?,
            )
        };
        let token = if held == Position::default() {
            Vec::new()
        } else {
            held.token()
        };
        let expected = Expected::Magic(staging, held);
        Ok((
            Self {
                root: root.clone(),
                target,
                attempt,
                gathered: Vec::new(),
                records: 0,
                expected,
            },
            token,
        ))
    }

    /// Takes the next bytes of the stream, split anywhere. After an error, the attempt is over.
    pub fn write(&mut self, mut bytes: &[u8]) -> Result<(), Error> {
        self.in_turn(|writer, mut expected| {
            while !bytes.is_empty() {
                expected = writer.take(expected, &mut bytes)?;
            }
            if let Expected::Record(tree) | Expected::Content(tree, _) | Expected::Nothing(tree) =
                &mut expected
            {
                tree.close();
            }
            writer.expected = expected;
            Ok(())
        })
    }

    /// Leaves everything synced and under its final name, and returns the content bytes of the tree.
    pub fn finish(mut self) -> Result<u64, Error> {
        self.in_turn(|writer, expected| match expected {
            Expected::Nothing(mut tree) => tree.finish(),
            _ => Err(Error::Incomplete(writer.target.path.clone())),
        })
    }

    /// Removes what `transfer` staged and remembered, and ends any writer of it. Committed files stay.
    ///
    /// What was staged is found from the transfer alone, whatever the target.
    pub fn discard(root: &Root, transfer: &str) -> Result<(), Error> {
        staging::discard(root, transfer)
    }

    fn in_turn<T>(
        &mut self,
        call: impl FnOnce(&mut Self, Expected) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let turn = self.attempt.turn.clone();
        let current = turn.lock();
        let expected = std::mem::replace(&mut self.expected, Expected::Failed);
        let replaced = *current != self.attempt.number
            || !Staging::of(&self.root, &self.attempt.transfer)?.is_ours()?;
        if replaced || matches!(expected, Expected::Failed) {
            return Err(Error::Ended(self.target.path.clone()));
        }
        call(self, expected)
    }

    /// Consumes at least one byte.
    fn take(&mut self, expected: Expected, bytes: &mut &[u8]) -> Result<Expected, Error> {
        Ok(match expected {
            Expected::Magic(staging, held) => {
                if !self.gather(MAGIC.len(), bytes) {
                    Expected::Magic(staging, held)
                } else if std::mem::take(&mut self.gathered) == MAGIC {
                    Expected::Header(staging, held)
                } else {
                    return self.invalid("it is not version 1 of Convoy's file stream");
                }
            }
            Expected::Header(staging, held) => match self.record(bytes)? {
                None => Expected::Header(staging, held),
                Some(Body::Header(header)) => Expected::Record(Box::new(Incoming::start(
                    &self.root,
                    staging,
                    &self.target,
                    held,
                    header,
                )?)),
                Some(_) => return self.invalid("it has no header"),
            },
            Expected::Record(mut tree) => match self.record(bytes)? {
                None => Expected::Record(tree),
                Some(Body::Entry(entry)) => match tree.begin(entry, &mut self.attempt)? {
                    Some(partial) => Expected::Content(tree, Box::new(partial)),
                    None => Expected::Record(tree),
                },
                Some(Body::Seal(entry)) => tree.seal(entry).map(|()| Expected::Record(tree))?,
                Some(Body::End(())) => Expected::Nothing(tree),
                Some(Body::Header(_)) => return self.invalid("it has a second header"),
            },
            Expected::Content(mut tree, mut partial) => {
                if partial.remaining() > 0 {
                    let (content, rest) =
                        bytes.split_at(partial.remaining().min(bytes.len() as u64) as usize);
                    *bytes = rest;
                    tree.append(&mut partial, content)?;
                } else if self.gather(CHECKSUM_BYTES, bytes) {
                    tree.complete(*partial, &std::mem::take(&mut self.gathered))?;
                    return Ok(Expected::Record(tree));
                }
                Expected::Content(tree, partial)
            }
            Expected::Nothing(_) | Expected::Failed => {
                return self.invalid("it goes on after its end");
            }
        })
    }

    fn record(&mut self, bytes: &mut &[u8]) -> Result<Option<Body>, Error> {
        self.gather(LENGTH_BYTES, bytes);
        let Some(length) = declared_length(&self.gathered) else {
            return Ok(None);
        };
        if length > MAX_RECORD {
            return self.invalid("a record is longer than 16 KiB");
        }
        if !self.gather(LENGTH_BYTES + length + CHECKSUM_BYTES, bytes) {
            return Ok(None);
        }
        let record = unframe(&std::mem::take(&mut self.gathered), self.records);
        self.records += 1;
        match record {
            Some(Record { body: Some(body) }) => Ok(Some(body)),
            _ => self.invalid("a record is damaged"),
        }
    }

    /// Moves bytes into `gathered` until it has `length`, and says whether it has.
    fn gather(&mut self, length: usize, bytes: &mut &[u8]) -> bool {
        let (wanted, rest) =
            bytes.split_at(length.saturating_sub(self.gathered.len()).min(bytes.len()));
        self.gathered.extend(wanted);
        *bytes = rest;
        self.gathered.len() >= length
    }

    fn invalid<T>(&self, cause: &'static str) -> Result<T, Error> {
        Err(Error::Stream {
            path: self.target.path.clone(),
            cause,
        })
    }
}
