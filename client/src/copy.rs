//! Copies' options, and what their receivers have to tell.

use convoy_control::copy::Options;
use convoy_proto::v1::{self, copy_notes};
use serde::Serialize;

use crate::{Client, Error, coflows::rpc};

/// How a submission's flows of files are copied. These are the options of `convoy cp`.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CopyOptions {
    /// Sends only files that differ in size or time.
    pub incremental: bool,
    /// Sends only files that differ in content.
    pub checksum: bool,
    /// Removes from each copied directory what its source does not have.
    pub delete: bool,
    /// Changes nothing, and notes what would be copied and deleted.
    pub dry_run: bool,
    /// Copies what links point to, within the root.
    pub follow_links: bool,
    /// Copies what can be read, notes the rest, and then fails.
    pub keep_going: bool,
    /// Copies a file that is being appended to, up to its length when the copy began.
    pub growing: bool,
    /// Patterns of what is neither copied nor deleted.
    pub exclude: Vec<String>,
}

/// What a coflow's receivers have had to tell. In a dry run, these count what would have been done.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct CopyTotals {
    /// The entries that a dry run found to be missing or different, and their content bytes.
    pub to_copy: u64,
    pub bytes_to_copy: u64,
    pub deleted: u64,
    /// The entries that could not be copied.
    pub omitted: u64,
    /// The links that were copied as links, and point outside what was copied.
    pub leaving_links: u64,
}

/// One of the paths that [`CopyTotals`] counts.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct CopyNote {
    pub action: CopyAction,
    /// The receiving host, and the path there.
    pub host: String,
    pub path: String,
    /// Why it was omitted.
    pub reason: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum CopyAction {
    Copy,
    Delete,
    Omit,
}

impl CopyOptions {
    pub(crate) fn into_options(self) -> Options {
        Options {
            incremental: self.incremental,
            checksum: self.checksum,
            delete: self.delete,
            dry_run: self.dry_run,
            follow_links: self.follow_links,
            keep_going: self.keep_going,
            growing: self.growing,
            exclude: self.exclude,
            client_paths: false,
        }
    }
}

impl CopyTotals {
    pub(crate) fn read(totals: v1::CopyTotals) -> Self {
        Self {
            to_copy: totals.to_copy,
            bytes_to_copy: totals.bytes_to_copy,
            deleted: totals.deleted,
            omitted: totals.omitted,
            leaving_links: totals.leaving_links,
        }
    }
}

impl CopyNote {
    fn read(note: copy_notes::Note) -> Option<Self> {
        let action = match note.action() {
            copy_notes::Action::Copy => CopyAction::Copy,
            copy_notes::Action::Delete => CopyAction::Delete,
            copy_notes::Action::Omit => CopyAction::Omit,
            copy_notes::Action::Unspecified => return None,
        };
        Some(Self {
            action,
            host: note.host,
            path: note.path,
            reason: Some(note.reason).filter(|reason| !reason.is_empty()),
        })
    }
}

impl Client {
    /// The paths that a coflow's [`CopyTotals`] count. Only the first of each flow are kept, for the
    /// newest coflows, and not through a restart of the coordinator.
    pub async fn copy_notes(&self, id: u64) -> Result<Vec<CopyNote>, Error> {
        let request = self.coflow_request(id);
        let listed = rpc!(self, list_copy_notes, request)?;
        Ok(listed
            .notes
            .into_iter()
            .filter_map(CopyNote::read)
            .collect())
    }
}
