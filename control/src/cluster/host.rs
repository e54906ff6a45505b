//! What the coordinator knows of one host.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use convoy_scheduler::{HostId, Rate, Timestamp};

use super::Effects;
use crate::{CoflowId, FlowId, Hello, HostState, HostView};

pub(super) struct Host {
    pub(super) id: HostId,
    pub(super) name: Arc<str>,
    pub(super) address: Arc<str>,
    pub(super) hello: Hello,
    pub(super) usable: Rate,
    pub(super) presence: Presence,
    pub(super) heard: Timestamp,
    pub(super) line: Option<Line>,
    /// Granted on the uplink and the downlink in the last round.
    pub(super) load: (f64, f64),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Presence {
    /// Part of the fabric, though it may be out of reach for now.
    Member,
    /// Away for longer than the timeout, and still listed.
    Lost,
    /// Its place may be given to another host.
    Forgotten,
}

/// A session, and what is yet to be said in it.
#[derive(Default)]
pub(super) struct Line {
    pub(super) session: u64,
    /// The host counts as silent from then on.
    pub(super) deadline: Timestamp,
    pub(super) silent: bool,
    pub(super) draining: bool,
    pub(super) round_trip: Option<Duration>,

    pub(super) last_report: u64,
    pub(super) acknowledged: u64,
    pub(super) reflects: u64,
    /// The daemon has lent a finished flow's rate to another, and must hear when the grants allow for that.
    pub(super) lent: bool,
    pub(super) last_schedule: u64,
    pub(super) told_at: Timestamp,

    pub(super) pending: bool,
    /// Each with whether it is fresh.
    pub(super) assignments: VecDeque<(FlowId, bool)>,
    pub(super) grants: Vec<FlowId>,
    pub(super) order: Vec<(CoflowId, u8)>,
    pub(super) reordered: bool,
    pub(super) stopped: Vec<(FlowId, String)>,
    pub(super) ended: Vec<(CoflowId, String)>,
}

impl Host {
    pub(super) fn new(id: HostId, hello: Hello, utilization: f64, now: Timestamp) -> Self {
        Self {
            id,
            name: hello.name.as_str().into(),
            address: hello.address.as_str().into(),
            usable: Rate(hello.link.0 * hello.utilization.unwrap_or(utilization)),
            hello,
            presence: Presence::Member,
            heard: now,
            line: None,
            load: (0.0, 0.0),
        }
    }

    pub(super) fn state(&self) -> HostState {
        match &self.line {
            None => HostState::Down,
            Some(line) if line.silent => HostState::Silent,
            Some(line) if line.draining => HostState::Draining,
            Some(_) => HostState::Up,
        }
    }

    pub(super) fn is_responsive(&self) -> bool {
        self.line.as_ref().is_some_and(|line| !line.silent)
    }

    /// Adds to the host's next schedule. A host without a session is told everything when it returns.
    pub(super) fn tell(&mut self, effects: &mut Effects, news: impl FnOnce(&mut Line)) {
        if let Some(line) = &mut self.line {
            news(line);
            if !std::mem::replace(&mut line.pending, true) {
                effects.hosts.push(self.id);
            }
        }
    }

    pub(super) fn wake(&mut self, effects: &mut Effects) {
        self.tell(effects, |_| ());
    }

    pub(super) fn view(&self) -> HostView {
        HostView {
            name: self.hello.name.clone(),
            state: self.state(),
            address: self.hello.address.clone(),
            link: self.hello.link,
            usable: self.usable,
            sending: Rate(self.load.0),
            receiving: Rate(self.load.1),
            version: self.hello.version.clone(),
            file_limit: self.hello.file_limit,
            round_trip: self.line.as_ref().and_then(|line| line.round_trip),
        }
    }
}
