//! What the coordinator knows of one running coflow.

use std::{collections::BTreeSet, time::Duration};

use convoy_scheduler::{Bytes, History, HostId, Promise, Route, Settings, Timestamp};

use super::{agenda::Change, chain::Chain, flow::Flow, footprint::Footprint, totals::FlowTotals};
use crate::{
    CoflowId, CoflowView, Failure, FlowId, Header, Payload, Status, Summary,
    clock::ContactTime,
    copy::Totals,
    log::{Entry, Log},
    terms::{Admitted, StoredTerms, Terms},
};

/// A shared coflow that has sent nothing for this long starts afresh with its next byte. What it
/// sends from then until it is next idle is a *burst*.
const IDLE: Duration = Duration::from_millis(500);

/// Where rates follow the bytes sent, they are computed again once a flow has sent this much more.
/// Flows send whole segments, so less says only whose turn it has been.
const NOTABLE_PROGRESS: Bytes = Bytes(4096);

pub(super) struct Coflow {
    pub(super) header: Header,
    pub(super) terms: Terms,
    /// The coflows that it still waits for.
    pub(super) awaited: BTreeSet<CoflowId>,
    /// Present once its deadline has been admitted.
    pub(super) promise: Option<Promise>,
    /// It has been measured and admitted, but that is not yet on disk.
    pub(super) is_promise_unwritten: bool,
    /// It is so late that nothing is set aside for it any more.
    pub(super) is_overdue: bool,
    /// The name under which its sizes are remembered, if they are.
    pub(super) job: Option<String>,
    /// It is a burst of programs' own traffic, of which no daemon is told.
    pub(super) is_direct: bool,
    pub(super) flows: Vec<Flow>,
    totals: FlowTotals,
    pub(super) footprint: Footprint,
    pub(super) chains: Vec<Chain>,
    pub(super) copy_totals: Totals,
    /// How many of the flows daemons may be told of. The rest are not yet on disk.
    pub(super) announceable: u32,
    /// As many, or none while it waits for other coflows.
    pub(super) announced: u32,
    /// Indexes of running flows, and of those that have ended since the last round.
    pub(super) live: Vec<u32>,
    pub(super) unfinished: usize,
    /// The hosts that are told of it.
    pub(super) hosts: BTreeSet<HostId>,
    /// Idempotency keys of flows that joined later.
    pub(super) later_keys: Vec<String>,
    /// What the policy remembers of it.
    pub(super) history: History,
    pub(super) lease_renewed: ContactTime,
    pub(super) last_confirmed: Timestamp,
    /// Why a flow last failed, if the others have gone on.
    pub(super) last_failure: Option<Failure>,
    /// Set once the coflow is over and its result is being written.
    pub(super) result: Option<CoflowView>,
    /// Its place in the order, among the coflows that share a port with it.
    pub(super) rank: usize,
    /// That place as it is shown, as of the last sample.
    pub(super) order: Option<u32>,
    /// The bytes sent at which it leaves its queue.
    next_threshold: Option<Bytes>,
    pub(super) ends_in: Option<Duration>,
    /// Through ports.
    pub(super) sent: Bytes,
    /// Sent through ports since it last started afresh.
    sent_in_burst: Bytes,
    last_active: Timestamp,
    /// It has bytes waiting, which is not the same as being idle.
    is_held_back: bool,
    restarts: u32,
}

impl Coflow {
    pub(super) fn new(
        header: Header,
        stored: StoredTerms,
        contact_time: ContactTime,
        now: Timestamp,
    ) -> Self {
        let submitted = Timestamp(header.submitted);
        let mut history = History::new(submitted);
        if header.wide {
            history.mark_wide();
        }
        let promise =
            |admitted: Admitted| Promise::new(admitted.start, admitted.end, admitted.guarantee);
        Self {
            header,
            terms: stored.terms,
            awaited: stored.awaited.into_iter().collect(),
            promise: stored.admitted.map(promise),
            is_promise_unwritten: false,
            is_overdue: false,
            job: None,
            announceable: 0,
            rank: 0,
            order: None,
            next_threshold: None,
            ends_in: None,
            sent: Bytes(0),
            is_direct: false,
            flows: Vec::new(),
            totals: FlowTotals::default(),
            footprint: Footprint::default(),
            chains: Vec::new(),
            copy_totals: Totals::default(),
            announced: 0,
            live: Vec::new(),
            unfinished: 0,
            hosts: BTreeSet::new(),
            later_keys: Vec::new(),
            history,
            lease_renewed: contact_time,
            last_confirmed: submitted,
            last_failure: None,
            result: None,
            sent_in_burst: Bytes(0),
            last_active: now,
            is_held_back: false,
            restarts: 0,
        }
    }

