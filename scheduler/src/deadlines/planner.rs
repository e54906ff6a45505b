//! Makes room for a deadline by changing the plans of others.

use super::{Booking, calendar::Calendar, steps::Steps};
use crate::Links;

/// How often the range that holds the earliest deadline is halved.
const HALVINGS: usize = 10;

/// Plans a newcomer and its rivals afresh: earliest deadline first.
pub(super) struct Planner<'a> {
    /// With the plans that stay as they are.
    calendar: Calendar<'a>,
    newcomer: &'a Booking<'a>,
    /// Earliest deadline first.
    rivals: Vec<&'a Booking<'a>>,
}

pub(super) struct Speeds {
    pub newcomer: Steps,
    pub rivals: Vec<Steps>,
}

impl<'a> Planner<'a> {
    pub(super) fn new(
        links: &'a Links,
        now: f64,
        newcomer: &'a Booking,
        rivals: &'a [&mut Booking],
        others: &[&mut Booking],
    ) -> Self {
        let rivals: Vec<&Booking> = rivals.iter().map(|rival| &**rival).collect();
        let fixed = others.iter().map(|other| &**other);
        let moving = rivals.iter().copied().chain([newcomer]);
        Self {
            calendar: Calendar::new(links, now, fixed, moving),
            newcomer,
            rivals,
        }
    }

    /// Nothing if any would be late, were the newcomer given this deadline.
    pub(super) fn plan(&self, deadline: f64) -> Option<Speeds> {
        // Slow plans run side by side, which suits coflows whose busiest ports differ.
        let soonest = self.plan_by(deadline, Steps::soonest_by);
        soonest.or_else(|| self.plan_by(deadline, Steps::slowest_by))
    }

    /// `choose` cuts a plan out of the top speeds, to end by some time.
    fn plan_by(&self, deadline: f64, choose: fn(&Steps, f64) -> Option<Steps>) -> Option<Speeds> {
        let mut calendar = self.calendar.clone();
        let mut book = |booking: &Booking, deadline: f64| {
            let speed = choose(&calendar.top_speed(booking), deadline)?;
            calendar.book(booking, &speed);
            Some(speed)
        };
        let earlier = self
            .rivals
            .partition_point(|rival| rival.promise.deadline <= deadline);
        let mut rivals = Vec::with_capacity(self.rivals.len());
        for rival in &self.rivals[..earlier] {
            rivals.push(book(rival, rival.promise.deadline)?);
        }
        let newcomer = book(self.newcomer, deadline)?;
        for rival in &self.rivals[earlier..] {
            rivals.push(book(rival, rival.promise.deadline)?);
        }
        Some(Speeds { newcomer, rivals })
    }

    /// Narrows the range from a deadline that is too early to one that can be met.
    pub(super) fn earliest(&self, mut too_early: f64, mut enough: f64) -> f64 {
        if enough.is_infinite() {
            return enough;
        }
        for _ in 0..HALVINGS {
            let middle = too_early.midpoint(enough);
            match self.plan(middle) {
                Some(_) => enough = middle,
                None => too_early = middle,
            }
        }
        enough
    }
}
