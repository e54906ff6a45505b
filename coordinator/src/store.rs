//! Where the coordinator's log is kept.

mod redb_file;

use std::path::PathBuf;

use convoy_control::{
    CoflowId, FlowView,
    jobs::StoredJobs,
    log::{Entry, Stored},
};
use convoy_scheduler::Settings;

pub(crate) use self::redb_file::RedbFile;

/// Keeps what the log says. Its calls block.
pub(crate) trait Store: Send + Sync {
    /// Applies the entries in order, all or none, and returns once they would outlast a crash.
    fn write(&self, entries: Vec<Entry>) -> Result<(), StoreError>;

    /// Up to `count` flows of an ended coflow, from index `first` on.
    fn flows(&self, id: CoflowId, first: u32, count: u32) -> Result<FlowPage, StoreError>;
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
}

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    #[error("another coordinator is using {}; stop it, or give this one its own --state-dir", .0.display())]
    InUse(PathBuf),
    #[error("{} is damaged ({cause}); restore it from a backup, or move it away to start afresh", path.display())]
    Damaged { path: PathBuf, cause: String },
    #[error(
        "{} has format {found}, which is newer than this release's {}; run the release that wrote it, or a later one",
        path.display(), redb_file::FORMAT
    )]
    Newer { path: PathBuf, found: u64 },
    #[error("cannot use {}: {cause}", path.display())]
    Io { path: PathBuf, cause: String },
}
