//! Admits deadlines, and plans how each will be met.
//!
//! A plan moves all of a coflow's flows together, at a speed that changes in steps. A deadline is
//! admitted only with a plan that fits beside all others, so the plans are the proof that every
//! promise can be kept. Times are seconds on the caller's clock.

mod calendar;
mod planner;
mod steps;

use rustc_hash::FxHashMap;

use self::{calendar::Calendar, planner::Planner, steps::Steps};
use crate::{Guarantee, Links, PortId, Rate, Reservation, Route, Topology};

/// A deadline, and once it is admitted the plan that meets it.
#[derive(Debug, Clone)]
pub struct Promise {
    /// The coflow may be unable to send before then.
    pub start: f64,
    pub deadline: f64,
    pub guarantee: Guarantee,
    /// The part of the coflow that is sent in a second.
    speed: Steps,
    /// What the coflow had left when the plan was made.
    bytes: f64,
}

impl Promise {
    /// Until it has a plan, it asks for all that it can get.
    pub fn new(start: f64, deadline: f64, guarantee: Guarantee) -> Self {
        Self {
            start,
            deadline,
            guarantee,
            speed: Steps::default(),
            bytes: 0.0,
        }
    }

    /// The pace is of what is really left, so a coflow that is ahead of its plan asks for less.
    pub fn reservation(&self, now: f64) -> Reservation {
        let left = self.speed.sum_from(now);
        Reservation {
            deadline: self.deadline,
            guarantee: self.guarantee,
            pace: if left > 0.0 {
                self.speed.at(now) / left
            } else {
                f64::INFINITY
            },
            planned_left: left * self.bytes,
        }
    }

    /// When its plan next changes speed.
    pub fn next_step(&self, now: f64) -> f64 {
        self.speed.next_after(now)
    }
}

/// A coflow that has a deadline, or wants one.
#[derive(Debug)]
pub struct Booking<'a> {
    tenant: usize,
    limit: Option<Rate>,
    /// Left in all its flows.
    bytes: f64,
    /// The bytes to plan for on each port.
    loads: FxHashMap<PortId, f64>,
    promise: &'a mut Promise,
}

impl<'a> Booking<'a> {
    /// `flows` has the bytes left in each.
    pub fn new(
        promise: &'a mut Promise,
        tenant: usize,
        limit: Option<Rate>,
        flows: impl Iterator<Item = (Route, f64)>,
        topology: &Topology,
    ) -> Self {
        let mut loads = FxHashMap::default();
        let mut total = 0.0;
        for (route, bytes) in flows.filter(|&(_, bytes)| bytes > 0.0) {
            total += bytes;
            for port in topology.ports(route) {
                *loads.entry(port).or_default() += bytes;
            }
        }
        Self {
            tenant,
            limit,
            bytes: total,
            loads,
            promise,
        }
    }

    /// Books room for so many times its bytes, in which it can catch up.
    pub fn with_headroom(mut self, factor: f64) -> Self {
        for load in self.loads.values_mut() {
            *load *= factor;
        }
        self
    }

    fn follow(&mut self, speed: Steps) {
        self.promise.speed = speed;
        self.promise.bytes = self.bytes;
    }

    /// Gives it a plan, beside those of the deadlines that have been `admitted`, which may change.
    ///
    /// The error is the earliest deadline that would be admitted, which is infinite if one of its
    /// ports has no capacity.
    pub fn admit(mut self, admitted: &mut [Booking], links: &Links, now: f64) -> Result<(), f64> {
        if self.loads.is_empty() {
            let start = self.promise.start.max(now);
            return (start <= self.promise.deadline).then_some(()).ok_or(start);
        }
        admitted.sort_by(|one, other| one.promise.deadline.total_cmp(&other.promise.deadline));
        let deadline = self.promise.deadline;
        let calendar = Calendar::new(links, now, admitted.iter(), [&self]);
        let gaps = calendar.top_speed(&self);
        // The slowest plan that will do leaves the most to coflows with no deadline.
        if let Some(speed) = gaps.slowest_by(deadline) {
            self.follow(speed);
            return Ok(());
        }

        let (rivals, others) = self.split(admitted);
        let planner = Planner::new(links, now, &self, &rivals, &others);
        let Some(speeds) = planner.plan(deadline) else {
            let (_, end) = gaps.until_one();
            return Err(planner.earliest(deadline, end));
        };
        self.follow(speeds.newcomer);
        for (rival, speed) in rivals.into_iter().zip(speeds.rivals) {
            rival.follow(speed);
        }
        Ok(())
    }

    /// Those of its own tenant that share a port with it, and the rest.
    fn split<'b, 'c>(
        &self,
        admitted: &'b mut [Booking<'c>],
    ) -> (Vec<&'b mut Booking<'c>>, Vec<&'b mut Booking<'c>>) {
        admitted.iter_mut().partition(|other| {
            let shares_a_port = || other.loads.keys().any(|port| self.loads.contains_key(port));
            other.tenant == self.tenant && shares_a_port()
        })
    }
}
