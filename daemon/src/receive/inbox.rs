//! The flows that this host has been told to expect, and how far each has got.

use std::{io, sync::Arc};

use bytes::Bytes;
use convoy_control::data::{FIRST_WINDOW, Frame};
use convoy_control::{Assignment, FlowId, Payload, Token};
use convoy_scheduler as units;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use tokio::sync::{Notify, mpsc};

use super::{
    Drain, Piece,
    incoming::{Incoming, Kind, Pipe, Sender},
};
use crate::{copy::Sink, host::Host};

/// A generated flow is acknowledged this often, so that it can resume if this daemon restarts.
const GENERATED_ACK: u64 = 4 << 20;

#[derive(Default)]
pub(crate) struct Inbox {
    state: Mutex<State>,
    registration: Notify,
}

#[derive(Default)]
struct State {
    flows: FxHashMap<FlowId, Incoming>,
    /// How many have a [`Pipe`].
    pipes: u64,
    sinks: FxHashMap<FlowId, Sink>,
}

impl State {
    /// The flow, if `sender` has it open.
    fn owned(&mut self, sender: &Sender, flow: FlowId) -> Option<&mut Incoming> {
        let incoming = self.flows.get_mut(&flow)?;
        incoming
            .owner
            .as_ref()
            .is_some_and(|owner| owner.replies.same_channel(&sender.replies))
            .then_some(incoming)
    }

    /// The flow, if that attempt at it is still the current one.
    fn attempt(&mut self, flow: FlowId, attempt: u64) -> Option<&mut Incoming> {
        self.flows.get_mut(&flow).filter(
            |incoming| matches!(&incoming.kind, Kind::Piped(pipe) if pipe.attempt == attempt),
        )
    }

    fn finish(&mut self, flow: FlowId, kind: Kind) {
        let Some(incoming) = self.flows.get_mut(&flow) else {
            return;
        };
        if matches!(incoming.kind, Kind::Done | Kind::Stopped) {
            return;
        }
        if matches!(kind, Kind::Done) {
            incoming.reply(Frame::Done { flow });
        }
        self.pipes -= u64::from(matches!(
            std::mem::replace(&mut incoming.kind, kind),
            Kind::Piped(_)
        ));
        incoming.owner = None;
    }
}

impl Inbox {
    /// Registers a flow. Unless it is generated, returns where its bytes come out.
    pub(crate) fn expect(&self, host: &Arc<Host>, assignment: &Assignment) -> Option<Drain> {
        let mut state = self.state.lock();
        let (kind, drain) = match &assignment.payload {
            Payload::Generated(size) => (Kind::Generated(size.0), None),
            payload => {
                let (sender, pieces) = mpsc::unbounded_channel();
                let files = !payload.is_stream();
                let pipe = Pipe {
                    pieces: sender,
                    files,
                    attempt: 0,
                    consumed: 0,
                    limit: FIRST_WINDOW,
                    ended: false,
                };
                state.pipes += 1;
                (
                    Kind::Piped(Box::new(pipe)),
                    Some(Drain {
                        host: host.clone(),
                        flow: assignment.flow,
                        pieces,
                        attempt: 0,
                    }),
                )
            }
        };
        let (token, source) = (assignment.token, assignment.source.clone());
        state.flows.insert(
            assignment.flow,
            Incoming {
                token,
                source,
                owner: None,
                received: 0,
                acknowledged: 0,
                kind,
            },
        );
        self.registration.notify_waiters();
        drain
    }

    pub(crate) fn keep_sink(&self, flow: FlowId, sink: Option<Sink>) {
        self.state
            .lock()
            .sinks
            .extend(sink.map(|sink| (flow, sink)));
    }

    pub(super) fn len(&self) -> usize {
        self.state.lock().flows.len()
    }

    pub(crate) fn contains(&self, flow: FlowId) -> bool {
        self.state.lock().flows.contains_key(&flow)
    }

    pub(super) async fn registered(&self, flow: FlowId) {
        loop {
            let next = self.registration.notified();
            if self.contains(flow) {
                return;
            }
            next.await;
        }
    }

