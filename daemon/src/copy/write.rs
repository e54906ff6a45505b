//! Writes a flow of files, through as many attempts as it takes.

use std::sync::Arc;

use bytes::Bytes;
use convoy_control::data::Piece;
use convoy_files::{Root, Terms, TreeWriter};
use tokio::{sync::watch, task::spawn_blocking};

use super::{Arrivals, Error, Files, Hold, RETRIES, as_path, blocking};
use crate::endpoint::Sink;

/// Where a flow's files go.
pub(crate) struct Target {
    pub(crate) path: Box<[u8]>,
    pub(crate) into_directory: bool,
    /// The name under which they are staged.
    pub(crate) transfer: String,
    pub(crate) terms: Terms,
    /// Tells those who pass the files on that there is more.
    pub(crate) arrivals: Option<watch::Sender<Arrivals>>,
}

struct Writing {
    sink: Sink,
    root: Root,
    target: Arc<Target>,
    /// That of the current attempt, unless that has been given up.
    writer: Option<TreeWriter>,
    has_finished: bool,
    hold: Hold,
}

impl Files {
    pub(crate) async fn write(self, sink: Sink, target: Target) {
        let flow = sink.0.clone();
        let mut writing = match self.root().await {
            Ok(root) => Writing {
                sink,
                root,
                target: Arc::new(target),
                writer: None,
                has_finished: false,
                hold: Hold::new(&self),
            },
            Err(error) => return self.fail(&flow, &error),
        };
        if let Err(error) = writing.run().await {
            self.fail(&flow, &error);
        }
        if let Some(writer) = writing.writer {
            // It may wait for the disk. A panic has been reported already.
            let _ = spawn_blocking(move || drop(writer)).await;
        }
    }
}

impl Writing {
    async fn run(&mut self) -> Result<(), Error> {
        let mut retries = 0;
        loop {
            let step = match self.hold.unless_idle(self.sink.next()).await {
                None => self.write(Vec::new()).await,
                Some(Err(_)) => {
                    self.note_end().await;
                    return Ok(());
                }
                Some(Ok(Piece::Attempt { asks })) => self.begin(asks).await,
                Some(Ok(Piece::Data(first))) => {
                    self.hold.acquire();
                    self.write(self.sink.with_more_data(first)).await
                }
                Some(Ok(Piece::End)) => self.finish().await,
            };
            match step {
                Err(Error::Files(error)) if error.is_retryable() && retries < RETRIES => {
                    retries += 1;
                    self.sink.retry_files();
                }
                other => other?,
            }
        }
    }

    async fn begin(&mut self, asks: bool) -> Result<(), Error> {
        let earlier = self.writer.take();
        let root = self.root.clone();
        let to = self.target.clone();
        let open = move || {
            match earlier.map_or(Ok(()), TreeWriter::abandon) {
                // What it dropped will come again.
                Err(error) if error.is_retryable() => {}
                other => other?,
            }
            let path = as_path(&to.path);
            TreeWriter::open_with(
                &root,
                path,
                to.into_directory,
                &to.transfer,
                to.terms.clone(),
            )
        };
        let (writer, held) = spawn_blocking(open).await??;
        if asks {
            self.sink.resume_files(held.into());
        }
        self.writer = Some(writer);
        Ok(())
    }

    async fn write(&mut self, pieces: Vec<Bytes>) -> Result<(), Error> {
        let Some(writer) = self.writer.take() else {
            return Ok(());
        };
        let count = pieces.iter().map(Bytes::len).sum();
        let may_hold = self.hold.is_held();
        let write = move |writer: &mut TreeWriter| writer.write_pieces(&pieces, may_hold);
        let (writer, answer) = blocking(writer, write).await?;
        self.writer = Some(writer);
        self.tell_relays(Arrivals::Expected);
        if let Some(answer) = answer {
            self.sink.answer(answer.into());
        }
        self.sink.consumed(count);
        Ok(())
    }

    async fn finish(&mut self) -> Result<(), Error> {
        if let Some(writer) = self.writer.take() {
            let (length, notes) = spawn_blocking(move || writer.finish_with_notes()).await??;
            self.has_finished = true;
            self.sink.complete_files(length, notes);
        }
        Ok(())
    }

    /// A flow can end well on its sender's word alone.
    async fn note_end(&self) {
        if !self.has_finished && self.sink.0.outcome().await.is_ok() {
            self.tell_relays(Arrivals::Missed);
        }
    }

    fn tell_relays(&self, news: Arrivals) {
        if let Some(arrivals) = &self.target.arrivals {
            arrivals.send_replace(news);
        }
    }
}
