//! Turns a stream back into a tree.

use std::path::Path;

use crate::attempt::Attempt;
use crate::destination::Target;
use crate::discard::discard;
use crate::error::Error;
use crate::format::{Body, CHECKSUM_BYTES, MAGIC, Position};
use crate::framing::Decoder;
use crate::incoming::Incoming;
use crate::partial::Partial;
use crate::root::Root;
use crate::staging::Staging;

/// One attempt at receiving a file, link or directory. Dropping it keeps what is staged.
pub struct TreeWriter {
    root: Root,
    target: Target,
    attempt: Attempt,
    decoder: Decoder,
    expected: Expected,
}

/// What comes next in the stream.
enum Expected {
    Magic(Staging, Position),
    Header(Staging, Position),
    Record(Box<Incoming>),
    Content(Box<Incoming>, Box<Partial>),
    Nothing(Box<Incoming>),
    Failed,
}

impl Expected {
    /// Closes every file descriptor, at the end of a call.
    fn close(&mut self) -> Result<(), Error> {
        match self {
            Self::Content(tree, partial) => {
                partial.close()?;
                tree.close();
            }
            Self::Record(tree) | Self::Nothing(tree) => tree.close(),
            Self::Magic(..) | Self::Header(..) | Self::Failed => {}
        }
        Ok(())
    }
}

impl TreeWriter {
    /// Starts or resumes `transfer`, and returns the token to open its reader with, which is empty
    /// if nothing is held. An earlier writer of the same transfer fails from now on.
    ///
    /// The source goes inside `target` if that is a directory, ends in a slash, or `into_directory`
    /// is set; a missing directory is created. Otherwise it is copied as `target`.
    pub fn open(
        root: &Root,
        target: &Path,
        into_directory: bool,
        transfer: &str,
    ) -> Result<(Self, Vec<u8>), Error> {
        let root = root.current();
        let mut staging = Staging::of(&root, transfer)?;
        let attempt = Attempt::begin(&root.attempts, transfer);
        let turn = attempt.turn.lock();
        if *turn != attempt.number {
            return Err(Error::Ended(target.into()));
        }
        let target = Target::new(&root, &staging, target, into_directory)?;
        let held = staging.recover()?;
        drop(turn);

        let token = if held == Position::default() {
            Vec::new()
        } else {
            held.token()
        };
        let writer = Self {
            root,
            target,
            attempt,
            decoder: Decoder::default(),
            expected: Expected::Magic(staging, held),
        };
        Ok((writer, token))
    }

    /// Takes the next bytes of the stream, split anywhere. After an error, the attempt is over.
    pub fn write(&mut self, mut bytes: &[u8]) -> Result<(), Error> {
        self.in_turn(|writer, mut expected| {
            while !bytes.is_empty() {
                expected = writer.take(expected, &mut bytes)?;
            }
            expected.close()?;
            writer.expected = expected;
            Ok(())
        })
    }

    /// Leaves everything synced and under its final name, and returns the content bytes of the
    /// tree.
    pub fn finish(mut self) -> Result<u64, Error> {
        self.in_turn(|writer, expected| match expected {
            Expected::Nothing(mut tree) => tree.finish(),
            _ => Err(Error::Incomplete(writer.target.path.clone())),
        })
    }

    /// Removes what `transfer` staged and remembered, and ends any writer of it. Committed files
    /// stay.
    ///
    /// What was staged is found from the transfer alone, whatever the target.
    pub fn discard(root: &Root, transfer: &str) -> Result<(), Error> {
        discard(&root.current(), transfer)
    }

    /// Makes `call` unless the attempt is over, while no other attempt can touch the disk.
    fn in_turn<T>(
        &mut self,
        call: impl FnOnce(&mut Self, Expected) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let turn = self.attempt.turn.clone();
        let current = turn.lock();
        let expected = std::mem::replace(&mut self.expected, Expected::Failed);
        let mut staging = Staging::of(&self.root, &self.attempt.transfer)?;
        let replaced = *current != self.attempt.number || !staging.is_ours()?;
        if replaced || matches!(expected, Expected::Failed) {
            return Err(Error::Ended(self.target.path.clone()));
        }
        let outcome = call(self, expected);
        let tainted = outcome.as_ref().is_err_and(Error::taints_staged_files);
        if tainted && staging.is_ours().unwrap_or(false) {
            // The first error is the one to report. A discard tries the removal again.
            let _ = staging.remove_staged(None);
        }
        outcome
    }

    /// Consumes at least one byte, and returns what is expected after that.
    fn take(&mut self, expected: Expected, bytes: &mut &[u8]) -> Result<Expected, Error> {
        match expected {
            Expected::Magic(staging, held) => match self.decoder.bytes(MAGIC.len(), bytes) {
                None => Ok(Expected::Magic(staging, held)),
                Some(magic) if magic == MAGIC => Ok(Expected::Header(staging, held)),
                Some(_) => Err(self.invalid("it is not version 1 of Convoy's file stream")),
            },
            Expected::Header(staging, held) => match self.record(bytes)? {
                None => Ok(Expected::Header(staging, held)),
                Some(Body::Header(header)) => {
                    let tree = Incoming::start(&self.root, staging, &self.target, held, header)?;
                    Ok(Expected::Record(Box::new(tree)))
                }
                Some(_) => Err(self.invalid("it has no header")),
            },
            Expected::Record(tree) => self.take_record(tree, bytes),
            Expected::Content(tree, partial) => self.take_content(tree, partial, bytes),
            Expected::Nothing(_) | Expected::Failed => {
                Err(self.invalid("it goes on after its end"))
            }
        }
    }

    fn take_record(
        &mut self,
        mut tree: Box<Incoming>,
        bytes: &mut &[u8],
    ) -> Result<Expected, Error> {
        match self.record(bytes)? {
            None => Ok(Expected::Record(tree)),
            Some(Body::Entry(entry)) => match tree.begin(entry, &mut self.attempt)? {
                Some(partial) => Ok(Expected::Content(tree, Box::new(partial))),
                None => Ok(Expected::Record(tree)),
            },
            Some(Body::Seal(entry)) => {
                tree.seal(entry)?;
                Ok(Expected::Record(tree))
            }
            Some(Body::End(())) => Ok(Expected::Nothing(tree)),
            Some(Body::Header(_)) => Err(self.invalid("it has a second header")),
        }
    }

    /// Takes a file's content, and then its digest.
    fn take_content(
        &mut self,
        mut tree: Box<Incoming>,
        mut partial: Box<Partial>,
        bytes: &mut &[u8],
    ) -> Result<Expected, Error> {
        if partial.remaining() > 0 {
            let length = partial.remaining().min(bytes.len() as u64);
            let (content, rest) = bytes.split_at(length as usize);
            *bytes = rest;
            tree.append(&mut partial, content)?;
            return Ok(Expected::Content(tree, partial));
        }
        let Some(digest) = self.decoder.bytes(CHECKSUM_BYTES, bytes) else {
            return Ok(Expected::Content(tree, partial));
        };
        tree.complete(*partial, &digest)?;
        Ok(Expected::Record(tree))
    }

    fn record(&mut self, bytes: &mut &[u8]) -> Result<Option<Body>, Error> {
        let record = self.decoder.record(bytes);
        record.map_err(|cause| self.invalid(cause))
    }

    fn invalid(&self, cause: &'static str) -> Error {
        Error::stream(&self.target.path, cause)
    }
}
