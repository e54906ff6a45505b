//! Writing and reading streams. A client attaches to the daemon at its end of the stream, so it should run on
//! that host: the hop to the daemon is not scheduled.

use std::{
    io,
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::{Bytes, BytesMut};
use convoy_control::data::{Frame, MAX_BODY};
use convoy_control::{CoflowId, FlowId, Token};
use convoy_proto::{
    convert,
    v1::{self, coflows_client::CoflowsClient},
};
use convoy_transport::{
    Codec,
    security::{Connection, Identity, Security, within},
};
use futures_util::{SinkExt, StreamExt};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio_util::codec::Framed;

use crate::{Client, Error, coflows::rpc};

const ATTACH_TIMEOUT: Duration = Duration::from_secs(10);
/// A copy's buffer starts this small, and grows if its source fills it.
const FIRST_READ: usize = 8192;

/// A flow that is a stream.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct StreamId {
    pub coflow: u64,
    /// Its index in the coflow.
    pub flow: u32,
}

/// Which side of a copy to or from a stream failed.
pub(crate) enum Broken {
    Local(io::Error),
    Stream(io::Error),
}

impl From<Broken> for io::Error {
    fn from((Broken::Local(error) | Broken::Stream(error)): Broken) -> Self {
        error
    }
}

struct Attachment {
    frames: Framed<Connection, Codec>,
    flow: FlowId,
    offset: u64,
}

impl Attachment {
    /// The next frame. The daemon's word that the stream has failed is an error.
    fn poll_frame(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<Frame>> {
        Poll::Ready(match ready!(self.frames.poll_next_unpin(cx)).transpose()? {
            Some(Frame::Fail { reason }) => Err(io::Error::other(reason)),
            Some(frame) => Ok(frame),
            None => Err(io::Error::new(
                io::ErrorKind::UnexpectedEof,
                "the daemon went away before the stream's end",
            )),
        })
    }
}

fn unexpected() -> io::Error {
    io::Error::new(
        io::ErrorKind::InvalidData,
        "the daemon sent a frame out of turn",
    )
}

impl Client {
    /// Attaches to write a stream.
    pub async fn writer(&self, stream: StreamId) -> Result<StreamWriter, Error> {
        let (place, token) = self.locate(stream).await?;
        Ok(StreamWriter::attach(
            &self.security,
            &place.source,
            &place.source_address,
            stream,
            token,
        )
        .await?)
    }

    /// Attaches to read a stream.
    pub async fn reader(&self, stream: StreamId) -> Result<StreamReader, Error> {
        let (place, token) = self.locate(stream).await?;
        Ok(StreamReader::attach(
            &self.security,
            &place.destination,
            &place.destination_address,
            stream,
            token,
        )
        .await?)
    }

    async fn locate(&self, stream: StreamId) -> Result<(v1::StreamLocation, [u8; 16]), Error> {
        let place = rpc!(
            self,
            locate_stream,
            v1::LocateStreamRequest {
                id: stream.coflow,
                flow: stream.flow
            }
        )?;
        let token = convert::token(&place.token)
            .map_err(|status| Error::Refused(status.message().into()))?;
        Ok((place, token.0))
    }
}

async fn attach(
    security: &Security,
    host: &str,
    address: &str,
    stream: StreamId,
    token: [u8; 16],
    writing: bool,
) -> io::Result<Attachment> {
    let flow = CoflowId(stream.coflow).flow(stream.flow);
    let connection = security
        .dial(
            address,
            &Identity::Host(host.into()),
            ATTACH_TIMEOUT,
            |_| Ok(()),
        )
        .await;
    let connection = connection.map_err(|error| {
        io::Error::new(
            error.kind(),
            format!("cannot reach host {host:?} at {address}: {error}"),
        )
    })?;
    let mut daemon = Attachment {
        frames: Framed::new(connection, Codec),
        flow,
        offset: 0,
    };
    daemon
        .frames
        .send(Frame::Attach {
            flow,
            token: Token(token),
            writing,
        })
        .await?;
    match within(
        ATTACH_TIMEOUT,
        std::future::poll_fn(|cx| daemon.poll_frame(cx)),
    )
    .await?
    {
        Frame::Welcome => Ok(daemon),
        _ => Err(unexpected()),
    }
}

/// The writing end of a stream.
///
/// `shutdown` ends the stream, and returns once its reader has had the last byte. Dropping the writer before
/// that fails the flow, so a reader never takes part of a stream for the whole.
pub struct StreamWriter {
    daemon: Attachment,
    ended: bool,
    confirmed: bool,
}

impl StreamWriter {
    /// For Convoy's own workers, which are told where their streams are.
    #[doc(hidden)]
    pub async fn attach(
        security: &Security,
        host: &str,
        address: &str,
        stream: StreamId,
        token: [u8; 16],
    ) -> io::Result<Self> {
        let daemon = attach(security, host, address, stream, token, true).await?;
        Ok(Self {
            daemon,
            ended: false,
            confirmed: false,
        })
    }

    /// Waits for the stream to fail, for a writer that has nothing to write. Not for use after `shutdown`.
    pub async fn failure(&mut self) -> io::Error {
        std::future::poll_fn(|cx| self.daemon.poll_frame(cx))
            .await
            .err()
            .unwrap_or_else(unexpected)
    }

