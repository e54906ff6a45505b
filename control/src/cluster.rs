//! The coordinator's state machine for coflows.

mod agenda;
mod cadence;
mod chain;
mod coflow;
mod config;
mod copies;
mod deadlines;
mod direct;
mod ending;
mod estimates;
mod explain;
mod flow;
mod footprint;
mod history;
mod lost_state;
mod membership;
mod notebook;
mod order;
mod outbox;
mod pace;
mod queries;
mod racks;
mod reports;
mod restore;
mod round;
mod submission;
mod tenants;
mod totals;
mod traffic;
mod waiting;

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    time::Duration,
};

use convoy_scheduler::{Habits, Precedents, Scheduler, Settings, Timestamp};

use self::{
    agenda::{Agenda, Change},
    coflow::Coflow,
    direct::Bursts,
    explain::Profiles,
    history::History,
    membership::{Audience, Mismatch},
    notebook::Notebook,
    round::Rounds,
    tenants::Tenants,
    traffic::LinkTraffic,
};
pub use self::{
    config::Config,
    explain::{Bottleneck, Explanation, OrderEntry, Port, QueueEntry, QueueLength, SharedPort},
    lost_state::Expectation,
    membership::RefusedDaemon,
    racks::RackView,
    submission::{Extras, Receipt},
    tenants::{ShareChange, TenantView},
};
use crate::{
    CoflowId, CoflowView, Refusal,
    clock::ContactClock,
    hosts::Registry,
    keys::Keys,
    log::{Entry, Log, Position},
    numbers::Numbers,
    terms::Owner,
};

/// How often timeouts and leases are checked.
const TIMEOUT_CHECK: Duration = Duration::from_millis(100);

/// Hosts, coflows and the rates between them.
pub struct Cluster {
    config: Config,
    pub(crate) hosts: Registry,
    pub(crate) tenants: Tenants,
    pub(crate) clock: ContactClock,
    pub(crate) log: Log,
    pub(crate) traffic: LinkTraffic,

    scheduler: Scheduler,
    /// The fair queue's share in the last round.
    alpha: f64,
    agenda: Agenda,
    rounds: Rounds,
    next_timeout_check: Timestamp,
    next_estimate: Timestamp,
    audience: Audience,
    /// The latest daemons to come with another protocol, newest first.
    mismatches: VecDeque<Mismatch>,

    numbers: Numbers,
    /// The newest coflow that is on disk, or that is direct and need not be.
    last_written: CoflowId,
    running: BTreeMap<CoflowId, Coflow>,
    running_flows: usize,
    /// The shared coflow that new connections join under each name.
    joinable: BTreeMap<Joinable, CoflowId>,
    /// For each coflow, those that wait for it.
    followers: BTreeMap<CoflowId, Vec<CoflowId>>,
    /// The coflows that have a deadline, and some that have lately ended.
    deadlines: BTreeSet<CoflowId>,
    /// Likewise those that have chains of relays.
    chained: BTreeSet<CoflowId>,
    bursts: Bursts,
    habits: Habits,
    precedents: Precedents,
    keys: Keys,
    /// What to do once the log is written up to each position.
    after_write: VecDeque<(Position, AfterWrite)>,
    history: History,
    profiles: Profiles,
    notebook: Notebook,
}

/// The name of a shared coflow, within its tenant. What a tenant sends with its own certificate is
/// kept apart from what an administrator sends for it, which may reach more.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Joinable {
    name: String,
    is_confined: bool,
}

impl Joinable {
    fn new(name: &str, owner: &Owner) -> Self {
        Self {
            name: owner.scope(name),
            is_confined: owner.confined,
        }
    }
}

/// A step that must not be taken before the change behind it is safe.
enum AfterWrite {
    /// Tell daemons of a coflow's flows, up to this count, and list the coflow to clients.
    Announce(CoflowId, u32),
    /// Let a measured copy send. A later coordinator that did not know of its promise might refuse it.
    Admit(CoflowId),
    /// Make a coflow's result final.
    Finalize(CoflowId),
}

impl Cluster {
    /// Does whatever has come due. Says whether that included computing rates.
    pub fn tick(&mut self, now: Timestamp) -> bool {
        self.clock.note_tick(now);
        if now >= self.next_timeout_check {
            self.next_timeout_check = now + TIMEOUT_CHECK;
            self.check_hosts(now);
            self.plan_relays(now);
            self.check_leases(now);
            self.check_bursts(now);
            self.check_deadlines(now);
            self.keys
                .expire(|id| self.history.get(id).is_some(), &mut self.log, now);
            self.agenda.cadence.recover(now);
            self.agenda.cadence.allow_for(self.rounds.senders());
            self.profiles.note_change();
        }
        let round_is_due = self.agenda.cadence.due().is_some_and(|due| due <= now);
        if round_is_due {
            self.plan_relays(now);
            self.check_deadlines(now);
            self.agenda.cadence.begin(now);
            self.round(now);
            self.profiles.note_change();
            if !self.deadlines.is_empty() {
                // What a promise needs depends on the time.
                self.agenda.cadence.defer(now);
            }
        }
        // These read footprints, which are out of date while a change waits for its round.
        if self.agenda.is_settled() {
            self.sample_if_due(now);
            self.estimate_if_due(now);
        }
        round_is_due
    }

    /// When [`Self::tick`] should next be called, unless something happens first.
    pub fn due(&self) -> Timestamp {
        match self.agenda.cadence.due() {
            Some(round) => round.min(self.next_timeout_check),
            None => self.next_timeout_check,
        }
    }

    /// Tells how long the last round took, so that rounds leave time for everything else.
    pub fn round_took(&mut self, cost: Duration) {
        self.agenda.cadence.end(cost);
    }

    pub fn settings(&self) -> &Settings {
        self.scheduler.settings()
    }

    /// Changes the policy or its settings. Running coflows follow at once.
    pub fn configure(&mut self, settings: Settings, now: Timestamp) -> Result<(), Refusal> {
        settings
            .validate()
            .map_err(|error| Refusal::Invalid(error.to_string()))?;
        self.log.append(Entry::Settings(settings.clone()));
        self.scheduler = Scheduler::new(settings);
        self.agenda.hurry(Change::Everything, now);
        for host in self.hosts.ids() {
            self.hosts.wake(host);
        }
        Ok(())
    }

    /// Notes that the log is on disk up to `written`, and returns the results that are now final.
    pub(crate) fn written(&mut self, written: Position, now: Timestamp) -> Vec<CoflowView> {
        let mut results = Vec::new();
        while let Some((_, step)) = self
            .after_write
            .pop_front_if(|(needed, _)| *needed <= written)
        {
            match step {
                AfterWrite::Announce(id, count) => {
                    self.last_written = self.last_written.max(id);
                    self.announce(id, count, now);
                }
                AfterWrite::Admit(id) => self.admission_written(id, now),
                AfterWrite::Finalize(id) => results.extend(self.finalize(id, now)),
            }
        }
        results
    }

    fn once_written(&mut self, step: AfterWrite) {
        self.after_write.push_back((self.log.end(), step));
    }
}
