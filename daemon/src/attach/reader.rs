//! Serves a client that reads a stream.

use std::{collections::VecDeque, io};

use bytes::Bytes;
use convoy_control::{
    FlowId, Token,
    data::{Frame, Piece},
};
use futures_util::{SinkExt, StreamExt};
use tokio::io::Interest;

use super::{
    Error, Frames,
    loan::{Loan, give_back},
};
use crate::{endpoint::Sink, pieces};

struct Reading<'a> {
    frames: &'a mut Frames,
    sink: Sink,
    flow: FlowId,
    offset: u64,
    loan: Option<Loan>,
}

pub(super) async fn serve(frames: &mut Frames, sink: Sink, token: Token) -> Result<(), Error> {
    let reading = Reading {
        frames,
        flow: sink.0.endpoint().flow,
        sink,
        offset: 0,
        loan: None,
    };
    reading.run(token).await
}

impl Reading<'_> {
    async fn run(mut self, token: Token) -> Result<(), Error> {
        loop {
            let piece = tokio::select! {
                biased;
                frame = self.frames.next() => {
                    // A reader has nothing else to say before the end.
                    let Some(Ok(Frame::Lend { .. })) = frame else {
                        return Err(io::ErrorKind::UnexpectedEof.into());
                    };
                    let loan = Loan::take(self.frames, (self.flow, token), self.offset, Interest::WRITABLE);
                    self.loan = loan.await?;
                    continue;
                }
                piece = self.sink.next() => piece?,
            };
            match piece {
                Piece::Data(first) => self.deliver(self.sink.with_more_data(first).into()).await?,
                Piece::End => return self.finish().await,
                Piece::Attempt { .. } => {}
            }
        }
    }

    async fn deliver(&mut self, mut unwritten: VecDeque<Bytes>) -> Result<(), Error> {
        while let Some(loan) = &self.loan
            && !unwritten.is_empty()
        {
            let slices = pieces::slices(&unwritten);
            let written = tokio::select! {
                biased;
                written = loan.write(&slices) => written,
                _ = self.frames.next() => return Err(io::ErrorKind::UnexpectedEof.into()),
            };
            match written {
                Ok(count) => {
                    pieces::advance(&mut unwritten, count);
                    self.count(count);
                }
                Err(error) => self.end_loan(Some(error)).await?,
            }
        }
        for bytes in unwritten {
            let count = bytes.len();
            let Self { flow, offset, .. } = *self;
            self.frames
                .send(Frame::Data {
                    flow,
                    offset,
                    bytes,
                })
                .await?;
            self.count(count);
        }
        Ok(())
    }

    fn count(&mut self, written: usize) {
        self.offset += written as u64;
        self.sink.consumed(written);
    }

    async fn end_loan(&mut self, error: Option<io::Error>) -> io::Result<()> {
        if self.loan.take().is_some() {
            give_back(self.frames, self.flow, self.offset, error).await?;
        }
        Ok(())
    }

    async fn finish(mut self) -> Result<(), Error> {
        self.end_loan(None).await?;
        let Self {
            flow,
            offset: length,
            ..
        } = self;
        self.frames.send(Frame::End { flow, length }).await?;
        // Socket buffers can hold megabytes, so only the reader can say when it has had the last byte.
        loop {
            match self.frames.next().await.transpose()? {
                Some(Frame::Done { .. }) => break,
                // It asked before it had read that far.
                Some(Frame::Lend { .. }) => {}
                _ => return Err(io::ErrorKind::UnexpectedEof.into()),
            }
        }
        self.sink.complete(length);
        Ok(())
    }
}
