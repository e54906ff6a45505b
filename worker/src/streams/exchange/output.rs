//! The sending end of a lane, and its window.

use std::sync::Arc;

use convoy_placement::running::Lane;

use super::super::tuple::{Tuple, Tuples};

/// A lane may have as many tuples in flight as got receipts in this many ticks, so that queues hold
/// that much time at any rate.
const WINDOW_TICKS: usize = 3;
/// It may have this many more, with which its window grows.
const WINDOW_SPARE: u64 = 4;
/// Keeps three thirds of a tuple from falling short of one.
const ROUNDING: f64 = 1e-6;

pub(super) struct Output {
    pub(super) lane: Lane,
    /// The task that sends on it.
    pub(super) task: usize,
    pub(super) peer: usize,
    sent: u64,
    /// Sent since the last report.
    unreported_bytes: u64,
    /// Tuples that have receipts.
    received: u64,
    /// `received` at the latest ticks, oldest first.
    history: [u64; WINDOW_TICKS],
}

impl Output {
    pub(super) fn new(lane: Lane, task: usize, peer: usize) -> Self {
        Self {
            lane,
            task,
            peer,
            sent: 0,
            unreported_bytes: 0,
            received: 0,
            history: [0; WINDOW_TICKS],
        }
    }

    pub(super) fn in_flight(&self) -> u64 {
        self.sent - self.received
    }

    /// How many more tuples its task may process.
    pub(super) fn room(&self) -> u64 {
        let window = WINDOW_SPARE + (self.received - self.history[0]);
        let free = window.saturating_sub(self.in_flight());
        (free as f64 / self.lane.share).ceil() as u64
    }

    /// The tuples that are due now that its task has `processed` so many in all. They are those of
    /// `choice`, each about equally often.
    pub(super) fn due(&self, processed: u64, choice: &[Arc<Tuple>]) -> Tuples {
        let due = processed as f64 * self.lane.share + self.lane.phase + ROUNDING;
        let count = (due as u64).saturating_sub(self.sent);
        let copies = count.div_ceil(choice.len().max(1) as u64);
        let mut tuples = Tuples::default();
        for tuple in choice.iter().take(count as usize) {
            tuples.push(tuple.clone(), copies.min(count - tuples.len()));
        }
        tuples
    }

    pub(super) fn add_sent(&mut self, count: u64, bytes: u64) {
        self.sent += count;
        self.unreported_bytes = self.unreported_bytes.saturating_add(bytes);
    }

    pub(super) fn add_receipt(&mut self, count: u64) {
        self.received += count;
    }

    pub(super) fn tick(&mut self) {
        self.history.rotate_left(1);
        self.history[WINDOW_TICKS - 1] = self.received;
    }

    /// The bytes sent since this was last asked.
    pub(super) fn take_unreported(&mut self) -> u64 {
        std::mem::take(&mut self.unreported_bytes)
    }
}
