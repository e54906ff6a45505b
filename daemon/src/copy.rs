//! Flows of files: reading and writing them on the blocking pool, a piece at a time.

use std::{collections::HashSet, ffi::OsStr, os::unix::ffi::OsStrExt, path::Path, sync::Arc};

use bytes::Bytes;
use convoy_control::{Assignment, CoflowId, FlowId, Token};
use convoy_files::{Root, TreeReader, TreeWriter};
use convoy_scheduler as units;
use tokio::task::JoinHandle;
use twox_hash::XxHash3_64;

use crate::{
    host::Host,
    receive::{Drain, Piece},
    send::Spout,
};

/// How often a copy starts again after finding what it had staged to be damaged.
const RETRIES: u32 = 3;

/// What writes one flow's files.
pub(crate) struct Sink {
    task: JoinHandle<()>,
    transfer: String,
}

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("its daemon was started without --root, so it serves no files")]
    NoRoot,
    #[error(transparent)]
    Files(#[from] convoy_files::Error),
    #[error(transparent)]
    Task(#[from] tokio::task::JoinError),
}

fn path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

fn fail(host: &Host, flow: FlowId, error: &Error) {
    host.fail(flow, format!("on host {:?}: {error}", host.config.name));
}

/// Runs `work` on the blocking pool, and hands `subject` back with its outcome.
async fn blocking<S: Send + 'static, T: Send + 'static>(
    mut subject: S,
    work: impl FnOnce(&mut S) -> Result<T, convoy_files::Error> + Send + 'static,
) -> Result<(S, T), Error> {
    Ok(
        tokio::task::spawn_blocking(move || work(&mut subject).map(|outcome| (subject, outcome)))
            .await??,
    )
}

/// Sends the tree at `from`, less what the receiver says it has `held`.
pub(crate) async fn send(
    host: Arc<Host>,
    flow: FlowId,
    from: Box<[u8]>,
    held: Bytes,
    spout: Spout,
) {
    let read = async {
        let root = host.root.clone().ok_or(Error::NoRoot)?;
        let (_, mut reader) =
            blocking(root, move |root| TreeReader::open(root, path(&from), &held)).await?;
        if spout.pour(Bytes::new()).await.is_err() {
            return Ok(());
        }
        let (skipped, total) = (units::Bytes(reader.skipped()), units::Bytes(reader.total()));
        host.agent(|agent, _| agent.resumed(flow, skipped, Some(total)));
        loop {
            let budget = spout.appetite();
            let next;
            (reader, next) = blocking(reader, move |reader| reader.read(budget)).await?;
            let Some(bytes) = next else { break };
            if spout.pour(bytes.into()).await.is_err() {
                return Ok(());
            }
        }
        let _ = spout.finish().await;
        Ok(())
    };
    if let Err(error) = read.await {
        fail(&host, flow, &error);
    }
}

/// The start of the names under which this host stages a coflow's files. It does not give the token away.
fn staging_name(host: &Host, coflow: CoflowId, token: Token) -> String {
    format!(
        "{}+{coflow}-{:016x}",
        host.config.name,
        XxHash3_64::oneshot(&token.0)
    )
}

pub(crate) fn receive(
    host: &Arc<Host>,
    assignment: &Assignment,
    to: &[u8],
    into_directory: bool,
    drain: Drain,
) -> Option<Sink> {
    let flow = assignment.flow;
    let Some(root) = host.root.clone() else {
        fail(host, flow, &Error::NoRoot);
        return None;
    };
    let transfer = format!(
        "{}+{}",
        staging_name(host, flow.coflow(), assignment.token),
        flow.index()
    );
    let target = Arc::new(Target {
        root,
        path: to.into(),
        into_directory,
        transfer: transfer.clone(),
    });
    let host = host.clone();
    let task = tokio::spawn(async move {
        if let Err(error) = write(target, drain).await {
            fail(&host, flow, &error);
        }
    });
    Some(Sink { task, transfer })
}

struct Target {
    root: Root,
    path: Box<[u8]>,
    into_directory: bool,
    transfer: String,
}

async fn write(target: Arc<Target>, mut drain: Drain) -> Result<(), Error> {
    let (mut writer, mut retries) = (None::<TreeWriter>, 0);
    while let Some(piece) = drain.next().await {
        let step = match (piece, writer.take()) {
            (Piece::Attempt { asking }, old) => {
                drop(old);
                let open = |to: &mut Arc<Target>| {
                    TreeWriter::open(&to.root, path(&to.path), to.into_directory, &to.transfer)
                };
                let (_, (opened, held)) = blocking(target.clone(), open).await?;
                if asking {
                    drain.resume(held.into());
                }
                Ok(opened)
            }
            (Piece::Data(bytes), Some(writer)) => {
                let count = bytes.len();
                let written = blocking(writer, move |writer| writer.write(&bytes)).await;
                drain.consumed(count);
                written.map(|(writer, ())| writer)
            }
            (Piece::End, Some(writer)) => {
                match tokio::task::spawn_blocking(move || writer.finish()).await? {
                    Ok(length) => {
                        drain.complete(length);
                        return Ok(());
                    }
                    Err(error) => Err(error.into()),
                }
            }
            // The rest of an attempt that has been given up.
            (_, None) => continue,
        };
        match step {
            Ok(next) => writer = Some(next),
            Err(Error::Files(error)) if error.is_retryable() && retries < RETRIES => {
                retries += 1;
                drain.retry();
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// Removes whatever a flow left staged, once its writer has stopped.
pub(crate) async fn discard(host: Arc<Host>, sink: Sink) {
    let _ = sink.task.await;
    let Some(root) = host.root.clone() else {
        return;
    };
    if let Err(error) = blocking(root, move |root| TreeWriter::discard(root, &sink.transfer)).await
    {
        tracing::warn!("cannot remove what a copy staged: {error}");
    }
}

/// Removes what was staged for coflows that ended while this daemon was down.
pub(crate) fn sweep(host: &Arc<Host>, running: &[(CoflowId, Token)]) {
    let Some(root) = host.root.clone() else {
        return;
    };
    let running: HashSet<String> = running
        .iter()
        .map(|&(id, token)| staging_name(host, id, token))
        .collect();
    let host = host.clone();
    tokio::task::spawn_blocking(move || {
        let stale = |transfer: &str| {
            let (coflow_name, index) = transfer.rsplit_once('+')?;
            let (owner, coflow) = coflow_name.split_once('+')?;
            let flow = CoflowId(coflow.split_once('-')?.0.parse().ok()?).flow(index.parse().ok()?);
            // Another daemon may share the root, and new flows may have come since the list was made.
            Some(
                owner == host.config.name
                    && !running.contains(coflow_name)
                    && !host.inbox.contains(flow),
            )
        };
        if let Err(error) = root.sweep(|transfer| stale(transfer) != Some(true)) {
            tracing::warn!("cannot remove what earlier copies staged: {error}");
        }
    });
}
