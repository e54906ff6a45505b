//! The tasks of flows of files: reading and writing them on the blocking pool, a piece at a time.

mod clients;
mod hold;
mod read;
mod write;

use std::{collections::HashSet, ffi::OsStr, os::unix::ffi::OsStrExt, path::Path, sync::Arc};

use convoy_control::{CoflowId, Failure, FailureCode, FlowId, Token};
use convoy_files::{Relay, Root, TreeWriter};
use tokio::{
    sync::{Semaphore, watch},
    task::spawn_blocking,
};
use twox_hash::XxHash3_64;

use self::hold::{HOLDERS, Hold};
pub(crate) use self::{clients::Clients, read::Origin, write::Target};
use crate::{endpoint::Handle, state::State};

/// How often a copy starts again after finding what it had staged to be damaged.
const RETRIES: u32 = 3;

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("its daemon was started without --root, so it serves no files")]
    NoRoot,
    #[error("it has not kept what it would need to pass the files on")]
    NoFeed,
    #[error("{}", .0.with_advice())]
    Files(#[from] convoy_files::Error),
    #[error(transparent)]
    Task(#[from] tokio::task::JoinError),
}

/// A host's files. Clones share them.
#[derive(Clone)]
pub(crate) struct Files {
    host: Arc<str>,
    root: Option<Root>,
    /// Only this tenant's folder is reached.
    tenant: Option<Arc<str>>,
    holders: Arc<Semaphore>,
    pub(crate) clients: Arc<Clients>,
}

/// A copy that is arriving here, for those who pass it on. Clones share it.
#[derive(Clone, Default)]
pub(crate) struct Feed {
    pub(crate) relay: Relay,
    /// Changes whenever more has arrived.
    pub(crate) arrivals: watch::Sender<Arrivals>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Arrivals {
    #[default]
    Expected,
    /// The copy came whole before this daemon started, so none of it will pass through.
    Missed,
}

impl Files {
    pub(crate) fn new(host: &str, root: Option<Root>) -> Self {
        Self {
            host: host.into(),
            root,
            tenant: None,
            holders: Arc::new(Semaphore::new(HOLDERS)),
            clients: Arc::default(),
        }
    }

    pub(crate) fn confined_to(&self, tenant: Option<Arc<str>>) -> Self {
        Self {
            tenant,
            ..self.clone()
        }
    }

    async fn root(&self) -> Result<Root, Error> {
        let root = self.root.clone().ok_or(Error::NoRoot)?;
        match self.tenant.clone() {
            Some(tenant) => Ok(spawn_blocking(move || root.of_tenant(&tenant)).await??),
            None => Ok(root),
        }
    }

    fn fail(&self, flow: &Handle, error: &Error) {
        let reason = format!("on host {:?}: {error}", self.host);
        let code = match error {
            Error::Files(convoy_files::Error::NotReceived(_)) => FailureCode::NotHeld,
            _ => FailureCode::Files,
        };
        flow.fail(Failure::new(code, reason));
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
        let Ok(root) = self.root().await else {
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
            for root in root.of_all_tenants().into_iter().chain([root]) {
                if let Err(error) = root.sweep(|name| !is_stale(name)) {
                    tracing::warn!("cannot remove what earlier copies staged: {error}");
                }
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

/// Runs `work` on the blocking pool, and hands `subject` back with its result.
async fn blocking<S: Send + 'static, T: Send + 'static>(
    mut subject: S,
    work: impl FnOnce(&mut S) -> Result<T, convoy_files::Error> + Send + 'static,
) -> Result<(S, T), Error> {
    let task = spawn_blocking(move || work(&mut subject).map(|result| (subject, result)));
    Ok(task.await??)
}

pub(crate) fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}
