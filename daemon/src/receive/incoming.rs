//! One expected flow: who is sending it, and how much room it has.

use std::sync::Arc;

use bytes::Bytes;
use convoy_control::data::{FIRST_WINDOW, Frame};
use convoy_control::{FlowId, Token};
use tokio::sync::mpsc;

use super::Piece;

/// Memory for bytes that have arrived and wait for a disk or a reader, shared among the flows that can have any.
const BUDGET: u64 = 256 << 20;
const LARGEST_STREAM_WINDOW: u64 = 4 << 20;
/// Enough to ride out a sync to disk.
const LARGEST_FILES_WINDOW: u64 = 16 << 20;

/// One connection from another daemon.
#[derive(Clone)]
pub(super) struct Sender {
    pub(super) name: Arc<str>,
    pub(super) replies: mpsc::UnboundedSender<Frame>,
}

impl Sender {
    /// If the connection has gone, the sender will ask again over the next.
    pub(super) fn reply(&self, frame: Frame) {
        let _ = self.replies.send(frame);
    }
}

pub(super) struct Incoming {
    pub(super) token: Token,
    pub(super) source: Arc<str>,
    /// The connection that opened it last. Bytes from any other are stale.
    pub(super) owner: Option<Sender>,
    pub(super) received: u64,
    pub(super) acknowledged: u64,
    pub(super) kind: Kind,
}

pub(super) enum Kind {
    Generated(u64),
    Piped(Box<Pipe>),
    Done,
    Stopped,
}

pub(super) struct Pipe {
    pub(super) pieces: mpsc::UnboundedSender<Piece>,
    pub(super) files: bool,
    pub(super) attempt: u64,
    pub(super) consumed: u64,
    pub(super) limit: u64,
    pub(super) ended: bool,
}

impl Incoming {
    pub(super) fn reply(&self, frame: Frame) {
        if let Some(owner) = &self.owner {
            owner.reply(frame);
        }
    }

    /// Tells the sender how much room there is.
    pub(super) fn acknowledge(&mut self, flow: FlowId, pipes: u64) {
        let Kind::Piped(pipe) = &mut self.kind else {
            return;
        };
        let largest = if pipe.files {
            LARGEST_FILES_WINDOW
        } else {
            LARGEST_STREAM_WINDOW
        };
        pipe.limit = pipe
            .limit
            .max(pipe.consumed + (BUDGET / pipes.max(1)).clamp(FIRST_WINDOW / 4, largest));
        self.acknowledged = pipe.consumed;
        let ack = Frame::Ack {
            flow,
            confirmed: pipe.consumed,
            limit: pipe.limit,
        };
        self.reply(ack);
    }

    pub(super) fn begin(&mut self, flow: FlowId, confirmed: Option<u64>, pipes: u64) {
        match &mut self.kind {
            Kind::Piped(pipe) if pipe.files => {
                (self.received, self.acknowledged) = (0, 0);
                (pipe.attempt, pipe.consumed, pipe.limit, pipe.ended) =
                    (pipe.attempt + 1, 0, FIRST_WINDOW, false);
                let _ = pipe.pieces.send(Piece::Attempt {
                    asking: confirmed.is_some(),
                });
                if confirmed.is_some() {
                    return;
                }
            }
            // An earlier incarnation of this daemon checked those bytes.
            Kind::Generated(size) => {
                self.received = self.received.max(confirmed.unwrap_or(0).min(*size))
            }
            _ => {}
        }
        if confirmed.is_some() {
            self.reply(Frame::Resume {
                flow,
                offset: self.received,
                held: Bytes::new(),
            });
        }
        self.acknowledge(flow, pipes);
    }
}
