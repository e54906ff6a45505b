//! Joins a command's Unix socket with the link to a peer.

use std::{io, time::Duration};

use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt, copy, sink},
    net::{
        UnixListener, UnixStream,
        unix::{OwnedReadHalf, OwnedWriteHalf},
    },
    sync::watch,
    time::timeout,
};

use crate::link::{self, Link};

/// How long a connection that was made just before the command exited has to be noticed.
const LATE_CONNECTION: Duration = Duration::from_millis(20);

/// Carries the command's one connection to `socket`. If it exits without one, the peer gets an
/// empty stream.
pub(super) async fn bridge(
    socket: UnixListener,
    link: Link,
    exited: watch::Receiver<bool>,
) -> io::Result<()> {
    let connection = accept_one(socket, exited).await?;
    let (from_command, to_command) = connection.map(UnixStream::into_split).unzip();
    tokio::try_join!(
        send(from_command, link.writer),
        receive(link.reader, to_command)
    )?;
    Ok(())
}

async fn accept_one(
    socket: UnixListener,
    mut exited: watch::Receiver<bool>,
) -> io::Result<Option<UnixStream>> {
    tokio::select! {
        connection = link::accept(&socket) => return connection.map(Some),
        _ = exited.wait_for(|&exited| exited) => {}
    }
    match timeout(LATE_CONNECTION, link::accept(&socket)).await {
        Ok(connection) => connection.map(Some),
        Err(_) => Ok(None),
    }
}

async fn send(
    from_command: Option<OwnedReadHalf>,
    mut to_peer: impl AsyncWrite + Unpin,
) -> io::Result<()> {
    if let Some(mut from_command) = from_command {
        match copy(&mut from_command, &mut to_peer).await {
            Ok(_) => {}
            // The command closed with bytes unread, after all that it wrote.
            Err(error) if error.kind() == io::ErrorKind::ConnectionReset => {}
            Err(error) => return Err(error),
        }
    }
    to_peer.shutdown().await
}

/// Discards what the command does not read, so that the peer can finish.
async fn receive(
    mut from_peer: impl AsyncRead + Unpin,
    to_command: Option<OwnedWriteHalf>,
) -> io::Result<()> {
    if let Some(mut to_command) = to_command {
        match copy(&mut from_peer, &mut to_command).await {
            Ok(_) => return Ok(()),
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {}
            Err(error) => return Err(error),
        }
    }
    copy(&mut from_peer, &mut sink()).await?;
    Ok(())
}
