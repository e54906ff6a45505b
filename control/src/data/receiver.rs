//! The receiving side of the data protocol.

mod incoming;
mod pipe;

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use convoy_scheduler::{self as units, Timestamp};
use rustc_hash::FxHashMap;

pub use self::pipe::Piece;
use self::{
    incoming::{Incoming, Stage},
    pipe::{Memory, Pipe},
};
use super::{Effect, Effects, Endpoint, Frame};
use crate::{Assignment, FlowId, Outcome, Payload, Token};

/// How long a flow that outruns the coordinator's word of it waits for that word.
const ASSIGNMENT_WAIT: Duration = Duration::from_millis(200);
/// Such a wait holds up the connection's other flows, so after one in vain there is none for a
/// while.
const PAUSE_AFTER_WAIT: Duration = Duration::from_millis(800);
/// A peer that leaves this many more replies unread than there are flows is dropped.
const UNREAD_REPLIES: usize = 100_000;

/// A connection from another daemon.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Inbound(u64);

/// A peer has broken the protocol, and its connection must be closed.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Violation {
    #[error("flow {0} has bytes out of place")]
    OutOfPlace(FlowId),
    #[error("flow {0} ended at the wrong length")]
    WrongLength(FlowId),
    #[error("the peer sent a frame that only a receiver may")]
    WrongDirection,
    #[error("the peer does not read its replies")]
    UnreadReplies,
}

#[derive(Default)]
pub(crate) struct Receiver {
    flows: FxHashMap<FlowId, Incoming>,
    memory: Memory,
    connections: Connections,
}

#[derive(Default)]
struct Connections {
    open: FxHashMap<Inbound, Connection>,
    last: u64,
}

struct Connection {
    peer: Arc<str>,
    replies: Vec<Frame>,
    /// It has opened a flow that the coordinator assigned, with its token.
    is_trusted: bool,
    /// The end of its current or last wait for an assignment, unless that one came.
    waits_until: Option<Timestamp>,
}

/// Where a flow's replies go, and the room that it may offer in them.
struct Replies<'a> {
    connections: &'a mut Connections,
    effects: &'a mut Effects,
    memory: &'a mut Memory,
}

impl Replies<'_> {
    /// If the connection has gone, the sender will ask again over the next.
    fn send(&mut self, to: Inbound, frame: Frame) {
        let Some(connection) = self.connections.open.get_mut(&to) else {
            return;
        };
        if connection.replies.is_empty() {
            self.effects.push(Effect::Reply(to));
        }
        connection.replies.push(frame);
    }
}

impl Receiver {
    /// Registers a flow. Unless it is generated, returns the sink that takes its bytes.
    pub(crate) fn expect(
        &mut self,
        assignment: &Assignment,
        effects: &mut Effects,
    ) -> Option<Endpoint> {
        let stage = match &assignment.payload {
            Payload::Generated(size) => Stage::Generated { size: size.0 },
            payload => {
                self.memory.add_pipe();
                let sink = effects.new_endpoint(assignment.flow);
                Stage::Piped(Box::new(Pipe::new(sink, payload.is_stream())))
            }
        };
        let incoming = Incoming::new(assignment, stage);
        let sink = incoming.sink();
        self.flows.insert(assignment.flow, incoming);
        sink
    }

    /// Takes a flow from now on only from the assignment's source.
    pub(crate) fn redirect(&mut self, assignment: Assignment) {
        if let Some(incoming) = self.flows.get_mut(&assignment.flow) {
            incoming.source = assignment.source;
        }
    }

    pub(crate) fn expects(&self, flow: FlowId) -> bool {
        self.flows.contains_key(&flow)
    }

    /// Whether a flow's bytes are kept for a sink, and not dropped on arrival.
    pub(crate) fn keeps_bytes(&self, flow: FlowId) -> bool {
        self.flows
            .get(&flow)
            .is_some_and(|incoming| incoming.sink().is_some())
    }

