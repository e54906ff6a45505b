//! Reading a stream.

use std::{
    io,
    pin::Pin,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use convoy_control::{daemon::Role, data::Frame};
use convoy_transport::security::Security;
use futures_util::SinkExt;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf};

use super::{Attachment, Broken, Lend, StreamId, unexpected};

/// The reading end of a stream.
///
/// It gives end of file only after the whole stream, and an error otherwise. The flow is confirmed
/// when that end of file is read; dropping the reader earlier fails it.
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
        let daemon = Attachment::open(security, host, address, stream, token, Role::Reader).await?;
        Ok(Self::new(daemon))
    }

    pub(super) fn new(daemon: Attachment) -> Self {
        Self {
            daemon,
            unread: Bytes::new(),
            live: false,
            ended: false,
        }
    }

    /// Waits for the stream's first sign of life. For a reply, that is when the target has accepted
    /// the connection.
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

    /// Writes the whole stream to `sink`. The flow is confirmed only after the last byte has been
    /// flushed.
    pub(crate) async fn read_into<S: AsyncWrite + Unpin>(
        &mut self,
        sink: &mut S,
        lend: Lend<S>,
    ) -> Result<(), Broken> {
        while !self.ended {
            sink.write_all_buf(&mut self.unread)
                .await
                .map_err(Broken::Local)?;
            sink.flush().await.map_err(Broken::Local)?;
            self.daemon.offer_loan(lend(sink).is_some()).await?;
            match self.daemon.next_frame().await? {
                Frame::Lend { name, .. } => {
                    self.daemon.lend(lend(sink), &name).await?;
                }
                Frame::Returned { offset, errno, .. } => self.daemon.take_back(offset, errno)?,
                frame => self.take(frame).map_err(Broken::Stream)?,
            }
        }
        self.daemon.frames.flush().await.map_err(Broken::Stream)
    }

    fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let frame = ready!(self.daemon.poll_frame(cx))?;
        Poll::Ready(self.take(frame))
    }

    fn take(&mut self, frame: Frame) -> io::Result<()> {
        match frame {
            Frame::Data { offset, bytes, .. } if offset == self.daemon.offset => {
                self.daemon.offset += bytes.len() as u64;
                self.unread = bytes;
            }
            Frame::End { flow, length } if length == self.daemon.offset => {
                self.daemon.frames.start_send_unpin(Frame::Done { flow })?;
                self.ended = true;
            }
            _ => return Err(unexpected()),
        }
        self.live = true;
        Ok(())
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
