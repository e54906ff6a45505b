//! Tuples and receipts on a link. Each message is a kind, a lane, a slot and a count, then any
//! tuples' bytes.

use std::{io, time::Duration};

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, copy_buf, sink};

use super::{exchange::Message, shared::Shared};
use crate::{
    link::Link,
    orders::{Order, Orders},
};

const BUFFER: usize = 64 << 10;
/// The pause between writes, in which messages gather.
const GATHER: Duration = Duration::from_millis(8);

/// Tuples carry no data, so this stands for their bytes.
static PADDING: [u8; BUFFER] = [0; BUFFER];

const TUPLES: u8 = 0;
const FEEDBACK: u8 = 1;
const RECEIPT: u8 = 2;

/// Carries messages both ways between the exchange and one peer, until both sides have been told to
/// stop.
pub(super) async fn carry(
    shared: &Shared,
    peer: usize,
    link: Link,
    tuple_bytes: usize,
    orders: &Orders,
) -> io::Result<()> {
    tokio::try_join!(
        send(shared, peer, link.writer, tuple_bytes, orders),
        receive(shared, peer, link.reader, tuple_bytes),
    )?;
    Ok(())
}

async fn send(
    shared: &Shared,
    peer: usize,
    mut writer: impl AsyncWrite + Unpin,
    tuple_bytes: usize,
    orders: &Orders,
) -> io::Result<()> {
    let mut buffer = Vec::new();
    loop {
        let messages = tokio::select! {
            messages = shared.next_messages(peer) => messages,
            () = orders.reach(Order::Stop) => return writer.shutdown().await,
        };
        for message in messages {
            put_header(message, &mut buffer);
            let mut left = payload_bytes(message, tuple_bytes);
            while left > 0 {
                let part = left.min(BUFFER as u64);
                buffer.extend_from_slice(&PADDING[..part as usize]);
                left -= part;
                if buffer.len() >= BUFFER {
                    writer.write_all(&buffer).await?;
                    buffer.clear();
                }
            }
        }
        writer.write_all(&buffer).await?;
        buffer.clear();
        writer.flush().await?;
        tokio::time::sleep(GATHER).await;
    }
}

async fn receive(
    shared: &Shared,
    peer: usize,
    reader: impl AsyncRead + Unpin,
    tuple_bytes: usize,
) -> io::Result<()> {
    let mut reader = BufReader::with_capacity(BUFFER, reader);
    while let Some(message) = read_header(&mut reader).await? {
        let size = payload_bytes(message, tuple_bytes);
        let skipped = copy_buf(&mut (&mut reader).take(size), &mut sink()).await?;
        if skipped < size {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let delivered = shared.update(|exchange| exchange.deliver(peer, message));
        delivered.map_err(|_| io::ErrorKind::InvalidData)?;
    }
    Ok(())
}

fn payload_bytes(message: Message, tuple_bytes: usize) -> u64 {
    match message {
        Message::Tuples { count, .. } => count.saturating_mul(tuple_bytes as u64),
        Message::Receipt { .. } => 0,
    }
}

fn put_header(message: Message, buffer: &mut Vec<u8>) {
    let mut put = |kind: u8, lane: usize, slot: usize, count: u64| {
        buffer.push(kind);
        buffer.extend((lane as u32).to_be_bytes());
        buffer.extend((slot as u16).to_be_bytes());
        buffer.extend(count.to_be_bytes());
    };
    match message {
        Message::Tuples {
            lane,
            slot,
            count,
            feedback,
        } => {
            let kind = if feedback { FEEDBACK } else { TUPLES };
            put(kind, lane, slot, count);
        }
        Message::Receipt { lane, count } => put(RECEIPT, lane, 0, count),
    }
}

/// The next message, or none at the link's end.
async fn read_header(reader: &mut (impl AsyncRead + Unpin)) -> io::Result<Option<Message>> {
    let mut kind = [0];
    if reader.read(&mut kind).await? == 0 {
        return Ok(None);
    }
    let lane = reader.read_u32().await? as usize;
    let slot = reader.read_u16().await?.into();
    let count = reader.read_u64().await?;
    let message = match kind {
        [RECEIPT] => Message::Receipt { lane, count },
        [kind] => Message::Tuples {
            lane,
            slot,
            count,
            feedback: kind == FEEDBACK,
        },
    };
    Ok(Some(message))
}
