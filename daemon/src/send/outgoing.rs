//! One flow on a link: where it has got to, and its next frames.

use std::{
    io,
    sync::{Arc, LazyLock},
    time::Duration,
};

use bytes::Bytes;
use convoy_control::data::{FIRST_WINDOW, Frame};
use convoy_control::{Agent, Assignment, FlowId, Payload, Permit, Token};
use convoy_scheduler::{self as units, Rate, Timestamp};
use twox_hash::XxHash3_64;

use super::{batch::Batch, feed::Feed, link::Mailbox};
use crate::{copy, host::Host};

pub(super) const NEVER: Timestamp = Timestamp(Duration::MAX);

/// The most data in a frame. A receiver reads several frames at once, and they should fit in its core's cache.
const FRAME_DATA: usize = 64 * 1024;

/// The bytes of generated flows. They do not compress within a frame.
static NOISE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    (0..FRAME_DATA as u64 / 8)
        .flat_map(|word| XxHash3_64::oneshot(&word.to_le_bytes()).to_le_bytes())
        .collect()
});

#[derive(Debug, Clone, Copy, PartialEq)]
enum Phase {
    /// Nothing has been sent, ever.
    Fresh,
    /// The receiver must be asked where to go on.
    Broken,
    Asking,
    Sending,
    /// Waiting for the receiver's confirmation.
    Sent,
}

pub(super) struct Outgoing {
    id: FlowId,
    token: Token,
    payload: Payload,
    /// Nothing for a generated flow, and for files until the receiver has said what it holds.
    feed: Option<Box<Feed>>,
    phase: Phase,
    offset: u64,
    confirmed: u64,
    /// The receiver has no room at or past this offset.
    limit: u64,
    /// The other end has been told that this direction of a connection is live.
    announced: bool,
    untried: bool,
    /// There is no point in asking for tokens before then.
    pub(super) due: Timestamp,
}

impl Outgoing {
    pub(super) fn new(assignment: Assignment, feed: Option<Box<Feed>>) -> Self {
        Self {
            id: assignment.flow,
            token: assignment.token,
            payload: assignment.payload,
            feed,
            phase: if assignment.fresh {
                Phase::Fresh
            } else {
                Phase::Broken
            },
            offset: 0,
            confirmed: 0,
            limit: FIRST_WINDOW,
            announced: false,
            untried: assignment.fresh,
            due: Timestamp::default(),
        }
    }

    /// Whether it began with this daemon, rather than being taken up again after a restart.
    pub(super) fn is_untried(&self) -> bool {
        self.untried
    }

    /// Notes that what was sent may not have arrived. The flow is reopened at `retry`.
    pub(super) fn interrupt(&mut self, retry: Timestamp) {
        if self.phase != Phase::Fresh {
            (self.phase, self.due) = (Phase::Broken, retry);
        }
    }

    /// Whether there may be something to send now. A producer's wake-up does not say which flow it is for.
    pub(super) fn wants_turn(&self, rates_changed: bool, now: Timestamp) -> bool {
        self.due <= now || (self.phase == Phase::Sending && (rates_changed || self.feed.is_some()))
    }

    /// Adds the flow's next frames, with at most `room` bytes of data, and returns how much data that was.
    pub(super) fn turn(&mut self, turn: &mut Turn<'_>, room: usize) -> usize {
        let (flow, token) = (self.id, self.token);
        self.due = NEVER;
        match self.phase {
            Phase::Fresh => {
                turn.batch.push(Frame::Open { flow, token });
                self.start(turn.host, turn.link, Bytes::new());
            }
            Phase::Broken => {
                turn.batch.push(Frame::Reopen {
                    flow,
                    token,
                    confirmed: self.confirmed,
                });
                self.phase = Phase::Asking;
                return 0;
            }
            Phase::Sending => {}
            Phase::Asking | Phase::Sent => return 0,
        }
        let ready = self.ready(turn);
        let mut sent = 0;
        if ready > 0 {
            match turn.agent.take(flow, ready, room as u64, turn.now) {
                Permit::Send(bytes) => (sent, self.due) = (bytes as usize, turn.now),
                Permit::WaitUntil(then) => self.due = then,
                Permit::Paused => {}
            }
        }
        self.push_data(turn.batch, sent);
        let exhausted = self.feed.as_ref().is_some_and(|feed| feed.is_exhausted());
        if exhausted || self.payload.size() == Some(units::Bytes(self.offset)) {
            turn.batch.push(Frame::End {
                flow,
                length: self.offset,
            });
            turn.agent.drained(flow, turn.now);
            (self.phase, self.due) = (Phase::Sent, NEVER);
        }
        sent
    }

