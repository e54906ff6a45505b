//! A circuit: some flows to one peer, and one connection after another to carry them.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use convoy_scheduler::Timestamp;
use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use super::{
    Break, CircuitId, Context, Outbound,
    outage::Outage,
    outgoing::{Next, Outgoing},
    ready::ReadyList,
};
use crate::{
    Assignment, CoflowId, Failure, FailureCode, FlowId, Outcome, PROTOCOL, Token,
    data::{Effect, Effects, Frame, HEADER},
};

/// The most that is transmitted at once, before other connections and the sync get their turn.
const BATCH: usize = 1 << 20;
const WELCOME_TIMEOUT: Duration = Duration::from_secs(8);
/// How long to try an address that has never worked. It is more likely wrong than briefly down.
const FIRST_PATIENCE: Duration = Duration::from_secs(8);
/// The pause before a connection, or a flow that the receiver did not expect, is tried again.
const RETRY: Duration = Duration::from_millis(100);
/// How long a shared connection is kept with no flows.
const KEEP_IDLE: Duration = Duration::from_secs(60);
/// How many of the newest coflows' tokens a connection remembers.
const TOKENS_KEPT: usize = 1024;

/// What one call to transmit came to.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Transmitted {
    /// Bytes of flows' data.
    pub bytes: usize,
    /// Whether those count against the host's link.
    pub paced: bool,
    /// When to transmit again, unless an [`Effect::Transmit`] comes first.
    pub due: Option<Timestamp>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum State {
    /// It has no connection, and dials then.
    Pausing(Timestamp),
    Dialling,
    /// Flows are being sent, but the peer has until then to say that it is the right one.
    Greeting(Timestamp),
    Established,
    /// It has a connection and no flows, and closes then.
    Idle(Timestamp),
    Closed,
}

pub(super) struct Circuit {
    id: CircuitId,
    own_name: Arc<str>,
    peer: Arc<str>,
    address: Arc<str>,
    /// It carries paced flows, any number. Otherwise it carries one, and closes with it.
    is_shared: bool,
    flows: IndexMap<FlowId, Outgoing, FxBuildHasher>,
    ready: ReadyList,
    state: State,
    attempt: u64,
    outage: Outage,
    /// The driver will transmit again without being told.
    is_awake: bool,
    /// The coflows that this connection has carried.
    tokens: BTreeMap<CoflowId, Token>,
}

impl Circuit {
    pub(super) fn new(
        id: CircuitId,
        own_name: Arc<str>,
        first: &Assignment,
        is_shared: bool,
    ) -> Self {
        Self {
            id,
            own_name,
            peer: first.destination.clone(),
            address: first.address.clone(),
            is_shared,
            flows: IndexMap::default(),
            ready: ReadyList::default(),
            state: State::Closed,
            attempt: 0,
            outage: Outage::default(),
            is_awake: false,
            tokens: BTreeMap::new(),
        }
    }

    pub(super) fn peer(&self) -> &Arc<str> {
        &self.peer
    }

    pub(super) fn address(&self) -> &Arc<str> {
        &self.address
    }

    pub(super) fn flow_count(&self) -> usize {
        self.flows.len()
    }

    pub(super) fn is_closed(&self) -> bool {
        self.state == State::Closed
    }

    pub(super) fn carries(&self, flow: FlowId) -> bool {
        self.flows.contains_key(&flow)
    }

    pub(super) fn flow_mut(&mut self, flow: FlowId) -> Option<&mut Outgoing> {
        self.flows.get_mut(&flow)
    }

    /// The connection that it has or is dialling.
    pub(super) fn connection(&self) -> Option<Outbound> {
        let has_one = !matches!(self.state, State::Pausing(_) | State::Closed);
        has_one.then_some(Outbound {
            circuit: self.id,
            attempt: self.attempt,
        })
    }

    pub(super) fn deadline(&self) -> Option<Timestamp> {
        match self.state {
            State::Pausing(then) | State::Greeting(then) | State::Idle(then) => Some(then),
            State::Dialling | State::Established | State::Closed => None,
        }
    }

