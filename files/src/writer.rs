//! Turns a stream back into a tree.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use convoy_control::copy::{Notes, Options};

use crate::attempt::Attempt;
use crate::destination::Target;
use crate::discard::discard;
use crate::error::Error;
use crate::format::{Body, MAGIC, Position};
use crate::framing::Decoder;
use crate::incoming::Incoming;
use crate::partial::Partial;
use crate::relay::Relay;
use crate::root::Root;
use crate::staging::Staging;

/// One attempt at receiving a file, link or directory. Dropping it keeps what is staged.
pub struct TreeWriter {
    root: Root,
    target: Target,
    attempt: Attempt,
    decoder: Decoder,
    expected: Expected,
    terms: Terms,
    /// It may keep descriptors and a thread between calls.
    is_holding: bool,
    /// To the reader's survey, until it is taken.
    answer: Option<Vec<u8>>,
}

/// What a writer is asked beyond where to write.
#[derive(Clone, Default)]
pub struct Terms {
    pub options: Arc<Options>,
    /// It is told of all that arrives.
    pub relay: Option<Relay>,
    /// The source's path, if that is under the same root.
    pub own_source: Option<PathBuf>,
    /// The path that was asked for, if the sender must not choose another name for its copy.
    pub requested: Option<PathBuf>,
}

impl Terms {
    fn suspend_relay(&self) {
        if let Some(relay) = &self.relay {
            relay.suspend();
        }
    }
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
    fn parts(&mut self) -> Option<(&mut Incoming, Option<&mut Partial>)> {
        match self {
            Self::Content(tree, partial) => Some((tree, Some(partial))),
            Self::Record(tree) | Self::Nothing(tree) => Some((tree, None)),
            Self::Magic(..) | Self::Header(..) | Self::Failed => None,
        }
    }

    /// Ends a call. Unless the writer `is_holding`, that closes every file descriptor.
    fn pause(&mut self, is_holding: bool) -> Result<(), Error> {
        let Some((tree, mut partial)) = self.parts() else {
            return Ok(());
        };
        match &mut partial {
            Some(partial) if is_holding => partial.pause()?,
            Some(partial) => partial.close()?,
            None => {}
        }
        tree.save(partial)?;
        if !is_holding {
            tree.close();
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
        Self::open_with(root, target, into_directory, transfer, Terms::default())
    }

    #[doc(hidden)]
    pub fn open_with(
        root: &Root,
        target: &Path,
        into_directory: bool,
        transfer: &str,
        terms: Terms,
    ) -> Result<(Self, Vec<u8>), Error> {
        let root = root.current();
        let mut staging = Staging::of(&root, transfer)?;
        let attempt = Attempt::begin(&root.attempts, transfer);
        let turn = attempt.turn.lock();
        if *turn != attempt.number {
            return Err(Error::Ended(target.into()));
        }
        let target = Target::new(&root, &staging, target, into_directory)?;
        terms.suspend_relay();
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
            terms,
            is_holding: false,
            answer: None,
        };
        Ok((writer, token))
    }

    /// Takes the next bytes of the stream, split anywhere. After an error, the attempt is over.
    pub fn write(&mut self, bytes: &[u8]) -> Result<(), Error> {
        self.write_pieces(&[bytes], false).map(drop)
    }

    /// Like [`Self::write`], and returns the answer to the reader's survey when that is due.
    ///
    /// If it `may_hold`, it leaves three descriptors open and perhaps a thread at work, until a call
    /// in which it may not.
    #[doc(hidden)]
    pub fn write_pieces(
        &mut self,
        pieces: &[impl AsRef<[u8]>],
        may_hold: bool,
    ) -> Result<Option<Vec<u8>>, Error> {
        self.is_holding = may_hold;
        self.in_turn(|writer, mut expected| {
            if let Some((tree, _)) = expected.parts() {
                tree.commits.may_overlap = may_hold;
            }
            for piece in pieces {
                let mut bytes = piece.as_ref();
                while !bytes.is_empty() {
                    expected = writer.take(expected, &mut bytes)?;
                }
            }
            expected.pause(may_hold)?;
            writer.expected = expected;
            Ok(writer.answer.take())
        })
    }

    /// Leaves everything synced and under its final name, and returns the content bytes of the
    /// tree.
    pub fn finish(self) -> Result<u64, Error> {
        self.finish_with_notes().map(|(length, _)| length)
    }

    /// The length leaves out the files that were not needed.
    #[doc(hidden)]
    pub fn finish_with_notes(mut self) -> Result<(u64, Notes), Error> {
        self.in_turn(|writer, expected| match expected {
            Expected::Nothing(mut tree) => tree.finish(),
            _ => Err(Error::Incomplete(writer.target.path.clone())),
        })
    }

    /// Ends an attempt whose stream was cut short, and keeps all that it can for the next.
    #[doc(hidden)]
    pub fn abandon(mut self) -> Result<(), Error> {
        self.in_turn(|_, mut expected| {
            if let Some((tree, _)) = expected.parts() {
                tree.salvage()?;
            }
            expected.pause(false)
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
            self.terms.suspend_relay();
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
                    let Self {
                        root,
                        terms,
                        target,
                        ..
                    } = &*self;
                    let mut tree = Incoming::start(root, terms, staging, target, held, header)?;
                    tree.commits.may_overlap = self.is_holding;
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
            Some(Body::Survey(survey)) => {
                self.answer = tree.survey(survey.entries)?;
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
        let Some(digest) = self.decoder.digest(bytes) else {
            return Ok(Expected::Content(tree, partial));
        };
        tree.complete(*partial, digest)?;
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
