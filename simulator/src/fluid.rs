//! The event loop. Rates hold from one allocation to the next, and bytes move as a fluid.
//!
//! An event is an arrival, the end of a flow, a step in a deadline's plan, or a sync at which the
//! policy would learn something new. Times are seconds, counted from when the fabric last stopped being idle.

mod guesses;
mod promises;
mod running;
mod starts;
mod steps;
mod syncs;

use std::{collections::BTreeMap, time::Duration};

use convoy_scheduler::{
    Allocation, Bytes, Division, Habits, Links, Policy, Precedents, Promise, Scheduler, Settings,
    Standing, Timestamp,
};

use self::{running::Running, starts::Starts, syncs::Syncs};
use crate::{Coflow, Simulation, Trace};

/// A coflow with no more flows than this is cheap enough to follow exactly.
const EXACT_WIDTH: usize = 256;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Ending {
    /// So many seconds after its arrival.
    Completed(f64),
    /// Its deadline could not be promised.
    Refused,
    /// It waited for one that did not complete.
    Failed,
}

/// How each coflow ends, in the trace's order.
pub(crate) fn endings(trace: &Trace, simulation: &Simulation, settings: Settings) -> Vec<Ending> {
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
    let endings = fluid.starts.endings.into_iter();
    endings
        .map(|ending| ending.unwrap_or(Ending::Failed))
        .collect()
}

struct Fluid<'a> {
    simulation: &'a Simulation,
    trace: &'a Trace,
    coflows: &'a [Coflow],
    links: Links,
    scheduler: Scheduler,
    division: Division,
    /// For each coflow, its tenant's place in the division.
    tenant_of: Vec<usize>,
    habits: Habits,
    precedents: Precedents,
    syncs: Syncs,
    /// When the fabric last stopped being idle. Counting from here keeps the clock precise.
    origin: Duration,
    now: f64,
    /// How many of the coflows have arrived.
    arrived: usize,
    starts: Starts,
    /// In arrival order.
    running: Vec<Running>,
    /// Of coflows that are running, or are waiting for others.
    promises: BTreeMap<usize, Promise>,
    /// Scratch space for [`Running::advance`].
    ended_flows: Vec<usize>,
}

impl<'a> Fluid<'a> {
    fn new(trace: &'a Trace, simulation: &'a Simulation, settings: Settings) -> Self {
        let (names, tenants): (Vec<&str>, Vec<_>) = trace.tenants().into_iter().unzip();
        let tenant_of = |coflow: &Coflow| names.partition_point(|&name| name < coflow.tenant());
        Self {
            simulation,
            trace,
            coflows: trace.coflows(),
            links: trace.links(simulation.link),
            scheduler: Scheduler::new(settings),
            division: Division {
                tenants,
                ..Division::default()
            },
            tenant_of: trace.coflows().iter().map(tenant_of).collect(),
            habits: Habits::default(),
            precedents: Precedents::default(),
            syncs: Syncs::every(simulation.sync),
            origin: Duration::ZERO,
            now: 0.0,
            arrived: 0,
            starts: Starts::new(trace.coflows()),
            running: Vec::new(),
            promises: BTreeMap::new(),
            ended_flows: Vec::new(),
        }
    }

    /// Negative for one that has waited since before the origin.
    fn arrival_of(&self, index: usize) -> f64 {
        let arrival = self.coflows[index].arrival();
        match arrival.checked_sub(self.origin) {
            Some(since) => since.as_secs_f64(),
            None => -(self.origin - arrival).as_secs_f64(),
        }
    }

    fn next_arrival(&self) -> f64 {
        if self.arrived < self.coflows.len() {
            self.arrival_of(self.arrived)
        } else {
            f64::INFINITY
        }
    }

    fn place_among_running(&self, index: usize) -> Result<usize, usize> {
        self.running
            .binary_search_by_key(&index, |coflow| coflow.index)
    }

    /// Takes in the coflows that have arrived by now, and starts those that wait for no other.
    fn admit(&mut self) {
        self.start_ready();
        while self.next_arrival() <= self.now {
            let index = self.arrived;
            self.arrived += 1;
            if self.starts.endings[index].is_none() && !self.admit_deadline(index) {
                self.starts.refuse(index);
            }
            self.starts.advance(index);
            self.start_ready();
        }
    }