    /// Does what its deadline was for, or returns the connection if that has gone unanswered.
    pub(super) fn meet_deadline(&mut self, context: &mut Context) -> Option<Outbound> {
        match self.state {
            State::Pausing(_) => self.dial(context),
            State::Idle(_) => self.hang_up(context.effects),
            _ => return self.connection(),
        }
        None
    }

    pub(super) fn add(&mut self, flow: Outgoing, address: &Arc<str>, context: &mut Context) {
        let id = flow.id;
        let earlier_token = self.tokens.insert(id.coflow(), flow.token);
        if self.tokens.len() > TOKENS_KEPT {
            self.tokens.pop_first();
        }
        // The coordinator has given a number out twice, and replies to the flows that first had it
        // could still be on their way.
        let number_is_reused = earlier_token.is_some_and(|earlier| earlier != flow.token);
        self.flows.insert(id, flow);
        self.ready.push(id);

        if let State::Idle(_) = self.state {
            self.state = State::Established;
        }
        self.redirect(address, context);
        if number_is_reused || self.is_closed() {
            self.dial(context);
        }
        self.wake(context.effects);
    }

    /// Follows the peer to `address`, if it has moved.
    pub(super) fn redirect(&mut self, address: &Arc<str>, context: &mut Context) {
        // An older coordinator gives no address for a host that has not joined it yet.
        if *address != self.address && !address.is_empty() {
            self.address = address.clone();
            self.outage.end();
            self.dial(context);
        }
    }

    pub(super) fn remove(&mut self, id: FlowId, outcome: &Outcome, context: &mut Context) {
        let Some(flow) = self.flows.swap_remove(&id) else {
            return;
        };
        self.ready.remove(id);
        if let Some(source) = flow.source() {
            context.effects.push(Effect::Ended(source, outcome.clone()));
        }
        if !self.flows.is_empty() {
            return;
        }
        if self.is_shared && self.state == State::Established {
            self.state = State::Idle(context.now + KEEP_IDLE);
        } else {
            self.hang_up(context.effects);
        }
    }

    /// Gives a flow a turn, if it is one that could send.
    pub(super) fn make_ready(&mut self, id: FlowId, effects: &mut Effects) {
        if self.flows.get(&id).is_some_and(Outgoing::is_sending) {
            self.ready.push(id);
            self.wake(effects);
        }
    }

    fn wake(&mut self, effects: &mut Effects) {
        if let Some(connection) = self.connection().filter(|_| !self.is_awake) {
            self.is_awake = true;
            effects.push(Effect::Transmit(connection));
        }
    }

    fn dial(&mut self, context: &mut Context) {
        self.hang_up(context.effects);
        self.attempt += 1;
        self.state = State::Dialling;
        self.is_awake = true;
        self.outage.note_dial(context.follower.clock(), context.now);
        context.effects.push(Effect::Dial {
            connection: Outbound {
                circuit: self.id,
                attempt: self.attempt,
            },
            peer: self.peer.clone(),
            address: self.address.clone(),
            paced: self.is_shared,
        });
    }

    fn hang_up(&mut self, effects: &mut Effects) {
        if let Some(connection) = self.connection() {
            effects.push(Effect::HangUp(connection));
            for flow in self.flows.values_mut() {
                flow.interrupt();
                self.ready.push(flow.id);
            }
        }
        self.state = State::Closed;
    }

    /// Gives each flow that is ready its turn, as far as one batch goes.
    pub(super) fn transmit(
        &mut self,
        most_paced: usize,
        frames: &mut Vec<Frame>,
        context: &mut Context,
    ) -> Transmitted {
        let now = context.now;
        if self.state == State::Dialling {
            self.state = State::Greeting(now + WELCOME_TIMEOUT);
            frames.push(Frame::Hello {
                protocol: PROTOCOL.into(),
                from: self.own_name.to_string(),
                to: self.peer.to_string(),
            });
        }
        let paced = self.is_shared && self.peer != self.own_name && context.follower.is_paced();
        let budget = if paced { BATCH.min(most_paced) } else { BATCH };
        let mut bytes = 0;
        for _ in 0..self.ready.begin_pass(now) {
            let room = budget.saturating_sub(bytes + frames.len() * HEADER);
            if room == 0 {
                break;
            }
            let Some(flow) = self.ready.pop().and_then(|id| self.flows.get_mut(&id)) else {
                break;
            };
            let turn = flow.take_turn(room, paced, frames, context);
            bytes += turn.sent;
            match turn.next {
                Next::Now => self.ready.push(flow.id),
                Next::At(then) => self.ready.push_at(flow.id, then),
                Next::Blocked => {}
            }
        }
        let due = self.ready.due(now);
        self.is_awake = due == Some(now);
        Transmitted { bytes, paced, due }
    }

