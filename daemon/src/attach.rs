//! The task of a client that has attached to write or read a stream.

use std::{io, sync::Arc, time::Duration};

use bytes::Bytes;
use convoy_control::{
    Failure, FailureCode, FlowId, Token,
    daemon::Role,
    data::{Frame, Piece, RawFrame},
};
use convoy_transport::{
    Codec,
    security::{Connection, HANDSHAKE_TIMEOUT, within},
};
use futures_util::{SinkExt, StreamExt};
use tokio::{io::Interest, time::timeout};
use tokio_util::codec::Framed;

use crate::{
    endpoint::{Handle, Sink, Source},
    state::State,
};

/// How long a client that is here before the coordinator's word of its stream waits for that word.
/// It is well within the client's own timeout, so that the client hears why.
const ASSIGNMENT_WAIT: Duration = Duration::from_millis(2500);

type Frames = Framed<Connection, Codec>;

/// Why a client's stream did not end well.
enum Error {
    /// The flow has failed elsewhere.
    Flow(Failure),
    Client(io::Error),
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        Self::Flow(failure)
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::Client(error)
    }
}

impl From<io::ErrorKind> for Error {
    fn from(kind: io::ErrorKind) -> Self {
        Self::Client(kind.into())
    }
}

/// Serves a client at one end of a stream. If either fails, the other is told why.
pub(crate) async fn attach(
    state: &Arc<State>,
    flow: FlowId,
    token: Token,
    role: Role,
    mut frames: Frames,
) -> io::Result<()> {
    let handle = match claim(state, flow, token, role).await {
        Ok(handle) => handle,
        Err(refusal) => return send_failure(&mut frames, refusal).await,
    };
    let work = async {
        frames.send(Frame::Welcome).await?;
        match role {
            Role::Writer => serve_writer(&mut frames, Source(handle.clone())).await,
            Role::Reader => serve_reader(&mut frames, Sink(handle.clone())).await,
        }
    };
    let outcome = tokio::select! {
        biased;
        failure = handle.failure() => Err(Error::Flow(failure)),
        outcome = work => outcome,
    };
    let failure = match outcome {
        Ok(()) => return Ok(()),
        Err(Error::Flow(failure)) => failure,
        Err(Error::Client(error)) => {
            let reason = format!("its {role} went away before the end ({error})");
            let failure = Failure::new(FailureCode::ClientGone, reason);
            handle.fail(failure.clone());
            failure
        }
    };
    // Closing with the client's bytes unread would reset the connection, and could lose the reason.
    let close = async {
        send_failure(&mut frames, failure).await?;
        while frames.next().await.transpose()?.is_some() {}
        Ok(())
    };
    within(HANDSHAKE_TIMEOUT, close).await
}

async fn claim(
    state: &Arc<State>,
    flow: FlowId,
    token: Token,
    role: Role,
) -> Result<Handle, Failure> {
    let ask = async {
        loop {
            let assigned = state.next_assignment();
            if let Some(answer) = state.attach(flow, token, role) {
                return answer;
            }
            assigned.await;
        }
    };
    let Ok(answer) = timeout(ASSIGNMENT_WAIT, ask).await else {
        let reason = format!("stream {flow} is over, or is not on this host");
        return Err(Failure::new(FailureCode::StreamOver, reason));
    };
    Ok(Handle::new(state, answer?))
}

async fn send_failure(frames: &mut Frames, failure: Failure) -> io::Result<()> {
    let (header, body) = RawFrame::of_failure(failure).into_parts();
    frames.write_buffer_mut().extend_from_slice(&header);
    frames.write_buffer_mut().extend_from_slice(&body);
    frames.flush().await
}

async fn serve_writer(frames: &mut Frames, mut source: Source) -> Result<(), Error> {
    // The far end of a connection dials its target on this sign of life.
    source.supply(Bytes::new());
    let mut offset = 0;
    loop {
        unless_reset(frames, source.room()).await?;
        match frames.next().await.ok_or(io::ErrorKind::UnexpectedEof)?? {
            Frame::Data { bytes, .. } => {
                offset += bytes.len() as u64;
                source.supply(bytes);
            }
            Frame::End { length, .. } if length == offset => break,
            Frame::Fail { reason } => return Err(io::Error::other(reason).into()),
            _ => return Err(io::ErrorKind::InvalidData.into()),
        }
    }
    // What a dead writer sent can still be read, its end included.
    if let Some(reset) = frames.get_ref().socket().take_error()? {
        return Err(reset.into());
    }
    source.finish();
    unless_reset(frames, source.0.outcome()).await?;
    // The flow has arrived, whether or not the client has stayed to hear it.
    let _ = frames
        .send(Frame::Done {
            flow: source.0.endpoint().flow,
        })
        .await;
    Ok(())
}

/// Waits for `work`, unless the writer's connection is reset first.
///
/// Convoy's writers have their connections reset when they die. That is seen at once, even behind
/// bytes that have not been read, and tells a dead writer from one that has ended its stream and
/// left in good order.
async fn unless_reset<T>(
    frames: &Frames,
    work: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Error> {
    let socket = frames.get_ref().socket();
    let take_error = || {
        socket
            .take_error()?
            .ok_or(io::Error::from(io::ErrorKind::WouldBlock))
    };
    tokio::select! {
        biased;
        result = work => Ok(result?),
        reset = socket.async_io(Interest::ERROR, take_error) => Err(reset?.into()),
    }
}

async fn serve_reader(frames: &mut Frames, mut sink: Sink) -> Result<(), Error> {
    let flow = sink.0.endpoint().flow;
    let mut offset = 0;
    loop {
        let piece = tokio::select! {
            piece = sink.next() => piece?,
            // A reader has nothing to say before the end.
            _ = frames.next() => return Err(io::ErrorKind::UnexpectedEof.into()),
        };
        match piece {
            Piece::Data(bytes) => {
                let count = bytes.len();
                frames
                    .send(Frame::Data {
                        flow,
                        offset,
                        bytes,
                    })
                    .await?;
                offset += count as u64;
                sink.consumed(count);
            }
            Piece::End => break,
            Piece::Attempt { .. } => {}
        }
    }
    frames
        .send(Frame::End {
            flow,
            length: offset,
        })
        .await?;
    // Socket buffers can hold megabytes, so only the reader can say when it has had the last byte.
    let Some(Frame::Done { .. }) = frames.next().await.transpose()? else {
        return Err(io::ErrorKind::UnexpectedEof.into());
    };
    sink.complete(offset);
    Ok(())
}
