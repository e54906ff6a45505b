//! A byte stream each way between two workers: Convoy flows between hosts, and a Unix socket within
//! one.

use std::{io, time::Duration};

use backon::{ConstantBuilder, Retryable};
use convoy_client::{StreamId, StreamReader, StreamWriter};
use convoy_placement::running::{Peer, Plan};
use convoy_transport::security::within;
use futures_util::future::try_join_all;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{UnixListener, UnixStream},
};

use crate::Daemon;

/// How long a peer on the same host has to start.
const PEER_WAIT: Duration = Duration::from_secs(30);
/// The pause between tries to connect to that peer.
const PEER_POLL: Duration = Duration::from_millis(10);

pub(crate) struct Link {
    pub(crate) reader: Box<dyn AsyncRead + Unpin>,
    pub(crate) writer: Box<dyn AsyncWrite + Unpin>,
}

/// A link to each of the plan's peers, in order.
pub(crate) async fn connect(plan: &Plan, daemon: &Daemon) -> io::Result<Vec<Link>> {
    let connect = async |peer| {
        let link = link(plan, peer, daemon).await;
        link.map_err(|error| name_peer(peer, error))
    };
    try_join_all(plan.peers.iter().map(connect)).await
}

/// Adds to an error which link it is about.
pub(crate) fn name_peer(peer: &Peer, error: io::Error) -> io::Error {
    let seat = &peer.seat;
    io::Error::other(format!(
        "the link to worker {} on {}: {error}",
        seat.worker, seat.node
    ))
}

async fn link(plan: &Plan, peer: &Peer, daemon: &Daemon) -> io::Result<Link> {
    let Some(flows) = &peer.flows else {
        let (reader, writer) = within(PEER_WAIT, local(plan, peer)).await?.into_split();
        return Ok(Link {
            reader: Box::new(reader),
            writer: Box::new(writer),
        });
    };
    let Daemon { address, security } = daemon;
    let host = &plan.seat.node;
    let stream = |flow| StreamId {
        coflow: flows.coflow,
        flow,
    };
    let (reader, writer) = tokio::try_join!(
        StreamReader::attach(security, host, address, stream(flows.receive), flows.token),
        StreamWriter::attach(security, host, address, stream(flows.send), flows.token),
    )?;
    Ok(Link {
        reader: Box::new(reader),
        writer: Box::new(writer),
    })
}

/// Connects two workers on one host. The one of lower index listens.
async fn local(plan: &Plan, peer: &Peer) -> io::Result<UnixStream> {
    let lower = plan.index.min(peer.index);
    let higher = plan.index.max(peer.index);
    let name = format!("{}-link-{lower}-{higher}", plan.sockets);
    if plan.index == lower {
        return accept(&listen(&name)?).await;
    }
    let backoff = ConstantBuilder::new()
        .with_delay(PEER_POLL)
        .without_max_times();
    (|| dial(&name))
        .retry(backoff)
        .when(|error| error.kind() == io::ErrorKind::ConnectionRefused)
        .await
}

/// Another user's socket counts as none.
async fn dial(name: &str) -> io::Result<UnixStream> {
    let stream = UnixStream::connect(format!("\0{name}")).await?;
    if !is_same_user(&stream)? {
        return Err(io::ErrorKind::ConnectionRefused.into());
    }
    Ok(stream)
}

/// An abstract socket leaves no file behind when its process is killed.
pub(crate) fn listen(name: &str) -> io::Result<UnixListener> {
    UnixListener::bind(format!("\0{name}"))
}

/// Abstract sockets have no permissions, so other users are turned away here.
pub(crate) async fn accept(listener: &UnixListener) -> io::Result<UnixStream> {
    loop {
        let (stream, _) = listener.accept().await?;
        if is_same_user(&stream)? {
            return Ok(stream);
        }
    }
}

fn is_same_user(stream: &UnixStream) -> io::Result<bool> {
    Ok(stream.peer_cred()?.uid() == rustix::process::geteuid().as_raw())
}
