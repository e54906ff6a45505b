//! Reads a tree from where a relay has staged or committed it.

use std::fs::File;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::Arc;

use rustix::fs::OFlags;

use super::{Arrival, Log, Relay, Tree};
use crate::cursor::{Cursor, Unlock};
use crate::digest::Digest;
use crate::error::{Context, Error};
use crate::format::{Entry, Header};
use crate::origin::{Origin, read_more};
use crate::paths::{below, last_name};
use crate::root::open_in;

pub(super) struct Relayed {
    relay: Relay,
    /// The tree as it was when this reader began.
    tree: Option<Arc<Tree>>,
    cursor: Cursor,
    open: Option<Open>,
}

struct Open {
    index: usize,
    removals: u64,
    file: File,
}

/// What there is of one file.
struct Available {
    tree: Arc<Tree>,
    path: PathBuf,
    size: u64,
    length: u64,
    /// The source's digest, once all of it is there.
    digest: Option<u64>,
}

impl Relayed {
    pub(super) fn new(relay: Relay) -> Self {
        Self {
            relay,
            tree: None,
            cursor: Cursor::default(),
            open: None,
        }
    }

    /// Asks the log, if that is current and still about the same state of the source.
    fn ask<T>(
        &mut self,
        question: impl FnOnce(&Log, &Arc<Tree>) -> Result<Option<T>, Error>,
    ) -> Result<Option<T>, Error> {
        let log = self.relay.0.log.lock();
        let Some(tree) = log.tree.as_ref().filter(|_| log.is_current) else {
            return Ok(None);
        };
        if log.has_gap {
            return Err(Error::Forgotten(tree.top.clone()));
        }
        let first = self.tree.get_or_insert_with(|| tree.clone());
        let state = |tree: &Tree| (tree.header.entries, tree.header.stamp);
        if state(first) != state(tree) {
            return Err(Error::Ended(tree.top.clone()));
        }
        question(&log, tree)
    }

    fn available(&mut self, index: usize) -> Result<Option<Available>, Error> {
        self.ask(|log, tree| {
            let Some(entry) = log.entries.get(index) else {
                return Ok(None);
            };
            let path = below(&tree.top, &entry.path);
            let (length, digest) = match (log.arrivals.get(index), entry.digest) {
                (Some(Arrival::Omitted(reason)), _) => {
                    return Err(Error::Omitted(reason.to_string()));
                }
                (Some(&Arrival::File(digest)), _) | (Some(Arrival::Nothing), Some(digest)) => {
                    (entry.size, Some(digest))
                }
                // The same size and time are no proof of the same content.
                (Some(Arrival::Nothing), None) => return Err(Error::NotReceived(path)),
                (None, _) if index == log.arrivals.len() => (log.partial, None),
                (None, _) => (0, None),
            };
            Ok(Some(Available {
                tree: tree.clone(),
                path,
                size: entry.size,
                length,
                digest,
            }))
        })
    }

    /// A file only ever goes from its staged name to its own, so they are tried in that order.
    fn open(&mut self, index: usize, removals: u64, available: &Available) -> Result<Open, Error> {
        let is_wanted = |open: &Open| (open.index, open.removals) == (index, removals);
        if let Some(open) = self.open.take().filter(is_wanted) {
            return Ok(open);
        }
        let Available { tree, path, .. } = available;
        let dir = self.cursor.holding(&tree.root, path, Unlock::Never);
        let dir = dir.cannot("read", path)?;
        let staged = tree.staging.name(index as u64);
        let file = match open_in(dir, staged.as_ref(), OFlags::RDONLY) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                open_in(dir, last_name(path), OFlags::RDONLY)
            }
            other => other,
        };
        Ok(Open {
            index,
            removals,
            file: file.cannot("read", path)?,
        })
    }
}

impl Origin for Relayed {
    fn header(&mut self) -> Result<Option<Header>, Error> {
        self.ask(|_, tree| Ok(Some(tree.header.clone())))
    }

    fn entry(&mut self, index: usize) -> Result<Option<Entry>, Error> {
        self.ask(|log, _| Ok(log.entries.get(index).cloned()))
    }

    fn read(
        &mut self,
        index: usize,
        digest: &mut Digest,
        room: usize,
        out: &mut Vec<u8>,
    ) -> Result<Option<()>, Error> {
        let relay = self.relay.clone();
        let removals = relay.0.removals.read();
        let Some(available) = self.available(index)? else {
            return Ok(None);
        };
        let more = available.length.saturating_sub(digest.length());
        if more == 0 && available.digest.is_none() {
            return Ok(None);
        }
        let open = self.open(index, *removals, &available)?;
        let length = more.min(room as u64) as usize;
        let file = (&open.file, available.path.as_path());
        read_more(file, available.size, digest, length, out)?;
        self.open = Some(open);
        Ok(Some(()))
    }

    fn verify(&mut self, index: usize, digest: &Digest) -> Result<Option<()>, Error> {
        let Some(available) = self.available(index)? else {
            return Ok(None);
        };
        match available.digest {
            Some(expected) if expected != digest.value() => Err(Error::Changed(available.path)),
            whole => Ok(whole.map(drop)),
        }
    }

    fn close(&mut self) {
        self.cursor = Cursor::default();
        self.open = None;
    }
}
