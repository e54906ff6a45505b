//! Driving a [`Cluster`] alone.

use convoy_scheduler::{HostId, Settings, Timestamp};

use super::{Record, Report, Saved, Schedule};
use crate::{
    Cluster, Config, Hello, OutOfStep, Refusal, Session, Summary,
    clock::Origin,
    log::{Log, Position},
    sync::Join,
};

/// What the state machine wants done.
#[derive(Debug, Default)]
pub struct Effects {
    /// To be written in order, then confirmed with [`Cluster::saved`].
    pub records: Vec<Record>,
    /// Hosts for which [`Cluster::schedule`] has something new.
    pub hosts: Vec<HostId>,
}

impl Cluster {
    /// Running coflows come back with no progress and no hosts connected. Daemons' reports rebuild
    /// the rest.
    pub fn new(config: Config, settings: Settings, saved: Saved, now: Timestamp) -> Self {
        Self::restore(
            config,
            settings,
            saved.into(),
            Log::new(Record::can_hold),
            now,
        )
    }

    /// Admits a daemon, and queues everything that it needs to know.
    pub fn join(&mut self, hello: Hello, now: Timestamp) -> Result<Session, Refusal> {
        self.admit(
            Join {
                hello,
                ..Join::default()
            },
            Origin::Local,
            now,
        )
    }

    pub fn report(
        &mut self,
        session: Session,
        report: Report,
        now: Timestamp,
    ) -> Result<(), OutOfStep> {
        self.receive_report(session, report.into(), now)
    }

    /// What the session's host has yet to hear, if anything.
    pub fn schedule(
        &mut self,
        session: Session,
        now: Timestamp,
    ) -> Result<Option<Schedule>, OutOfStep> {
        Ok(self.next_schedule(session, now)?.map(Schedule::from))
    }

    pub fn has_effects(&self) -> bool {
        self.log.has_untaken() || self.hosts.has_woken()
    }

    pub fn take_effects(&mut self) -> Effects {
        let entries = self.log.take().entries;
        Effects {
            records: entries.into_iter().filter_map(Record::of).collect(),
            hosts: self.hosts.take_woken(),
        }
    }

    /// How many records have been asked for. A change is safe once this many are saved.
    pub fn recorded(&self) -> u64 {
        self.log.end().0
    }

    /// Notes that the first `count` records are on disk, and returns the results that are now
    /// final.
    pub fn saved(&mut self, count: u64) -> Vec<Summary> {
        let results = self.written(Position(count), self.clock.last_tick());
        results.into_iter().map(|result| result.summary).collect()
    }

    /// How many coflows, and how many unfinished flows, are in each queue.
    pub fn queue_lengths(&self) -> Vec<(usize, usize)> {
        let queues = self.queues().into_iter();
        queues
            .map(|queue| (queue.coflows, queue.unfinished_flows))
            .collect()
    }
}
