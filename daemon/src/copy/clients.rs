//! Files that are a client's own. The client reads or writes them, and the daemon passes the stream.
//!
//! A client keeps one idle connection here, and each attempt takes one:
//!
//! | The daemon opens with | The client then sends |
//! |---|---|
//! | `Resume`, to have files read, and later any `Answer` | `Ack` with the bytes held and in all, `Data`, `End` |
//! | `Reopen`, to have them written, and later `Data`, `End` | `Resume`, any `Answer`, and its notes in `Data` before `End`; or `Retry` |

use std::{io, sync::Arc, time::Duration};

use bytes::Bytes;
use convoy_control::{
    Failure, FailureCode, FlowId, Token,
    copy::Notes,
    data::{Frame, Piece},
};
use convoy_proto::v1::CopyNotes;
use convoy_transport::{Codec, security::Connection};
use futures_util::{SinkExt, StreamExt};
use parking_lot::Mutex;
use prost::Message;
use tokio::{
    sync::{Notify, oneshot},
    time::{sleep, timeout},
};
use tokio_util::codec::Framed;

use super::RETRIES;
use crate::{
    endpoint::{Handle, Sink, Source},
    state::State,
};

/// How long an attempt waits for its client, which connects at once unless it has died.
const CLIENT_WAIT: Duration = Duration::from_secs(10);
/// An idle connection is closed once this has passed with no coflow here that has its token.
const COFLOW_WAIT: Duration = Duration::from_secs(3);

type Frames = Framed<Connection, Codec>;

/// The attempts that are waiting for a connection.
#[derive(Default)]
pub(crate) struct Clients {
    waiting: Mutex<Vec<(Token, oneshot::Sender<Frames>)>>,
    has_more: Notify,
}

/// How an attempt at writing has ended, short of a failure.
enum Written {
    /// The flow is over, or the attempt has been given up.
    Over,
    Replaced {
        asks: bool,
    },
    Damaged,
}

impl Clients {
    /// Keeps a client's connection until an attempt takes it.
    pub(crate) async fn offer(
        &self,
        state: &State,
        flow: FlowId,
        token: Token,
        mut frames: Frames,
    ) {
        loop {
            let has_more = self.has_more.notified();
            while let Some(attempt) = self.next_attempt(token) {
                match attempt.send(frames) {
                    Ok(()) => return,
                    Err(returned) => frames = returned,
                }
            }
            tokio::select! {
                () = has_more => {}
                _ = frames.next() => return,
                () = sleep(COFLOW_WAIT) => {
                    if !state.read(|machine| machine.holds(flow.coflow(), token)) {
                        return;
                    }
                }
            }
        }
    }

    fn next_attempt(&self, token: Token) -> Option<oneshot::Sender<Frames>> {
        let mut waiting = self.waiting.lock();
        let place = waiting.iter().position(|(own, _)| *own == token)?;
        Some(waiting.remove(place).1)
    }

    async fn connection(&self, token: Token) -> Result<Frames, Failure> {
        let (sender, taken) = oneshot::channel();
        self.enlist(token, sender);
        let frames = timeout(CLIENT_WAIT, taken).await;
        frames.ok().and_then(Result::ok).ok_or_else(|| {
            let reason =
                format!("the command that has the files did not come within {CLIENT_WAIT:?}");
            Failure::new(FailureCode::ClientGone, reason)
        })
    }

    fn enlist(&self, token: Token, attempt: oneshot::Sender<Frames>) {
        let mut waiting = self.waiting.lock();
        waiting.retain(|(_, other)| !other.is_closed());
        waiting.push((token, attempt));
        self.has_more.notify_waiters();
    }

    /// Supplies what the client reads, less what the receiver says that it has `held`.
    pub(crate) async fn read(self: Arc<Self>, source: Source, token: Token, held: Bytes) {
        let flow = source.0.clone();
        let read = async { read_from(self.connection(token).await?, source, held).await };
        until_over(&flow, read).await;
    }

