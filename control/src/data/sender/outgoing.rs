//! One flow at its sender: where it has got to, and its next frames.

use std::sync::LazyLock;

use bytes::Bytes;
use convoy_scheduler::{self as units, Timestamp};
use twox_hash::XxHash3_64;

use super::{Context, buffer::Buffer};
use crate::{
    Assignment, Failure, FailureCode, FlowId, Payload, Permit, Token,
    copy::Role,
    data::{Effect, Effects, Endpoint, FIRST_WINDOW, Frame},
};

/// The most data in a frame. A receiver reads several frames at once, and they should fit in its
/// core's cache.
const FRAME_DATA: usize = 64 * 1024;

/// The bytes of generated flows. They do not compress within a frame.
static NOISE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let words = (0_u64..).map(|index| XxHash3_64::oneshot(&index.to_le_bytes()));
    words.flat_map(u64::to_le_bytes).take(FRAME_DATA).collect()
});

#[derive(Debug, Clone, Copy, PartialEq)]
enum Phase {
    /// Nothing has been sent, ever.
    Fresh,
    /// What was sent may not have arrived, so the receiver must be asked where to go on.
    Interrupted,
    /// It has been asked.
    Reopening,
    Sending,
    /// The end has been sent, and the receiver has yet to confirm the flow.
    Sent,
}

pub(super) struct Outgoing {
    pub(super) id: FlowId,
    pub(super) token: Token,
    payload: Payload,
    role: Option<Role>,
    /// It began with this daemon, and was not taken up again after a restart.
    pub(super) began_here: bool,
    /// Nothing for a generated flow, and for files until the receiver has said what it holds.
    buffer: Option<Box<Buffer>>,
    phase: Phase,
    /// The offset of the next byte to send.
    offset: u64,
    /// The receiver has everything before this offset.
    confirmed: u64,
    /// The receiver has no room at or past this offset.
    limit: u64,
    /// The receiver has been told that this direction of a connection is live.
    announced_live: bool,
}

/// What came of a flow's turn.
pub(super) struct Turn {
    /// Bytes of data.
    pub(super) sent: usize,
    pub(super) next: Next,
}

/// When a flow should have its next turn.
pub(super) enum Next {
    Now,
    At(Timestamp),
    /// When its source, its receiver or its rate has news.
    Blocked,
}

impl Outgoing {
    pub(super) fn new(role: Option<Role>, assignment: &Assignment, effects: &mut Effects) -> Self {
        let stream_buffer = || Box::new(Buffer::for_stream(effects.new_endpoint(assignment.flow)));
        Self {
            id: assignment.flow,
            token: assignment.token,
            payload: assignment.payload.clone(),
            role,
            began_here: assignment.fresh,
            buffer: assignment.payload.is_stream().then(stream_buffer),
            phase: if assignment.fresh {
                Phase::Fresh
            } else {
                Phase::Interrupted
            },
            offset: 0,
            confirmed: 0,
            limit: FIRST_WINDOW,
            announced_live: false,
        }
    }

    pub(super) fn is_stream(&self) -> bool {
        self.payload.is_stream()
    }

    pub(super) fn is_sending(&self) -> bool {
        self.phase == Phase::Sending
    }

    pub(super) fn source(&self) -> Option<Endpoint> {
        self.buffer.as_deref().map(Buffer::source)
    }

    pub(super) fn buffer_mut(&mut self) -> Option<&mut Buffer> {
        self.buffer.as_deref_mut()
    }

    /// Notes that what was sent may not have arrived.
    pub(super) fn interrupt(&mut self) {
        if self.phase != Phase::Fresh {
            self.phase = Phase::Interrupted;
        }
    }

    /// Adds the flow's next frames, with at most `room` bytes of data.
    pub(super) fn take_turn(
        &mut self,
        room: usize,
        paced: bool,
        frames: &mut Vec<Frame>,
        context: &mut Context,
    ) -> Turn {
        let Self {
            id: flow,
            token,
            confirmed,
            ..
        } = *self;
        match self.phase {
            Phase::Fresh => {
                frames.push(Frame::Open { flow, token });
                self.begin_sending(Bytes::new(), context.effects);
            }
            Phase::Interrupted => {
                frames.push(Frame::Reopen {
                    flow,
                    token,
                    confirmed,
                });
                self.phase = Phase::Reopening;
            }
            Phase::Reopening | Phase::Sending | Phase::Sent => {}
        }
        if !self.is_sending() {
            return Turn {
                sent: 0,
                next: Next::Blocked,
            };
        }
        self.announce_if_live(frames);
        let mut turn = self.send_data(room, frames, context);
        if let Some(buffer) = &mut self.buffer {
            let rate = paced.then(|| context.follower.enforcer().rate(flow));
            buffer.refill(rate, context.effects);
        }
        if self.has_sent_all() {
            frames.push(Frame::End {
                flow,
                length: self.offset,
            });
            context.follower.sent_last_byte(flow, context.now);
            self.phase = Phase::Sent;
            turn.next = Next::Blocked;
        }
        turn
    }