    /// Nothing is stored of a direct one until it ends.
    pub(super) fn store_terms(&self, log: &mut Log) {
        let admitted = |promise: &Promise| Admitted {
            guarantee: promise.guarantee,
            start: promise.start,
            end: promise.deadline,
        };
        let stored = StoredTerms {
            terms: self.terms.clone(),
            awaited: self.awaited.iter().copied().collect(),
            admitted: self.promise.as_ref().map(admitted),
        };
        if !self.is_direct {
            log.append(Entry::Terms(self.header.id, stored));
        }
    }

    /// Has its sizes remembered, if it has a name.
    pub(super) fn count_as_run(&mut self) {
        if !self.header.name.is_empty() {
            let job = self.terms.owner.scope(&self.header.name);
            self.history.runs(&job);
            self.job = Some(job);
        }
    }

    pub(super) fn has_ended(&self) -> bool {
        self.result.is_some()
    }

    pub(super) fn is_open(&self) -> bool {
        !self.has_ended() && self.header.lease.is_some()
    }

    /// Whether it is a direct one, all of whose flows are idle.
    pub(super) fn is_resting(&self) -> bool {
        self.is_direct && self.flows.iter().all(|flow| flow.sent_last_byte)
    }

    pub(super) fn has_running_flows(&self) -> bool {
        self.unfinished > 0 && !self.has_ended()
    }

    /// Whether the policy is told the size of every running flow.
    pub(super) fn declares_sizes(&self) -> bool {
        !self.terms.hides_sizes && self.has_sizes()
    }

    /// Whether the size of every running flow is known.
    pub(super) fn has_sizes(&self) -> bool {
        self.totals.running_unsized == 0
    }

    pub(super) fn flow_count(&self) -> u32 {
        self.flows.len() as u32
    }

    pub(super) fn flow(&self, id: FlowId) -> Option<&Flow> {
        self.flows.get(id.index() as usize)
    }

    pub(super) fn flow_mut(&mut self, id: FlowId) -> Option<&mut Flow> {
        self.flows.get_mut(id.index() as usize)
    }

    pub(super) fn running_flows(&self) -> impl Iterator<Item = (FlowId, &Flow)> {
        let with_id = |&index: &u32| (self.header.id.flow(index), &self.flows[index as usize]);
        self.live
            .iter()
            .map(with_id)
            .filter(|(_, flow)| flow.is_running())
    }

    pub(super) fn push(&mut self, route: Route, payload: Payload) -> &mut Flow {
        let flow = Flow::new(route, payload);
        if flow.counts_toward_occupancy() {
            self.history.flow_joined(route);
        }
        self.live.push(self.flow_count());
        self.unfinished += 1;
        if !self.is_direct {
            self.hosts.extend(flow.hosts());
        }
        self.totals.add(&flow);
        self.flows.push_mut(flow)
    }

    /// Changes a flow, and the totals with it.
    pub(super) fn edit(&mut self, id: FlowId, change: impl FnOnce(&mut Flow)) {
        let flow = &mut self.flows[id.index() as usize];
        self.totals.remove(flow);
        change(flow);
        self.totals.add(flow);
    }

    /// Changes every flow, and the totals with them.
    pub(super) fn edit_all(&mut self, change: impl FnMut(&mut Flow)) {
        debug_assert_eq!(self.totals, FlowTotals::of(&self.flows));
        self.flows.iter_mut().for_each(change);
        self.totals = FlowTotals::of(&self.flows);
    }

    /// Forgets the flows that have ended since the last round.
    pub(super) fn drop_ended_flows(&mut self) {
        if self.live.len() > self.unfinished {
            self.live
                .retain(|&index| self.flows[index as usize].is_running());
        }
        if self.live.is_empty() {
            self.footprint = Footprint::empty(self.flows.len());
        }
    }

    /// Puts it in the right queue, in a cluster of so many `hosts`.
    pub(super) fn requeue(&mut self, settings: &Settings, hosts: usize) {
        self.history.requeue(settings, hosts);
        self.next_threshold = settings.next_threshold(self.history.sent());
    }

