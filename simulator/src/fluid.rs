//! The event loop. Rates hold from one allocation to the next, and bytes move as a fluid.

use std::time::Duration;

use convoy_scheduler::{Allocation, Bytes, Fabric, Rate, Review, Scheduler, Settings};

use crate::{
    Coflow, Simulation, Trace,
    transfer::{Outlook, Transfer},
};

/// A coflow with no more flows than this is cheap enough to follow exactly.
const EXACT_WIDTH: usize = 256;
/// With no sync delay, how soon a policy that always wants to run again may do so, in seconds.
const SHORTEST_REVIEW: f64 = 0.01;
/// Such a policy's ranks change slowly once coflows are old, so it waits this share of the youngest's age.
const REVIEW_AGE_SHARE: f64 = 0.25;
/// The share of an interval within which a time counts as on a sync.
const SLACK: f64 = 1e-6;

/// Each coflow's completion time in seconds, in the trace's order.
pub(crate) fn completion_times(
    trace: &Trace,
    simulation: &Simulation,
    settings: Settings,
) -> Vec<f64> {
    let mut fluid = Fluid {
        simulation,
        coflows: trace.coflows(),
        fabric: Fabric::uniform(trace.hosts().len(), simulation.link),
        scheduler: Scheduler::new(settings),
        allocation: Allocation::default(),
        origin: Duration::ZERO,
        now: 0.0,
        arrived: 0,
        transfers: Vec::new(),
        ended: Vec::new(),
        times: vec![0.0; trace.coflows().len()],
    };
    while let Some(first) = fluid.coflows.get(fluid.arrived) {
        (fluid.origin, fluid.now) = (first.arrival(), 0.0);
        fluid.admit();
        while !fluid.transfers.is_empty() {
            fluid.step();
            fluid.admit();
        }
    }
    fluid.times
}

struct Fluid<'a> {
    simulation: &'a Simulation,
    coflows: &'a [Coflow],
    fabric: Fabric,
    scheduler: Scheduler,
    allocation: Allocation,
    /// When the fabric last stopped being idle. The clock counts from here, which keeps it precise.
    origin: Duration,
    now: f64,
    arrived: usize,
    transfers: Vec<Transfer>,
    ended: Vec<usize>,
    times: Vec<f64>,
}

impl Fluid<'_> {
    fn next_arrival(&self) -> f64 {
        self.coflows
            .get(self.arrived)
            .map_or(f64::INFINITY, |next| {
                (next.arrival() - self.origin).as_secs_f64()
            })
    }

    fn admit(&mut self) {
        while self.next_arrival() <= self.now {
            let coflow = &self.coflows[self.arrived];
            let Simulation { batch, link, .. } = *self.simulation;
            let patience = if coflow.width() > EXACT_WIDTH {
                batch * coflow.seconds_alone(link)
            } else {
                0.0
            };
            let transfer = Transfer::new(self.arrived, coflow, self.next_arrival(), patience);
            self.transfers
                .extend((transfer.flows() > 0).then_some(transfer));
            self.arrived += 1;
        }
    }

    /// Allocates, and moves on to the next event.
    fn step(&mut self) {
        let mut tracked: Vec<_> = self.transfers.iter_mut().map(Transfer::tracked).collect();
        self.scheduler
            .allocate_tracked(&self.fabric, &mut tracked, &mut self.allocation);
        let mut rest = self.allocation.rates.as_slice();
        let plans: Vec<(&[Rate], Outlook)> = (self.transfers.iter())
            .map(|transfer| {
                let rates = rest.split_off(..transfer.flows()).unwrap_or_default();
                (rates, transfer.outlook(rates))
            })
            .collect();

        let until_arrival = self.next_arrival() - self.now;
        let seconds = self.until_flows_end(&plans, until_arrival.min(self.until_review(&plans)));
        let end = if seconds == until_arrival {
            self.next_arrival()
        } else {
            self.now + seconds
        };
        let unseen = end - self.sync_before(end);
        for (transfer, &(rates, outlook)) in self.transfers.iter_mut().zip(&plans) {
            let before = transfer.sent;
            transfer.advance(rates, outlook, seconds, &mut self.ended);
            if unseen <= seconds {
                let seen = transfer.sent - (transfer.sent - before) * unseen / seconds;
                transfer.history.observe(Bytes(seen.round() as u64));
            }
            if transfer.flows() == 0 {
                self.times[transfer.index] = self.now - transfer.arrival + seconds;
            }
        }
        self.transfers.retain(|transfer| transfer.flows() > 0);
        self.now = end;
    }

    /// Seconds until flows that end call for an allocation, or `limit` if that is sooner.
    fn until_flows_end(&self, plans: &[(&[Rate], Outlook)], limit: f64) -> f64 {
        let transfers = || self.transfers.iter().zip(plans);
        let deadlines =
            transfers().map(|(transfer, (_, outlook))| outlook.first_end + transfer.patience);
        let deadline = deadlines.fold(limit, f64::min);
        let mut last_end = 0.0_f64;
        let mut completion = f64::INFINITY;
        for (transfer, &(rates, outlook)) in
            transfers().filter(|(_, plan)| plan.1.first_end <= deadline)
        {
            let (end, is_last) = transfer.last_end_within(rates, deadline);
            last_end = last_end.max(end).max(outlook.first_end);
            if is_last {
                completion = completion.min(end);
            }
        }
        completion.min(if deadline < limit { last_end } else { limit })
    }

    /// Seconds until the policy would learn something from the bytes sent.
    fn until_review(&self, plans: &[(&[Rate], Outlook)]) -> f64 {
        let settings = self.scheduler.settings();
        let transfers = self.transfers.iter().zip(plans);
        let wait = match settings.policy.review() {
            Review::Never => return f64::INFINITY,
            Review::AtThresholds => {
                let until_demotion = |(transfer, (_, outlook)): (&Transfer, &(_, Outlook))| {
                    let threshold = settings.next_threshold(transfer.history.sent())?.0 as f64;
                    Some(((threshold * (1.0 + 1e-12) - transfer.sent) / outlook.rate).max(0.0))
                };
                transfers
                    .filter_map(until_demotion)
                    .fold(f64::INFINITY, f64::min)
            }
            Review::Always => {
                let youngest = self
                    .transfers
                    .last()
                    .map_or(0.0, |transfer| self.now - transfer.arrival);
                let least = if self.simulation.sync.is_zero() {
                    SHORTEST_REVIEW
                } else {
                    0.0
                };
                (youngest * REVIEW_AGE_SHARE).max(least)
            }
        };
        // Far from the origin, a shorter wait would not move the clock.
        self.until_sync(wait).max(self.now * 1e-13)
    }

    /// Seconds until the first sync that is still to come and at least `wait` away.
    fn until_sync(&self, wait: f64) -> f64 {
        let sync = self.simulation.sync.as_secs_f64();
        if sync == 0.0 {
            return wait;
        }
        let next = (self.now / sync + SLACK).floor() + 1.0;
        ((self.now + wait) / sync - SLACK).ceil().max(next) * sync - self.now
    }

    /// The time of the last sync that is not after `time`.
    fn sync_before(&self, time: f64) -> f64 {
        let sync = self.simulation.sync.as_secs_f64();
        if time / sync < 1e15 {
            ((time / sync + SLACK).floor() * sync).min(time)
        } else {
            time
        }
    }
}
