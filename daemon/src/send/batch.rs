//! Frames waiting to be written, with large payloads left where they are.

use std::{collections::VecDeque, io};

use bytes::{Bytes, BytesMut};
use convoy_control::data::Frame;
use tokio::io::{AsyncWrite, AsyncWriteExt};

use crate::pieces;

/// A smaller body is cheaper to copy than to give a slice of its own.
const COPY_BELOW: usize = 4096;

#[derive(Default)]
pub(super) struct Batch {
    parts: VecDeque<Bytes>,
    /// Small pieces that follow `parts`, gathered into one.
    tail: BytesMut,
    /// Bytes pushed since the batch was last written out.
    size: usize,
}

impl Batch {
    pub(super) fn size(&self) -> usize {
        self.size
    }

    /// Works out the frame's checksum, and queues it.
    pub(super) fn push(&mut self, frame: Frame) {
        let (header, body) = frame.into_parts();
        self.size += header.len() + body.len();
        self.tail.extend_from_slice(&header);
        if body.len() < COPY_BELOW {
            self.tail.extend_from_slice(&body);
        } else {
            self.parts.push_back(self.tail.split().freeze());
            self.parts.push_back(body);
        }
    }

    /// Writes everything. If this is cancelled, the next call goes on where it stopped.
    pub(super) async fn write_to(
        &mut self,
        writer: &mut (impl AsyncWrite + Unpin),
    ) -> io::Result<()> {
        if !self.tail.is_empty() {
            self.parts.push_back(self.tail.split().freeze());
        }
        pieces::write_all(writer, &mut self.parts).await?;
        writer.flush().await?;
        self.size = 0;
        Ok(())
    }
}
