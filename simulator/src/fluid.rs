//! The event loop. Rates hold from one allocation to the next, and bytes move as a fluid.
//!
//! An event is an arrival, the end of a flow, or a sync at which the policy would learn something
//! new. Times are seconds, counted from when the fabric last stopped being idle.

mod running;
mod syncs;

use std::time::Duration;

use convoy_scheduler::{Allocation, Bytes, Habits, Links, Review, Scheduler, Settings, Timestamp};

use self::{
    running::{Projection, ROUNDING, Running},
    syncs::Syncs,
};
use crate::{Coflow, Simulation, Trace};

/// A coflow with no more flows than this is cheap enough to follow exactly.
const EXACT_WIDTH: usize = 256;
/// With no sync delay, how soon a policy that always wants to run again may do so.
const SHORTEST_REVIEW: f64 = 0.01;
/// Such a policy's order changes slowly once coflows are old, so it waits this share of the
/// youngest's age.
const REVIEW_AGE_SHARE: f64 = 0.25;
/// A wait of less than this share of the clock's reading might not move the clock.
const CLOCK_RESOLUTION: f64 = 1e-13;

/// Each coflow's completion time in seconds, in the trace's order.
pub(crate) fn completion_times(
    trace: &Trace,
    simulation: &Simulation,
    settings: Settings,
) -> Vec<f64> {
    let mut fluid = Fluid::new(trace, simulation, settings);
    let mut allocation = Allocation::default();
    while let Some(first) = fluid.coflows.get(fluid.arrived) {
        fluid.origin = first.arrival();
        fluid.now = 0.0;
        fluid.admit();
        while !fluid.running.is_empty() {
            fluid.allocate(&mut allocation);
            fluid.run_to_next_event(&allocation);
            fluid.admit();
        }
    }
    fluid.completion_times
}

struct Fluid<'a> {
    simulation: &'a Simulation,
    coflows: &'a [Coflow],
    links: Links,
    scheduler: Scheduler,
    habits: Habits,
    syncs: Syncs,
    /// When the fabric last stopped being idle. Counting from here keeps the clock precise.
    origin: Duration,
    now: f64,
    /// How many of the coflows have arrived.
    arrived: usize,
    /// In arrival order.
    running: Vec<Running>,
    /// Scratch space for [`Running::advance`].
    ended_flows: Vec<usize>,
    completion_times: Vec<f64>,
}

impl<'a> Fluid<'a> {
    fn new(trace: &'a Trace, simulation: &'a Simulation, settings: Settings) -> Self {
        Self {
            simulation,
            coflows: trace.coflows(),
            links: trace.links(simulation.link),
            scheduler: Scheduler::new(settings),
            habits: Habits::default(),
            syncs: Syncs::every(simulation.sync),
            origin: Duration::ZERO,
            now: 0.0,
            arrived: 0,
            running: Vec::new(),
            ended_flows: Vec::new(),
            completion_times: vec![0.0; trace.coflows().len()],
        }
    }

    fn next_arrival(&self) -> f64 {
        match self.coflows.get(self.arrived) {
            Some(next) => (next.arrival() - self.origin).as_secs_f64(),
            None => f64::INFINITY,
        }
    }

    /// Starts the coflows that have arrived by now. One with no bytes is complete at once.
    fn admit(&mut self) {
        while self.next_arrival() <= self.now {
            let coflow = &self.coflows[self.arrived];
            let batch_window = if coflow.width() > EXACT_WIDTH {
                self.simulation.batch * coflow.seconds_alone(self.simulation.link)
            } else {
                0.0
            };
            let arrival = self.next_arrival();
            let topology = self.links.topology();
            let mut running = Running::new(self.arrived, coflow, topology, arrival, batch_window);
            self.habits.expire(Timestamp(coflow.arrival()));
            let usual_length = coflow
                .program()
                .and_then(|program| self.habits.usual_length(program));
            if let Some(length) = usual_length {
                running.history.repeats(length);
            }
            if running.flows() > 0 {
                self.running.push(running);
            }
            self.arrived += 1;
        }
    }

    fn allocate(&mut self, allocation: &mut Allocation) {
        let mut tracked: Vec<_> = self.running.iter_mut().map(Running::tracked).collect();
        self.scheduler
            .allocate_tracked_links(&self.links, &mut tracked, allocation);
    }

