//! An established connection, plain or encrypted, and who is at its other end.

use std::{
    io::{self, IoSlice},
    net::SocketAddr,
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    sync::OwnedSemaphorePermit,
    time::{Instant, Sleep},
};

use super::Identity;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Peer {
    pub address: SocketAddr,
    /// Nothing without TLS, where anyone may act as anyone.
    pub identity: Option<Identity>,
}

trait Io: AsyncRead + AsyncWrite + Send + Sync + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Sync + Unpin> Io for T {}

pub struct Connection {
    io: Box<dyn Io>,
    peer: Peer,
    silence: Option<Silence>,
    /// Its place among a listener's connections.
    pub(super) place: Option<OwnedSemaphorePermit>,
}

struct Silence {
    limit: Duration,
    heard: Instant,
    timer: Pin<Box<Sleep>>,
}

impl Connection {
    pub(super) fn new(
        io: impl AsyncRead + AsyncWrite + Send + Sync + Unpin + 'static,
        peer: Peer,
    ) -> Self {
        Self {
            io: Box::new(io),
            peer,
            silence: None,
            place: None,
        }
    }

    pub fn peer(&self) -> &Peer {
        &self.peer
    }

    /// Makes reads fail once the peer has sent nothing for `limit`.
    pub fn limit_silence(mut self, limit: Duration) -> Self {
        self.silence = Some(Silence {
            limit,
            heard: Instant::now(),
            timer: Box::pin(tokio::time::sleep(limit)),
        });
        self
    }
}

impl AsyncRead for Connection {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let read = Pin::new(&mut self.io).poll_read(cx, buf);
        let Some(silence) = &mut self.silence else {
            return read;
        };
        if read.is_ready() {
            silence.heard = Instant::now();
            return read;
        }
        loop {
            ready!(silence.timer.as_mut().poll(cx));
            let deadline = silence.heard + silence.limit;
            if deadline <= Instant::now() {
                return Poll::Ready(Err(io::ErrorKind::TimedOut.into()));
            }
            silence.timer.as_mut().reset(deadline);
        }
    }
}

impl AsyncWrite for Connection {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.io).poll_write(cx, buf)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.io).poll_write_vectored(cx, bufs)
    }

    fn is_write_vectored(&self) -> bool {
        self.io.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_shutdown(cx)
    }
}

#[cfg(feature = "server")]
impl tonic::transport::server::Connected for Connection {
    type ConnectInfo = Peer;

    fn connect_info(&self) -> Peer {
        self.peer.clone()
    }
}
