//! The faults for which the manual lets work fail, and when each was in force.
//!
//! Nothing that befalls the coordinator is among them, unless its store loses writes.

use std::{cell::RefCell, time::Instant};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Cause {
    /// A host's daemon was killed, and with it the bytes of its streams.
    Restart(usize),
    /// A host was away past the timeout, while the coordinator could hear the others.
    Absence(usize),
    /// The store has lost what it was told in this period.
    LostWrites,
}

/// The ways in which one piece of work, which has just failed, was open to faults.
#[derive(Debug, Clone, Copy)]
pub(super) struct Exposure {
    pub(super) hosts: [usize; 2],
    /// Whether it can go on after one of its daemons restarts.
    pub(super) resumable: bool,
    pub(super) began: Instant,
    /// When the store had all of it, if it ever did.
    pub(super) stored: Option<Instant>,
}

struct Period {
    cause: Cause,
    began: Instant,
    ended: Option<Instant>,
}

impl Period {
    fn explains(&self, work: &Exposure) -> bool {
        if self.ended.is_some_and(|ended| ended < work.began) {
            return false;
        }
        match self.cause {
            Cause::Restart(host) => !work.resumable && work.hosts.contains(&host),
            Cause::Absence(host) => work.hosts.contains(&host),
            Cause::LostWrites => work.stored.is_none_or(|stored| stored >= self.began),
        }
    }
}

#[derive(Default)]
pub(super) struct Causes(RefCell<Vec<Period>>);

impl Causes {
    pub(super) fn begin(&self, cause: Cause, began: Instant) {
        self.0.borrow_mut().push(Period {
            cause,
            began,
            ended: None,
        });
    }

    /// From `now` on, `cause` explains no failure of new work.
    pub(super) fn end(&self, cause: Cause, now: Instant) {
        for period in self.0.borrow_mut().iter_mut() {
            if period.cause == cause {
                period.ended.get_or_insert(now);
            }
        }
    }

    pub(super) fn explain(&self, work: &Exposure) -> bool {
        self.0.borrow().iter().any(|period| period.explains(work))
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_fault_explains_only_the_work_that_it_could_harm() {
        use Cause::{Absence, LostWrites, Restart};

        let start = Instant::now();
        let at = |second| start + Duration::from_secs(second);
        // Each fault lasts from second 10 to 20, and the work is between hosts 0 and 1.
        for (cause, resumable, began, stored, expected) in [
            (Restart(1), false, 5, None, true),
            (Restart(1), false, 21, None, false),
            (Restart(1), true, 5, None, false),
            (Restart(2), false, 5, None, false),
            (Absence(0), true, 15, Some(16), true),
            (Absence(2), false, 15, None, false),
            (LostWrites, true, 5, Some(9), false),
            (LostWrites, true, 5, Some(11), true),
            (LostWrites, true, 5, None, true),
            (LostWrites, true, 21, None, false),
        ] {
            let causes = Causes::default();
            causes.begin(cause, at(10));
            causes.end(cause, at(20));
            let work = Exposure {
                hosts: [0, 1],
                resumable,
                began: at(began),
                stored: stored.map(at),
            };
            assert_eq!(causes.explain(&work), expected, "{cause:?} {work:?}");
        }
    }
}
