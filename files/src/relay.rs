//! What has arrived of a tree, so that it can be passed on from the disk at any pace.

mod origin;

use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};

use self::origin::Relayed;
use crate::format::{Entry, Header};
use crate::origin::Origin;
use crate::root::Root;
use crate::staging::Staging;

/// Joins the writers of one transfer, attempt after attempt, to any number of readers. Its memory
/// grows with the number of entries. Clones share it.
#[derive(Clone, Default)]
pub struct Relay(Arc<Shared>);

#[derive(Default)]
struct Shared {
    /// Counts the times that staged files may have been removed or cut. It is held while one is read.
    removals: RwLock<u64>,
    log: Mutex<Log>,
}

#[derive(Default)]
struct Log {
    /// Present once an attempt has had its header.
    tree: Option<Arc<Tree>>,
    /// An attempt is under way or has ended well, so the disk holds what is noted here.
    is_current: bool,
    /// An attempt began further on than this log goes, as after the daemon restarted.
    has_gap: bool,
    entries: Vec<Entry>,
    /// What came of each of the first entries.
    arrivals: Vec<Arrival>,
    /// The bytes that there are of the next.
    partial: u64,
}

struct Tree {
    header: Header,
    root: Root,
    top: PathBuf,
    staging: Staging,
}

#[derive(Clone)]
pub(crate) enum Arrival {
    /// A file with this digest.
    File(u64),
    /// No content came: it is no file, or this host did not need it.
    Nothing,
    /// The source could not send it, for this reason.
    Omitted(Box<str>),
}

impl Relay {
    pub(crate) fn origin(&self) -> Box<dyn Origin> {
        Box::new(Relayed::new(self.clone()))
    }

    /// Has readers wait for the next attempt. It must come before staged files are removed or cut.
    pub(crate) fn suspend(&self) {
        let mut removals = self.0.removals.write();
        *removals += 1;
        self.0.log.lock().is_current = false;
    }

    /// Begins an attempt, whose tree goes to `top`.
    pub(crate) fn begin(&self, header: &Header, root: &Root, top: PathBuf, staging: &Staging) {
        let mut log = self.0.log.lock();
        let start = usize::try_from(header.start.entries).unwrap_or(usize::MAX);
        // The first release does not count its entries.
        log.has_gap = log.arrivals.len() < start || header.entries == 0;
        log.arrivals.truncate(start);
        log.partial = header.start.prefix_length();
        log.is_current = true;
        if header.is_surveyed {
            log.entries.clear();
        } else {
            log.entries.truncate(start);
        }
        log.tree = Some(Arc::new(Tree {
            header: header.clone(),
            root: root.clone(),
            top,
            staging: staging.reopened(),
        }));
    }

    /// Adds the next entry of the listing.
    pub(crate) fn list(&self, entry: &Entry) {
        self.0.log.lock().entries.push(entry.clone());
    }

    pub(crate) fn grow(&self, length: u64) {
        self.0.log.lock().partial = length;
    }

    /// An omission must be noted before its staged file is removed.
    pub(crate) fn arrive(&self, arrival: Arrival) {
        let _no_reading = matches!(arrival, Arrival::Omitted(_)).then(|| self.0.removals.write());
        let mut log = self.0.log.lock();
        log.arrivals.push(arrival);
        log.partial = 0;
    }
}