    /// Takes a frame from the receiver. An error says why the connection cannot go on.
    pub(super) fn receive_reply(
        &mut self,
        frame: Frame,
        context: &mut Context,
    ) -> Result<(), String> {
        match frame {
            Frame::Welcome => {
                if let State::Greeting(_) = self.state {
                    self.state = State::Established;
                    self.outage.note_welcome(context.now);
                }
            }
            Frame::Resume { flow, offset, held } => {
                let has_advanced = self
                    .flow_mut(flow)
                    .is_some_and(|flow| flow.resume(offset, held, context));
                self.heard_of(flow, has_advanced, context.effects);
            }
            Frame::Ack {
                flow,
                confirmed,
                limit,
            } => {
                let has_advanced = self
                    .flow_mut(flow)
                    .is_some_and(|flow| flow.acknowledge(confirmed, limit));
                self.heard_of(flow, has_advanced, context.effects);
            }
            Frame::Answer { flow, bytes } => {
                let flow = self.flow_mut(flow).filter(|flow| flow.is_sending());
                if let Some(buffer) = flow.and_then(Outgoing::buffer_mut) {
                    buffer.push_answer(bytes, context.effects)?;
                }
            }
            Frame::Retry { flow } => self.retry(flow, context),
            Frame::Done { flow } => {
                self.outage.end();
                self.remove(flow, &Ok(()), context);
            }
            Frame::Fail { reason } => return Err(reason),
            _ => return Err("it sent a frame that only a sender may".into()),
        }
        Ok(())
    }

    /// Has a flow ask its receiver again where to go on, in a while.
    pub(super) fn retry(&mut self, id: FlowId, context: &mut Context) {
        if let Some(flow) = self.flow_mut(id) {
            flow.interrupt();
            self.ready.push_at(id, context.now + RETRY);
            self.wake(context.effects);
        }
    }

    fn heard_of(&mut self, flow: FlowId, has_advanced: bool, effects: &mut Effects) {
        if has_advanced {
            self.outage.end();
        }
        self.make_ready(flow, effects);
    }

    /// Gives up the flows that have waited too long for the peer, and tries again for the rest.
    pub(super) fn broke(
        &mut self,
        cause: &Break,
        patience: Duration,
        address_has_worked: bool,
        context: &mut Context,
    ) {
        let now = context.now;
        self.hang_up(context.effects);
        if self.flows.is_empty() {
            return;
        }
        self.state = State::Pausing(now + RETRY);
        self.outage.note_break(cause, now);

        let is_first_try = !address_has_worked && self.flows.values().all(|flow| flow.began_here);
        let patience = if is_first_try {
            patience.min(FIRST_PATIENCE)
        } else {
            patience
        };
        if self
            .outage
            .length(now)
            .is_none_or(|length| length < patience)
        {
            return;
        }
        // If the peer has restarted at another address, only the coordinator can say so. A stream
        // would not outlive that anyway, but other flows wait until it has had its chance.
        let scheduled_length = self.outage.scheduled_length(context.follower.clock(), now);
        let all_are_late = scheduled_length.is_some_and(|length| length >= patience);
        let Self {
            own_name,
            peer,
            address,
            ..
        } = &*self;
        let reason = format!(
            "host {own_name:?} cannot reach host {peer:?} at {address} ({cause}); check the \
             network, and --advertise on {peer}'s daemon"
        );
        let failure = Failure::new(FailureCode::PeerUnreachable, reason);
        for flow in self
            .flows
            .values()
            .filter(|flow| all_are_late || flow.is_stream())
        {
            context.failures.push((flow.id, failure.clone()));
        }
    }
}