    /// Gives a flow to a connection, if it is registered from that host with that token. A sender that is
    /// reopening it says how much had been `confirmed`.
    pub(super) fn open(
        &self,
        sender: &Sender,
        flow: FlowId,
        token: Token,
        confirmed: Option<u64>,
    ) -> bool {
        let mut state = self.state.lock();
        let pipes = state.pipes;
        let genuine =
            |incoming: &&mut Incoming| incoming.token == token && incoming.source == sender.name;
        let Some(incoming) = state.flows.get_mut(&flow).filter(genuine) else {
            return false;
        };
        match incoming.kind {
            Kind::Done => sender.reply(Frame::Done { flow }),
            Kind::Stopped => {}
            // Only a late copy of a flow's first opening can find it under way.
            _ if confirmed.is_none() && incoming.owner.is_some() => {
                sender.reply(Frame::Retry { flow })
            }
            _ => {
                // The other connection may be the live one, and this opening a late one from before a break.
                let others = incoming.owner.replace(sender.clone());
                if let Some(other) =
                    others.filter(|other| !other.replies.same_channel(&sender.replies))
                {
                    other.reply(Frame::Retry { flow });
                }
                incoming.begin(flow, confirmed, pipes);
            }
        }
        true
    }

    pub(super) fn data(
        &self,
        sender: &Sender,
        flow: FlowId,
        offset: u64,
        bytes: &[u8],
    ) -> io::Result<()> {
        let mut state = self.state.lock();
        let Some(incoming) = state.owned(sender, flow) else {
            return Ok(());
        };
        let room = match &incoming.kind {
            Kind::Generated(size) => *size,
            Kind::Piped(pipe) if !pipe.ended => pipe.limit,
            _ => 0,
        };
        let end = incoming.received + bytes.len() as u64;
        if offset != incoming.received || end > room {
            return Err(io::Error::other(format!(
                "flow {flow} has bytes out of place"
            )));
        }
        incoming.received = end;
        if let Kind::Piped(pipe) = &incoming.kind {
            // A copy, so that a slow reader's few bytes do not keep the connection's whole buffer alive.
            let _ = pipe.pieces.send(Piece::Data(Bytes::copy_from_slice(bytes)));
        } else if end - incoming.acknowledged >= GENERATED_ACK {
            incoming.acknowledged = end;
            sender.reply(Frame::Ack {
                flow,
                confirmed: end,
                limit: 0,
            });
        }
        Ok(())
    }

    pub(super) fn end(
        &self,
        host: &Host,
        sender: &Sender,
        flow: FlowId,
        length: u64,
    ) -> io::Result<()> {
        let mut state = self.state.lock();
        let Some(incoming) = state.owned(sender, flow) else {
            return Ok(());
        };
        match &mut incoming.kind {
            Kind::Generated(size) if length == *size && length == incoming.received => {
                state.finish(flow, Kind::Done);
                drop(state);
                host.agent(|agent, _| agent.received(flow, units::Bytes(length)));
            }
            Kind::Piped(pipe) if length == incoming.received => {
                if !std::mem::replace(&mut pipe.ended, true) {
                    let _ = pipe.pieces.send(Piece::End);
                }
            }
            _ => {
                return Err(io::Error::other(format!(
                    "flow {flow} ended at the wrong length"
                )));
            }
        }
        Ok(())
    }

    pub(super) fn consumed(&self, flow: FlowId, attempt: u64, count: u64) {
        let mut state = self.state.lock();
        let pipes = state.pipes;
        let Some(incoming) = state.attempt(flow, attempt) else {
            return;
        };
        let Kind::Piped(pipe) = &mut incoming.kind else {
            return;
        };
        pipe.consumed += count;
        if pipe.consumed - incoming.acknowledged >= (pipe.limit - incoming.acknowledged) / 8 {
            incoming.acknowledge(flow, pipes);
        }
    }

    pub(super) fn resume(&self, flow: FlowId, attempt: u64, held: Bytes) {
        let mut state = self.state.lock();
        let pipes = state.pipes;
        if let Some(incoming) = state.attempt(flow, attempt) {
            incoming.reply(Frame::Resume {
                flow,
                offset: 0,
                held,
            });
            incoming.acknowledge(flow, pipes);
        }
    }

    pub(super) fn retry(&self, flow: FlowId, attempt: u64) {
        if let Some(owner) = self
            .state
            .lock()
            .attempt(flow, attempt)
            .and_then(|incoming| incoming.owner.take())
        {
            owner.reply(Frame::Retry { flow });
        }
    }

    pub(super) fn complete(&self, flow: FlowId) {
        self.state.lock().finish(flow, Kind::Done);
    }

    pub(crate) fn stop(&self, flow: FlowId) {
        self.state.lock().finish(flow, Kind::Stopped);
    }

    /// Drops a flow that has been stopped, and returns what writes its files.
    pub(crate) fn forget(&self, flow: FlowId) -> Option<Sink> {
        let mut state = self.state.lock();
        state.flows.remove(&flow);
        state.sinks.remove(&flow)
    }
}
