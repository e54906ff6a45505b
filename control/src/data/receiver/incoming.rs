//! One flow at its receiver: which connection is sending it, and how far it has got.

use std::sync::Arc;

use bytes::Bytes;

use super::{
    Inbound, Piece, Replies, Violation,
    pipe::{Pipe, Window},
};
use crate::{
    Assignment, FlowId, Token,
    data::{Effects, Endpoint, Frame},
};

/// A generated flow is acknowledged this often, so that it can resume if this daemon restarts.
const GENERATED_ACK: u64 = 4 << 20;

pub(super) struct Incoming {
    id: FlowId,
    token: Token,
    pub(super) source: Arc<str>,
    /// The connection that opened it last, whether or not that is still there.
    owner: Option<Inbound>,
    /// The offset of the next byte.
    received: u64,
    stage: Stage,
    /// The sink of a flow of files, which may leave something staged.
    pub(super) file_sink: Option<Endpoint>,
}

pub(super) enum Stage {
    /// Its bytes are checked and dropped.
    Generated {
        size: u64,
    },
    /// Its bytes go to a sink.
    Piped(Box<Pipe>),
    Arrived,
    Failed,
}

impl Incoming {
    pub(super) fn new(assignment: &Assignment, stage: Stage) -> Self {
        let file_sink = match &stage {
            Stage::Piped(pipe) if !pipe.is_stream => Some(pipe.sink),
            _ => None,
        };
        Self {
            id: assignment.flow,
            token: assignment.token,
            source: assignment.source.clone(),
            owner: None,
            received: 0,
            stage,
            file_sink,
        }
    }

    pub(super) fn is_from(&self, peer: &str, token: Token) -> bool {
        self.token == token && *self.source == *peer
    }

    pub(super) fn is_owned_by(&self, connection: Inbound) -> bool {
        self.owner == Some(connection)
    }

    /// Its sink, until it has ended.
    pub(super) fn sink(&self) -> Option<Endpoint> {
        match &self.stage {
            Stage::Piped(pipe) => Some(pipe.sink),
            _ => None,
        }
    }

    pub(super) fn pipe_mut(&mut self) -> Option<&mut Pipe> {
        match &mut self.stage {
            Stage::Piped(pipe) => Some(pipe),
            _ => None,
        }
    }

    /// Its pipe, unless the sink's word is about an attempt that has been replaced.
    fn current_pipe(&mut self) -> Option<&mut Pipe> {
        self.pipe_mut().filter(|pipe| !pipe.sink_is_behind())
    }

    fn reply(&self, frame: Frame, replies: &mut Replies) {
        if let Some(owner) = self.owner {
            replies.send(owner, frame);
        }
    }

    /// Gives the flow to a connection. If that is reopening it, it says how much was `confirmed`.
    pub(super) fn open(
        &mut self,
        connection: Inbound,
        confirmed: Option<u64>,
        replies: &mut Replies,
    ) {
        let flow = self.id;
        match self.stage {
            Stage::Arrived => return replies.send(connection, Frame::Done { flow }),
            Stage::Failed => return replies.send(connection, Frame::Retry { flow }),
            Stage::Generated { .. } | Stage::Piped(_) => {}
        }
        if confirmed.is_none() && self.owner.is_some() {
            // Only a first opening that was delayed can find the flow under way.
            return replies.send(connection, Frame::Retry { flow });
        }
        if !self.is_owned_by(connection) {
            // The other connection may be the live one, and this opening a delayed one.
            self.reply(Frame::Retry { flow }, replies);
        }
        self.owner = Some(connection);

        match &mut self.stage {
            Stage::Piped(pipe) if !pipe.is_stream => {
                self.received = 0;
                pipe.begin_attempt(confirmed.is_some(), replies.effects);
                if confirmed.is_some() {
                    // The sink answers, once it has seen what is on the disk.
                    return;
                }
            }
            // An earlier incarnation of this daemon checked the confirmed bytes.
            Stage::Generated { size } => {
                self.received = self.received.max(confirmed.unwrap_or(0).min(*size))
            }
            _ => {}
        }
        if confirmed.is_some() {
            self.reply(
                Frame::Resume {
                    flow,
                    offset: self.received,
                    held: Bytes::new(),
                },
                replies,
            );
        }
        self.renew_window(replies);
    }

