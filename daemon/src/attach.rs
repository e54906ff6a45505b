//! The task of a client that has attached to write or read a stream.

mod loan;
mod reader;
mod writer;

use std::{io, sync::Arc, time::Duration};

use convoy_control::{
    Failure, FailureCode, FlowId, Token,
    daemon::Role,
    data::{Frame, RawFrame},
};
use convoy_transport::{
    Codec,
    security::{Connection, HANDSHAKE_TIMEOUT, within},
};
use futures_util::{SinkExt, StreamExt};
use tokio::time::timeout;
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
        frames.send(welcome(frames.get_ref())?).await?;
        match role {
            Role::Writer => writer::serve(&mut frames, Source(handle.clone()), token).await,
            Role::Reader => reader::serve(&mut frames, Sink(handle.clone()), token).await,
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

fn welcome(connection: &Connection) -> io::Result<Frame> {
    let client = connection.peer().address.ip().to_canonical();
    let own = connection.socket().local_addr()?.ip().to_canonical();
    Ok(match client.is_loopback() || client == own {
        true => Frame::WelcomeLocal,
        false => Frame::Welcome,
    })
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
