//! Giving out numbers for coflows or jobs, never the same one twice.

use std::ops::RangeInclusive;

/// The highest number that a daemon's word can raise the count to. It leaves as many again that
/// fit in a flow's id.
const HIGHEST_BELIEVED: u64 = u64::MAX >> (crate::FlowId::INDEX_BITS + 1);

pub(crate) struct Numbers {
    last: u64,
    /// Spans the numbers that daemons have seen and the store has not.
    lost: Option<RangeInclusive<u64>>,
}

/// Why nothing has a given number.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Absence {
    NeverGiven,
    /// It was given out in a past that the store does not have.
    Lost,
    /// It has dropped out of the history.
    Expired,
}

impl Numbers {
    pub(crate) fn after(last: u64) -> Self {
        Self { last, lost: None }
    }

    pub(crate) fn last(&self) -> u64 {
        self.last
    }

    pub(crate) fn next(&mut self) -> u64 {
        self.last += 1;
        self.last
    }

    /// Skips past a number that a daemon has seen.
    pub(crate) fn skip_past(&mut self, seen: u64) {
        if seen <= self.last || seen > HIGHEST_BELIEVED {
            return;
        }
        let first_lost = self
            .lost
            .as_ref()
            .map_or(self.last + 1, |lost| *lost.start());
        self.lost = Some(first_lost..=seen);
        self.last = seen;
    }

    pub(crate) fn absence(&self, number: u64) -> Absence {
        if number == 0 || number > self.last {
            Absence::NeverGiven
        } else if self
            .lost
            .as_ref()
            .is_some_and(|lost| lost.contains(&number))
        {
            Absence::Lost
        } else {
            Absence::Expired
        }
    }
}

/// Says that the coordinator has forgotten `subject`, such as "coflow 7".
pub fn lost_message(subject: impl std::fmt::Display) -> String {
    format!(
        "the coordinator no longer knows {subject}: its store was replaced or restored from a \
         backup; check what was done, and submit the work again"
    )
}
