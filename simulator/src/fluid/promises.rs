//! Deadlines in the simulator. Nothing is late or lost here, so plans need no margin.

use std::collections::BTreeMap;

use convoy_scheduler::{Booking, Promise, Route};

use super::Fluid;

impl Fluid<'_> {
    /// Says whether a coflow that has just arrived can be promised its deadline, if it has one.
    pub(super) fn admit_deadline(&mut self, index: usize) -> bool {
        let coflow = &self.coflows[index];
        let Some(deadline) = self.trace.deadline_to_admit(coflow) else {
            return true;
        };
        let Some(start) = self.latest_start(index) else {
            return false;
        };
        let tenants = &self.division.tenants;
        let guarantee = tenants[self.tenant_of[index]].guarantee(tenants.iter().copied());
        let deadline = self.arrival_of(index) + deadline.as_secs_f64();
        let mut promise = Promise::new(start, deadline, guarantee);

        let mut promises = std::mem::take(&mut self.promises);
        let is_admitted = self.admit_beside(&mut promises, index, &mut promise);
        if is_admitted {
            promises.insert(index, promise);
        }
        self.promises = promises;
        is_admitted
    }

    /// Nothing if it waits for a coflow that has no deadline.
    fn latest_start(&self, index: usize) -> Option<f64> {
        let mut start = self.now;
        for earlier in &self.coflows[index].terms().after {
            if self.starts.endings[*earlier].is_none() {
                start = start.max(self.promises.get(earlier)?.deadline);
            }
        }
        Some(start)
    }

    fn admit_beside(
        &self,
        others: &mut BTreeMap<usize, Promise>,
        index: usize,
        promise: &mut Promise,
    ) -> bool {
        let mut admitted: Vec<Booking> = others
            .iter_mut()
            .map(|(&index, promise)| self.booking(index, promise))
            .collect();
        let booking = self.booking(index, promise);
        booking.admit(&mut admitted, &self.links, self.now).is_ok()
    }

    fn booking<'p>(&self, index: usize, promise: &'p mut Promise) -> Booking<'p> {
        let coflow = &self.coflows[index];
        let flows: Box<dyn Iterator<Item = (Route, f64)>> = match self.place_among_running(index) {
            Ok(place) => Box::new(self.running[place].remaining()),
            Err(_) => Box::new(coflow.flows().map(|(route, size)| (route, size.0 as f64))),
        };
        let limit = coflow.terms().limit;
        Booking::new(
            promise,
            self.tenant_of[index],
            limit,
            flows,
            self.links.topology(),
        )
    }

    /// Seconds until a plan changes speed.
    pub(super) fn until_next_step(&self) -> f64 {
        let steps = self
            .promises
            .values()
            .map(|promise| promise.next_step(self.now));
        steps.fold(f64::INFINITY, f64::min) - self.now
    }
}