    /// Ends a flow, unless it has ended.
    pub(crate) fn stop(&mut self, flow: FlowId, outcome: &Outcome, effects: &mut Effects) {
        let Some((incoming, mut replies)) = self.flow(flow, effects) else {
            return;
        };
        if let Some(sink) = incoming.stop(outcome.is_ok(), &mut replies) {
            effects.push(Effect::Ended(sink, outcome.clone()));
        }
    }

    /// Drops a flow that has been stopped.
    pub(crate) fn forget(&mut self, flow: FlowId, effects: &mut Effects) {
        if let Some(sink) = self
            .flows
            .remove(&flow)
            .and_then(|incoming| incoming.file_sink)
        {
            effects.push(Effect::DiscardFiles(sink));
        }
    }

    fn flow<'a>(
        &'a mut self,
        flow: FlowId,
        effects: &'a mut Effects,
    ) -> Option<(&'a mut Incoming, Replies<'a>)> {
        let replies = Replies {
            connections: &mut self.connections,
            effects,
            memory: &mut self.memory,
        };
        Some((self.flows.get_mut(&flow)?, replies))
    }

    fn reply(&mut self, to: Inbound, frame: Frame, effects: &mut Effects) {
        Replies {
            connections: &mut self.connections,
            effects,
            memory: &mut self.memory,
        }
        .send(to, frame);
    }
}

/// What connections do.
impl Receiver {
    /// Takes on a connection whose Hello says that it is from `peer`.
    pub(crate) fn accept(&mut self, peer: Arc<str>) -> Inbound {
        self.connections.last += 1;
        let id = Inbound(self.connections.last);
        let connection = Connection {
            peer,
            replies: vec![Frame::Welcome],
            is_trusted: false,
            waits_until: None,
        };
        self.connections.open.insert(id, connection);
        id
    }

    pub(crate) fn closed(&mut self, connection: Inbound) {
        self.connections.open.remove(&connection);
    }

    pub(crate) fn is_trusted(&self, connection: Inbound) -> bool {
        self.connections
            .open
            .get(&connection)
            .is_some_and(|connection| connection.is_trusted)
    }

    pub(crate) fn take_replies(&mut self, connection: Inbound) -> Vec<Frame> {
        let connection = self.connections.open.get_mut(&connection);
        connection
            .map(|connection| std::mem::take(&mut connection.replies))
            .unwrap_or_default()
    }

    /// Until when a connection should hold back its opening of `flow`, if at all.
    pub(crate) fn hold_until(
        &mut self,
        connection: Inbound,
        flow: FlowId,
        now: Timestamp,
    ) -> Option<Timestamp> {
        let connection = self.connections.open.get_mut(&connection)?;
        if self.flows.contains_key(&flow) {
            connection.waits_until.take_if(|until| now < *until);
            return None;
        }
        connection
            .waits_until
            .take_if(|until| now > *until + PAUSE_AFTER_WAIT);
        let until = *connection.waits_until.get_or_insert(now + ASSIGNMENT_WAIT);
        (now < until).then_some(until)
    }

    /// Takes a sender's frame. Returns the flow and its length if it has thereby arrived whole.
    pub(crate) fn receive(
        &mut self,
        from: Inbound,
        frame: Frame,
        effects: &mut Effects,
    ) -> Result<Option<(FlowId, units::Bytes)>, Violation> {
        let unread = self
            .connections
            .open
            .get(&from)
            .map_or(0, |connection| connection.replies.len());
        if unread > UNREAD_REPLIES + self.flows.len() {
            return Err(Violation::UnreadReplies);
        }
        match frame {
            Frame::Open { flow, token } => self.open(from, flow, token, None, effects),
            Frame::Reopen {
                flow,
                token,
                confirmed,
            } => self.open(from, flow, token, Some(confirmed), effects),
            Frame::Data {
                flow,
                offset,
                bytes,
            } => {
                if let Some((incoming, mut replies)) = self.owned(from, flow, effects) {
                    incoming.data(offset, bytes, &mut replies)?;
                }
            }
            Frame::End { flow, length } => {
                if let Some((incoming, replies)) = self.owned(from, flow, effects)
                    && incoming.end(length, replies.effects)?
                {
                    return Ok(Some((flow, units::Bytes(length))));
                }
            }
            _ => return Err(Violation::WrongDirection),
        }
        Ok(None)
    }

