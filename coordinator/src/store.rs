//! Where the coordinator's log is kept.

mod etcd_log;
mod image;
mod moving;
mod redb_file;
mod rows;

use std::{ops::RangeInclusive, path::PathBuf};

use convoy_control::{
    CoflowId, FlowView,
    jobs::StoredJobs,
    log::{Entry, Stored},
};
use convoy_scheduler::Settings;

use self::image::Image;
pub use self::moving::{Copied, Location, Overwrite, move_store, restore_store, save_backup};
pub(crate) use self::{
    etcd_log::EtcdLog,
    redb_file::{RedbFile, has_live_store},
    rows::FORMAT,
};

/// Keeps what the log says. Its calls block.
pub(crate) trait Store: Send + Sync {
    /// Applies the entries in order, all or none, and returns once they would outlast a crash.
    fn write(&self, entries: Vec<Entry>) -> Result<(), StoreError>;

    /// The flows of an ended coflow at these indexes.
    fn flows(&self, id: CoflowId, indexes: RangeInclusive<u32>) -> Result<FlowPage, StoreError>;

    /// Everything, as of one moment. Writes go on meanwhile.
    fn image(&self) -> Result<Image, StoreError>;

    /// Nothing for a store that is bounded only by its disk. This call does not block.
    fn usage(&self) -> Option<Usage> {
        None
    }
}

/// How full a store is.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Usage {
    pub(crate) bytes: u64,
    pub(crate) most_bytes: u64,
}

impl Usage {
    /// The history may fill half, so that the rest is there for new work.
    pub(crate) fn room_beside_history(self) -> u64 {
        self.most_bytes / 2
    }

    pub(crate) fn calls_for_less_history(self) -> bool {
        self.bytes + self.room_beside_history() > self.most_bytes
    }
}

/// Some of a coflow's flows.
pub(crate) struct FlowPage {
    pub(crate) flows: Vec<FlowView>,
    /// Those that have a relay, each with its name.
    pub(crate) relays: Vec<(u32, String)>,
}

/// All that a coordinator starts from.
pub(crate) struct Contents {
    pub(crate) coflows: Stored,
    pub(crate) jobs: StoredJobs,
    /// The settings as they were changed at run time, if the coordinator was then started with the
    /// same ones as now.
    pub(crate) changed_settings: Option<Settings>,
    /// They were changed while it ran with other flags, and are to be forgotten.
    has_outdated_settings: bool,
}

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    #[error("another coordinator is using {}; stop it, or give this one its own --state-dir", .0.display())]
    InUse(PathBuf),
    #[error("{} is damaged ({cause}); restore it from a backup, or move it away to start afresh", path.display())]
    Damaged { path: PathBuf, cause: String },
    #[error(
        "{} has format {found}, which is newer than this release's {FORMAT}; run the release that wrote it, or a later one",
        path.display()
    )]
    Newer { path: PathBuf, found: u64 },
    #[error("cannot use {}: {cause}", path.display())]
    Io { path: PathBuf, cause: String },
    #[error("{0}")]
    Etcd(String),
    #[error(
        "{store} is damaged ({cause}); put a backup there with `convoy store restore --replace`, or start afresh under another --etcd-prefix"
    )]
    #[non_exhaustive]
    DamagedInEtcd { store: String, cause: String },
    #[error(
        "the state of {store} was moved to {destination}; start coordinators there, or bring it back with `convoy store move`"
    )]
    #[non_exhaustive]
    Moved { store: String, destination: String },
}

impl StoreError {
    /// Whether trying again would meet the same.
    #[doc(hidden)]
    pub fn is_lasting(&self) -> bool {
        !matches!(self, Self::InUse(_) | Self::Io { .. } | Self::Etcd(_))
    }
}