    fn run_to_next_event(&mut self, allocation: &Allocation) {
        let projections = self.project(allocation);
        let until_arrival = self.next_arrival() - self.now;
        let limit = until_arrival.min(self.until_review(&projections));
        let seconds = self.until_flows_end(&projections, limit);
        // An arrival's time is taken as it is, since a sum could round to just before it.
        let end = if seconds == until_arrival {
            self.next_arrival()
        } else {
            self.now + seconds
        };

        let since_sync = end - self.syncs.last_by(end);
        let has_synced = since_sync <= seconds;
        for (coflow, projection) in self.running.iter_mut().zip(&projections) {
            let sent_before = coflow.sent;
            coflow.advance(projection, seconds, &mut self.ended_flows);
            if has_synced {
                let unreported = (coflow.sent - sent_before) * since_sync / seconds;
                let reported = (coflow.sent - unreported).round();
                coflow.history.observe(Bytes(reported as u64));
            }
            if coflow.flows() == 0 {
                self.completion_times[coflow.index] = self.now - coflow.arrival + seconds;
                let burst = &self.coflows[coflow.index];
                if let Some(program) = burst.program() {
                    let since_origin = Duration::try_from_secs_f64(end).unwrap_or(Duration::MAX);
                    let now = Timestamp(self.origin.saturating_add(since_origin));
                    self.habits.note(program, burst.bytes(), burst.width(), now);
                }
            }
        }
        self.running.retain(|coflow| coflow.flows() > 0);
        self.now = end;
    }

    /// A projection for each running coflow.
    fn project<'r>(&self, allocation: &'r Allocation) -> Vec<Projection<'r>> {
        let mut projections = Vec::with_capacity(self.running.len());
        let mut rest = allocation.rates.as_slice();
        for coflow in &self.running {
            let rates = rest.split_off(..coflow.flows()).unwrap_or_default();
            projections.push(coflow.project(rates));
        }
        projections
    }

    /// Seconds until flows that end call for an allocation, or `limit` if that is sooner.
    ///
    /// Flows that end within a batch window of the first share one allocation, made when the last
    /// of them ends. A coflow that completes never waits for that.
    fn until_flows_end(&self, projections: &[Projection], limit: f64) -> f64 {
        let coflows = || self.running.iter().zip(projections);
        let deadline = coflows()
            .map(|(coflow, projection)| projection.first_end + coflow.batch_window)
            .fold(limit, f64::min);
        let mut last_end = 0.0_f64;
        let mut first_completion = f64::INFINITY;
        for (coflow, projection) in coflows() {
            if projection.first_end <= deadline {
                let ending = coflow.ending_within(projection, deadline);
                last_end = last_end.max(ending.last_end).max(projection.first_end);
                if ending.flows == coflow.flows() {
                    first_completion = first_completion.min(ending.last_end);
                }
            }
        }
        let batch_end = if deadline < limit { last_end } else { limit };
        first_completion.min(batch_end)
    }

    /// Seconds until the policy would learn something from the bytes sent.
    fn until_review(&self, projections: &[Projection]) -> f64 {
        let wait = match self.scheduler.settings().policy.review() {
            Review::Never => return f64::INFINITY,
            Review::AtThresholds => self.until_demotion(projections),
            Review::Always => self.review_interval(),
        };
        let until_sync = self.syncs.until_first_after(self.now, wait);
        until_sync.max(self.now * CLOCK_RESOLUTION)
    }

    /// Seconds until a coflow reaches its next threshold.
    fn until_demotion(&self, projections: &[Projection]) -> f64 {
        let settings = self.scheduler.settings();
        let mut soonest = f64::INFINITY;
        for (coflow, projection) in self.running.iter().zip(projections) {
            if let Some(Bytes(threshold)) = settings.next_threshold(coflow.history.sent()) {
                let bytes_to_go = threshold as f64 * (1.0 + ROUNDING) - coflow.sent;
                soonest = soonest.min((bytes_to_go / projection.total_rate).max(0.0));
            }
        }
        soonest
    }

    fn review_interval(&self) -> f64 {
        let youngest = self.running.last();
        let age = youngest.map_or(0.0, |coflow| self.now - coflow.arrival);
        let shortest = if self.simulation.sync.is_zero() {
            SHORTEST_REVIEW
        } else {
            0.0
        };
        (age * REVIEW_AGE_SHARE).max(shortest)
    }
}
