//! A byte stream each way between two workers: Convoy flows between hosts, and a Unix socket within one.

use std::{io, time::Duration};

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

pub(crate) struct Link {
    pub(crate) reader: Box<dyn AsyncRead + Unpin>,
    pub(crate) writer: Box<dyn AsyncWrite + Unpin>,
}

/// A link to each of the plan's peers, in order.
pub(crate) async fn connect(plan: &Plan, daemon: &Daemon) -> io::Result<Vec<Link>> {
    let links = plan
        .peers
        .iter()
        .map(async |peer| link(plan, peer, daemon).await.map_err(blame(peer)));
    try_join_all(links).await
}

/// Names the peer in an error.
pub(crate) fn blame(peer: &Peer) -> impl Fn(io::Error) -> io::Error {
    |error| {
        io::Error::other(format!(
            "the link to worker {} on {}: {error}",
            peer.seat.worker, peer.seat.node
        ))
    }
}

async fn link(plan: &Plan, peer: &Peer, Daemon { address, security }: &Daemon) -> io::Result<Link> {
    let Some(flows) = &peer.flows else {
        let (reader, writer) = within(PEER_WAIT, local(plan, peer)).await?.into_split();
        return Ok(Link {
            reader: Box::new(reader),
            writer: Box::new(writer),
        });
    };
    let (host, stream) = (&plan.seat.node, |flow| StreamId {
        coflow: flows.coflow,
        flow,
    });
    let (reader, writer) = tokio::try_join!(
        StreamReader::attach(security, host, address, stream(flows.receive), flows.token),
        StreamWriter::attach(security, host, address, stream(flows.send), flows.token),
    )?;
    Ok(Link {
        reader: Box::new(reader),
        writer: Box::new(writer),
    })
}

/// The worker of lower index listens.
async fn local(plan: &Plan, peer: &Peer) -> io::Result<UnixStream> {
    let name = format!(
        "{}-link-{}-{}",
        plan.sockets,
        plan.index.min(peer.index),
        plan.index.max(peer.index)
    );
    if plan.index < peer.index {
        return accept(&listen(&name)?).await;
    }
    loop {
        match UnixStream::connect(format!("\0{name}")).await {
            Ok(stream) if is_same_user(&stream)? => return Ok(stream),
            Err(error) if error.kind() != io::ErrorKind::ConnectionRefused => return Err(error),
            _ => tokio::time::sleep(Duration::from_millis(10)).await,
        }
    }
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
