//! One request and its response, each relayed while the other may still be under way.

use std::pin::pin;

use tokio::{
    io::{self, AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::tcp::{ReadHalf, WriteHalf},
};
use tokio_util::{sync::CancellationToken, task::task_tracker::TaskTrackerToken};

use super::{
    body::{self, CopyError},
    head::{self, Forwarded, Response, invalid},
    origin::Origin,
};
use crate::{StreamReader, StreamWriter};

/// The halves are borrowed because an owned one sends a clean end when it is dropped, which would
/// make a response that was cut short look whole.
pub(super) struct ClientSide<'a> {
    pub(super) reader: BufReader<ReadHalf<'a>>,
    pub(super) writer: WriteHalf<'a>,
    /// Held until the client has finished sending and all of it has arrived.
    pub(super) sending: Option<TaskTrackerToken>,
}

pub(super) enum Outcome {
    /// Both connections can take another request.
    KeepAlive,
    /// The response was whole, and the last.
    Close,
    /// The server has switched protocols.
    Upgraded,
    /// The client has been sent no part of a final response, so it can still be given another.
    NoResponse(io::Error),
}

#[derive(PartialEq)]
enum Upload {
    /// The client's next byte starts a new request.
    Whole,
    /// The client has closed its side, or the server has stopped reading.
    Last,
}

/// After an error, the client's connection must be reset.
pub(super) async fn exchange(
    client: &mut ClientSide<'_>,
    origin: &mut Origin,
    request: &Forwarded,
) -> io::Result<Outcome> {
    let responded = CancellationToken::new();
    let mut upload = pin!(upload(
        &mut client.reader,
        &mut origin.request,
        request,
        &mut client.sending,
        &responded,
    ));
    let mut download = pin!(download(&mut origin.reply, &mut client.writer, request));
    let (uploaded, outcome) = tokio::select! {
        biased;
        outcome = &mut download => {
            let outcome = outcome?;
            if matches!(outcome, Outcome::NoResponse(_)) {
                return Ok(outcome);
            }
            responded.cancel();
            (upload.await?, outcome)
        }
        uploaded = &mut upload => (uploaded?, download.await?),
    };
    match outcome {
        Outcome::KeepAlive | Outcome::Upgraded if uploaded == Upload::Last => Ok(Outcome::Close),
        _ => Ok(outcome),
    }
}

/// Sends the request, and then passes on the client's close if that comes before the response.
async fn upload(
    client: &mut BufReader<ReadHalf<'_>>,
    origin: &mut StreamWriter,
    request: &Forwarded,
    sending: &mut Option<TaskTrackerToken>,
    responded: &CancellationToken,
) -> io::Result<Upload> {
    let client_closed = match send_request(client, origin, request).await {
        // After an upgrade, the tunnel passes on a close.
        Ok(()) if request.wants_upgrade => false,
        Ok(()) => {
            let next = responded.run_until_cancelled(client.fill_buf()).await;
            next.transpose()?.is_some_and(<[u8]>::is_empty)
        }
        // The body's framing shows the server that it is not whole.
        Err(CopyError::Read(error)) if error.kind() == io::ErrorKind::UnexpectedEof => true,
        Err(CopyError::Read(error)) => return Err(error),
        // A server may stop reading and still respond. Meanwhile a client that writes before it
        // reads must not block.
        Err(CopyError::Write(_)) => {
            responded
                .run_until_cancelled(io::copy_buf(client, &mut io::sink()))
                .await;
            return Ok(Upload::Last);
        }
    };
    if !client_closed {
        return Ok(Upload::Whole);
    }
    // A failure that matters to the client shows in the response.
    let _ = origin.shutdown().await;
    *sending = None;
    Ok(Upload::Last)
}

async fn send_request(
    client: &mut BufReader<ReadHalf<'_>>,
    origin: &mut StreamWriter,
    request: &Forwarded,
) -> Result<(), CopyError> {
    body::send(origin, &request.head).await?;
    body::copy(request.framing, client, origin).await
}

/// Relays any interim responses, and then the final one.
async fn download(
    origin: &mut BufReader<StreamReader>,
    client: &mut WriteHalf<'_>,
    request: &Forwarded,
) -> io::Result<Outcome> {
    loop {
        let (head, response) = match read_response(origin, request).await {
            Ok(read) => read,
            Err(error) => return Ok(Outcome::NoResponse(error)),
        };
        client.write_all(&head).await?;
        let (framing, persistent) = match response {
            Response::Interim => continue,
            Response::Upgrade => return Ok(Outcome::Upgraded),
            Response::Final {
                framing,
                persistent,
            } => (framing, persistent),
        };
        body::copy(framing, origin, client).await?;
        if persistent && request.persistent {
            return Ok(Outcome::KeepAlive);
        }
        // The client has every byte, even if it has gone without waiting to hear that there are
        // no more.
        let _ = client.shutdown().await;
        return Ok(Outcome::Close);
    }
}

async fn read_response(
    origin: &mut BufReader<StreamReader>,
    request: &Forwarded,
) -> io::Result<(Vec<u8>, Response)> {
    let head = head::read(origin).await?;
    let response = Response::parse(&head, request)?;
    if matches!(response, Response::Upgrade) && !request.wants_upgrade {
        return Err(invalid("it switched protocols without being asked to"));
    }
    Ok((head, response))
}
