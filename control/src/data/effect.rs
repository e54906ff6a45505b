//! What a daemon's state machine has its driver do.

use std::sync::Arc;

use bytes::Bytes;

use super::{Inbound, Outbound};
use crate::{Failure, FlowId, Outcome, Token, copy::Role, daemon::Target};

/// The source or the sink of a flow. No two are equal, so a task that outlives its flow cannot
/// touch a later flow of the same number.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Endpoint {
    pub flow: FlowId,
    serial: u64,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Effect {
    /// Connect to another daemon, and then transmit.
    Dial {
        connection: Outbound,
        peer: Arc<str>,
        address: Arc<str>,
        /// It carries paced flows, whose bytes should not wait in the kernel.
        paced: bool,
    },
    /// The connection has frames to send, before the time that it was last given.
    Transmit(Outbound),
    /// Close the connection, or stop dialling it.
    HangUp(Outbound),
    /// The connection has replies to send.
    Reply(Inbound),
    /// Flows have been assigned, so those who came too early for theirs should ask again.
    Assigned,

    /// Supply the tree at `path`, less what the receiver says that it has `held`.
    ReadFiles {
        source: Endpoint,
        token: Token,
        path: Box<[u8]>,
        held: Bytes,
        role: Role,
    },
    /// Write what arrives at `path`.
    WriteFiles {
        sink: Endpoint,
        token: Token,
        path: Box<[u8]>,
        into_directory: bool,
        role: Role,
        /// The path that they come from, if that is on this host.
        own_source: Option<Box<[u8]>>,
    },
    /// Remove whatever that sink has left staged.
    DiscardFiles(Endpoint),
    /// Deliver a request to `target`, and supply what that answers.
    Forward {
        request: Endpoint,
        reply: Endpoint,
        target: Target,
    },
    /// A source has room again, or a sink has a piece to take.
    Wake(Endpoint),
    /// The endpoint has no more to do.
    Ended(Endpoint, Outcome),

    /// This daemon has been told to send a flow, which is for the log.
    Sending(FlowId),
    /// This daemon has given a flow up, which is for the log and the metrics.
    GaveUp(FlowId, Failure),
}

/// Gathers effects, and names endpoints.
#[derive(Default)]
pub(crate) struct Effects {
    untaken: Vec<Effect>,
    last_serial: u64,
}

impl Effects {
    pub(crate) fn push(&mut self, effect: Effect) {
        self.untaken.push(effect);
    }

    pub(crate) fn take(&mut self) -> Vec<Effect> {
        std::mem::take(&mut self.untaken)
    }

    pub(crate) fn new_endpoint(&mut self, flow: FlowId) -> Endpoint {
        self.last_serial += 1;
        Endpoint {
            flow,
            serial: self.last_serial,
        }
    }
}
