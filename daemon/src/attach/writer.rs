//! Serves a client that writes a stream.

use std::io;

use bytes::Bytes;
use convoy_control::{Failure, Token, data::Frame};
use futures_util::{SinkExt, StreamExt};
use tokio::io::Interest;

use super::{
    Error, Frames,
    loan::{Loan, give_back},
};
use crate::endpoint::Source;

pub(super) async fn serve(
    frames: &mut Frames,
    mut source: Source,
    token: Token,
) -> Result<(), Error> {
    let flow = source.0.endpoint().flow;
    // The far end of a connection dials its target on this sign of life.
    source.supply(Bytes::new());
    let mut offset = 0;
    loop {
        unless_reset(frames, source.room()).await?;
        match frames.next().await.ok_or(io::ErrorKind::UnexpectedEof)?? {
            Frame::Data { bytes, .. } => {
                offset += bytes.len() as u64;
                source.supply(bytes);
            }
            Frame::Lend { .. } => {
                let loan = Loan::take(frames, (flow, token), offset, Interest::READABLE);
                if let Some(loan) = loan.await? {
                    let error = read_loan(frames, loan, &mut source, &mut offset).await?;
                    give_back(frames, flow, offset, error).await?;
                }
            }
            Frame::End { length, .. } if length == offset => break,
            Frame::Fail { reason } => return Err(io::Error::other(reason).into()),
            _ => return Err(io::ErrorKind::InvalidData.into()),
        }
    }
    // What a dead writer sent can still be read, its end included.
    if let Some(reset) = frames.get_ref().socket().take_error()? {
        return Err(reset.into());
    }
    source.finish();
    unless_reset(frames, source.0.outcome()).await?;
    // The flow has arrived, whether or not the client has stayed to hear it.
    let _ = frames.send(Frame::Done { flow }).await;
    Ok(())
}

/// Supplies what a lent descriptor gives, up to its end or to the error that is returned.
async fn read_loan(
    frames: &mut Frames,
    loan: Loan,
    source: &mut Source,
    offset: &mut u64,
) -> Result<Option<io::Error>, Error> {
    let read_all = async {
        loop {
            source.room().await?;
            let bytes = match loan.read().await {
                Ok(bytes) if !bytes.is_empty() => bytes,
                other => return Ok(other.err()),
            };
            *offset += bytes.len() as u64;
            source.supply(bytes);
        }
    };
    tokio::select! {
        outcome = read_all => outcome,
        // A lender has nothing to say.
        _ = frames.next() => Err(io::ErrorKind::UnexpectedEof.into()),
    }
}

/// Waits for `work`, unless the writer's connection is reset first.
///
/// Convoy's writers have their connections reset when they die. That is seen at once, even behind
/// bytes that have not been read, and tells a dead writer from one that has ended its stream and
/// left in good order.
async fn unless_reset<T>(
    frames: &Frames,
    work: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Error> {
    let socket = frames.get_ref().socket();
    let take_error = || {
        socket
            .take_error()?
            .ok_or(io::Error::from(io::ErrorKind::WouldBlock))
    };
    tokio::select! {
        biased;
        result = work => Ok(result?),
        reset = socket.async_io(Interest::ERROR, take_error) => Err(reset?.into()),
    }
}
