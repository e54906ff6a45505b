//! One attempt at reading or writing local files, as a daemon asks. Its `copy/clients.rs` has the
//! frames.

use std::{io, sync::Arc};

use bytes::Bytes;
use convoy_control::{
    FlowId,
    copy::Options,
    data::{Frame, MAX_BODY},
};
use convoy_files::{Stop, Terms, TreeReader, TreeWriter};
use convoy_proto::v1::CopyNotes;
use convoy_transport::{Codec, security::Connection};
use futures_util::{SinkExt, StreamExt};
use prost::Message;
use tokio::task::spawn_blocking;
use tokio_util::codec::Framed;

use super::{End, LocalFiles};

/// A piece may pass its budget by a record, and must still fit in a frame.
const BUDGET: usize = MAX_BODY - (32 << 10);

type Frames = Framed<Connection, Codec>;

pub(super) struct Attempt {
    flow: FlowId,
    end: End,
    options: Arc<Options>,
    /// What the receiver holds, if the files are to be read.
    held: Bytes,
}

enum Error {
    Files(convoy_files::Error),
    /// The daemon has ended the attempt, or has gone. The coflow's result says which.
    Cut,
}

impl From<convoy_files::Error> for Error {
    fn from(error: convoy_files::Error) -> Self {
        Self::Files(error)
    }
}

impl From<io::Error> for Error {
    fn from(_: io::Error) -> Self {
        Self::Cut
    }
}

impl Attempt {
    /// What a daemon's `first` frame asks for, if that is one of this command's own flows.
    pub(super) fn of(first: Frame, files: &LocalFiles) -> Option<Self> {
        let (flow, held) = match first {
            Frame::Resume { flow, held, .. } => (flow, held),
            Frame::Reopen { flow, .. } => (flow, Bytes::new()),
            _ => return None,
        };
        Some(Self {
            flow,
            end: files.ends.get(&flow.index())?.clone(),
            options: files.options.clone(),
            held,
        })
    }

    pub(super) async fn run(self, mut frames: Frames) {
        let flow = self.flow;
        let folder = self.end.folder.clone();
        let outcome = match self.end.transfer.clone() {
            Some(transfer) => self.write(transfer, &mut frames).await,
            None => self.read(&mut frames).await,
        };
        let last = match outcome {
            Ok(length) => Frame::End { flow, length },
            Err(Error::Files(error)) if error.is_retryable() => Frame::Retry { flow },
            Err(Error::Files(error)) => Frame::Fail {
                reason: format!(
                    "on the client's machine, in {folder:?}: {}",
                    error.with_advice()
                ),
            },
            Err(Error::Cut) => return,
        };
        // Closing with bytes unread would reset the connection, and could lose that frame.
        if frames.send(last).await.is_ok() {
            while let Some(Ok(_)) = frames.next().await {}
        }
    }

    async fn read(self, frames: &mut Frames) -> Result<u64, Error> {
        let Self {
            flow,
            end,
            options,
            held,
        } = self;
        let open = move || TreeReader::open_with(&end.root, &end.path, &held, options);
        let mut reader = blocking(open).await?;
        let mut told = None;
        loop {
            let read = move || {
                let mut piece = Vec::new();
                let stop = reader.read_into(BUDGET, &mut piece)?;
                Ok((reader, piece, stop))
            };
            let (returned, piece, stop) = blocking(read).await?;
            reader = returned;
            if let Some(size) = reader.size().filter(|&size| told != Some(size)) {
                frames
                    .feed(Frame::Ack {
                        flow,
                        confirmed: size.skipped,
                        limit: size.total,
                    })
                    .await?;
                told = Some(size);
            }
            frames.send(data(flow, piece)).await?;
            match stop {
                Stop::Budget | Stop::Starved => {}
                Stop::Asked => match next_frame(frames).await? {
                    Frame::Answer { bytes, .. } => reader.answer(&bytes),
                    _ => return Err(Error::Cut),
                },
                Stop::End => return Ok(reader.total()),
            }
        }
    }

    async fn write(self, transfer: String, frames: &mut Frames) -> Result<u64, Error> {
        let Self {
            flow, end, options, ..
        } = self;
        let terms = Terms {
            options,
            requested: Some(end.from),
            ..Terms::default()
        };
        let open = move || TreeWriter::open_with(&end.root, &end.path, false, &transfer, terms);
        let (mut writer, held) = blocking(open).await?;
        frames
            .send(Frame::Resume {
                flow,
                offset: 0,
                held: held.into(),
            })
            .await?;
        while let Frame::Data { bytes, .. } = next_frame(frames).await? {
            let write = move || {
                let answer = writer.write_pieces(&[bytes], false)?;
                Ok((writer, answer))
            };
            let (returned, answer) = blocking(write).await?;
            writer = returned;
            for frame in Frame::answers(flow, answer.unwrap_or_default().into()) {
                frames.send(frame).await?;
            }
        }
        let (length, notes) = blocking(move || writer.finish_with_notes()).await?;
        frames
            .feed(data(flow, CopyNotes::from(notes).encode_to_vec()))
            .await?;
        Ok(length)
    }
}

fn data(flow: FlowId, bytes: Vec<u8>) -> Frame {
    Frame::Data {
        flow,
        offset: 0,
        bytes: bytes.into(),
    }
}

async fn next_frame(frames: &mut Frames) -> Result<Frame, Error> {
    Ok(frames.next().await.ok_or(Error::Cut)??)
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, convoy_files::Error> + Send + 'static,
) -> Result<T, Error> {
    Ok(spawn_blocking(work).await.map_err(io::Error::from)??)
}
