//! The stored format. Values are JSON, of the types named here.
//!
//! A change that an earlier release could not read, or that makes old files read differently, needs
//! a new [`FORMAT`], a migration, and a fixture in `cli/tests/fixtures`.

use convoy_scheduler::{Policy, Settings};
use redb::TableDefinition;
use serde::{Deserialize, Serialize};

pub(crate) const FORMAT: u64 = 1;

/// [`FORMAT_KEY`], [`LAST_ID_KEY`] and [`LAST_JOB_KEY`].
pub(super) const COUNTERS: TableDefinition<&str, u64> = TableDefinition::new("counters");
pub(super) const FORMAT_KEY: &str = "format";
pub(super) const LAST_ID_KEY: &str = "last_id";
pub(super) const LAST_JOB_KEY: &str = "last_job";

/// One [`Changed`], or nothing.
pub(super) const SETTINGS: TableDefinition<(), &[u8]> = TableDefinition::new("settings");
/// Takes the place of [`SETTINGS`] where the first release could not read the policy's name.
pub(super) const LATER_SETTINGS: TableDefinition<(), &[u8]> =
    TableDefinition::new("later_settings");
/// A `StoredHost` by name.
pub(super) const HOSTS: TableDefinition<&str, &[u8]> = TableDefinition::new("hosts");
/// A `StoredRack` by name. The table is absent until the first.
pub(super) const RACKS: TableDefinition<&str, &[u8]> = TableDefinition::new("racks");
/// A `StoredTenant` by name. The table is absent until the first.
pub(super) const TENANTS: TableDefinition<&str, &[u8]> = TableDefinition::new("tenants");
/// A `StoredTerms` by coflow. The first release does not have the table.
pub(super) const TERMS: TableDefinition<u64, &[u8]> = TableDefinition::new("terms");
/// A `Header` by coflow.
pub(super) const COFLOWS: TableDefinition<u64, &[u8]> = TableDefinition::new("coflows");
/// A `CoflowView` by coflow.
pub(super) const RESULTS: TableDefinition<u64, &[u8]> = TableDefinition::new("results");
/// A `Batch` of at most [`PAGE`] flows, by coflow and first index.
pub(super) const FLOWS: TableDefinition<(u64, u32), &[u8]> = TableDefinition::new("flows");
/// The bytes and status of [`PAGE`] flows of an ended coflow, by coflow and first index.
pub(super) const OUTCOMES: TableDefinition<(u64, u32), &[u8]> = TableDefinition::new("outcomes");
/// A `copy::Request` by coflow and first index. The first release has neither this table nor the next.
pub(super) const COPIES: TableDefinition<(u64, u32), &[u8]> = TableDefinition::new("copies");
/// The name of a relay, by an ended coflow and the index of the flow that it passed on.
pub(super) const RELAYS: TableDefinition<(u64, u32), &[u8]> = TableDefinition::new("relays");
/// A `RetainedKey` by key. The table is absent until the first.
pub(super) const KEYS: TableDefinition<&str, &[u8]> = TableDefinition::new("keys");

/// A `JobSpec` by job. The three tables of jobs are absent until the first job.
pub(super) const JOBS: TableDefinition<u64, &[u8]> = TableDefinition::new("jobs");
/// A `JobProgress` by job.
pub(super) const JOB_PROGRESS: TableDefinition<u64, &[u8]> = TableDefinition::new("job_progress");
/// A `Worker` by job and its own number.
pub(super) const WORKERS: TableDefinition<(u64, u64), &[u8]> = TableDefinition::new("workers");

/// Flows are stored in pages so that listing some does not read them all.
pub(super) const PAGE: u32 = 1024;

/// Settings changed at run time, and those that the coordinator had been started with.
#[derive(Serialize, Deserialize)]
pub(super) struct Changed {
    pub(super) launch: Settings,
    pub(super) settings: Settings,
}

impl Changed {
    pub(super) fn table(&self) -> TableDefinition<'static, (), &'static [u8]> {
        match [self.launch.policy, self.settings.policy].contains(&Policy::Informed) {
            true => LATER_SETTINGS,
            false => SETTINGS,
        }
    }
}
