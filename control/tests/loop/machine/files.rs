//! Sources and sinks of files. An attempt is the offset that it starts from, and then the bytes.
//! With a survey, the receiver answers between the two.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    rc::Rc,
    time::Duration,
};

use bytes::{Buf, Bytes};
use convoy_control::{
    Failure, FailureCode, FlowId, Outcome,
    copy::{Notes, Role, Totals},
    daemon::DaemonState,
    data::Piece,
};
use convoy_scheduler as units;
use futures_channel::oneshot;
use futures_util::future::Either;

use super::End;
use crate::{
    sim::race,
    truth::{content, length_of},
};

/// A coflow's token, and a flow of it.
pub(super) type Transfer = ([u8; 16], FlowId);
/// How much of each transfer is on its receiver's disk. It outlasts the daemon.
pub(crate) type Staging = BTreeMap<Transfer, u64>;

const OFFSET_BYTES: usize = size_of::<u64>();

/// How much a relay has of a file.
#[derive(Default)]
pub(super) struct Feed {
    length: Cell<u64>,
    /// The file came whole before this daemon started, so no more will pass through.
    is_missed: Cell<bool>,
    /// Dropped when either changes.
    readers: RefCell<Vec<oneshot::Sender<()>>>,
}

impl Feed {
    fn set(&self, length: u64) {
        self.length.set(length);
        self.readers.borrow_mut().clear();
    }

    fn miss(&self) {
        self.is_missed.set(true);
        self.readers.borrow_mut().clear();
    }

    async fn beyond(&self, offset: u64) -> Result<u64, Failure> {
        while self.length.get() <= offset {
            if self.is_missed.get() {
                return Err(kept_nothing());
            }
            let (reader, changed) = oneshot::channel();
            self.readers.borrow_mut().push(reader);
            let _ = changed.await;
        }
        Ok(self.length.get())
    }
}

fn kept_nothing() -> Failure {
    Failure::new(FailureCode::Files, "it has kept nothing")
}

pub(super) async fn read(source: End, path: Box<[u8]>, held: Bytes, role: Role) {
    // It may be that the flow has ended, or has started again with another source.
    if let Err(failure) = try_read(&source, length_of(&path), held, role).await {
        source.fail(failure);
    }
}

async fn try_read(source: &End, length: u64, mut held: Bytes, role: Role) -> Outcome {
    let start = held.try_get_u64().unwrap_or(0).min(length);
    source.hesitate().await;
    source.supply(Bytes::copy_from_slice(&start.to_be_bytes()));
    if role.options.needs_survey() {
        let answer = source.ask(DaemonState::next_answer).await?;
        assert_eq!(
            answer[..],
            start.to_be_bytes(),
            "the answer is another attempt's"
        );
    }
    source.update(|state, source, now| {
        state.listed_files(source, units::Bytes(length), units::Bytes(start), now);
    });
    let Some(feed) = role.feed else {
        return source
            .supply_all(content(length).slice(start as usize..))
            .await;
    };
    let feed = source.machine.feeds.borrow().get(&feed).cloned();
    let feed = feed.ok_or_else(kept_nothing)?;
    relay(source, &feed, start, length).await
}

async fn relay(source: &End, feed: &Feed, mut offset: u64, length: u64) -> Outcome {
    while offset < length {
        let room = source.ask(DaemonState::room).await?;
        let available = match race(feed.beyond(offset), source.outcome()).await {
            Either::Left(available) => available?,
            Either::Right(outcome) => return outcome,
        };
        let sim = source.sim();
        if sim.chance(source.machine.env.hesitation.get() / 20.0) {
            let Some(code) =
                sim.choose(&[Some(FailureCode::Files), Some(FailureCode::NotHeld), None])
            else {
                source.update(|state, source, now| state.retry_source(source, now));
                return Ok(());
            };
            return Err(Failure::new(code, "the relay cannot read its copy"));
        }
        let end = available.min(offset + room as u64);
        source.supply(content(length).slice(offset as usize..end as usize));
        offset = end;
    }
    source.update(|state, source, _| state.finish(source));
    Ok(())
}

/// How far the current attempt has got.
enum Attempt {
    /// There is none, or it has been given up.
    Over,
    Starting(Vec<u8>),
    At(u64),
}

pub(super) async fn write(sink: End, transfer: Transfer, path: Box<[u8]>, role: Role) {
    let feed: Option<Rc<Feed>> = sink
        .machine
        .feeds
        .borrow()
        .get(&sink.endpoint.flow)
        .cloned();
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
                if let Some(rate) = sink.machine.disk_rate.get() {
                    sink.sim()
                        .sleep(Duration::from_secs_f64(bytes.len() as f64 / rate))
                        .await;
                }
                sink.update(|state, sink, _| state.consumed(sink, bytes.len()));
                let was_starting = matches!(attempt, Attempt::Starting(_));
                let Some(offset) = attempt.advance(bytes, length) else {
                    continue;
                };
                env.staging.borrow_mut().insert(transfer, offset);
                if let Some(feed) = &feed {
                    feed.set(offset);
                }
                if was_starting && role.options.needs_survey() {
                    let answer = Bytes::copy_from_slice(&offset.to_be_bytes());
                    sink.update(|state, sink, _| state.answer(sink, answer));
                }
            }
            (Piece::End, Attempt::At(offset)) if *offset == length => {
                let mut truth = env.truth.borrow_mut();
                let copies = truth.files.entry((sink.machine.index, length));
                copies.or_default().insert(transfer.0);
                drop(truth);
                let totals = Totals {
                    deleted: role.options.delete.into(),
                    ..Totals::default()
                };
                let notes = Notes::new(totals, []);
                sink.update(|state, sink, _| {
                    state.complete_files(sink, units::Bytes(length), notes)
                });
            }
            (Piece::End, _) => panic!("a file ended early"),
        }
    }
    if let Some(feed) = feed.filter(|feed| feed.length.get() < length)
        && sink.outcome().await.is_ok()
    {
        feed.miss();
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
