//! The sizes of each program's last bursts, which foretell the next if they were alike.

use std::{collections::BTreeMap, time::Duration};

use convoy_scheduler::{Bytes, Timestamp};

use crate::limits;

/// Two bursts are alike if their flows' mean lengths are within this factor of each other.
const ALIKE: f64 = 1.25;
/// A program is remembered for at least this long after its last burst.
const MEMORY: Duration = Duration::from_mins(10);

#[derive(Default)]
pub(in crate::cluster) struct Habits {
    by_name: BTreeMap<String, Habit>,
    next_expiry: Timestamp,
}

struct Habit {
    /// The mean of the last burst's flows.
    length: Bytes,
    /// The burst before was alike.
    is_steady: bool,
    ended: Timestamp,
}

impl Habits {
    pub(super) fn usual_length(&self, name: &str) -> Option<Bytes> {
        let habit = self.by_name.get(name)?;
        habit.is_steady.then_some(habit.length)
    }

    /// Notes a burst that has ended.
    pub(super) fn note(&mut self, name: &str, sent: Bytes, flows: usize, now: Timestamp) {
        let length = Bytes(sent.0 / flows.max(1) as u64);
        let last = self.by_name.get(name).map(|habit| habit.length);
        if last.is_none() && self.by_name.len() >= limits::RUNNING_COFLOWS {
            return;
        }
        let is_alike = |last: Bytes| last.max(length).0 as f64 <= ALIKE * last.min(length).0 as f64;
        let habit = Habit {
            length,
            is_steady: last.is_some_and(is_alike),
            ended: now,
        };
        self.by_name.insert(name.to_owned(), habit);
    }

    pub(super) fn expire(&mut self, now: Timestamp) {
        if now >= self.next_expiry {
            self.next_expiry = now + MEMORY;
            self.by_name.retain(|_, habit| now - habit.ended < MEMORY);
        }
    }
}
