//! Tuples and receipts on a link. Each message is a kind, a lane, a slot and a count, then any tuples' bytes.

use std::{io, time::Duration};

use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader, copy_buf, sink};

use super::{Shared, exchange::Message};
use crate::{
    link::Link,
    orders::{Order, Orders},
};

const BUFFER: usize = 64 << 10;
/// The pause between writes, in which messages gather.
const GATHER: Duration = Duration::from_millis(8);

static PADDING: [u8; BUFFER] = [0; BUFFER];

const TUPLES: u8 = 0;
const FEEDBACK: u8 = 1;
const RECEIPT: u8 = 2;

/// Carries messages both ways between the exchange and one peer, until both sides have been told to stop.
pub(super) async fn carry(
    shared: &Shared,
    peer: usize,
    link: Link,
    tuple_bytes: usize,
    orders: &Orders,
) -> io::Result<()> {
    let payload = |count: u64| count.saturating_mul(tuple_bytes as u64);
    let send = async {
        let mut writer = link.writer;
        let mut bytes = Vec::new();
        loop {
            tokio::select! {
                () = shared.mail[peer].notified() => {}
                () = orders.reach(Order::Stop) => return writer.shutdown().await,
            }
            let messages = shared.exchange.lock().collect(peer);
            for message in messages {
                let (kind, lane, slot, count) = match message {
                    Message::Tuples {
                        lane,
                        slot,
                        count,
                        feedback,
                    } => (if feedback { FEEDBACK } else { TUPLES }, lane, slot, count),
                    Message::Receipt { lane, count } => (RECEIPT, lane, 0, count),
                };
                bytes.push(kind);
                bytes.extend((lane as u32).to_be_bytes());
                bytes.extend((slot as u16).to_be_bytes());
                bytes.extend(count.to_be_bytes());
                let mut left = if kind == RECEIPT { 0 } else { payload(count) };
                while left > 0 {
                    let part = left.min(BUFFER as u64);
                    bytes.extend_from_slice(&PADDING[..part as usize]);
                    left -= part;
                    if bytes.len() >= BUFFER {
                        writer.write_all(&bytes).await?;
                        bytes.clear();
                    }
                }
            }
            writer.write_all(&bytes).await?;
            bytes.clear();
            writer.flush().await?;
            tokio::time::sleep(GATHER).await;
        }
    };
    let receive = async {
        let (mut reader, mut kind) = (BufReader::with_capacity(BUFFER, link.reader), [0]);
        while reader.read(&mut kind).await? > 0 {
            let (lane, slot) = (
                reader.read_u32().await? as usize,
                reader.read_u16().await?.into(),
            );
            let count = reader.read_u64().await?;
            let message = match kind[0] {
                RECEIPT => Message::Receipt { lane, count },
                kind => {
                    let size = payload(count);
                    if copy_buf(&mut (&mut reader).take(size), &mut sink()).await? < size {
                        return Err(io::ErrorKind::UnexpectedEof.into());
                    }
                    Message::Tuples {
                        lane,
                        slot,
                        count,
                        feedback: kind == FEEDBACK,
                    }
                }
            };
            shared
                .update(|exchange| exchange.deliver(peer, message))
                .ok_or(io::ErrorKind::InvalidData)?;
        }
        Ok(())
    };
    tokio::try_join!(send, receive).map(drop)
}
