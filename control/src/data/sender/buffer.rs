//! The bytes that a flow's source has supplied, and that the receiver does not have yet.

use std::{collections::VecDeque, ops::RangeInclusive, time::Duration};

use bytes::Bytes;
use convoy_scheduler::Rate;

use crate::data::{Effect, Effects, Endpoint};

/// A source is asked for this much of its flow's rate at once, within [`READ_SIZES`]. So thousands
/// of paused flows hold little.
const READ_TIME: Duration = Duration::from_millis(20);
const READ_SIZES: RangeInclusive<usize> = 4096..=1 << 20;
/// So many reads are kept ahead, so that one can be sent while the source makes the next.
const READS_AHEAD: usize = 2;
/// A stream is read this far ahead at least, which is enough to tell a backlog from a short burst.
const STREAM_READ_AHEAD: usize = 128 * 1024;
/// More than the answer to any survey of files, at a bit for each entry.
const LONGEST_ANSWER: usize = 2 << 20;

pub(super) struct Buffer {
    source: Endpoint,
    unsent: VecDeque<Bytes>,
    unsent_length: usize,
    /// A stream cannot be read again, so what was sent is kept until the receiver confirms it.
    unconfirmed: Option<VecDeque<Bytes>>,
    read_size: usize,
    /// The source has supplied something, if only an empty piece.
    is_live: bool,
    has_ended: bool,
    source_waits: bool,
    /// What the receiver has answered, and the source has not yet taken.
    answer: Vec<u8>,
}

impl Buffer {
    pub(super) fn for_files(source: Endpoint) -> Self {
        Self {
            source,
            unsent: VecDeque::new(),
            unsent_length: 0,
            unconfirmed: None,
            read_size: *READ_SIZES.start(),
            is_live: false,
            has_ended: false,
            source_waits: false,
            answer: Vec::new(),
        }
    }

    pub(super) fn for_stream(source: Endpoint) -> Self {
        Self {
            unconfirmed: Some(VecDeque::new()),
            ..Self::for_files(source)
        }
    }

    pub(super) fn source(&self) -> Endpoint {
        self.source
    }

    pub(super) fn unsent_length(&self) -> u64 {
        self.unsent_length as u64
    }

    pub(super) fn is_live(&self) -> bool {
        self.is_live
    }

    /// Whether the source has ended, and all of it has been sent.
    pub(super) fn is_exhausted(&self) -> bool {
        self.has_ended && self.unsent.is_empty()
    }

    /// How many bytes the source should supply next, or nothing if it must wait to be woken.
    pub(super) fn room(&mut self) -> Option<usize> {
        self.source_waits = self.is_full();
        (!self.source_waits).then_some(self.read_size)
    }

    fn is_full(&self) -> bool {
        let least = if self.unconfirmed.is_some() {
            STREAM_READ_AHEAD
        } else {
            0
        };
        self.unsent_length >= (READS_AHEAD * self.read_size).max(least)
    }

    pub(super) fn push(&mut self, bytes: Bytes) {
        self.is_live = true;
        if !bytes.is_empty() {
            self.unsent_length += bytes.len();
            self.unsent.push_back(bytes);
        }
    }

    pub(super) fn end(&mut self) {
        self.is_live = true;
        self.has_ended = true;
    }

    /// An error says why the connection cannot go on.
    pub(super) fn push_answer(
        &mut self,
        bytes: Bytes,
        effects: &mut Effects,
    ) -> Result<(), String> {
        if self.unconfirmed.is_some() || self.answer.len() + bytes.len() > LONGEST_ANSWER {
            return Err("it answered what it was not asked".into());
        }
        self.answer.extend(bytes);
        effects.push(Effect::Wake(self.source));
        Ok(())
    }

    pub(super) fn next_answer(&mut self) -> Option<Bytes> {
        let answer = std::mem::take(&mut self.answer);
        (!answer.is_empty()).then(|| answer.into())
    }

    /// Fits reads to the flow's rate, or to no limit, and wakes a source that has room again.
    pub(super) fn refill(&mut self, rate: Option<Rate>, effects: &mut Effects) {
        let wanted = rate.map_or(usize::MAX, |rate| {
            (rate.0 * READ_TIME.as_secs_f64()) as usize
        });
        self.read_size = wanted.clamp(*READ_SIZES.start(), *READ_SIZES.end());
        if self.source_waits && !self.is_full() {
            self.source_waits = false;
            effects.push(Effect::Wake(self.source));
        }
    }

    /// The next bytes to send: at most `most`, and none if none are ready.
    pub(super) fn take(&mut self, most: usize) -> Bytes {
        let bytes = split_front(&mut self.unsent, most);
        self.unsent_length -= bytes.len();
        if let Some(unconfirmed) = &mut self.unconfirmed {
            unconfirmed.push_back(bytes.clone());
        }
        bytes
    }

    /// Drops so many more bytes that the receiver has.
    pub(super) fn confirm(&mut self, count: u64) {
        let Some(unconfirmed) = &mut self.unconfirmed else {
            return;
        };
        let mut left = count as usize;
        while left > 0 && !unconfirmed.is_empty() {
            left -= split_front(unconfirmed, left).len();
        }
    }

    /// Puts back all that the receiver has not confirmed.
    pub(super) fn rewind(&mut self) {
        let Some(unconfirmed) = &mut self.unconfirmed else {
            return;
        };
        while let Some(bytes) = unconfirmed.pop_back() {
            self.unsent_length += bytes.len();
            self.unsent.push_front(bytes);
        }
    }
}

fn split_front(pieces: &mut VecDeque<Bytes>, most: usize) -> Bytes {
    match pieces.front_mut() {
        Some(front) if front.len() > most => front.split_to(most),
        _ => pieces.pop_front().unwrap_or_default(),
    }
}
