//! The log as a [`Cluster`](crate::Cluster) that is driven alone sees it.

use convoy_scheduler::{Bytes, Settings};

use crate::{
    Batch, CoflowId, CoflowView, Header, HostRecord, Status, Summary,
    clock::Origin,
    log::{Entry, Stored, StoredHost},
};

/// A change to be written to disk, in order.
#[derive(Debug, Clone, PartialEq)]
pub enum Record {
    Coflow(Header),
    Flows(CoflowId, Batch),
    /// A coflow's result, and what each of its flows came to.
    Ended(Summary, Vec<(Bytes, Status)>),
    /// A result has dropped out of the history.
    Expired(CoflowId),
    Host(HostRecord),
    HostForgotten(String),
    Settings(Settings),
}

/// All that a coordinator starts from.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Saved {
    /// The highest number ever given to a coflow.
    pub last_id: CoflowId,
    pub hosts: Vec<HostRecord>,
    pub running: Vec<(Header, Vec<Batch>)>,
    pub ended: Vec<(Header, Summary)>,
}

impl Record {
    /// Nothing for an entry of a kind that records do not have.
    pub(super) fn of(entry: Entry) -> Option<Self> {
        Some(match entry {
            Entry::Coflow(header) => Self::Coflow(header),
            Entry::Flows(id, batch) => Self::Flows(id, batch),
            Entry::Ended(result, flows) => Self::Ended(result.summary, flows),
            Entry::Expired(id) => Self::Expired(id),
            Entry::Host(host) => Self::Host(host.record),
            Entry::HostForgotten(name) => Self::HostForgotten(name),
            Entry::Settings(settings) => Self::Settings(settings),
            _ => return None,
        })
    }

    /// Whether [`Self::of`] has a record for `entry`.
    pub(super) fn can_hold(entry: &Entry) -> bool {
        matches!(
            entry,
            Entry::Coflow(_)
                | Entry::Flows(..)
                | Entry::Ended(..)
                | Entry::Expired(_)
                | Entry::Host(_)
                | Entry::HostForgotten(_)
                | Entry::Settings(_)
        )
    }
}

impl From<Saved> for Stored {
    fn from(saved: Saved) -> Self {
        let with_no_code = |(header, summary)| {
            (
                header,
                CoflowView {
                    summary,
                    ..CoflowView::default()
                },
            )
        };
        Self {
            last_id: saved.last_id,
            hosts: saved.hosts.into_iter().map(stored_host).collect(),
            running: saved.running,
            ended: saved.ended.into_iter().map(with_no_code).collect(),
            ..Self::default()
        }
    }
}

fn stored_host(record: HostRecord) -> StoredHost {
    StoredHost {
        record,
        origin: Origin::Local,
        rack: None,
    }
}
