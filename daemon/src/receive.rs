//! The task of one connection from another daemon: it passes frames to the state machine, and
//! writes the replies.

use std::{convert::Infallible, io, sync::Arc};

use bytes::Bytes;
use convoy_control::{
    FlowId,
    data::{Frame, Inbound, STALL},
};
use convoy_transport::{
    Codec,
    security::{Connection, HANDSHAKE_TIMEOUT, within},
};
use futures_util::{
    SinkExt, StreamExt,
    stream::{SplitSink, SplitStream},
};
use tokio::{
    sync::Notify,
    time::{Instant, timeout_at},
};
use tokio_util::codec::Framed;

use crate::{buffers::Recycling, state::State};

/// After reading this much, the task lets others have their turn.
const YIELD_AFTER: usize = 1 << 20;
/// A flow that has had the connection to itself for so many bytes fills its read buffers alone.
const LONG_RUN: usize = 1 << 20;

type Frames = Framed<Connection, Recycling>;

struct Receiving<'a> {
    state: &'a State,
    connection: Inbound,
}

/// The bytes of one flow that have come with no other's between them.
#[derive(Default)]
struct Run {
    flow: Option<FlowId>,
    length: usize,
}

impl Run {
    fn extend(&mut self, flow: FlowId, length: usize) {
        if self.flow != Some(flow) {
            self.flow = Some(flow);
            self.length = 0;
        }
        self.length = self.length.saturating_add(length);
    }
}

impl Drop for Receiving<'_> {
    fn drop(&mut self) {
        self.state.closed(self.connection);
    }
}

/// Serves a connection whose Hello has shown it to be from `peer`.
pub(crate) async fn receive(
    state: &Arc<State>,
    peer: &str,
    frames: Framed<Connection, Codec>,
) -> io::Result<()> {
    let (connection, has_replies) = state.accept(peer);
    let receiving = Receiving { state, connection };
    let (writer, reader) = frames.map_codec(|_| Recycling::default()).split();
    tokio::select! {
        biased;
        outcome = receiving.read(reader) => outcome,
        Err(error) = receiving.write(writer, &has_replies) => Err(error),
    }
}

impl Receiving<'_> {
    async fn read(&self, mut reader: SplitStream<Frames>) -> io::Result<()> {
        // The connection is closed then, unless it has opened a flow that was assigned.
        let mut trust_deadline = Some(Instant::now() + HANDSHAKE_TIMEOUT);
        let mut since_yield = 0;
        let mut run = Run::default();
        loop {
            let next = match trust_deadline {
                Some(deadline) if deadline < Instant::now() => return Err(untrusted()),
                Some(deadline) => timeout_at(deadline, reader.next())
                    .await
                    .map_err(|_| untrusted())?,
                None => reader.next().await,
            };
            let Some(mut frame) = next.transpose()? else {
                return Ok(());
            };
            match &mut frame {
                Frame::Open { flow, .. } => self.await_assignment(*flow).await,
                Frame::Data { flow, bytes, .. } => {
                    since_yield += bytes.len();
                    self.state.metrics.received.inc_by(bytes.len() as u64);
                    run.extend(*flow, bytes.len());
                    if run.length < LONG_RUN
                        && self.state.read(|machine| machine.keeps_bytes(*flow))
                    {
                        // Or a slow reader's few bytes would keep the whole read buffer alive.
                        *bytes = Bytes::copy_from_slice(bytes);
                    }
                }
                _ => {}
            }
            let received = self
                .state
                .update(|machine| machine.receive(self.connection, frame));
            received.map_err(io::Error::other)?;
            if trust_deadline.is_some() && self.is_trusted() {
                trust_deadline = None;
            }
            if since_yield >= YIELD_AFTER {
                since_yield = 0;
                tokio::task::yield_now().await;
            }
        }
    }

    fn is_trusted(&self) -> bool {
        self.state
            .read(|machine| machine.is_trusted(self.connection))
    }

    /// Holds back a flow that has outrun the coordinator's word of it, for a little while.
    async fn await_assignment(&self, flow: FlowId) {
        loop {
            let assigned = self.state.next_assignment();
            let now = self.state.now();
            let Some(until) = self
                .state
                .update(|machine| machine.hold_until(self.connection, flow, now))
            else {
                return;
            };
            // Either way, the state machine is asked again.
            let _ = timeout_at(self.state.instant(until), assigned).await;
        }
    }

    async fn write(
        &self,
        mut writer: SplitSink<Frames, Frame>,
        has_replies: &Notify,
    ) -> io::Result<Infallible> {
        loop {
            let replies = self
                .state
                .update(|machine| machine.take_replies(self.connection));
            let write = async {
                for reply in replies {
                    writer.feed(reply).await?;
                }
                writer.flush().await
            };
            within(STALL, write).await?;
            has_replies.notified().await;
        }
    }
}

fn untrusted() -> io::Error {
    let cause = "the peer opened no flow that the coordinator registered";
    io::Error::new(io::ErrorKind::PermissionDenied, cause)
}
