//! An HTTP/1 proxy (RFC 9112), for CONNECT and for requests that name an `http://` URL.
//!
//! A client's connection leads to one origin server at a time, and messages keep their framing.
//! They are parsed only to learn where each ends, since the next may be for another server.

mod body;
mod exchange;
mod head;
mod origin;

use std::io;

use convoy_transport::security::{HANDSHAKE_TIMEOUT, within};
use http::StatusCode;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
    task::JoinSet,
};
use tokio_util::task::task_tracker::TaskTrackerToken;

use self::{
    exchange::{ClientSide, Outcome, exchange},
    head::{Forwarded, Request},
    origin::Origin,
};
use super::{
    refusal::{self, close_with},
    relay::relay,
    route::{Flows, Router, Target},
};
use crate::Error;

/// Each read of a body becomes a frame or a write, so small ones cost CPU. Every connection has
/// two of these buffers, so large ones cost memory.
const BUFFER_SIZE: usize = 64 * 1024;
const TUNNEL_OPENED: &[u8] = b"HTTP/1.1 200 Connection established\r\n\r\n";

/// What becomes of a client's connection after its last request.
enum Ending {
    Close,
    /// The proxy answers for itself, with this status and the failure's text.
    Refuse(StatusCode, Error),
    /// What follows is not HTTP.
    Tunnel(Box<Flows>),
}

impl Ending {
    fn refuse(failure: Error) -> Self {
        let (_, status) = refusal::codes(&failure);
        Self::Refuse(status, failure)
    }
}

/// Serves a client's requests until its connection ends.
pub(super) async fn serve(
    router: &Router,
    mut socket: TcpStream,
    sending: TaskTrackerToken,
) -> Result<(), Error> {
    let (from_client, to_client) = socket.split();
    let mut session = Session {
        router,
        client: ClientSide {
            reader: BufReader::with_capacity(BUFFER_SIZE, from_client),
            writer: to_client,
            sending: Some(sending),
        },
        idle_origin: None,
        closing_origins: JoinSet::new(),
    };
    let ending = session.serve_requests().await;
    session.close_idle_origin();

    let read_ahead = session.client.reader.buffer().to_vec();
    let sending = session.client.sending;
    let closing_origins = session.closing_origins;
    let ended = match ending {
        Ok(ending) => end(socket, ending, &read_ahead, sending).await,
        Err(error) => {
            // This resets the client, so that it cannot take part of a response for the whole.
            drop(socket);
            drop(sending);
            Err(error.into())
        }
    };
    closing_origins.join_all().await;
    ended
}

async fn end(
    mut socket: TcpStream,
    ending: Ending,
    read_ahead: &[u8],
    sending: Option<TaskTrackerToken>,
) -> Result<(), Error> {
    match ending {
        Ending::Close => Ok(close_with(&mut socket, &[]).await?),
        Ending::Refuse(status, failure) => {
            let response = head::error_response(status, &failure);
            // The failure matters more than a client that did not wait to hear of it.
            let _ = close_with(&mut socket, response.as_bytes()).await;
            Err(failure)
        }
        Ending::Tunnel(flows) => Ok(relay(&mut socket, read_ahead, *flows, sending).await?),
    }
}

struct Session<'a> {
    router: &'a Router,
    client: ClientSide<'a>,
    /// The connection that the last request used, while it can take another.
    idle_origin: Option<Origin>,
    closing_origins: JoinSet<()>,
}

impl Session<'_> {
    async fn serve_requests(&mut self) -> io::Result<Ending> {
        while self.await_request().await {
            let head = within(HANDSHAKE_TIMEOUT, head::read(&mut self.client.reader)).await;
            let ending = match head.and_then(|head| Request::parse(&head)) {
                Ok(Request::Connect(target)) => Some(self.open_tunnel(&target).await?),
                Ok(Request::Forward(request)) => self.forward(&request).await?,
                Err(error) => {
                    let failure = Error::Invalid(format!("cannot take this request: {error}"));
                    Some(Ending::Refuse(StatusCode::BAD_REQUEST, failure))
                }
            };
            if let Some(ending) = ending {
                return Ok(ending);
            }
        }
        Ok(Ending::Close)
    }

    /// Waits for the first byte of a request, and returns false if the client has gone instead.
    async fn await_request(&mut self) -> bool {
        loop {
            let read = tokio::select! {
                // A request must not be sent to a server that is known to have closed.
                biased;
                () = until_unusable(&mut self.idle_origin) => None,
                read = self.client.reader.fill_buf() => Some(read),
            };
            match read {
                None => self.close_idle_origin(),
                // Some clients follow a body with an empty line (RFC 9112, section 2.2).
                Some(Ok([b'\r' | b'\n', ..])) => self.client.reader.consume(1),
                Some(Ok([_, ..])) => return true,
                Some(Ok([]) | Err(_)) => return false,
            }
        }
    }

    async fn open_tunnel(&mut self, target: &Target) -> io::Result<Ending> {
        match self.router.connect(target).await {
            Ok(flows) => {
                self.client.writer.write_all(TUNNEL_OPENED).await?;
                Ok(Ending::Tunnel(Box::new(flows)))
            }
            Err(failure) => Ok(Ending::refuse(failure)),
        }
    }

    /// Returns no ending if the client may send another request.
    async fn forward(&mut self, request: &Forwarded) -> io::Result<Option<Ending>> {
        let reusable = self
            .idle_origin
            .take_if(|origin| origin.target == request.target);
        self.close_idle_origin();
        let reused = reusable.is_some();
        let mut origin = match reusable {
            Some(origin) => origin,
            None => match self.router.connect(&request.target).await {
                Ok(flows) => Origin::new(request.target.clone(), flows),
                Err(failure) => return Ok(Some(Ending::refuse(failure))),
            },
        };
        let ending = match exchange(&mut self.client, &mut origin, request).await? {
            Outcome::KeepAlive => None,
            Outcome::Close => Some(Ending::Close),
            Outcome::Upgraded => {
                self.client.writer.write_all(origin.reply.buffer()).await?;
                return Ok(Some(Ending::Tunnel(Box::new(origin.into_flows()))));
            }
            // A server may close an idle connection just as a request sets out. Seeing the close
            // for itself, the client repeats the request if that is safe.
            Outcome::NoResponse(error) if reused && error.kind() != io::ErrorKind::InvalidData => {
                Some(Ending::Close)
            }
            Outcome::NoResponse(error) => {
                let reason = format!("no response from {}: {error}", request.target);
                Some(Ending::refuse(io::Error::other(reason).into()))
            }
        };
        self.idle_origin = Some(origin);
        Ok(ending)
    }

    fn close_idle_origin(&mut self) {
        // Tasks that have ended would otherwise pile up on a long-lived connection.
        while self.closing_origins.try_join_next().is_some() {}
        if let Some(origin) = self.idle_origin.take() {
            let sending = self.client.sending.clone();
            self.closing_origins.spawn(origin.close(sending));
        }
    }
}

/// Waits until an idle server closes its connection, or speaks out of turn.
async fn until_unusable(origin: &mut Option<Origin>) {
    match origin {
        Some(origin) => drop(origin.reply.fill_buf().await),
        None => std::future::pending().await,
    }
}
