//! Tuples and receipts on a link. Each message is a kind, a lane, a slot and a count, then any
//! tuples.
//!
//! A tuple is a length and a Protocol Buffers message, with zeros after it up to the job's
//! `tuple_bytes`. So a worker of an earlier release, which sends only zeros and skips what it gets,
//! can be at the other end.

use std::{io, sync::Arc, time::Duration};

use prost::Message as _;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};

use super::{
    exchange::Message,
    shared::Shared,
    tuple::{Tuple, Tuples},
};
use crate::{
    link::Link,
    orders::{Order, Orders},
};

const BUFFER: usize = 64 << 10;
/// The pause between writes, in which messages gather.
const GATHER: Duration = Duration::from_millis(8);
/// More than any tuple that a worker sends, and the most bytes that such a length takes.
const MAX_TUPLE_BYTES: usize = 16 << 20;
const MAX_LENGTH_BYTES: usize = 4;

const TUPLES: u8 = 0;
const FEEDBACK: u8 = 1;
const RECEIPT: u8 = 2;

/// Carries messages both ways between the exchange and one peer, until both sides have been told to
/// stop. Each tuple takes at least `least_bytes`.
pub(super) async fn carry(
    shared: &Shared,
    peer: usize,
    link: Link,
    least_bytes: usize,
    orders: &Orders,
) -> io::Result<()> {
    tokio::try_join!(
        send(shared, peer, link.writer, least_bytes, orders),
        receive(shared, peer, link.reader, least_bytes),
    )?;
    Ok(())
}

async fn send(
    shared: &Shared,
    peer: usize,
    mut writer: impl AsyncWrite + Unpin,
    least_bytes: usize,
    orders: &Orders,
) -> io::Result<()> {
    let mut buffer = Vec::new();
    loop {
        let messages = tokio::select! {
            messages = shared.next_messages(peer) => messages,
            () = orders.reach(Order::Stop) => return writer.shutdown().await,
        };
        write_messages(&mut writer, &messages, least_bytes, &mut buffer).await?;
        tokio::time::sleep(GATHER).await;
    }
}

async fn write_messages(
    writer: &mut (impl AsyncWrite + Unpin),
    messages: &[Message],
    least_bytes: usize,
    buffer: &mut Vec<u8>,
) -> io::Result<()> {
    for message in messages {
        put_header(message, buffer);
        let Message::Tuples { tuples, .. } = message else {
            continue;
        };
        for tuple in tuples.iter() {
            let least_end = buffer.len() + least_bytes;
            tuple.encode_length_delimited(buffer)?;
            buffer.resize(buffer.len().max(least_end), 0);
            if buffer.len() >= BUFFER {
                writer.write_all(buffer).await?;
                buffer.clear();
            }
        }
    }
    writer.write_all(buffer).await?;
    buffer.clear();
    writer.flush().await
}

fn put_header(message: &Message, buffer: &mut Vec<u8>) {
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
            tuples,
            feedback,
        } => {
            let kind = if *feedback { FEEDBACK } else { TUPLES };
            put(kind, *lane, *slot, tuples.len());
        }
        Message::Receipt { lane, count } => put(RECEIPT, *lane, 0, *count),
    }
}

async fn receive(
    shared: &Shared,
    peer: usize,
    reader: impl AsyncRead + Unpin,
    least_bytes: usize,
) -> io::Result<()> {
    let mut reader = BufReader::with_capacity(BUFFER, reader);
    while let Some(message) = read_message(&mut reader, least_bytes).await? {
        let delivered = shared.update(|exchange| exchange.deliver(peer, message));
        delivered.map_err(|_| io::ErrorKind::InvalidData)?;
    }
    Ok(())
}

/// The next message, or none at the link's end.
async fn read_message(
    reader: &mut (impl AsyncRead + Unpin),
    least_bytes: usize,
) -> io::Result<Option<Message>> {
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
            tuples: read_tuples(reader, count, least_bytes).await?,
            feedback: kind == FEEDBACK,
        },
    };
    Ok(Some(message))
}

