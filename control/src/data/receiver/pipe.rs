//! The bytes that have arrived for a flow's sink, and the window that bounds them.

use std::collections::VecDeque;

use bytes::Bytes;

use crate::data::{Effect, Effects, Endpoint, FIRST_WINDOW};

/// Memory for bytes that wait for a disk or a reader, shared among the flows that can have any.
const MEMORY: u64 = 256 << 20;
/// More, for the flows that have moved much. Otherwise idle flows would narrow their windows.
const FOR_BUSY_FLOWS: u64 = 128 << 20;
const SMALLEST_WINDOW: u64 = 64 << 10;
const LARGEST_STREAM_WINDOW: u64 = 4 << 20;
/// Enough to ride out a sync to disk.
const LARGEST_FILES_WINDOW: u64 = 16 << 20;
/// A window is renewed when one of so many parts of it has been consumed.
const WINDOW_PARTS: u64 = 8;

/// What a sink takes next.
#[derive(Debug, Clone, PartialEq)]
pub enum Piece {
    /// A new attempt at sending files begins. If it `asks`, the sender waits to hear what is held.
    Attempt {
        asks: bool,
    },
    Data(Bytes),
    End,
}

pub(super) struct Pipe {
    pub(super) sink: Endpoint,
    pub(super) is_stream: bool,
    pieces: VecDeque<Piece>,
    sink_waits: bool,
    pub(super) has_ended: bool,
    /// Bytes that the sink is done with, and how many of those the sender has been told of.
    consumed: u64,
    acknowledged: u64,
    /// The sender may send nothing at or past this offset.
    pub(super) limit: u64,
    /// What its window has beyond its even share.
    extra: u64,
}

/// How the memory for windows is taken up.
#[derive(Default)]
pub(super) struct Memory {
    pipes: u64,
    extra: u64,
}

impl Memory {
    pub(super) fn add_pipe(&mut self) {
        self.pipes += 1;
    }

    pub(super) fn remove(&mut self, pipe: &Pipe) {
        self.pipes -= 1;
        self.extra -= pipe.extra;
    }
}

/// What an acknowledgement says.
pub(super) struct Window {
    pub(super) confirmed: u64,
    pub(super) limit: u64,
}

impl Pipe {
    pub(super) fn new(sink: Endpoint, is_stream: bool) -> Self {
        Self {
            sink,
            is_stream,
            pieces: VecDeque::new(),
            sink_waits: false,
            has_ended: false,
            consumed: 0,
            acknowledged: 0,
            limit: FIRST_WINDOW,
            extra: 0,
        }
    }

    pub(super) fn push(&mut self, piece: Piece, effects: &mut Effects) {
        // An empty piece only shows that the stream is live, as any other does.
        let is_empty = matches!(&piece, Piece::Data(bytes) if bytes.is_empty());
        if is_empty && !self.pieces.is_empty() {
            return;
        }
        self.pieces.push_back(piece);
        if self.sink_waits {
            self.sink_waits = false;
            effects.push(Effect::Wake(self.sink));
        }
    }

    pub(super) fn pop(&mut self) -> Option<Piece> {
        self.sink_waits = self.pieces.is_empty();
        self.pieces.pop_front()
    }

    /// Adds the data that is next to `pieces`, until they have about `most` bytes more.
    pub(super) fn pop_data(&mut self, most: usize, pieces: &mut Vec<Bytes>) {
        let mut length = 0;
        let is_data = |piece: &mut Piece| matches!(piece, Piece::Data(_));
        while length < most
            && let Some(Piece::Data(bytes)) = self.pieces.pop_front_if(is_data)
        {
            length += bytes.len();
            pieces.push(bytes);
        }
    }

    /// Drops what is left of the last attempt at sending files, and begins the next.
    pub(super) fn begin_attempt(&mut self, asks: bool, effects: &mut Effects) {
        *self = Self {
            sink_waits: self.sink_waits,
            extra: self.extra,
            ..Self::new(self.sink, self.is_stream)
        };
        self.push(Piece::Attempt { asks }, effects);
    }

    /// Whether the sink is still at work on an attempt that has been replaced.
    pub(super) fn sink_is_behind(&self) -> bool {
        matches!(self.pieces.front(), Some(Piece::Attempt { .. }))
    }

    /// Counts bytes that the sink is done with. Says whether that is worth an acknowledgement.
    pub(super) fn consume(&mut self, count: u64) -> bool {
        self.consumed += count;
        self.consumed - self.acknowledged >= (self.limit - self.acknowledged) / WINDOW_PARTS
    }

    /// Widens the window to this pipe's share of the memory.
    pub(super) fn renew_window(&mut self, memory: &mut Memory) -> Window {
        let largest = if self.is_stream {
            LARGEST_STREAM_WINDOW
        } else {
            LARGEST_FILES_WINDOW
        };
        let share = (MEMORY / memory.pipes.max(1)).clamp(SMALLEST_WINDOW, largest);
        let earned = (self.consumed / WINDOW_PARTS).min(largest - share);
        let others = memory.extra - self.extra;
        self.extra = earned.min(FOR_BUSY_FLOWS - others);
        memory.extra = others + self.extra;
        self.limit = self.limit.max(self.consumed + share + self.extra);
        self.acknowledged = self.consumed;
        Window {
            confirmed: self.consumed,
            limit: self.limit,
        }
    }
}