    pub(super) fn data(
        &mut self,
        offset: u64,
        bytes: Bytes,
        replies: &mut Replies,
    ) -> Result<(), Violation> {
        let limit = match &self.stage {
            Stage::Generated { size } => *size,
            Stage::Piped(pipe) if !pipe.has_ended => pipe.limit,
            _ => self.received,
        };
        let end = self.received.saturating_add(bytes.len() as u64);
        if offset != self.received || end > limit {
            return Err(Violation::OutOfPlace(self.id));
        }
        self.received = end;
        match &mut self.stage {
            Stage::Piped(pipe) if !pipe.has_ended => pipe.push(Piece::Data(bytes), replies.effects),
            Stage::Generated { .. } if end / GENERATED_ACK > offset / GENERATED_ACK => {
                // A generated flow has no window, so the limit means nothing.
                self.reply(
                    Frame::Ack {
                        flow: self.id,
                        confirmed: end,
                        limit: 0,
                    },
                    replies,
                );
            }
            _ => {}
        }
        Ok(())
    }

    /// Says whether the flow has thereby arrived. One with a sink arrives when that says so.
    pub(super) fn end(&mut self, length: u64, effects: &mut Effects) -> Result<bool, Violation> {
        match &mut self.stage {
            Stage::Generated { size } if length == self.received && length == *size => Ok(true),
            Stage::Piped(pipe) if length == self.received => {
                if !pipe.has_ended {
                    pipe.has_ended = true;
                    pipe.push(Piece::End, effects);
                }
                Ok(false)
            }
            _ => Err(Violation::WrongLength(self.id)),
        }
    }

    /// Ends the flow, unless it has ended, and returns the sink that it had.
    pub(super) fn stop(&mut self, has_arrived: bool, replies: &mut Replies) -> Option<Endpoint> {
        if matches!(self.stage, Stage::Arrived | Stage::Failed) {
            return None;
        }
        if let Stage::Piped(pipe) = &self.stage {
            replies.memory.remove(pipe);
        }
        let sink = self.sink();
        let flow = self.id;
        if has_arrived {
            self.reply(Frame::Done { flow }, replies);
            self.stage = Stage::Arrived;
        } else {
            // The sender keeps asking until the coordinator tells it why. A coordinator that has
            // lost the failure assigns the flow here again instead.
            self.reply(Frame::Retry { flow }, replies);
            self.stage = Stage::Failed;
        }
        self.owner = None;
        sink
    }

    pub(super) fn consumed(&mut self, count: u64, replies: &mut Replies) {
        if self.current_pipe().is_some_and(|pipe| pipe.consume(count)) {
            self.renew_window(replies);
        }
    }

    /// Tells a sender of files what is already `held`.
    pub(super) fn resume_files(&mut self, held: Bytes, replies: &mut Replies) {
        if self.current_pipe().is_some() {
            self.reply(
                Frame::Resume {
                    flow: self.id,
                    offset: 0,
                    held,
                },
                replies,
            );
            self.renew_window(replies);
        }
    }

    pub(super) fn answer(&mut self, answer: Bytes, replies: &mut Replies) {
        if self.current_pipe().is_some() {
            for frame in Frame::answers(self.id, answer) {
                self.reply(frame, replies);
            }
        }
    }

    /// Has a sender of files begin a new attempt.
    pub(super) fn retry_files(&mut self, replies: &mut Replies) {
        if self.current_pipe().is_some() {
            self.reply(Frame::Retry { flow: self.id }, replies);
            self.owner = None;
        }
    }

    fn renew_window(&mut self, replies: &mut Replies) {
        if let Some(pipe) = self.pipe_mut() {
            let Window { confirmed, limit } = pipe.renew_window(replies.memory);
            self.reply(
                Frame::Ack {
                    flow: self.id,
                    confirmed,
                    limit,
                },
                replies,
            );
        }
    }
}