/// Every tuple is decoded, but one that repeats the last is kept only as a repeat.
async fn read_tuples(
    reader: &mut (impl AsyncRead + Unpin),
    count: u64,
    least_bytes: usize,
) -> io::Result<Tuples> {
    let mut tuples = Tuples::default();
    let mut bytes = Vec::new();
    let mut last_bytes = Vec::new();
    let mut last = Arc::default();
    for _ in 0..count {
        read_tuple_bytes(reader, least_bytes, &mut bytes).await?;
        let tuple = Tuple::decode_length_delimited(bytes.as_slice())?;
        if bytes != last_bytes {
            last = Arc::new(tuple);
            std::mem::swap(&mut bytes, &mut last_bytes);
        }
        tuples.push(last.clone(), 1);
    }
    Ok(tuples)
}

/// Replaces `bytes` with those of the next tuple, its length and padding included.
async fn read_tuple_bytes(
    reader: &mut (impl AsyncRead + Unpin),
    least_bytes: usize,
    bytes: &mut Vec<u8>,
) -> io::Result<()> {
    bytes.clear();
    // Only the last byte of a length is below 128.
    while !bytes.last().is_some_and(u8::is_ascii) && bytes.len() < MAX_LENGTH_BYTES {
        bytes.push(reader.read_u8().await?);
    }
    let start = bytes.len();
    let length = prost::decode_length_delimiter(bytes.as_slice())?;
    if length > MAX_TUPLE_BYTES {
        return Err(io::ErrorKind::InvalidData.into());
    }
    bytes.resize((start + length).max(least_bytes), 0);
    reader.read_exact(&mut bytes[start..]).await?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::{super::synthetic::tuple_of, *};

    const HEADER_BYTES: usize = 15;

    async fn encoded(tuple: &Tuple, copies: u64, least_bytes: usize) -> Vec<u8> {
        let mut tuples = Tuples::default();
        tuples.push(Arc::new(tuple.clone()), copies);
        let message = Message::Tuples {
            lane: 0,
            slot: 0,
            tuples,
            feedback: false,
        };
        let mut link = Vec::new();
        write_messages(&mut link, &[message], least_bytes, &mut Vec::new())
            .await
            .unwrap();
        link
    }

    async fn decoded(mut link: &[u8], least_bytes: usize) -> io::Result<Vec<Tuple>> {
        let Some(Message::Tuples { tuples, .. }) = read_message(&mut link, least_bytes).await?
        else {
            panic!("no tuples");
        };
        assert!(link.is_empty());
        Ok(tuples.iter().map(|tuple| (**tuple).clone()).collect())
    }

    #[tokio::test]
    async fn a_built_in_tuple_takes_exactly_its_declared_size_and_arrives_whole() {
        for size in (1..300).chain([1000, 16_385, 16_386, 1_000_000]) {
            let tuple = tuple_of(size);
            let link = encoded(&tuple, 3, size).await;
            assert_eq!(link.len(), HEADER_BYTES + 3 * size);
            assert_eq!(decoded(&link, size).await.unwrap(), vec![tuple; 3]);
        }
        assert_eq!(tuple_of(1000).fields.len(), 99);
    }

    #[tokio::test]
    async fn the_zeros_of_an_earlier_release_are_empty_tuples_and_damage_is_an_error() {
        let mut link = encoded(&tuple_of(100), 2, 100).await;
        assert!(decoded(&link[..link.len() - 1], 100).await.is_err());
        link[HEADER_BYTES..].fill(0);
        assert_eq!(
            decoded(&link, 100).await.unwrap(),
            vec![Tuple::default(); 2]
        );
        link[HEADER_BYTES..].fill(0xff);
        assert!(decoded(&link, 100).await.is_err());
    }
}