    /// Writes all of `source`, and notices a failure while that is silent.
    pub(crate) async fn write_from(
        &mut self,
        source: &mut (impl AsyncRead + Unpin),
    ) -> Result<(), Broken> {
        let mut buffer = BytesMut::with_capacity(FIRST_READ);
        loop {
            let count = tokio::select! {
                biased;
                error = self.failure() => return Err(Broken::Stream(error)),
                count = source.read_buf(&mut buffer) => count.map_err(Broken::Local)?,
            };
            if count == 0 {
                return Ok(());
            }
            self.write_all(&buffer).await.map_err(Broken::Stream)?;
            self.flush().await.map_err(Broken::Stream)?;
            buffer.clear();
            buffer.reserve(MAX_BODY.min(2 * count));
        }
    }

    /// Before the stream's end, the daemon speaks only to say that it has failed.
    fn check(&mut self, cx: &mut Context<'_>) -> io::Result<()> {
        if self.ended {
            return Err(io::Error::new(
                io::ErrorKind::BrokenPipe,
                "the stream has been shut down",
            ));
        }
        match self.daemon.poll_frame(cx) {
            Poll::Ready(frame) => Err(frame.err().unwrap_or_else(unexpected)),
            Poll::Pending => Ok(()),
        }
    }
}

impl AsyncWrite for StreamWriter {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.check(cx)?;
        let Attachment {
            frames,
            flow,
            offset,
        } = &mut self.daemon;
        ready!(frames.poll_ready_unpin(cx))?;
        let count = bytes.len().min(MAX_BODY);
        frames.start_send_unpin(Frame::Data {
            flow: *flow,
            offset: *offset,
            bytes: Bytes::copy_from_slice(&bytes[..count]),
        })?;
        *offset += count as u64;
        // Sent at once where there is room, as a socket's bytes are.
        let _ = frames.poll_flush_unpin(cx)?;
        Poll::Ready(Ok(count))
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if !self.ended {
            self.check(cx)?;
        }
        self.daemon.frames.poll_flush_unpin(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if !self.ended {
            self.check(cx)?;
            let Attachment {
                frames,
                flow,
                offset,
            } = &mut self.daemon;
            ready!(frames.poll_ready_unpin(cx))?;
            frames.start_send_unpin(Frame::End {
                flow: *flow,
                length: *offset,
            })?;
            self.ended = true;
        }
        if !self.confirmed {
            ready!(self.daemon.frames.poll_flush_unpin(cx))?;
            let Frame::Done { .. } = ready!(self.daemon.poll_frame(cx))? else {
                return Poll::Ready(Err(unexpected()));
            };
            self.confirmed = true;
        }
        Poll::Ready(Ok(()))
    }
}

/// The reading end of a stream.
///
/// It gives end of file only after the whole stream, and an error otherwise. The flow is confirmed when that end
/// of file is read; dropping the reader earlier fails it.
pub struct StreamReader {
    daemon: Attachment,
    unread: Bytes,
    live: bool,
    ended: bool,
}

impl StreamReader {
    /// For Convoy's own workers, which are told where their streams are.
    #[doc(hidden)]
    pub async fn attach(
        security: &Security,
        host: &str,
        address: &str,
        stream: StreamId,
        token: [u8; 16],
    ) -> io::Result<Self> {
        let daemon = attach(security, host, address, stream, token, false).await?;
        Ok(Self {
            daemon,
            unread: Bytes::new(),
            live: false,
            ended: false,
        })
    }

    /// Waits for the stream's first sign of life. For a reply, that is when the target has accepted the connection.
    pub async fn connected(&mut self) -> io::Result<()> {
        std::future::poll_fn(|cx| {
            if self.live {
                Poll::Ready(Ok(()))
            } else {
                self.poll_next(cx)
            }
        })
        .await
    }

    /// Writes the whole stream to `sink`. The flow is confirmed only after the last byte has been flushed.
    pub(crate) async fn read_into(
        &mut self,
        sink: &mut (impl AsyncWrite + Unpin),
    ) -> Result<(), Broken> {
        while !self.ended {
            sink.write_all_buf(&mut self.unread)
                .await
                .map_err(Broken::Local)?;
            sink.flush().await.map_err(Broken::Local)?;
            std::future::poll_fn(|cx| self.poll_next(cx))
                .await
                .map_err(Broken::Stream)?;
        }
        self.daemon.frames.flush().await.map_err(Broken::Stream)
    }

    fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        match ready!(self.daemon.poll_frame(cx))? {
            Frame::Data { offset, bytes, .. } if offset == self.daemon.offset => {
                self.daemon.offset += bytes.len() as u64;
                self.unread = bytes;
            }
            Frame::End { flow, length } if length == self.daemon.offset => {
                self.daemon.frames.start_send_unpin(Frame::Done { flow })?;
                self.ended = true;
            }
            _ => return Poll::Ready(Err(unexpected())),
        }
        self.live = true;
        Poll::Ready(Ok(()))
    }
}

impl AsyncRead for StreamReader {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        while self.unread.is_empty() {
            if self.ended {
                return self.daemon.frames.poll_flush_unpin(cx);
            }
            ready!(self.poll_next(cx))?;
        }
        let count = self.unread.len().min(buffer.remaining());
        buffer.put_slice(&self.unread.split_to(count));
        Poll::Ready(Ok(()))
    }
}
