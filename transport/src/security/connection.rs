//! An established connection, plain or encrypted, and who is at its other end.

use std::{
    io::{self, IoSlice},
    net::SocketAddr,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    task::{Context, Poll, ready},
    time::Duration,
};

use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::TcpStream,
    time::{Instant, Sleep},
};

use super::Identity;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Peer {
    pub address: SocketAddr,
    /// Nothing without TLS, where anyone may act as anyone.
    pub identity: Option<Identity>,
}

impl Peer {
    pub(super) fn anonymous(address: SocketAddr) -> Self {
        Self {
            address,
            identity: None,
        }
    }

    pub(super) fn proven(address: SocketAddr, identity: Identity) -> Self {
        Self {
            address,
            identity: Some(identity),
        }
    }
}

/// A TCP socket, with or without TLS on it.
pub(super) trait Io: AsyncRead + AsyncWrite + Send + Sync + Unpin + 'static {
    fn socket(&self) -> &TcpStream;
}

impl Io for TcpStream {
    fn socket(&self) -> &TcpStream {
        self
    }
}

impl Io for tokio_rustls::client::TlsStream<TcpStream> {
    fn socket(&self) -> &TcpStream {
        self.get_ref().0
    }
}

impl Io for tokio_rustls::server::TlsStream<TcpStream> {
    fn socket(&self) -> &TcpStream {
        self.get_ref().0
    }
}

pub struct Connection {
    io: Box<dyn Io>,
    peer: Peer,
    silence: Option<Silence>,
    /// Set whenever bytes arrive.
    heard: Option<Arc<AtomicBool>>,
    /// Its place among a listener's connections.
    #[cfg(feature = "server")]
    pub(super) place: Option<tokio::sync::OwnedSemaphorePermit>,
}

struct Silence {
    limit: Duration,
    last_heard: Instant,
    timer: Pin<Box<Sleep>>,
}

impl Silence {
    /// Ready once the peer has been silent for the limit. The timer is set again only when it
    /// fires, so that a read costs no more than a look at the clock.
    fn poll_exceeded(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        loop {
            ready!(self.timer.as_mut().poll(cx));
            let deadline = self.last_heard + self.limit;
            if deadline <= Instant::now() {
                return Poll::Ready(());
            }
            self.timer.as_mut().reset(deadline);
        }
    }
}

impl Connection {
    pub(super) fn new(io: impl Io, peer: Peer) -> Self {
        Self {
            io: Box::new(io),
            peer,
            silence: None,
            heard: None,
            #[cfg(feature = "server")]
            place: None,
        }
    }

    pub fn peer(&self) -> &Peer {
        &self.peer
    }

    /// The socket underneath, for its options and errors.
    #[doc(hidden)]
    pub fn socket(&self) -> &TcpStream {
        self.io.socket()
    }

    /// Makes reads fail once the peer has sent nothing for `limit`.
    pub fn limit_silence(mut self, limit: Duration) -> Self {
        self.silence = Some(Silence {
            limit,
            last_heard: Instant::now(),
            timer: Box::pin(tokio::time::sleep(limit)),
        });
        self
    }

    /// Has `flag` set whenever bytes arrive.
    #[doc(hidden)]
    pub fn flag_when_heard(mut self, flag: Arc<AtomicBool>) -> Self {
        self.heard = Some(flag);
        self
    }
}

impl AsyncRead for Connection {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let filled_before = buf.filled().len();
        let Poll::Ready(read) = Pin::new(&mut self.io).poll_read(cx, buf) else {
            let Some(silence) = &mut self.silence else {
                return Poll::Pending;
            };
            ready!(silence.poll_exceeded(cx));
            return Poll::Ready(Err(io::ErrorKind::TimedOut.into()));
        };
        if let Some(silence) = &mut self.silence {
            silence.last_heard = Instant::now();
        }
        if let Some(heard) = &self.heard
            && buf.filled().len() > filled_before
        {
            heard.store(true, Ordering::Relaxed);
        }
        Poll::Ready(read)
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
