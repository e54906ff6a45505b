//! The stored format: rows of JSON in tables, the same in every kind of store.
//!
//! A change that an earlier release could not read, or that makes old stores read differently, needs
//! a new [`FORMAT`], a migration, and a fixture in `cli/tests/fixtures`.

mod reading;
mod writing;

use std::ops::RangeInclusive;

use convoy_scheduler::{Policy, Settings};
use serde::{Deserialize, Serialize};
use strum::{EnumIter, FromRepr, IntoStaticStr};

pub(super) use self::{
    reading::{contents, flow_page},
    writing::{changes, forgetting_settings},
};

pub(crate) const FORMAT: u64 = 1;

pub(super) const LAST_ID: &str = "last_id";
pub(super) const LAST_JOB: &str = "last_job";

/// Flows are stored in pages so that listing some does not read them all.
const PAGE: u32 = 1024;

/// The result of work on rows, whose errors the caller tells apart by what it was doing.
pub(super) type Fallible<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// A redb file knows a table by its name, and etcd by its number.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, EnumIter, FromRepr, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
#[repr(u32)]
pub(super) enum Table {
    /// A number by name: [`LAST_ID`] and [`LAST_JOB`]. Writing one never lowers it.
    Counters = 1,
    /// One [`Changed`], or nothing.
    Settings = 2,
    /// Takes the place of `Settings` where the first release could not read the policy's name.
    LaterSettings = 3,
    /// A `StoredHost` by name.
    Hosts = 4,
    /// A `StoredRack` by name.
    Racks = 5,
    /// A `StoredTenant` by name.
    Tenants = 6,
    /// A `StoredTerms` by coflow.
    Terms = 7,
    /// A `Header` by coflow.
    Coflows = 8,
    /// A `CoflowView` by coflow.
    Results = 9,
    /// A `Batch` of at most [`PAGE`] flows, by coflow and first index.
    Flows = 10,
    /// The bytes and status of [`PAGE`] flows of an ended coflow, by coflow and first index.
    Outcomes = 11,
    /// A `copy::Request` by coflow and first index.
    Copies = 12,
    /// The name of a relay, by an ended coflow and the index of the flow that it passed on.
    Relays = 13,
    /// A `RetainedKey` by key.
    Keys = 14,
    /// A `JobSpec` by job.
    Jobs = 15,
    /// A `JobProgress` by job.
    JobProgress = 16,
    /// A `Worker` by job and its own number.
    Workers = 17,
    /// Takes the place of `Jobs` where the first release could not read the job.
    LaterJobs = 18,
}

/// A row's place in its table. The parts that the table does not use are empty or zero.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Key {
    pub(super) id: u64,
    pub(super) index: u64,
    /// It is compared last. Most are empty, and glibc's `memcmp` can be very slow on those.
    pub(super) name: String,
}

impl Key {
    pub(super) fn named(name: &str) -> Self {
        Self {
            name: name.into(),
            ..Self::default()
        }
    }

    pub(super) fn of(id: u64) -> Self {
        Self::within(id, 0_u64)
    }

    pub(super) fn within(id: u64, index: impl Into<u64>) -> Self {
        Self {
            name: String::new(),
            id,
            index: index.into(),
        }
    }

    /// The keys of all the rows of one coflow or job.
    pub(super) fn all_of(id: u64) -> RangeInclusive<Self> {
        Self::of(id)..=Self::within(id, u64::MAX)
    }
}

pub(super) struct Change {
    pub(super) table: Table,
    pub(super) key: Key,
    pub(super) edit: Edit,
}

pub(super) enum Edit {
    Put(Vec<u8>),
    Remove,
    /// Removes every row that has the key's id.
    RemoveAll,
}

pub(super) type Visit<'a> = &'a mut dyn FnMut(&Key, &[u8]) -> Fallible<()>;

/// A store's rows, as of one moment.
pub(super) trait Rows {
    /// Visits a table's rows in order: those with these `keys`, or all.
    fn scan(&self, table: Table, keys: Option<RangeInclusive<Key>>, visit: Visit) -> Fallible<()>;
}

/// Settings changed at run time, and those that the coordinator had been started with.
#[derive(Serialize, Deserialize)]
struct Changed {
    launch: Settings,
    settings: Settings,
}

impl Changed {
    fn table(&self) -> Table {
        match [self.launch.policy, self.settings.policy].contains(&Policy::Informed) {
            true => Table::LaterSettings,
            false => Table::Settings,
        }
    }
}
