//! The rules that keep a deposed coordinator from doing harm. Electing one is etcd's work.
//!
//! - A leader answers only while its [`Lease`] holds by its own clock.
//! - A clock can stand still, so the store takes no write from an older [`Term`], and a daemon
//!   follows no coordinator of a term older than one that it has followed.
//! - A store that is restored, or moved to another etcd, has forgotten the latest terms. So a leader
//!   that meets a daemon of a later term tries to write a later one still. Only the rightful one can.

use std::{fmt, time::Duration};

use convoy_scheduler::Timestamp;
use serde::{Deserialize, Serialize};

/// The highest term that a daemon's word is taken for. It leaves room for as many elections again.
const HIGHEST_BELIEVED: u64 = u64::MAX / 2;
/// A lease is renewed this many times in its length, so that a few renewals may be lost or late.
const RENEWALS_PER_LEASE: u32 = 5;

/// Counts elections. The default is the term before the first.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Term(pub u64);

impl Term {
    pub fn next(self) -> Self {
        Self(self.0.saturating_add(1))
    }

    /// The term that a leader of this one must take for a daemon that has followed `seen`.
    pub fn needed_for(self, seen: Self) -> Option<Self> {
        (seen > self && seen.0 <= HIGHEST_BELIEVED).then(|| seen.next())
    }
}

impl fmt::Display for Term {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The latest term that a daemon has followed.
#[derive(Debug, Clone, Copy, Default)]
pub struct LatestTerm(Term);

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("it leads in term {offered}, and this daemon has followed term {latest}")]
pub struct OlderTerm {
    offered: Term,
    latest: Term,
}

impl LatestTerm {
    pub fn get(self) -> Term {
        self.0
    }

    /// Decides on a session with a coordinator. One that has no term has a store to itself, and so
    /// no rival.
    pub fn follow(&mut self, offered: Option<Term>) -> Result<(), OlderTerm> {
        let latest = self.0;
        match offered {
            Some(offered) if offered < latest => return Err(OlderTerm { offered, latest }),
            Some(offered) => self.0 = offered,
            None => {}
        }
        Ok(())
    }
}

/// A coordinator's own reckoning of its lease, which never outlasts etcd's.
#[derive(Debug, Clone, Copy)]
pub struct Lease {
    length: Duration,
    /// When the last request that etcd granted was sent. etcd counts from later, when it arrived.
    asked: Timestamp,
}

impl Lease {
    pub fn granted(length: Duration, asked: Timestamp) -> Self {
        Self { length, asked }
    }

    pub fn renewal_due(&self) -> Timestamp {
        self.asked + self.length / RENEWALS_PER_LEASE
    }

    pub fn end(&self) -> Timestamp {
        self.asked + self.length
    }

    pub fn holds(&self, now: Timestamp) -> bool {
        now < self.end()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_daemon_refuses_only_a_term_older_than_its_latest() {
        let mut latest = LatestTerm::default();
        let offers = [
            (Some(3), true),
            (Some(2), false),
            (Some(3), true),
            (None, true),
            (Some(2), false),
            (Some(4), true),
            (Some(3), false),
        ];
        for (offered, is_followed) in offers {
            let outcome = latest.follow(offered.map(Term));
            assert_eq!(outcome.is_ok(), is_followed, "{offered:?}");
        }
    }

    #[test]
    fn a_leader_passes_a_later_term_unless_that_is_beyond_belief() {
        for (seen, needed) in [(0, None), (5, None), (6, Some(7)), (u64::MAX, None)] {
            assert_eq!(Term(5).needed_for(Term(seen)), needed.map(Term), "{seen}");
        }
    }
}
