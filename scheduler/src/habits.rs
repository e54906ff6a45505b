//! The sizes of each program's last bursts, which foretell the next if they were alike.

use std::{collections::BTreeMap, time::Duration};

use crate::{Bytes, Timestamp};

/// Two bursts are alike if their flows' mean lengths are within this factor of each other.
const ALIKE: f64 = 1.25;
/// A program is remembered for at least this long after its last burst.
const MEMORY: Duration = Duration::from_mins(10);
/// Programs beyond this many are not remembered.
const PROGRAMS: usize = 100_000;

#[derive(Default)]
pub struct Habits {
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
    pub fn usual_length(&self, name: &str) -> Option<Bytes> {
        let habit = self.by_name.get(name)?;
        habit.is_steady.then_some(habit.length)
    }

    /// Notes a burst that has ended.
    pub fn note(&mut self, name: &str, sent: Bytes, flows: usize, now: Timestamp) {
        let length = Bytes(sent.0 / flows.max(1) as u64);
        let last = self.by_name.get(name).map(|habit| habit.length);
        if last.is_none() && self.by_name.len() >= PROGRAMS {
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

    pub fn expire(&mut self, now: Timestamp) {
        if now >= self.next_expiry {
            self.next_expiry = now + MEMORY;
            self.by_name.retain(|_, habit| now - habit.ended < MEMORY);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(bursts: &[(u64, usize)]) -> Habits {
        let mut habits = Habits::default();
        for &(sent, flows) in bursts {
            habits.note("job", Bytes(sent), flows, Timestamp::default());
        }
        habits
    }

    #[test]
    fn only_two_like_bursts_in_a_row_foretell_the_next() {
        let usual = |bursts| after(bursts).usual_length("job");
        assert_eq!(usual(&[(400, 4)]), None);
        assert_eq!(usual(&[(400, 4), (250, 2)]), Some(Bytes(125)));
        assert_eq!(usual(&[(400, 4), (126, 1)]), None);
        assert_eq!(usual(&[(100, 1), (100, 1), (10, 1)]), None);
    }

    #[test]
    fn a_program_that_has_gone_is_forgotten() {
        let mut habits = after(&[(100, 1), (100, 1)]);
        habits.expire(Timestamp(MEMORY / 2));
        assert_eq!(habits.usual_length("job"), Some(Bytes(100)));
        habits.expire(Timestamp(MEMORY * 2));
        assert_eq!(habits.usual_length("job"), None);
    }
}
