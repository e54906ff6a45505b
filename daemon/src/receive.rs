//! Receiving: the data port, and connections from other daemons.

mod drain;
mod inbox;
mod incoming;

use std::{io, sync::Arc, time::Duration};

use convoy_control::data::Frame;
use convoy_control::{FlowId, PROTOCOL, Token};
use convoy_transport::{
    Codec,
    security::{Connection, HANDSHAKE_TIMEOUT, Identity, Listener, within},
};
use futures_util::{SinkExt, StreamExt};
use tokio::{
    sync::mpsc,
    time::{Instant, timeout_at},
};
use tokio_util::codec::Framed;

use self::incoming::Sender;
pub(crate) use self::{
    drain::{Drain, Piece},
    inbox::Inbox,
};
use crate::{attach, host::Host};

/// How long data that outruns the coordinator's word of it waits for that word.
const REGISTRATION_WAIT: Duration = Duration::from_millis(200);
/// A peer that leaves this many more replies unread than there are flows is dropped.
const UNREAD_REPLIES: usize = 100_000;
/// The most read before other tasks get their turn.
const TURN: usize = 1 << 20;

pub(crate) type Frames = Framed<Connection, Codec>;

pub(crate) async fn accept(host: &Arc<Host>, mut listener: Listener) {
    loop {
        let (host, connection) = (host.clone(), listener.next().await);
        tokio::spawn(async move {
            let peer = connection.peer().address;
            if let Err(error) = serve(&host, Framed::new(connection, Codec)).await {
                tracing::debug!(%peer, "closed a data connection: {error}");
            }
        });
    }
}

async fn serve(host: &Arc<Host>, mut frames: Frames) -> io::Result<()> {
    let identity = frames.get_ref().peer().identity.clone();
    let first = within(HANDSHAKE_TIMEOUT, async { frames.next().await.transpose() }).await?;
    let reason = match (first, identity) {
        (None, _) => return Ok(()),
        (Some(Frame::Hello { protocol, .. }), _) if protocol != u64::from(PROTOCOL) => {
            format!("it speaks protocol {PROTOCOL}, not {protocol}")
        }
        (Some(Frame::Hello { to, .. }), _) if to != host.config.name => {
            "another daemon answers there".into()
        }
        (Some(Frame::Hello { from, .. }), identity)
            if identity
                .as_ref()
                .is_none_or(|identity| *identity == Identity::Host(from.clone())) =>
        {
            return receive(host, from.into(), frames).await;
        }
        (
            Some(Frame::Attach {
                flow,
                token,
                writing,
            }),
            None | Some(Identity::Client(_) | Identity::Host(_)),
        ) => {
            return attach::attach(host, flow, token, writing, frames).await;
        }
        (Some(Frame::Hello { .. } | Frame::Attach { .. }), Some(identity)) => {
            format!("the certificate of {identity} does not allow that")
        }
        _ => "a connection must start with Hello or Attach".into(),
    };
    frames
        .send(Frame::Fail {
            reason: reason.clone(),
        })
        .await?;
    Err(io::Error::other(reason))
}

async fn receive(host: &Arc<Host>, name: Arc<str>, frames: Frames) -> io::Result<()> {
    let (mut writer, mut reader) = frames.split();
    let (replies, mut unsent) = mpsc::unbounded_channel();
    let sender = Sender { name, replies };
    sender.reply(Frame::Welcome);
    let write = async {
        let mut frames = Vec::new();
        while unsent.recv_many(&mut frames, 1024).await > 0 {
            if unsent.len() > UNREAD_REPLIES + host.inbox.len() {
                return Err(io::Error::other("the peer does not read its replies"));
            }
            let write = async {
                for frame in frames.drain(..) {
                    writer.feed(frame).await?;
                }
                writer.flush().await
            };
            within(HANDSHAKE_TIMEOUT * 2, write).await?;
        }
        Ok(())
    };
    let read = async {
        let mut visit = Visit {
            host,
            sender: &sender,
            probation: Some(Instant::now() + HANDSHAKE_TIMEOUT),
            waited: None,
        };
        let mut turn = 0;
        loop {
            let next = match visit.probation {
                Some(deadline) => timeout_at(deadline, reader.next())
                    .await
                    .map_err(|_| stranger())?,
                None => reader.next().await,
            };
            match next.transpose()? {
                None => return Ok(()),
                Some(Frame::Open { flow, token }) => visit.open(flow, token, None).await?,
                Some(Frame::Reopen {
                    flow,
                    token,
                    confirmed,
                }) => visit.open(flow, token, Some(confirmed)).await?,
                Some(Frame::Data {
                    flow,
                    offset,
                    bytes,
                }) => {
                    turn += bytes.len();
                    host.metrics.received.inc_by(bytes.len() as u64);
                    host.inbox.data(&sender, flow, offset, &bytes)?;
                }
                Some(Frame::End { flow, length }) => host.inbox.end(host, &sender, flow, length)?,
                Some(_) => {
                    return Err(io::Error::other(
                        "the peer sent a frame that only a receiver may",
                    ));
                }
            }
            if turn >= TURN {
                turn = 0;
                visit.check_probation()?;
                tokio::task::yield_now().await;
            }
        }
    };
    tokio::select! {
        biased;
        outcome = read => outcome,
        outcome = write => outcome,
    }
}

fn stranger() -> io::Error {
    io::Error::new(
        io::ErrorKind::PermissionDenied,
        "the peer opened no flow that the coordinator registered",
    )
}

/// Admits one connection's flows.
struct Visit<'a> {
    host: &'a Host,
    sender: &'a Sender,
    /// The connection is closed then, unless it has opened a registered flow.
    probation: Option<Instant>,
    /// When the last wait for a registration began that came to nothing.
    waited: Option<Instant>,
}

impl Visit<'_> {
    fn check_probation(&self) -> io::Result<()> {
        if self
            .probation
            .is_some_and(|deadline| deadline < Instant::now())
        {
            Err(stranger())
        } else {
            Ok(())
        }
    }

    async fn open(&mut self, flow: FlowId, token: Token, confirmed: Option<u64>) -> io::Result<()> {
        self.check_probation()?;
        // A wait holds up the connection's other flows, so it is not repeated soon after one that failed.
        let may_wait = confirmed.is_none()
            && self
                .waited
                .is_none_or(|then| then.elapsed() > REGISTRATION_WAIT * 5);
        if may_wait && !self.host.inbox.contains(flow) {
            let began = Instant::now();
            if timeout_at(began + REGISTRATION_WAIT, self.host.inbox.registered(flow))
                .await
                .is_err()
            {
                self.waited = Some(began);
            }
        }
        if self.host.inbox.open(self.sender, flow, token, confirmed) {
            self.probation = None;
        } else {
            self.sender.reply(Frame::Retry { flow });
        }
        Ok(())
    }
}