    /// One with no bytes is complete at once.
    fn start_ready(&mut self) {
        while let Some(index) = self.starts.next_ready() {
            let running = self.start(index);
            if running.flows() == 0 {
                self.promises.remove(&index);
                self.starts
                    .complete(index, self.now - self.arrival_of(index));
            } else if let Err(place) = self.place_among_running(index) {
                self.running.insert(place, running);
            }
        }
    }

    fn start(&mut self, index: usize) -> Running {
        let coflow = &self.coflows[index];
        let batch_window = if coflow.width() > EXACT_WIDTH {
            self.simulation.batch * coflow.seconds_alone(self.simulation.link)
        } else {
            0.0
        };
        let topology = self.links.topology();
        let mut running = Running::new(index, coflow, topology, self.now, batch_window);
        self.habits.expire(Timestamp(coflow.arrival()));
        let program = self.within_tenant(index, coflow.program());
        if let Some(length) = program.and_then(|program| self.habits.usual_length(&program)) {
            running.history.repeats(length);
        }
        if self.scheduler.settings().policy.sees_sizes() && !coflow.declares_sizes() {
            let job = self.within_tenant(index, coflow.job());
            if let Some(job) = &job {
                running.history.runs(job);
            }
            let precedent = job.and_then(|job| self.precedents.get(&job));
            running.hide_sizes(precedent, coflow.width());
        }
        running
    }

    /// Each tenant's names are its own.
    fn within_tenant(&self, index: usize, name: Option<&str>) -> Option<String> {
        Some(format!("{} {}", self.tenant_of[index], name?))
    }

    fn allocate(&mut self, allocation: &mut Allocation) {
        let standing = |&Running { index, .. }: &Running| {
            let terms = self.coflows[index].terms();
            let promise = self.promises.get(&index);
            Standing {
                tenant: self.tenant_of[index],
                priority: terms.priority,
                limit: terms.limit,
                reservation: promise.map(|promise| promise.reservation(self.now)),
            }
        };
        self.division.coflows = self.running.iter().map(standing).collect();
        let mut tracked: Vec<_> = self.running.iter_mut().map(Running::tracked).collect();
        self.scheduler.allocate_tracked_links(
            &self.links,
            &self.division,
            &mut tracked,
            allocation,
        );
    }

    fn run_to_next_event(&mut self, allocation: &Allocation) {
        let projections = self.project(allocation);
        let until_arrival = self.next_arrival() - self.now;
        let limit = until_arrival.min(self.until_reconsidered(&projections));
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
        }
        let completed = self.running.extract_if(.., |coflow| coflow.flows() == 0);
        for index in Vec::from_iter(completed.map(|coflow| coflow.index)) {
            self.promises.remove(&index);
            self.starts
                .complete(index, self.now - self.arrival_of(index) + seconds);
            self.learn_from(index, end);
        }
        self.now = end;
    }

    /// Remembers the sizes of a coflow that completed at `end`.
    fn learn_from(&mut self, index: usize, end: f64) {
        let coflow = &self.coflows[index];
        if let Some(program) = self.within_tenant(index, coflow.program()) {
            let since_origin = Duration::try_from_secs_f64(end).unwrap_or(Duration::MAX);
            let now = Timestamp(self.origin.saturating_add(since_origin));
            self.habits
                .note(&program, coflow.bytes(), coflow.width(), now);
        }
        if self.scheduler.settings().policy == Policy::Informed
            && let Some(job) = self.within_tenant(index, coflow.job())
        {
            self.precedents.note(&job, coflow.flows());
            self.pass_on_precedent(&job);
        }
    }

    /// The runs of a job that are under way learn from one that has completed.
    fn pass_on_precedent(&mut self, job: &str) {
        for place in 0..self.running.len() {
            let index = self.running[place].index;
            let coflow = &self.coflows[index];
            let is_a_run = || self.within_tenant(index, coflow.job()).as_deref() == Some(job);
            if self.running[place].hides_sizes() && is_a_run() {
                self.running[place].hide_sizes(self.precedents.get(job), coflow.width());
            }
        }
    }
}
