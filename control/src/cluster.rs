//! The coordinator's state machine.

mod cadence;
mod coflow;
mod ending;
mod explain;
mod host;
mod membership;
mod outbox;
mod queries;
mod reports;
mod restore;
mod round;
mod submission;

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use convoy_scheduler::{HostId, Scheduler, Settings, Timestamp};

use self::{cadence::Cadence, coflow::Coflow, ending::History, explain::Stories, host::Host};
pub use self::{
    explain::{Bottleneck, Explanation, Port, QueueEntry},
    membership::Session,
    submission::Receipt,
};
use crate::{CoflowId, Record, Refusal};

/// How often deadlines are checked.
const PATROL: Duration = Duration::from_millis(100);

/// The coordinator's settings, beside those of its policy.
#[derive(Debug, Clone, PartialEq)]
pub struct Config {
    pub sync: Duration,
    /// The share of each link's line rate that is handed out.
    pub utilization: f64,
    /// How long a host may be out of reach before its flows fail.
    pub host_timeout: Duration,
    /// How many results are kept.
    pub history: usize,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            sync: Duration::from_millis(10),
            utilization: 0.92,
            host_timeout: Duration::from_secs(30),
            history: 10_000,
        }
    }
}

impl Config {
    pub fn validate(&self) -> Result<(), Refusal> {
        let problem = if !(Duration::from_millis(1)..=Duration::from_secs(10)).contains(&self.sync)
        {
            format!(
                "the sync interval must be from 1ms to 10s, not {:?}",
                self.sync
            )
        } else if !(self.utilization > 0.0 && self.utilization <= 1.0) {
            format!(
                "the utilization must be above 0 and at most 1, not {}",
                self.utilization
            )
        } else if !(Duration::from_secs(2)..=Duration::from_secs(86_400))
            .contains(&self.host_timeout)
        {
            format!(
                "the host timeout must be from 2s to 24h, not {:?}",
                self.host_timeout
            )
        } else if self.history == 0 {
            "the history must hold at least one result".to_owned()
        } else {
            return Ok(());
        };
        Err(Refusal::Invalid(problem))
    }
}

/// What the state machine wants done.
#[derive(Debug, Default)]
pub struct Effects {
    /// To be written in order, then confirmed with [`Cluster::saved`].
    pub records: Vec<Record>,
    /// Hosts for which [`Cluster::schedule`] has something new.
    pub hosts: Vec<HostId>,
}

/// Hosts, coflows and the rates between them.
pub struct Cluster {
    config: Config,
    scheduler: Scheduler,
    /// The fair queue's share in the last round.
    alpha: f64,
    cadence: Cadence,
    next_patrol: Timestamp,

    hosts: Vec<Host>,
    host_ids: BTreeMap<Arc<str>, HostId>,
    sessions: u64,

    last_id: CoflowId,
    running: BTreeMap<CoflowId, Coflow>,
    running_flows: usize,
    /// The running shared coflow that goes by each name.
    shared: HashMap<String, CoflowId>,
    keys: HashMap<String, (u64, Receipt)>,
    /// Results on their way to disk, each with the count of records that includes it.
    closing: VecDeque<(u64, CoflowId)>,
    history: History,
    stories: Stories,

    effects: Effects,
    recorded: u64,
}

impl Cluster {
    /// Does whatever has come due. Says whether that included computing rates.
    pub fn tick(&mut self, now: Timestamp) -> bool {
        if now >= self.next_patrol {
            self.next_patrol = now + PATROL;
            self.patrol_hosts(now);
            self.patrol_leases(now);
        }
        let round = self.cadence.due().is_some_and(|due| due <= now);
        if round {
            self.cadence.begin(now);
            self.round(now);
        }
        self.sample_if_due(round, now);
        round
    }

    /// When [`Self::tick`] should next be called, unless something happens first.
    pub fn due(&self) -> Timestamp {
        self.cadence
            .due()
            .map_or(self.next_patrol, |due| due.min(self.next_patrol))
    }

    /// Tells how long the last round took, so that rounds leave time for everything else.
    pub fn round_took(&mut self, cost: Duration) {
        self.cadence.end(cost);
    }

    pub fn has_effects(&self) -> bool {
        !(self.effects.records.is_empty() && self.effects.hosts.is_empty())
    }

    pub fn take_effects(&mut self) -> Effects {
        std::mem::take(&mut self.effects)
    }

    /// How many records have been asked for. A change is safe once this many are saved.
    pub fn recorded(&self) -> u64 {
        self.recorded
    }

    pub fn settings(&self) -> &Settings {
        self.scheduler.settings()
    }

    pub fn configure(&mut self, settings: Settings, now: Timestamp) -> Result<(), Refusal> {
        settings
            .validate()
            .map_err(|error| Refusal::Invalid(error.to_string()))?;
        self.record(Record::Settings(settings.clone()));
        self.scheduler = Scheduler::new(settings);
        self.cadence.hurry(now);
        self.hosts
            .iter_mut()
            .for_each(|host| host.wake(&mut self.effects));
        Ok(())
    }

    fn record(&mut self, record: Record) {
        self.recorded += 1;
        self.effects.records.push(record);
    }

    fn host(&self, id: HostId) -> &Host {
        &self.hosts[id.0 as usize]
    }
}
