//! What has changed since the last round, and when the next is due.

use std::{collections::BTreeSet, time::Duration};

use convoy_scheduler::{HostId, PortId, Timestamp};

use super::{cadence::Cadence, footprint::Footprint};
use crate::CoflowId;

/// Something that rates depend on.
#[derive(Clone, Copy)]
pub(super) enum Change {
    /// Its flows, what they can use, or its terms.
    Coflow(CoflowId),
    /// Only the coflow's queue.
    Queue(CoflowId),
    /// Its capacity, its addresses, or whether it responds.
    Host(HostId),
    Everything,
}

#[derive(Default)]
pub(super) struct Changes {
    pub(super) coflows: BTreeSet<CoflowId>,
    pub(super) queues: BTreeSet<CoflowId>,
    pub(super) hosts: BTreeSet<HostId>,
    /// Those that coflows have left by ending.
    pub(super) ports: Vec<PortId>,
    pub(super) everything: bool,
}

pub(super) struct Agenda {
    pub(super) cadence: Cadence,
    changes: Changes,
    /// Hosts that have reported while a round was due.
    reporters: Vec<HostId>,
}

impl Agenda {
    pub(super) fn new(sync: Duration) -> Self {
        Self {
            cadence: Cadence::new(sync),
            changes: Changes::default(),
            reporters: Vec::new(),
        }
    }

    /// Notes a change, and asks for a round as soon as possible.
    pub(super) fn hurry(&mut self, change: Change, now: Timestamp) {
        self.note(change);
        self.cadence.hurry(now);
    }

    /// Notes a change, and asks for a round when the interval is up.
    pub(super) fn defer(&mut self, change: Change, now: Timestamp) {
        self.note(change);
        self.cadence.defer(now);
    }

    /// Notes that a coflow has ended, and no longer holds its ports.
    pub(super) fn vacate(&mut self, id: CoflowId, footprint: &Footprint, now: Timestamp) {
        self.changes.ports.extend(footprint.ports());
        self.defer(Change::Coflow(id), now);
    }

    fn note(&mut self, change: Change) {
        let changes = &mut self.changes;
        match change {
            Change::Coflow(id) => {
                changes.coflows.insert(id);
            }
            Change::Queue(id) => {
                changes.queues.insert(id);
            }
            Change::Host(id) => {
                changes.hosts.insert(id);
            }
            Change::Everything => changes.everything = true,
        }
    }

    pub(super) fn note_reporter(&mut self, host: HostId) {
        self.reporters.push(host);
    }

    /// Whether the grants in force allow for everything that has happened.
    pub(super) fn is_settled(&self) -> bool {
        let changes = &self.changes;
        changes.coflows.is_empty()
            && changes.queues.is_empty()
            && changes.hosts.is_empty()
            && !changes.everything
    }

    pub(super) fn take_changes(&mut self) -> Changes {
        std::mem::take(&mut self.changes)
    }

    pub(super) fn take_reporters(&mut self) -> Vec<HostId> {
        std::mem::take(&mut self.reporters)
    }
}
