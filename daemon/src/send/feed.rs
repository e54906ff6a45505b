//! The pipe from whatever produces a flow's bytes to the link that sends them.

use std::{
    collections::VecDeque,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use bytes::{Buf, Bytes};
use convoy_scheduler::Rate;
use tokio::sync::mpsc;

use super::link::Mailbox;

/// A stream is read this far ahead at least, which is enough to tell a backlog from a short burst.
const STREAM_READ_AHEAD: usize = 128 * 1024;
/// Files are read ahead by their rate, so that thousands of paused flows hold little.
const APPETITE: std::ops::RangeInclusive<usize> = 4096..=1 << 20;
const APPETITE_SECONDS: f64 = 0.02;

/// The flow is over, or has started again with another producer.
#[derive(Debug)]
pub(crate) struct Gone;

/// The producer's end.
pub(crate) struct Spout {
    /// `None` marks the end.
    pieces: mpsc::Sender<Option<Bytes>>,
    link: Arc<Mailbox>,
    appetite: Arc<AtomicUsize>,
}

impl Spout {
    /// How much is worth producing at once.
    pub(crate) fn appetite(&self) -> usize {
        self.appetite.load(Relaxed)
    }

    /// Waits for room. The first piece, even if empty, tells the reader that the stream is live.
    pub(crate) async fn pour(&self, bytes: Bytes) -> Result<(), Gone> {
        self.send(Some(bytes)).await
    }

    pub(crate) async fn finish(self) -> Result<(), Gone> {
        self.send(None).await
    }

    async fn send(&self, piece: Option<Bytes>) -> Result<(), Gone> {
        self.pieces.send(piece).await.map_err(|_| Gone)?;
        self.link.wake();
        Ok(())
    }
}

/// The link's end.
pub(super) struct Feed {
    pieces: mpsc::Receiver<Option<Bytes>>,
    appetite: Arc<AtomicUsize>,
    unsent: VecDeque<Bytes>,
    unsent_len: usize,
    /// A stream cannot be produced again, so what was sent is kept until the receiver confirms it.
    unconfirmed: Option<VecDeque<Bytes>>,
    live: bool,
    ended: bool,
}

impl Feed {
    pub(super) fn new(link: Arc<Mailbox>, stream: bool) -> (Spout, Box<Self>) {
        let (sender, pieces) = mpsc::channel(1);
        let appetite = Arc::new(AtomicUsize::new(*APPETITE.start()));
        let feed = Self {
            pieces,
            appetite: appetite.clone(),
            unsent: VecDeque::new(),
            unsent_len: 0,
            unconfirmed: stream.then(VecDeque::new),
            live: false,
            ended: false,
        };
        (
            Spout {
                pieces: sender,
                link,
                appetite,
            },
            Box::new(feed),
        )
    }

    /// Takes in what the producer has, and returns how much is ready to send.
    pub(super) fn top_up(&mut self, rate: Rate) -> u64 {
        let appetite =
            ((rate.0 * APPETITE_SECONDS) as usize).clamp(*APPETITE.start(), *APPETITE.end());
        self.appetite.store(appetite, Relaxed);
        let enough = if self.unconfirmed.is_some() {
            appetite.max(STREAM_READ_AHEAD)
        } else {
            appetite
        };
        while self.unsent_len < enough
            && let Ok(piece) = self.pieces.try_recv()
        {
            self.live = true;
            self.ended |= piece.is_none();
            if let Some(bytes) = piece.filter(|bytes| !bytes.is_empty()) {
                self.unsent_len += bytes.len();
                self.unsent.push_back(bytes);
            }
        }
        self.unsent_len as u64
    }

    pub(super) fn is_live(&self) -> bool {
        self.live
    }

    pub(super) fn is_exhausted(&self) -> bool {
        self.ended && self.unsent.is_empty()
    }

    /// The next bytes to send: at most `most`, and none if none are ready.
    pub(super) fn take(&mut self, most: usize) -> Bytes {
        let bytes = split_front(&mut self.unsent, most);
        self.unsent_len -= bytes.len();
        if let Some(unconfirmed) = &mut self.unconfirmed {
            unconfirmed.push_back(bytes.clone());
        }
        bytes
    }

    /// Drops so many more bytes that the receiver has.
    pub(super) fn confirm(&mut self, mut count: u64) {
        let Some(unconfirmed) = &mut self.unconfirmed else {
            return;
        };
        while count > 0 && !unconfirmed.is_empty() {
            count -= split_front(unconfirmed, count as usize).remaining() as u64;
        }
    }

    /// Puts back all that the receiver has not confirmed.
    pub(super) fn rewind(&mut self) {
        for bytes in self
            .unconfirmed
            .iter_mut()
            .flat_map(|unconfirmed| unconfirmed.drain(..).rev())
        {
            self.unsent_len += bytes.len();
            self.unsent.push_front(bytes);
        }
    }
}

fn split_front(pieces: &mut VecDeque<Bytes>, most: usize) -> Bytes {
    match pieces.front_mut() {
        Some(front) if front.len() > most => front.split_to(most),
        _ => pieces.pop_front().unwrap_or_default(),
    }
}