    /// Has the client write what arrives, through as many attempts as it takes.
    pub(crate) async fn write(self: Arc<Self>, mut sink: Sink, token: Token) {
        let flow = sink.0.clone();
        let write = async {
            let mut retries = 0;
            let mut written = Written::Over;
            loop {
                let asks = match written {
                    Written::Replaced { asks } => asks,
                    Written::Over | Written::Damaged => next_attempt(&mut sink).await?,
                };
                written = write_to(self.connection(token).await?, &mut sink, asks).await?;
                if let Written::Damaged = written {
                    retries += 1;
                    if retries > RETRIES {
                        let reason = "what the command had written was damaged, time after time";
                        return Err(Failure::new(FailureCode::Files, reason));
                    }
                    sink.retry_files();
                }
            }
        };
        until_over(&flow, write).await;
    }
}

async fn until_over(flow: &Handle, work: impl Future<Output = Result<(), Failure>>) {
    tokio::select! {
        biased;
        _ = flow.outcome() => {}
        Err(failure) = work => flow.fail(failure),
    }
}

async fn read_from(mut frames: Frames, mut source: Source, held: Bytes) -> Result<(), Failure> {
    let flow = source.0.endpoint().flow;
    let mut answers = Source(source.0.clone());
    let resume = Frame::Resume {
        flow,
        offset: 0,
        held,
    };
    frames.send(resume).await.map_err(gone)?;
    loop {
        let next = async {
            source.room().await?;
            next_frame(&mut frames).await
        };
        let frame = tokio::select! {
            frame = next => frame?,
            answer = answers.answer() => {
                send_answer(&mut frames, flow, answer?).await?;
                continue;
            }
        };
        match frame {
            Frame::Ack {
                confirmed, limit, ..
            } => source.listed_files(limit, confirmed),
            Frame::Data { bytes, .. } => source.supply(bytes),
            Frame::End { .. } => break,
            _ => return Err(gone(io::ErrorKind::InvalidData.into())),
        }
    }
    source.finish();
    Ok(())
}

async fn send_answer(frames: &mut Frames, flow: FlowId, answer: Bytes) -> Result<(), Failure> {
    for frame in Frame::answers(flow, answer) {
        frames.send(frame).await.map_err(gone)?;
    }
    Ok(())
}

/// Skips the rest of an attempt that has been given up.
async fn next_attempt(sink: &mut Sink) -> Result<bool, Failure> {
    loop {
        if let Piece::Attempt { asks } = sink.next().await? {
            return Ok(asks);
        }
    }
}

async fn write_to(mut frames: Frames, sink: &mut Sink, asks: bool) -> Result<Written, Failure> {
    let flow = sink.0.endpoint().flow;
    let reopen = Frame::Reopen {
        flow,
        token: Token::default(),
        confirmed: 0,
    };
    frames.send(reopen).await.map_err(gone)?;
    let mut notes = Notes::default();
    loop {
        tokio::select! {
            biased;
            frame = next_frame(&mut frames) => match frame? {
                Frame::Resume { held, .. } if asks => sink.resume_files(held),
                Frame::Resume { .. } => {}
                Frame::Answer { bytes, .. } => sink.answer(bytes),
                Frame::Data { bytes, .. } => notes = read_notes(bytes).map_err(gone)?,
                Frame::End { length, .. } => {
                    sink.complete_files(length, notes);
                    return Ok(Written::Over);
                }
                Frame::Retry { .. } => return Ok(Written::Damaged),
                _ => return Err(gone(io::ErrorKind::InvalidData.into())),
            },
            piece = sink.next() => match piece? {
                Piece::Attempt { asks } => return Ok(Written::Replaced { asks }),
                Piece::Data(bytes) => {
                    let count = bytes.len();
                    frames.send(Frame::Data { flow, offset: 0, bytes }).await.map_err(gone)?;
                    sink.consumed(count);
                }
                Piece::End => frames.send(Frame::End { flow, length: 0 }).await.map_err(gone)?,
            },
        }
    }
}

fn read_notes(bytes: Bytes) -> io::Result<Notes> {
    Ok(CopyNotes::decode(bytes)?.into())
}

async fn next_frame(frames: &mut Frames) -> Result<Frame, Failure> {
    match frames.next().await.transpose().map_err(gone)? {
        Some(Frame::Fail { reason }) => Err(Failure::new(FailureCode::Files, reason)),
        Some(frame) => Ok(frame),
        None => Err(gone(io::ErrorKind::UnexpectedEof.into())),
    }
}

fn gone(error: io::Error) -> Failure {
    let reason = format!("the command that has the files went away ({error})");
    Failure::new(FailureCode::ClientGone, reason)
}
