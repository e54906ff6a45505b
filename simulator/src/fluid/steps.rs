//! How long the present rates hold.

use convoy_scheduler::{Allocation, Bytes, Review};

use super::{
    Fluid,
    running::{Projection, ROUNDING, Running},
};

/// With no sync delay, how soon a policy that always wants to run again may do so.
const SHORTEST_REVIEW: f64 = 0.01;
/// Such a policy's order changes slowly once coflows are old, so it waits this share of the
/// youngest's age.
const REVIEW_AGE_SHARE: f64 = 0.25;
/// A wait of less than this share of the clock's reading might not move the clock.
const CLOCK_RESOLUTION: f64 = 1e-13;

impl Fluid<'_> {
    /// A projection for each running coflow.
    pub(super) fn project<'r>(&self, allocation: &'r Allocation) -> Vec<Projection<'r>> {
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
    pub(super) fn until_flows_end(&self, projections: &[Projection], limit: f64) -> f64 {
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

    /// Seconds until rates should change although no flow has started or ended.
    pub(super) fn until_reconsidered(&self, projections: &[Projection]) -> f64 {
        let wait = self.until_review(projections).min(self.until_next_step());
        wait.max(self.now * CLOCK_RESOLUTION)
    }

    /// Guessed sizes change as bytes are sent, and declared ones teach nothing new.
    fn review(&self) -> Review {
        let policy = self.scheduler.settings().policy;
        if self.running.iter().any(Running::hides_sizes) {
            Review::Always
        } else if policy.sees_sizes() {
            Review::Never
        } else {
            policy.review()
        }
    }

    /// Seconds until the policy would learn something from the bytes sent.
    fn until_review(&self, projections: &[Projection]) -> f64 {
        let wait = match self.review() {
            Review::Never => return f64::INFINITY,
            Review::AtThresholds => self.until_demotion(projections),
            Review::Always => self.review_interval(),
        };
        self.syncs.until_first_after(self.now, wait)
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
        let starts = self.running.iter().map(|coflow| coflow.start);
        let age = self.now - starts.fold(0.0, f64::max);
        let shortest = if self.simulation.sync.is_zero() {
            SHORTEST_REVIEW
        } else {
            0.0
        };
        (age * REVIEW_AGE_SHARE).max(shortest)
    }
}
