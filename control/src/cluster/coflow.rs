//! What the coordinator knows of one running coflow.

use std::{collections::BTreeSet, time::Duration};

use convoy_scheduler::{Bytes, History, HostId, Rate, Route, Timestamp};

use crate::{Header, Payload, Status, Summary};

/// A shared coflow that has sent nothing for this long starts afresh with its next byte.
const IDLE: Duration = Duration::from_millis(500);
/// Every connection has two directions, and one is often only a request or acknowledgements. Counting the ports of
/// that one would make each connection in a small cluster a wide coflow.
const CHATTER: Bytes = Bytes(64 * 1024);

pub(super) struct Coflow {
    pub(super) header: Header,
    pub(super) flows: Vec<Flow>,
    /// Indexes of running flows, and of those that have ended since the last round.
    pub(super) live: Vec<u32>,
    pub(super) unfinished: usize,
    pub(super) hosts: BTreeSet<HostId>,
    /// Idempotency keys of flows that joined later.
    pub(super) keys: Vec<String>,
    pub(super) history: History,
    pub(super) renewed: Timestamp,
    pub(super) last_confirmed: Timestamp,
    pub(super) reason: String,
    /// Set once the coflow is over and its result is being saved.
    pub(super) result: Option<Summary>,
    sent: Bytes,
    /// What had been sent when it last started afresh.
    forgiven: Bytes,
    moved: Timestamp,
    restarts: u32,
}

pub(super) struct Flow {
    pub(super) route: Route,
    pub(super) payload: Payload,
    pub(super) status: Status,
    pub(super) size: Option<Bytes>,
    pub(super) sent: Bytes,
    /// What had been sent when the coflow last started afresh.
    pub(super) forgiven: Bytes,
    pub(super) shortfall: Bytes,
    pub(super) demand: Option<Rate>,
    pub(super) drained: bool,
    /// The rate that its sender has been, or is about to be, told.
    pub(super) grant: Option<Rate>,
    /// It is in its sender's list of grants to send.
    pub(super) grant_queued: bool,
    /// Its sender has been told of it in this session.
    pub(super) assigned: bool,
}

impl Flow {
    pub(super) fn is_running(&self) -> bool {
        self.status == Status::Running
    }

    pub(super) fn touches(&self, host: HostId) -> bool {
        self.route.source == host || self.route.destination == host
    }

    /// Whether the policy is told of the flow, so that its ports count toward occupancy.
    fn is_counted(&self) -> bool {
        let connection = matches!(self.payload, Payload::Request { .. } | Payload::Reply);
        self.route.source != self.route.destination
            && (!connection || self.sent - self.forgiven > CHATTER)
    }

    pub(super) fn rate(&self) -> Rate {
        self.grant.filter(|_| self.is_running()).unwrap_or_default()
    }
}

impl Coflow {
    pub(super) fn new(header: Header, now: Timestamp) -> Self {
        let mut history = History::new(Timestamp(header.submitted));
        if header.wide {
            history.mark_wide();
        }
        Self {
            last_confirmed: Timestamp(header.submitted),
            header,
            flows: Vec::new(),
            live: Vec::new(),
            unfinished: 0,
            hosts: BTreeSet::new(),
            keys: Vec::new(),
            history,
            renewed: now,
            reason: String::new(),
            result: None,
            sent: Bytes(0),
            forgiven: Bytes(0),
            moved: now,
            restarts: 0,
        }
    }

    pub(super) fn push(&mut self, route: Route, payload: Payload) {
        self.live.push(self.flows.len() as u32);
        self.unfinished += 1;
        self.hosts.extend([route.source, route.destination]);
        let flow = Flow {
            route,
            size: payload.size(),
            payload,
            status: Status::Running,
            sent: Bytes(0),
            forgiven: Bytes(0),
            shortfall: Bytes(0),
            demand: None,
            drained: false,
            grant: None,
            grant_queued: false,
            assigned: false,
        };
        if flow.is_counted() {
            self.history.flow_joined(route);
        }
        self.flows.push(flow);
    }

    /// Keeps the largest count seen: a flow that resumes sends some bytes again, and they count once.
    pub(super) fn observe(&mut self, index: usize, sent: Bytes, now: Timestamp) {
        let flow = &self.flows[index];
        let more = flow.size.map_or(sent, |size| sent.min(size)) - flow.sent;
        if more == Bytes(0) {
            return;
        }
        if self.header.shared && now - self.moved >= IDLE && self.sent > self.forgiven {
            self.start_afresh(now);
        }
        self.moved = now;
        let flow = &mut self.flows[index];
        let counted = flow.is_counted();
        flow.sent += more;
        if flow.is_counted() && !counted {
            self.history.flow_joined(flow.route);
        }
        if flow.route.source != flow.route.destination {
            self.sent += more;
            self.history.observe(self.sent - self.forgiven);
        }
    }

    /// A stream with bytes waiting is being held back, which is not the same as being idle.
    pub(super) fn observe_backlog(&mut self, now: Timestamp) {
        if now - self.moved < IDLE {
            self.moved = now;
        }
    }

    fn start_afresh(&mut self, now: Timestamp) {
        self.history = History::new(now);
        self.header.wide = false;
        self.forgiven = self.sent;
        self.restarts += 1;
        for flow in self.flows.iter_mut().filter(|flow| flow.is_running()) {
            flow.forgiven = flow.sent;
            if flow.is_counted() {
                self.history.flow_joined(flow.route);
            }
        }
    }

    pub(super) fn end_flow(&mut self, index: usize, status: Status) {
        let flow = &mut self.flows[index];
        flow.status = status;
        self.unfinished -= 1;
        if flow.is_counted() {
            self.history
                .flow_finished(flow.route, flow.sent - flow.forgiven);
        }
    }

    pub(super) fn summary(&self) -> Summary {
        let count = |status| {
            self.flows
                .iter()
                .filter(|flow| flow.status == status)
                .count() as u32
        };
        Summary {
            id: self.header.id,
            name: self.header.name.clone(),
            status: Status::Running,
            reason: self.reason.clone(),
            open: self.header.lease.is_some(),
            submitted: self.header.submitted,
            cct: None,
            bytes: self
                .flows
                .iter()
                .map(|flow| flow.size.unwrap_or(flow.sent))
                .sum(),
            sent: self.flows.iter().map(|flow| flow.sent).sum(),
            shortfall: self.flows.iter().map(|flow| flow.shortfall).sum(),
            rate: Rate(self.flows.iter().fold(0.0, |sum, flow| sum + flow.rate().0)),
            flows: self.flows.len() as u32,
            finished_flows: count(Status::Completed),
            failed_flows: count(Status::Failed),
            queue: self.history.queue(),
            restarts: self.restarts,
        }
    }
}
