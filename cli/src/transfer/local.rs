//! The user's own files in `convoy cp`. This process reads or writes them for a daemon, which
//! carries the flow.

mod attempt;

use std::{
    collections::BTreeMap,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use convoy_client::{Client, StreamId};
use convoy_control::{
    copy::{Options, has_wildcard},
    daemon::Role,
};
use convoy_files::{Root, TreeWriter};
use futures_util::{StreamExt, future::join_all};
use tokio::task::{JoinSet, spawn_blocking};

use self::attempt::Attempt;
use super::copies::Copy;
use crate::exit::bad_input;

/// The pause before a daemon that could not be reached is tried again.
const RETRY: Duration = Duration::from_millis(200);

/// The local ends of one coflow's flows.
pub(super) struct LocalFiles {
    options: Arc<Options>,
    /// By the index of the flow in its request.
    ends: BTreeMap<u32, End>,
    /// The hosts that the ends go through, each with one of its flows.
    hosts: BTreeMap<String, u32>,
}

/// A path under a root.
#[derive(Clone)]
struct End {
    root: Root,
    /// Where the root is.
    folder: PathBuf,
    path: PathBuf,
    /// The flow's source, which decides the name of a fetched copy.
    from: PathBuf,
    /// The name under which a target's files are staged. A source has none.
    transfer: Option<String>,
}

impl LocalFiles {
    /// Copies have the hosts that their local ends go through.
    pub(super) fn new(copies: &[Copy], options: Arc<Options>) -> anyhow::Result<Self> {
        let mut roots = BTreeMap::<PathBuf, Root>::new();
        let mut files = Self {
            options,
            ends: BTreeMap::new(),
            hosts: BTreeMap::new(),
        };
        let run = getrandom::u64()?;
        for (index, copy) in (0..).zip(copies) {
            let (host, path, folder, transfer) = if copy.from.has_root() {
                check_source(&copy.from, &files.options)?;
                (&copy.source, &copy.from, Path::new("/"), None)
            } else if copy.to.has_root() {
                // Files are staged at the top of their root, so that must be the user's to write.
                let existing = copy.to.ancestors().find(|path| path.is_dir());
                let transfer = Some(format!("fetch-{run:016x}-{index}"));
                (
                    &copy.destination,
                    &copy.to,
                    existing.unwrap_or(&copy.to),
                    transfer,
                )
            } else {
                continue;
            };
            if !roots.contains_key(folder) {
                roots.insert(folder.into(), Root::open(folder)?);
            }
            let end = End {
                root: roots[folder].clone(),
                folder: folder.into(),
                from: copy.from.clone(),
                path: below(folder, path),
                transfer,
            };
            files.ends.insert(index, end);
            files.hosts.insert(host.clone(), index);
        }
        Ok(files)
    }

    /// Serves a coflow's daemons, for as long as it is awaited.
    pub(super) async fn serve(&self, client: &Client, coflow: u64) -> ! {
        let serve = |&flow: &u32| self.serve_host(client, StreamId { coflow, flow });
        join_all(self.hosts.values().map(serve)).await;
        std::future::pending().await
    }

    async fn serve_host(&self, client: &Client, through: StreamId) {
        let role = match self.ends[&through.flow].transfer {
            None => Role::Writer,
            Some(_) => Role::Reader,
        };
        let mut attempts = JoinSet::new();
        let mut has_warned = false;
        loop {
            let mut frames = match client.offer_files(through, role).await {
                Ok(frames) => frames,
                Err(error) => {
                    // A refusal means that the coflow has ended, which is told elsewhere.
                    if matches!(error, convoy_client::Error::Stream(_)) && !has_warned {
                        tracing::warn!("{error}; trying again");
                        has_warned = true;
                    }
                    tokio::time::sleep(RETRY).await;
                    continue;
                }
            };
            let first = frames.next().await.and_then(Result::ok);
            let Some(attempt) = first.and_then(|first| Attempt::of(first, self)) else {
                tokio::time::sleep(RETRY).await;
                continue;
            };
            while attempts.try_join_next().is_some() {}
            attempts.spawn(attempt.run(frames));
        }
    }

    /// Removes whatever has been left staged.
    pub(super) async fn discard(self) -> anyhow::Result<()> {
        let discard = move || {
            for End { root, transfer, .. } in self.ends.values() {
                if let Some(transfer) = transfer {
                    TreeWriter::discard(root, transfer)?;
                }
            }
            Ok(())
        };
        spawn_blocking(discard).await?
    }
}

fn check_source(path: &Path, options: &Options) -> anyhow::Result<()> {
    let may_be_missing = options.keep_going || has_wildcard(path.as_os_str().as_bytes());
    match path.symlink_metadata() {
        Err(error) if !may_be_missing => Err(bad_input(format_args!(
            "cannot read {path:?}: {error}; for a path on another host, write HOST:PATH"
        ))),
        _ => Ok(()),
    }
}

/// What follows `folder` in `path`, with any `/` or `/.` at its end, which `Path` would drop.
fn below(folder: &Path, path: &Path) -> PathBuf {
    let rest = &path.as_os_str().as_bytes()[folder.as_os_str().len()..];
    let slashes = rest.iter().take_while(|&&byte| byte == b'/').count();
    match &rest[slashes..] {
        [] => ".".into(),
        rest => std::ffi::OsStr::from_bytes(rest).into(),
    }
}