    fn ready(&mut self, turn: &mut Turn<'_>) -> u64 {
        let Some(feed) = &mut self.feed else {
            return self.payload.size().map_or(0, |size| size.0 - self.offset);
        };
        let ready = feed.top_up(if turn.paced {
            turn.agent.rate(self.id)
        } else {
            Rate(f64::MAX)
        });
        let connection = matches!(self.payload, Payload::Request { .. } | Payload::Reply);
        if connection && feed.is_live() && !std::mem::replace(&mut self.announced, true) {
            turn.batch.push(Frame::Data {
                flow: self.id,
                offset: self.offset,
                bytes: Bytes::new(),
            });
        }
        ready.min(self.limit.saturating_sub(self.offset))
    }

    fn push_data(&mut self, batch: &mut Batch, mut count: usize) {
        while count > 0 {
            let most = count.min(FRAME_DATA);
            let bytes = self.feed.as_mut().map_or_else(
                || Bytes::from_static(&NOISE[..most]),
                |feed| feed.take(most),
            );
            let offset = self.offset;
            self.offset += bytes.len() as u64;
            count -= bytes.len();
            batch.push(Frame::Data {
                flow: self.id,
                offset,
                bytes,
            });
        }
    }

    fn start(&mut self, host: &Arc<Host>, link: &Arc<Mailbox>, held: Bytes) {
        if let Payload::Files { from, .. } = &self.payload {
            let (spout, feed) = Feed::new(link.clone(), false);
            tokio::spawn(copy::send(host.clone(), self.id, from.clone(), held, spout));
            self.feed = Some(feed);
        }
        (self.phase, self.announced) = (Phase::Sending, false);
    }

    /// Goes on from where the receiver says. Each attempt at sending files is a new stream, from offset 0.
    pub(super) fn resume(
        &mut self,
        host: &Arc<Host>,
        link: &Arc<Mailbox>,
        offset: u64,
        held: Bytes,
    ) -> io::Result<()> {
        if self.phase != Phase::Asking {
            return Ok(());
        }
        let possible = match self.payload {
            Payload::Generated(size) => 0..=size.0,
            Payload::Files { .. } => 0..=0,
            _ => self.confirmed..=self.offset,
        };
        if !possible.contains(&offset) {
            return Err(io::Error::other(format!(
                "it asked for flow {} from an impossible offset",
                self.id
            )));
        }
        if let Some(feed) = &mut self.feed {
            feed.confirm(offset.saturating_sub(self.confirmed));
            feed.rewind();
        }
        (self.offset, self.confirmed, self.due) = (offset, offset, Timestamp::default());
        if !self.payload.is_stream() {
            self.limit = FIRST_WINDOW;
        }
        host.agent(|agent, _| agent.resumed(self.id, units::Bytes(offset), None));
        self.start(host, link, held);
        Ok(())
    }

    pub(super) fn acknowledge(&mut self, confirmed: u64, limit: u64) {
        // An acknowledgement from before the break belongs to another attempt at sending files.
        if !matches!(self.phase, Phase::Sending | Phase::Sent) {
            return;
        }
        let confirmed = confirmed.clamp(self.confirmed, self.offset);
        if let Some(feed) = &mut self.feed {
            feed.confirm(confirmed - self.confirmed);
        }
        (self.confirmed, self.limit) = (confirmed, self.limit.max(limit));
    }
}

/// What flows need for one pass over a link.
pub(super) struct Turn<'a> {
    pub(super) host: &'a Arc<Host>,
    pub(super) link: &'a Arc<Mailbox>,
    pub(super) agent: &'a mut Agent,
    pub(super) batch: &'a mut Batch,
    pub(super) paced: bool,
    pub(super) now: Timestamp,
}