    /// The far end of a connection waits for this sign of life, even if no bytes come with it.
    fn announce_if_live(&mut self, frames: &mut Vec<Frame>) {
        let is_live = self.buffer.as_ref().is_some_and(|buffer| buffer.is_live());
        if self.payload.is_connection() && is_live && !self.announced_live {
            self.announced_live = true;
            frames.push(Frame::Data {
                flow: self.id,
                offset: self.offset,
                bytes: Bytes::new(),
            });
        }
    }

    fn send_data(&mut self, room: usize, frames: &mut Vec<Frame>, context: &mut Context) -> Turn {
        let ready = self.ready();
        let permit = match ready {
            0 => Permit::Paused,
            _ => context
                .follower
                .enforcer_mut()
                .take(self.id, ready, room as u64, context.now),
        };
        let count = match permit {
            Permit::Send(count) => count,
            Permit::WaitUntil(then) => {
                return Turn {
                    sent: 0,
                    next: Next::At(then),
                };
            }
            Permit::Paused => {
                return Turn {
                    sent: 0,
                    next: Next::Blocked,
                };
            }
        };
        let end = self.offset + count;
        while self.offset < end {
            let most = FRAME_DATA.min((end - self.offset) as usize);
            let bytes = match &mut self.buffer {
                Some(buffer) => buffer.take(most),
                None => Bytes::from_static(&NOISE[..most]),
            };
            let offset = self.offset;
            self.offset += bytes.len() as u64;
            frames.push(Frame::Data {
                flow: self.id,
                offset,
                bytes,
            });
        }
        Turn {
            sent: count as usize,
            next: if count < ready {
                Next::Now
            } else {
                Next::Blocked
            },
        }
    }

    /// The bytes that are there to send, and that the receiver has room for.
    fn ready(&self) -> u64 {
        match &self.buffer {
            Some(buffer) => buffer
                .unsent_length()
                .min(self.limit.saturating_sub(self.offset)),
            None => self.payload.size().map_or(0, |size| size.0 - self.offset),
        }
    }

    fn has_sent_all(&self) -> bool {
        match &self.buffer {
            Some(buffer) => buffer.is_exhausted(),
            None => self.payload.size() == Some(units::Bytes(self.offset)),
        }
    }

    /// Each attempt at sending files has a source of its own, which skips what is `held`.
    fn begin_sending(&mut self, held: Bytes, effects: &mut Effects) {
        self.phase = Phase::Sending;
        self.announced_live = false;
        let Payload::Files { from, .. } = &self.payload else {
            return;
        };
        if let Some(earlier) = self.source() {
            let failure = Failure::new(FailureCode::Other, "the copy has started another attempt");
            effects.push(Effect::Ended(earlier, Err(failure)));
        }
        let source = effects.new_endpoint(self.id);
        self.buffer = Some(Box::new(Buffer::for_files(source)));
        effects.push(Effect::ReadFiles {
            source,
            token: self.token,
            path: from.clone(),
            held,
            role: self.role.clone().unwrap_or_default(),
        });
    }

    /// Goes on from where the receiver says. Says whether it had more than was known.
    pub(super) fn resume(&mut self, offset: u64, held: Bytes, context: &mut Context) -> bool {
        if self.phase != Phase::Reopening {
            return false;
        }
        let possible = match self.payload {
            Payload::Generated(size) => 0..=size.0,
            // Each attempt at sending files counts from zero.
            Payload::Files { .. } => 0..=0,
            Payload::Stream | Payload::Request { .. } | Payload::Reply => {
                self.confirmed..=self.offset
            }
        };
        if !possible.contains(&offset) {
            let reason =
                format!("it cannot resume from byte {offset}: one of its ends has lost its bytes");
            context
                .failures
                .push((self.id, Failure::new(FailureCode::StateLost, reason)));
            return false;
        }
        let newly_confirmed = offset.saturating_sub(self.confirmed);
        if let Some(buffer) = &mut self.buffer {
            buffer.confirm(newly_confirmed);
            buffer.rewind();
        }
        self.offset = offset;
        self.confirmed = offset;
        if !self.is_stream() {
            self.limit = FIRST_WINDOW;
        }
        context
            .follower
            .resumed(self.id, units::Bytes(offset), None, context.now);
        self.begin_sending(held, context.effects);
        newly_confirmed > 0
    }

    /// Takes the receiver's acknowledgement. Says whether it had more than was known.
    pub(super) fn acknowledge(&mut self, confirmed: u64, limit: u64) -> bool {
        // An acknowledgement from before a break belongs to another attempt at sending files.
        if !matches!(self.phase, Phase::Sending | Phase::Sent) {
            return false;
        }
        let newly_confirmed = confirmed.clamp(self.confirmed, self.offset) - self.confirmed;
        if let Some(buffer) = &mut self.buffer {
            buffer.confirm(newly_confirmed);
        }
        self.confirmed += newly_confirmed;
        self.limit = self.limit.max(limit);
        newly_confirmed > 0
    }
}
