//! The tasks of flows of files: reading and writing them on the blocking pool, a piece at a time.

use std::{collections::HashSet, ffi::OsStr, os::unix::ffi::OsStrExt, path::Path, sync::Arc};

use bytes::Bytes;
use convoy_control::{CoflowId, Failure, FailureCode, FlowId, Token, data::Piece};
use convoy_files::{Root, TreeReader, TreeWriter};
use tokio::task::spawn_blocking;
use twox_hash::XxHash3_64;

use crate::{
    endpoint::{Handle, Sink, Source},
    state::State,
};

/// How often a copy starts again after finding what it had staged to be damaged.
const RETRIES: u32 = 3;

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("its daemon was started without --root, so it serves no files")]
    NoRoot,
    #[error(transparent)]
    Files(#[from] convoy_files::Error),
    #[error(transparent)]
    Task(#[from] tokio::task::JoinError),
}

/// A host's files. Clones share them.
#[derive(Clone)]
pub(crate) struct Files {
    host: Arc<str>,
    root: Option<Root>,
}

/// Where a flow's files go.
pub(crate) struct Target {
    pub(crate) path: Box<[u8]>,
    pub(crate) into_directory: bool,
    /// The name under which they are staged.
    pub(crate) transfer: String,
}

impl Files {
    pub(crate) fn new(host: &str, root: Option<Root>) -> Self {
        Self {
            host: host.into(),
            root,
        }
    }

    fn root(&self) -> Result<Root, Error> {
        self.root.clone().ok_or(Error::NoRoot)
    }

    fn fail(&self, flow: &Handle, error: &Error) {
        let reason = format!("on host {:?}: {error}", self.host);
        flow.fail(Failure::new(FailureCode::Files, reason));
    }

    /// Supplies the tree at `path`, less what the receiver says that it has `held`.
    pub(crate) async fn read(self, mut source: Source, path: Box<[u8]>, held: Bytes) {
        if let Err(error) = self.try_read(&mut source, path, held).await {
            self.fail(&source.0, &error);
        }
    }

    async fn try_read(
        &self,
        source: &mut Source,
        path: Box<[u8]>,
        held: Bytes,
    ) -> Result<(), Error> {
        let root = self.root()?;
        let mut reader =
            spawn_blocking(move || TreeReader::open(&root, as_path(&path), &held)).await??;
        source.listed_files(reader.total(), reader.skipped());
        // There is no more room once the flow has ended, or has started again with another source.
        while let Ok(budget) = source.room().await {
            let (returned, piece) = blocking(reader, move |reader| reader.read(budget)).await?;
            reader = returned;
            let Some(bytes) = piece else {
                source.finish();
                break;
            };
            source.supply(bytes.into());
        }
        Ok(())
    }

    /// Writes what arrives, through as many attempts as it takes.
    pub(crate) async fn write(self, mut sink: Sink, target: Arc<Target>) {
        if let Err(error) = self.try_write(&mut sink, &target).await {
            self.fail(&sink.0, &error);
        }
    }

    async fn try_write(&self, sink: &mut Sink, target: &Arc<Target>) -> Result<(), Error> {
        let root = self.root()?;
        let mut writer = None;
        let mut retries = 0;
        while let Ok(piece) = sink.next().await {
            match write_piece(piece, writer.take(), sink, &root, target).await {
                Ok(next) => writer = next,
                Err(Error::Files(error)) if error.is_retryable() && retries < RETRIES => {
                    retries += 1;
                    sink.retry_files();
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// The name under which this host stages a flow's files.
    pub(crate) fn transfer(&self, flow: FlowId, token: Token) -> String {
        format!(
            "{}+{}",
            self.transfer_prefix(flow.coflow(), token),
            flow.index()
        )
    }

    /// The start of the names of a coflow's transfers. It does not give the token away.
    fn transfer_prefix(&self, coflow: CoflowId, token: Token) -> String {
        format!(
            "{}+{coflow}-{:016x}",
            self.host,
            XxHash3_64::oneshot(&token.0)
        )
    }

    /// Removes whatever a transfer has left staged. Its writer must have stopped.
    pub(crate) async fn discard(self, transfer: String) {
        let Some(root) = self.root else {
            return;
        };
        if let Err(error) = blocking(root, move |root| TreeWriter::discard(root, &transfer)).await {
            tracing::warn!("cannot remove what a copy staged: {error}");
        }
    }

    /// Removes what was staged for coflows that ended while this daemon was down.
    pub(crate) fn sweep(&self, running: &[(CoflowId, Token)], state: Arc<State>) {
        let Some(root) = self.root.clone() else {
            return;
        };
        let running: HashSet<String> = running
            .iter()
            .map(|&(id, token)| self.transfer_prefix(id, token))
            .collect();
        let own_name = self.host.clone();
        let is_stale = move |name: &str| {
            // Another daemon may share the root, and flows may have come since the list was made.
            TransferName::parse(name).is_some_and(|transfer| {
                *transfer.host == *own_name
                    && !running.contains(transfer.prefix)
                    && !state.read(|machine| machine.expects(transfer.flow))
            })
        };
        spawn_blocking(move || {
            if let Err(error) = root.sweep(|name| !is_stale(name)) {
                tracing::warn!("cannot remove what earlier copies staged: {error}");
            }
        });
    }
}

/// The parts of what [`Files::transfer`] makes: `HOST+COFLOW-HASH+INDEX`.
struct TransferName<'a> {
    prefix: &'a str,
    host: &'a str,
    flow: FlowId,
}

impl<'a> TransferName<'a> {
    fn parse(name: &'a str) -> Option<Self> {
        let (prefix, index) = name.rsplit_once('+')?;
        let (host, rest) = prefix.split_once('+')?;
        let (coflow, _hash) = rest.split_once('-')?;
        let flow = CoflowId(coflow.parse().ok()?).flow(index.parse().ok()?);
        Some(Self { prefix, host, flow })
    }
}

/// Applies a piece to the writer of the current attempt, and returns the writer for the next.
async fn write_piece(
    piece: Piece,
    writer: Option<TreeWriter>,
    sink: &Sink,
    root: &Root,
    target: &Arc<Target>,
) -> Result<Option<TreeWriter>, Error> {
    match (piece, writer) {
        (Piece::Attempt { asks }, earlier) => {
            drop(earlier);
            let root = root.clone();
            let to = target.clone();
            let open =
                move || TreeWriter::open(&root, as_path(&to.path), to.into_directory, &to.transfer);
            let (writer, held) = spawn_blocking(open).await??;
            if asks {
                sink.resume_files(held.into());
            }
            Ok(Some(writer))
        }
        (Piece::Data(bytes), Some(writer)) => {
            let count = bytes.len();
            let (writer, ()) = blocking(writer, move |writer| writer.write(&bytes)).await?;
            sink.consumed(count);
            Ok(Some(writer))
        }
        (Piece::End, Some(writer)) => {
            sink.complete(spawn_blocking(move || writer.finish()).await??);
            Ok(None)
        }
        // The rest of an attempt that has been given up.
        (Piece::Data(_) | Piece::End, None) => Ok(None),
    }
}

/// Runs `work` on the blocking pool, and hands `subject` back with its result.
async fn blocking<S: Send + 'static, T: Send + 'static>(
    mut subject: S,
    work: impl FnOnce(&mut S) -> Result<T, convoy_files::Error> + Send + 'static,
) -> Result<(S, T), Error> {
    let task = spawn_blocking(move || work(&mut subject).map(|result| (subject, result)));
    Ok(task.await??)
}

fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}
