//! Writing a stream.

use std::{
    io,
    os::fd::BorrowedFd,
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::{Bytes, BytesMut};
use convoy_control::{
    daemon::Role,
    data::{Frame, MAX_BODY},
};
use convoy_transport::security::Security;
use futures_util::SinkExt;
use socket2::SockRef;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use super::{Attachment, Broken, Lend, StreamId, unexpected};

/// A copy's buffer starts this small, and grows if its source fills it.
const FIRST_READ: usize = 8192;

/// The writing end of a stream.
///
/// `shutdown` ends the stream, and returns once its reader has had the last byte. Dropping the
/// writer before that fails the flow, so a reader never takes part of a stream for the whole.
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
        let daemon = Attachment::open(security, host, address, stream, token, Role::Writer).await?;
        Self::new(daemon)
    }

    pub(super) fn new(daemon: Attachment) -> io::Result<Self> {
        // However this process dies, the connection is reset, and the daemon sees that at once.
        // A plain close would wait behind unread bytes, and after the end look like success.
        SockRef::from(daemon.frames.get_ref().socket()).set_linger(Some(Duration::ZERO))?;
        Ok(Self {
            daemon,
            ended: false,
            confirmed: false,
        })
    }

    /// Waits for the stream to fail, for a writer that has nothing to write. Not for use after
    /// `shutdown`.
    pub async fn failure(&mut self) -> io::Error {
        std::future::poll_fn(|cx| self.daemon.poll_frame(cx))
            .await
            .err()
            .unwrap_or_else(unexpected)
    }

    /// Writes all of `source`, and notices a failure while that is silent.
    pub(crate) async fn write_from<S: AsyncRead + Unpin>(
        &mut self,
        source: &mut S,
        lend: Lend<S>,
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
            if self.daemon.offer_loan(lend(source).is_some()).await?
                && self.lend(lend(source)).await?
            {
                return Ok(());
            }
        }
    }

    /// Has the daemon read a descriptor that it has been offered. Says whether it has, to its end.
    async fn lend(&mut self, descriptor: Option<BorrowedFd<'_>>) -> Result<bool, Broken> {
        loop {
            match self.daemon.next_frame().await? {
                Frame::Lend { name, .. } => {
                    if !self.daemon.lend(descriptor, &name).await? {
                        return Ok(false);
                    }
                }
                Frame::Returned { offset, errno, .. } => {
                    self.daemon.take_back(offset, errno)?;
                    return Ok(errno == 0);
                }
                _ => return Err(Broken::Stream(unexpected())),
            }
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
            ..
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
                ..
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
