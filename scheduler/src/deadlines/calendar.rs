//! What plans take of the ports, and what they leave.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Booking, steps::Steps};
use crate::{Links, PortId, division::at_most};

/// The rates that plans take of some ports, from now on.
#[derive(Clone)]
pub(super) struct Calendar<'a> {
    links: &'a Links,
    now: f64,
    /// Only these ports are kept track of.
    watched: FxHashSet<PortId>,
    by_port: FxHashMap<PortId, Steps>,
    by_tenant: FxHashMap<(usize, PortId), Steps>,
}

impl<'a> Calendar<'a> {
    /// Holds the plans of the `fixed`, on the ports of those that are `to_plan`.
    pub(super) fn new<'b>(
        links: &'a Links,
        now: f64,
        fixed: impl Iterator<Item = &'b Booking<'b>>,
        to_plan: impl IntoIterator<Item = &'b Booking<'b>>,
    ) -> Self {
        let ports = to_plan.into_iter().flat_map(|booking| booking.loads.keys());
        let mut calendar = Self {
            links,
            now,
            watched: ports.copied().collect(),
            by_port: FxHashMap::default(),
            by_tenant: FxHashMap::default(),
        };
        let mut unplanned = Vec::new();
        for booking in fixed {
            let speed = &booking.promise.speed;
            let left = speed.sum_from(now);
            if left > 0.0 {
                let of_what_is_left = Steps::from(now, 1.0 / left);
                calendar.book(booking, &speed.combine(&of_what_is_left, |a, b| a * b));
            } else {
                unplanned.push(booking);
            }
        }
        for booking in unplanned {
            let (speed, _) = calendar.top_speed(booking).until_one();
            calendar.book(booking, &speed);
        }
        calendar
    }

    pub(super) fn book(&mut self, booking: &Booking, speed: &Steps) {
        for (&port, bytes) in &booking.loads {
            if self.watched.contains(&port) {
                let of_all = self.by_port.entry(port).or_default();
                let of_tenant = self.by_tenant.entry((booking.tenant, port)).or_default();
                for taken in [of_all, of_tenant] {
                    *taken = taken.combine(speed, |taken, speed| taken + speed * bytes);
                }
            }
        }
    }

    /// The highest speed at which the coflow would fit, at each time.
    pub(super) fn top_speed(&self, booking: &Booking) -> Steps {
        let nothing = Steps::default();
        let mut top = Steps::from(booking.promise.start.max(self.now), f64::MAX);
        for (&port, bytes) in &booking.loads {
            let capacity = self.links.usable(port);
            let guaranteed = booking.promise.guarantee.of(capacity);
            let of_all = self.by_port.get(&port).unwrap_or(&nothing);
            let of_tenant = self.by_tenant.get(&(booking.tenant, port));
            for (taken, room) in [
                (of_all, capacity),
                (of_tenant.unwrap_or(&nothing), guaranteed),
            ] {
                top = top.combine(taken, |top, taken| {
                    let rate = (room - taken).clamp(0.0, at_most(booking.limit));
                    top.min(rate / bytes)
                });
            }
        }
        top
    }
}
