//! The coordinator's one log: every change that must outlast it, in order.

use std::collections::BTreeMap;

use convoy_scheduler::{Bytes, Rate, Settings, Share};
use serde::{Deserialize, Serialize};

use crate::{
    Batch, CoflowId, CoflowView, Header, HostRecord, Status, clock::Origin, copy::Request,
    jobs::JobChange, keys::RetainedKey, terms::StoredTerms,
};

/// One change to the store.
#[derive(Debug, Clone)]
pub enum Entry {
    /// A coflow is new, or its header has changed.
    Coflow(Header),
    Flows(CoflowId, Batch),
    /// A coflow's result, and what each of its flows came to.
    Ended(CoflowView, Vec<(Bytes, Status)>),
    Copies(CoflowId, Request),
    /// The flows of an ended coflow that came through a relay, each with that relay's name.
    Relays(CoflowId, Vec<(u32, String)>),
    /// A result has dropped out of the history.
    Expired(CoflowId),
    Key(RetainedKey),
    KeyExpired(String),
    Host(StoredHost),
    HostForgotten(String),
    Rack(StoredRack),
    RackForgotten(String),
    /// A running coflow's terms are not plain, or have changed.
    Terms(CoflowId, StoredTerms),
    Tenant(StoredTenant),
    TenantForgotten(String),
    Settings(Settings),
    Job(JobChange),
}

/// What a store holds of coflows and hosts.
#[derive(Debug, Clone, Default)]
pub struct Stored {
    /// The highest number ever given to a coflow.
    pub last_id: CoflowId,
    pub hosts: Vec<StoredHost>,
    pub racks: Vec<StoredRack>,
    pub tenants: Vec<StoredTenant>,
    pub running: Vec<(Header, Vec<Batch>)>,
    /// Those of running coflows.
    pub copies: Vec<(CoflowId, Request)>,
    /// Of those running coflows whose terms are not plain.
    pub terms: BTreeMap<CoflowId, StoredTerms>,
    pub ended: Vec<(Header, CoflowView)>,
    pub keys: Vec<RetainedKey>,
}

/// A host as it is stored.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct StoredHost {
    #[serde(flatten)]
    pub record: HostRecord,
    /// A coordinator that starts while it is cut off must know whom it cannot hear.
    #[serde(default)]
    pub origin: Origin,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rack: Option<String>,
}

/// A rack that has an uplink.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct StoredRack {
    pub name: String,
    /// The line rate.
    pub uplink: Rate,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct StoredTenant {
    pub name: String,
    #[serde(flatten)]
    pub share: Share,
}

/// A place in the log: the number of entries before it, since the coordinator started.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position(pub u64);

/// Entries to be written all together or not at all.
#[derive(Debug, Default)]
pub struct Transaction {
    pub entries: Vec<Entry>,
    /// The end of the log once they are written.
    pub end: Position,
}

pub(crate) struct Log {
    untaken: Vec<Entry>,
    end: Position,
    /// The kinds of entry that the store can hold. Others are left out.
    can_store: fn(&Entry) -> bool,
}

impl Log {
    pub(crate) fn new(can_store: fn(&Entry) -> bool) -> Self {
        Self {
            untaken: Vec::new(),
            end: Position::default(),
            can_store,
        }
    }

    pub(crate) fn append(&mut self, entry: Entry) {
        if (self.can_store)(&entry) {
            self.untaken.push(entry);
            self.end.0 += 1;
        }
    }

    /// Every change so far is safe once the log is written up to here.
    pub(crate) fn end(&self) -> Position {
        self.end
    }

    pub(crate) fn has_untaken(&self) -> bool {
        !self.untaken.is_empty()
    }

    pub(crate) fn take(&mut self) -> Transaction {
        Transaction {
            entries: std::mem::take(&mut self.untaken),
            end: self.end,
        }
    }
}
