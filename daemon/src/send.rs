//! The task of one connection to another daemon: it writes the frames that the state machine has
//! for it, and passes the replies back.

mod batch;

use std::{convert::Infallible, io, pin::pin, sync::Arc, time::Duration};

use convoy_control::data::{Break, Frame, Outbound};
use convoy_scheduler::Timestamp;
use convoy_transport::{
    Codec,
    security::{Connection, Identity},
};
use futures_util::{FutureExt, StreamExt};
use tokio::time::sleep;
use tokio_util::codec::FramedRead;

use self::batch::Batch;
use crate::{
    cap::{CELL, Cap},
    config::Config,
    socket,
    state::{OutboundSignal, State},
};

const DIAL_TIMEOUT: Duration = Duration::from_secs(4);
/// After writing this much at once, the task lets others, the sync among them, have their turn.
const YIELD_AFTER: usize = 256 << 10;

pub(crate) struct Sending {
    pub(crate) state: Arc<State>,
    pub(crate) config: Arc<Config>,
    pub(crate) cap: Arc<Cap>,
    pub(crate) connection: Outbound,
    pub(crate) signal: Arc<OutboundSignal>,
}

/// What a connection has yet to write.
#[derive(Default)]
struct Output {
    /// Kept only for its memory.
    frames: Vec<Frame>,
    batch: Batch,
    /// Paced bytes in the batch that are not yet paid for at the host's cap.
    owed: usize,
}

/// What a connection does next.
#[derive(Clone, Copy, PartialEq)]
enum Step {
    Write,
    WaitUntil(Timestamp),
    /// Until the state machine has something for it.
    Wait,
}

impl Sending {
    /// Dials and sends, until the connection breaks or the state machine hangs up.
    pub(crate) async fn run(self, peer: Arc<str>, address: Arc<str>, paced: bool) {
        let carry = async {
            let socket = match self.dial(&peer, &address, paced).await {
                Ok(socket) => socket,
                Err(error) => return Break::Failed(error.to_string()),
            };
            let Err(error) = self.carry(socket).await;
            match error.kind() {
                io::ErrorKind::TimedOut => Break::Stalled,
                _ => Break::Failed(error.to_string()),
            }
        };
        if let Some(cause) = self.signal.hang_up.run_until_cancelled(carry).await {
            tracing::debug!(peer = &*peer, "data connection failed: {cause}");
            let now = self.state.now();
            self.state
                .update(|machine| machine.broke(self.connection, &cause, now));
        }
    }

    async fn dial(&self, peer: &str, address: &str, paced: bool) -> io::Result<Connection> {
        let identity = Identity::Host(peer.to_owned());
        let tune = |socket: socket2::SockRef<'_>| socket::tune(socket, &self.config, paced);
        let security = &self.config.security;
        security.dial(address, &identity, DIAL_TIMEOUT, tune).await
    }

    async fn carry(&self, socket: Connection) -> io::Result<Infallible> {
        let (reader, mut writer) = tokio::io::split(socket);
        let mut replies = FramedRead::new(reader, Codec);
        let mut output = Output::default();
        let mut timer = pin!(sleep(Duration::ZERO));
        let mut step = Step::Wait;
        loop {
            if step != Step::Write {
                step = self.prepare(&mut output);
            }
            if let Step::WaitUntil(then) = step {
                timer.as_mut().reset(self.state.instant(then));
            }
            let is_large = output.batch.size() >= YIELD_AFTER;
            tokio::select! {
                biased;
                first = replies.next() => {
                    // All that have arrived are taken before anything more is sent.
                    let mut next = Some(first);
                    while let Some(reply) = next {
                        self.pass_on(reply.ok_or(io::ErrorKind::UnexpectedEof)??);
                        next = replies.next().now_or_never();
                    }
                }
                written = output.batch.write_to(&mut writer), if step == Step::Write => {
                    written?;
                    step = Step::Wait;
                    if is_large {
                        tokio::task::yield_now().await;
                    }
                }
                () = self.signal.transmit.notified() => {}
                () = &mut timer, if matches!(step, Step::WaitUntil(_)) => {}
            }
        }
    }

    fn pass_on(&self, reply: Frame) {
        let now = self.state.now();
        self.state
            .update(|machine| machine.receive_reply(self.connection, reply, now));
    }

    /// Fills the batch, and pays for it at the host's cap.
    fn prepare(&self, output: &mut Output) -> Step {
        let now = self.state.now();
        // While the cap holds a batch back, no more is added to it.
        let is_held_back = output.owed >= CELL;
        let due = if is_held_back {
            Some(now)
        } else {
            self.fill(output, now)
        };
        match self.cap.pay(&mut output.owed) {
            Err(wait) => Step::WaitUntil(now + wait),
            Ok(()) if output.batch.size() > 0 => Step::Write,
            Ok(()) => due.map_or(Step::Wait, Step::WaitUntil),
        }
    }

    /// Adds the next frames, and returns when there will be more.
    fn fill(&self, output: &mut Output, now: Timestamp) -> Option<Timestamp> {
        let most_paced = self.cap.largest_charge();
        let transmitted = self.state.update(|machine| {
            machine.transmit(self.connection, most_paced, &mut output.frames, now)
        });
        for frame in output.frames.drain(..) {
            output.batch.push(frame);
        }
        self.state.metrics.sent.inc_by(transmitted.bytes as u64);
        if transmitted.paced {
            output.owed += transmitted.bytes;
        }
        transmitted.due
    }
}
