//! The pipe from a connection to whatever consumes a flow's bytes.

use std::sync::Arc;

use bytes::Bytes;
use convoy_control::FlowId;
use convoy_scheduler as units;
use tokio::sync::mpsc;

use crate::host::Host;

#[derive(Debug)]
pub(crate) enum Piece {
    /// A new attempt at sending files begins. If it is `asking`, the sender waits to hear what is held.
    Attempt {
        asking: bool,
    },
    Data(Bytes),
    End,
}

/// The consumer's end. The sender's window bounds what can wait in it.
pub(crate) struct Drain {
    pub(super) host: Arc<Host>,
    pub(super) flow: FlowId,
    pub(super) pieces: mpsc::UnboundedReceiver<Piece>,
    pub(super) attempt: u64,
}

impl Drain {
    /// Nothing once the flow has been stopped, even if pieces are waiting.
    pub(crate) async fn next(&mut self) -> Option<Piece> {
        let piece = self
            .pieces
            .recv()
            .await
            .filter(|_| !self.pieces.is_closed());
        if let Some(Piece::Attempt { .. }) = piece {
            self.attempt += 1;
        }
        piece
    }

    /// Makes room for so many more bytes.
    pub(crate) fn consumed(&self, count: usize) {
        self.host
            .inbox
            .consumed(self.flow, self.attempt, count as u64);
    }

    /// Tells a sender of files what is already held.
    pub(crate) fn resume(&self, held: Bytes) {
        self.host.inbox.resume(self.flow, self.attempt, held);
    }

    /// Has the sender of files begin a new attempt.
    pub(crate) fn retry(&self) {
        self.host.inbox.retry(self.flow, self.attempt);
    }

    /// Confirms the flow: all `length` bytes are where they belong.
    pub(crate) fn complete(self, length: u64) {
        self.host.inbox.complete(self.flow);
        self.host
            .agent(|agent, _| agent.received(self.flow, units::Bytes(length)));
    }
}
