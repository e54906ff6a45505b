//! Sources and sinks of files. An attempt is the offset that it starts from, and then the bytes.

use std::collections::BTreeMap;

use bytes::{Buf, Bytes};
use convoy_control::{FlowId, data::Piece};
use convoy_scheduler as units;

use super::End;
use crate::truth::{content, length_of};

/// A coflow's token, and a flow of it.
pub(super) type Transfer = ([u8; 16], FlowId);
/// How much of each transfer is on its receiver's disk. It outlasts the daemon.
pub(crate) type Staging = BTreeMap<Transfer, u64>;

const OFFSET_BYTES: usize = size_of::<u64>();

pub(super) async fn read(source: End, path: Box<[u8]>, mut held: Bytes) {
    let length = length_of(&path);
    let start = held.try_get_u64().unwrap_or(0).min(length);
    source.hesitate().await;
    source.update(|state, source, now| {
        state.listed_files(source, units::Bytes(length), units::Bytes(start), now);
        state.supply(source, Bytes::copy_from_slice(&start.to_be_bytes()));
    });
    // The flow may end, or start again with another source.
    let _ = source
        .supply_all(content(length).slice(start as usize..))
        .await;
}

/// How far the current attempt has got.
enum Attempt {
    /// There is none, or it has been given up.
    Over,
    Starting(Vec<u8>),
    At(u64),
}

pub(super) async fn write(sink: End, transfer: Transfer, path: Box<[u8]>) {
    let env = &sink.machine.env;
    let length = length_of(&path);
    let staged = || env.staging.borrow().get(&transfer).copied().unwrap_or(0);
    let mut attempt = Attempt::Over;
    while let Ok(piece) = sink.next_piece().await {
        sink.hesitate().await;
        match (piece, &mut attempt) {
            (Piece::Attempt { asks }, _) => {
                attempt = Attempt::Starting(Vec::new());
                if asks {
                    let held = Bytes::copy_from_slice(&staged().to_be_bytes());
                    sink.update(|state, sink, _| state.resume_files(sink, held));
                }
            }
            (_, Attempt::Over) => {}
            // What was staged turns out to be damaged.
            (_, Attempt::At(_)) if sink.sim().chance(env.hesitation.get() / 50.0) => {
                env.staging.borrow_mut().remove(&transfer);
                attempt = Attempt::Over;
                sink.update(|state, sink, _| state.retry_files(sink));
            }
            (Piece::Data(bytes), _) => {
                sink.update(|state, sink, _| state.consumed(sink, bytes.len()));
                if let Some(offset) = attempt.advance(bytes, length) {
                    env.staging.borrow_mut().insert(transfer, offset);
                }
            }
            (Piece::End, Attempt::At(offset)) if *offset == length => {
                let mut truth = env.truth.borrow_mut();
                let copies = truth.files.entry((sink.machine.index, length));
                copies.or_default().insert(transfer.0);
                drop(truth);
                sink.update(|state, sink, _| state.complete(sink, units::Bytes(length)));
            }
            (Piece::End, _) => panic!("a file ended early"),
        }
    }
}

impl Attempt {
    /// Checks the next bytes, and returns how much of the file is then there.
    fn advance(&mut self, mut bytes: Bytes, length: u64) -> Option<u64> {
        if let Self::Starting(header) = self {
            header.extend(bytes.split_to(bytes.len().min(OFFSET_BYTES - header.len())));
            *self = Self::At(u64::from_be_bytes(header[..].try_into().ok()?));
        }
        let Self::At(offset) = self else {
            return None;
        };
        assert!(
            content(length)[*offset as usize..].starts_with(&bytes),
            "a file has the wrong bytes"
        );
        *offset += bytes.len() as u64;
        Some(*offset)
    }
}