    /// Keeps the largest count seen: a flow that resumes sends some bytes again, and they count
    /// once. Returns what that changes under these settings, if anything.
    pub(super) fn observe(
        &mut self,
        id: FlowId,
        total_sent: Bytes,
        settings: &Settings,
        now: Timestamp,
    ) -> Option<Change> {
        let index = id.index() as usize;
        let flow = &self.flows[index];
        let total_sent = flow.size.map_or(total_sent, |size| total_sent.min(size));
        let more = total_sent - flow.sent;
        if more == Bytes(0) {
            return None;
        }
        let starts_afresh = self.header.shared && !self.is_direct && self.has_been_idle(now);
        if starts_afresh {
            self.start_afresh(now);
        }
        self.last_active = now;

        let counted_before = self.flows[index].counts_toward_occupancy();
        self.edit(id, |flow| flow.sent += more);
        let flow = &self.flows[index];
        let joins = flow.counts_toward_occupancy() && !counted_before;
        if joins {
            self.history.flow_joined(flow.route);
        }
        if flow.uses_ports() {
            self.sent += more;
            self.sent_in_burst += more;
            self.history.observe(self.sent_in_burst);
            self.footprint.count_sent(flow, more);
        }

        let is_notable = flow.sent - flow.sent_when_granted >= NOTABLE_PROGRESS;
        if starts_afresh || joins || (is_notable && self.follows_bytes(settings)) {
            return Some(Change::Coflow(self.header.id));
        }
        let leaves_queue = self.bytes_to_threshold() == Some(Bytes(0));
        leaves_queue.then_some(Change::Queue(self.header.id))
    }

    /// Whether its rates depend on the bytes sent, other than through its queue.
    pub(super) fn follows_bytes(&self, settings: &Settings) -> bool {
        !self.chains.is_empty() || self.terms.deadline.is_some() || settings.follows_bytes()
    }

    /// Nothing if it is in the last queue.
    pub(super) fn bytes_to_threshold(&self) -> Option<Bytes> {
        Some(self.next_threshold? - self.history.sent())
    }

    fn has_been_idle(&self, now: Timestamp) -> bool {
        !self.is_held_back && now - self.last_active >= IDLE && self.sent_in_burst > Bytes(0)
    }

    /// Notes whether it has bytes waiting. Those do not end an idle spell until they are sent.
    pub(super) fn observe_backlog(&mut self, has_backlog: bool, now: Timestamp) {
        if self.is_held_back {
            self.last_active = now;
        }
        self.is_held_back = has_backlog && now - self.last_active < IDLE;
    }

    fn start_afresh(&mut self, now: Timestamp) {
        self.history = History::new(now);
        self.header.wide = false;
        self.sent_in_burst = Bytes(0);
        self.restarts += 1;
        for flow in self.flows.iter_mut().filter(|flow| flow.is_running()) {
            flow.sent_before_burst = flow.sent;
            if flow.counts_toward_occupancy() {
                self.history.flow_joined(flow.route);
            }
        }
    }

    /// Notes that a direct flow has nothing to send. The first time, the policy takes it to have
    /// ended, since no more will be known until the burst has.
    pub(super) fn rest_flow(&mut self, index: u32) {
        let flow = &mut self.flows[index as usize];
        flow.sent_last_byte = true;
        flow.grant = None;
        if let Some(direct) = flow.direct.as_mut().filter(|direct| !direct.has_rested) {
            direct.has_rested = true;
            self.history.flow_finished(flow.route, flow.sent);
        }
    }

    pub(super) fn end_flow(&mut self, id: FlowId, status: Status) {
        self.edit(id, |flow| flow.status = status);
        let flow = &self.flows[id.index() as usize];
        self.footprint.count_ended(flow);
        self.unfinished -= 1;
        if flow.counts_toward_occupancy() {
            self.history.flow_finished(flow.route, flow.sent_in_burst());
        }
    }

    /// It shows as running even once it has a result, since that may not be on disk yet.
    pub(super) fn view(&self) -> CoflowView {
        let failure = self.last_failure.as_ref();
        let summary = Summary {
            id: self.header.id,
            name: self.header.name.clone(),
            reason: failure.map(Failure::to_string).unwrap_or_default(),
            open: self.header.lease.is_some(),
            submitted: self.header.submitted,
            flows: self.flow_count(),
            queue: self.history.queue(),
            restarts: self.restarts,
            bytes: self.totals.bytes(),
            sent: self.totals.sent(),
            shortfall: self.totals.shortfall(),
            rate: self.footprint.rate,
            finished_flows: self.totals.finished,
            failed_flows: self.totals.failed,
            ..Summary::default()
        };
        CoflowView {
            summary,
            failure: failure.map(|failure| failure.code),
            direct: self.is_direct,
            copy: Some(self.copy_totals).filter(|totals| *totals != Totals::default()),
            terms: (!self.terms.is_plain()).then(|| Box::new(self.terms.clone())),
            admitted: self.promise.is_some() && !self.is_promise_unwritten,
            awaited: self.awaited.iter().copied().collect(),
            ends_in: self.ends_in,
            order: self.order,
        }
    }
}