    /// A flow, if that connection opened it last. Frames from any other are stale.
    fn owned<'a>(
        &'a mut self,
        connection: Inbound,
        flow: FlowId,
        effects: &'a mut Effects,
    ) -> Option<(&'a mut Incoming, Replies<'a>)> {
        self.flow(flow, effects)
            .filter(|(incoming, _)| incoming.is_owned_by(connection))
    }

    /// A sender that is reopening a flow says how much had been `confirmed`.
    fn open(
        &mut self,
        from: Inbound,
        flow: FlowId,
        token: Token,
        confirmed: Option<u64>,
        effects: &mut Effects,
    ) {
        let Some(connection) = self.connections.open.get_mut(&from) else {
            return;
        };
        let is_genuine = self
            .flows
            .get(&flow)
            .is_some_and(|incoming| incoming.is_from(&connection.peer, token));
        if !is_genuine {
            self.reply(from, Frame::Retry { flow }, effects);
            return;
        }
        connection.is_trusted = true;
        if let Some((incoming, mut replies)) = self.flow(flow, effects) {
            incoming.open(from, confirmed, &mut replies);
        }
    }
}

/// What sinks do.
impl Receiver {
    fn flow_of<'a>(
        &'a mut self,
        sink: Endpoint,
        effects: &'a mut Effects,
    ) -> Option<(&'a mut Incoming, Replies<'a>)> {
        self.flow(sink.flow, effects)
            .filter(|(incoming, _)| incoming.sink() == Some(sink))
    }

    pub(crate) fn has_sink(&self, sink: Endpoint) -> bool {
        self.flows.get(&sink.flow).and_then(Incoming::sink) == Some(sink)
    }

    /// A sink's next piece, or nothing if it must wait to be woken.
    pub(crate) fn next_piece(&mut self, sink: Endpoint, effects: &mut Effects) -> Option<Piece> {
        let (incoming, _) = self.flow_of(sink, effects)?;
        incoming.pipe_mut()?.pop()
    }

    pub(crate) fn more_data(
        &mut self,
        sink: Endpoint,
        most: usize,
        pieces: &mut Vec<Bytes>,
        effects: &mut Effects,
    ) {
        if let Some((incoming, _)) = self.flow_of(sink, effects)
            && let Some(pipe) = incoming.pipe_mut()
        {
            pipe.pop_data(most, pieces);
        }
    }

    pub(crate) fn consumed(&mut self, sink: Endpoint, count: usize, effects: &mut Effects) {
        if let Some((incoming, mut replies)) = self.flow_of(sink, effects) {
            incoming.consumed(count as u64, &mut replies);
        }
    }

    pub(crate) fn resume_files(&mut self, sink: Endpoint, held: Bytes, effects: &mut Effects) {
        if let Some((incoming, mut replies)) = self.flow_of(sink, effects) {
            incoming.resume_files(held, &mut replies);
        }
    }

    pub(crate) fn answer(&mut self, sink: Endpoint, bytes: Bytes, effects: &mut Effects) {
        if let Some((incoming, mut replies)) = self.flow_of(sink, effects) {
            incoming.answer(bytes, &mut replies);
        }
    }

    pub(crate) fn retry_files(&mut self, sink: Endpoint, effects: &mut Effects) {
        if let Some((incoming, mut replies)) = self.flow_of(sink, effects) {
            incoming.retry_files(&mut replies);
        }
    }
}
