//! Supplies a flow of files from the source's tree, or from what this host has received of it.

use std::sync::Arc;

use bytes::Bytes;
use convoy_control::copy::Options;
use convoy_files::{Stop, TreeReader};
use tokio::{sync::watch, task::spawn_blocking};

use super::{Arrivals, Error, Feed, Files, Hold, as_path, blocking};
use crate::{
    buffers::{BUFFER, Buffer},
    endpoint::Source,
};

/// Where an attempt's files come from.
pub(crate) enum Origin {
    Tree(Box<[u8]>, Arc<Options>),
    /// Nothing if this host has not kept what it would need.
    Relay(Option<Feed>),
}

struct Reading {
    source: Source,
    /// Changes whenever more has arrived to be passed on.
    arrivals: Option<watch::Receiver<Arrivals>>,
    hold: Hold,
}

impl Files {
    /// Supplies the files, less what the receiver says that it has `held`.
    pub(crate) async fn read(self, source: Source, origin: Origin, held: Bytes) {
        let flow = source.0.clone();
        match self.try_read(source, origin, held).await {
            Ok(()) => {}
            // A relay's own copy has started again, from a source that has changed.
            Err(Error::Files(convoy_files::Error::Ended(_))) => Source(flow).retry(),
            Err(error) => self.fail(&flow, &error),
        }
    }

    async fn try_read(&self, source: Source, origin: Origin, held: Bytes) -> Result<(), Error> {
        let (reader, arrivals) = match origin {
            Origin::Tree(path, options) => {
                let root = self.root().await?;
                let open = move || TreeReader::open_with(&root, as_path(&path), &held, options);
                (spawn_blocking(open).await??, None)
            }
            Origin::Relay(feed) => {
                let feed = feed.ok_or(Error::NoFeed)?;
                let reader = TreeReader::relaying(&feed.relay, &held);
                (reader, Some(feed.arrivals.subscribe()))
            }
        };
        let reading = Reading {
            source,
            arrivals,
            hold: Hold::new(self),
        };
        reading.run(reader).await
    }
}

impl Reading {
    /// Returns early once the flow has ended, or has started again with another source.
    async fn run(mut self, mut reader: TreeReader) -> Result<(), Error> {
        let mut told = None;
        loop {
            let room = self.hold.wait(self.source.room(), &mut reader).await;
            let Ok(budget) = room else {
                return Ok(());
            };
            if let Some(arrivals) = &mut self.arrivals {
                arrivals.mark_unchanged();
            }
            let may_hold = self.hold.acquire();
            let read = move |reader: &mut TreeReader| {
                let read = read_pieces(reader, budget)?;
                if !may_hold {
                    reader.close();
                }
                Ok(read)
            };
            let (returned, (pieces, stop)) = blocking(reader, read).await?;
            reader = returned;
            if let Some(size) = reader.size().filter(|&size| told != Some(size)) {
                self.source.listed_files(size.total, size.skipped);
                told = Some(size);
            }
            for piece in pieces {
                self.source.supply(piece);
            }
            if stop == Stop::Starved && self.has_missed_the_rest() {
                return Err(Error::NoFeed);
            }
            if self.go_on(stop, &mut reader).await.is_none() {
                return Ok(());
            }
        }
    }

    fn has_missed_the_rest(&self) -> bool {
        let arrivals = self.arrivals.as_ref();
        arrivals.is_some_and(|arrivals| *arrivals.borrow() == Arrivals::Missed)
    }

    /// Waits for whatever stopped the reader. Gives nothing if there is no more to read.
    async fn go_on(&mut self, stop: Stop, reader: &mut TreeReader) -> Option<()> {
        match stop {
            Stop::Budget => Some(()),
            Stop::Starved => {
                let arrivals = self.arrivals.as_mut()?;
                let more = async {
                    tokio::select! {
                        changed = arrivals.changed() => changed.ok(),
                        _ = self.source.0.outcome() => None,
                    }
                };
                self.hold.wait(more, reader).await
            }
            Stop::Asked => {
                let answer = self.hold.wait(self.source.answer(), reader).await;
                reader.answer(&answer.ok()?);
                Some(())
            }
            Stop::End => {
                self.source.finish();
                None
            }
        }
    }
}

/// Reads about `budget` bytes.
fn read_pieces(
    reader: &mut TreeReader,
    budget: usize,
) -> Result<(Vec<Bytes>, Stop), convoy_files::Error> {
    if budget < BUFFER {
        let mut piece = Vec::with_capacity(budget);
        let stop = reader.read_into(budget, &mut piece)?;
        piece.shrink_to_fit();
        return Ok((vec![piece.into()], stop));
    }
    let mut pieces = Vec::new();
    loop {
        let mut buffer = Buffer::take();
        buffer.0.clear();
        let stop = reader.read_into(BUFFER, &mut buffer.0)?;
        let length = buffer.0.len();
        pieces.push(buffer.into_bytes(length));
        if stop != Stop::Budget || pieces.len() >= budget / BUFFER {
            return Ok((pieces, stop));
        }
    }
}
