//! Clients that attach to write or read a stream.

use std::{io, sync::Arc, time::Duration};

use bytes::Bytes;
use convoy_control::data::Frame;
use convoy_control::{Assignment, FlowId, Payload, Token};
use convoy_transport::security::{HANDSHAKE_TIMEOUT, within};
use futures_util::{SinkExt, StreamExt};
use tokio::time::timeout;

use crate::{
    host::Host,
    receive::{Drain, Frames, Piece},
    send::Spout,
    streams::Fate,
};

/// How long a stream waits for the client that made it.
const MAKER_WAIT: Duration = Duration::from_secs(30);
/// How long a stream waits for its reader, whom a person may have to start.
const READER_WAIT: Duration = Duration::from_secs(600);

/// Hands a client's connection to the end of the stream that it asks for.
pub(crate) async fn attach(
    host: &Host,
    flow: FlowId,
    token: Token,
    writing: bool,
    mut frames: Frames,
) -> io::Result<()> {
    let claimed = timeout(
        HANDSHAKE_TIMEOUT / 2,
        host.streams.claim(flow, token, writing),
    )
    .await;
    let reason = match claimed {
        Ok(Ok(dock)) => match dock.send(frames) {
            Ok(()) => return Ok(()),
            Err(refused) => {
                frames = refused;
                format!("stream {flow} is over")
            }
        },
        Ok(Err(reason)) => reason,
        Err(_) => format!("stream {flow} is over, or is not on this host"),
    };
    frames.send(Frame::Fail { reason }).await
}

pub(crate) fn await_writer(host: &Arc<Host>, flow: FlowId, token: Token, spout: Spout) {
    serve(host, flow, token, MAKER_WAIT, End::Writer(spout));
}

pub(crate) fn await_reader(host: &Arc<Host>, assignment: &Assignment, drain: Drain) {
    let wait = if assignment.payload == Payload::Reply {
        MAKER_WAIT
    } else {
        READER_WAIT
    };
    serve(
        host,
        assignment.flow,
        assignment.token,
        wait,
        End::Reader(drain),
    );
}

enum End {
    Writer(Spout),
    Reader(Drain),
}

async fn take_from_writer(
    frames: &mut Frames,
    flow: FlowId,
    spout: Spout,
    mut fate: Fate,
) -> io::Result<()> {
    // The far end of a connection dials its target on this sign of life. A failure shows at the next piece.
    let _ = spout.pour(Bytes::new()).await;
    let mut offset = 0;
    loop {
        let poured = match frames.next().await.ok_or(io::ErrorKind::UnexpectedEof)?? {
            Frame::Data { bytes, .. } => {
                offset += bytes.len() as u64;
                spout.pour(bytes).await
            }
            Frame::End { length, .. } if length == offset => break,
            Frame::Fail { reason } => return Err(io::Error::other(reason)),
            _ => return Err(io::ErrorKind::InvalidData.into()),
        };
        if poured.is_err() {
            return Err(io::Error::other(fate.failure().await));
        }
    }
    let _ = spout.finish().await;
    fate.wait().await.map_err(io::Error::other)?;
    // The flow has arrived, whether or not the client stays to hear it.
    let _ = frames.send(Frame::Done { flow }).await;
    Ok(())
}

async fn give_to_reader(frames: &mut Frames, flow: FlowId, mut drain: Drain) -> io::Result<()> {
    let mut offset = 0;
    loop {
        let piece = tokio::select! {
            piece = drain.next() => piece,
            _ = frames.next() => return Err(io::ErrorKind::UnexpectedEof.into()),
        };
        match piece {
            Some(Piece::Data(bytes)) => {
                let count = bytes.len();
                frames
                    .send(Frame::Data {
                        flow,
                        offset,
                        bytes,
                    })
                    .await?;
                offset += count as u64;
                drain.consumed(count);
            }
            Some(Piece::End) => break,
            Some(Piece::Attempt { .. }) => {}
            None => return Err(io::Error::other("the stream was stopped")),
        }
    }
    frames
        .send(Frame::End {
            flow,
            length: offset,
        })
        .await?;
    // Socket buffers can hold megabytes, so only the reader can say when it has had the last byte.
    match frames.next().await.transpose()? {
        Some(Frame::Done { .. }) => drain.complete(offset),
        _ => return Err(io::ErrorKind::UnexpectedEof.into()),
    }
    Ok(())
}

/// Waits for the client at one end of a stream, and serves it. If either fails, the other is told why.
fn serve(host: &Arc<Host>, flow: FlowId, token: Token, wait: Duration, end: End) {
    let writing = matches!(end, End::Writer(_));
    let (host, mut fate) = (host.clone(), host.streams.fate(flow));
    let client = host.streams.dock(flow, token, writing);
    let role = if writing { "writer" } else { "reader" };
    tokio::spawn(async move {
        let mut frames = tokio::select! {
            _ = fate.wait() => return,
            client = timeout(wait, client) => match client {
                Ok(Ok(frames)) => frames,
                _ => return host.fail(flow, format!("no {role} came within {wait:?}")),
            },
        };
        let own_fate = fate.clone();
        let work = async {
            frames.send(Frame::Welcome).await?;
            match end {
                End::Writer(spout) => take_from_writer(&mut frames, flow, spout, own_fate).await,
                End::Reader(drain) => give_to_reader(&mut frames, flow, drain).await,
            }
        };
        let reason = tokio::select! {
            biased;
            reason = fate.failure() => reason,
            outcome = work => {
                let Err(error) = outcome else { return };
                let reason = format!("its {role} went away before the end ({error})");
                host.fail(flow, reason.clone());
                reason
            }
        };
        // Closing with the client's bytes unread would reset the connection, and could lose the reason.
        let farewell = async {
            frames.send(Frame::Fail { reason }).await?;
            while frames.next().await.transpose()?.is_some() {}
            Ok(())
        };
        let _ = within(HANDSHAKE_TIMEOUT, farewell).await;
    });
}
