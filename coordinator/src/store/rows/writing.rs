//! What the log's entries do to the rows.

use convoy_control::{Batch, CoflowId, jobs::JobChange, log::Entry};
use convoy_scheduler::Settings;
use serde::Serialize;

use super::{Change, Changed, Edit, Fallible, Key, LAST_ID, LAST_JOB, PAGE, Table};

const TABLES_OF_COFLOWS: [Table; 7] = [
    Table::Coflows,
    Table::Results,
    Table::Terms,
    Table::Flows,
    Table::Outcomes,
    Table::Copies,
    Table::Relays,
];
const TABLES_OF_JOBS: [Table; 4] = [
    Table::Jobs,
    Table::LaterJobs,
    Table::JobProgress,
    Table::Workers,
];

pub(in crate::store) fn changes(
    entries: Vec<Entry>,
    launch_settings: &Settings,
) -> Fallible<Vec<Change>> {
    let mut changes = Changes::default();
    for entry in entries {
        changes.add(entry, launch_settings)?;
    }
    Ok(changes.0)
}

pub(in crate::store) fn forgetting_settings() -> Vec<Change> {
    let mut changes = Changes::default();
    changes.remove_settings();
    changes.0
}

#[derive(Default)]
struct Changes(Vec<Change>);

impl Changes {
    fn add(&mut self, entry: Entry, launch_settings: &Settings) -> Fallible<()> {
        match entry {
            Entry::Coflow(header) => {
                self.put(Table::Counters, Key::named(LAST_ID), &header.id.0)?;
                self.put(Table::Coflows, Key::of(header.id.0), &header)?;
            }
            Entry::Flows(id, batch) => self.put_flows(id, batch)?,
            Entry::Ended(result, outcomes) => {
                let id = result.summary.id.0;
                self.put(Table::Results, Key::of(id), &result)?;
                for (first, page) in pages(0, &outcomes) {
                    self.put(Table::Outcomes, Key::within(id, first), &page)?;
                }
            }
            Entry::Copies(id, request) => {
                self.put(Table::Copies, Key::within(id.0, request.first), &request)?;
            }
            Entry::Relays(id, relays) => {
                for (index, name) in relays {
                    self.put(Table::Relays, Key::within(id.0, index), &name)?;
                }
            }
            Entry::Terms(id, terms) => self.put(Table::Terms, Key::of(id.0), &terms)?,
            Entry::Expired(id) => self.remove_all(&TABLES_OF_COFLOWS, id.0),
            Entry::Key(retained) => self.put(Table::Keys, Key::named(&retained.key), &retained)?,
            Entry::KeyExpired(key) => self.remove(Table::Keys, Key::named(&key)),
            Entry::Host(host) => self.put(Table::Hosts, Key::named(&host.record.name), &host)?,
            Entry::HostForgotten(name) => self.remove(Table::Hosts, Key::named(&name)),
            Entry::Rack(rack) => self.put(Table::Racks, Key::named(&rack.name), &rack)?,
            Entry::RackForgotten(name) => self.remove(Table::Racks, Key::named(&name)),
            Entry::Tenant(tenant) => self.put(Table::Tenants, Key::named(&tenant.name), &tenant)?,
            Entry::TenantForgotten(name) => self.remove(Table::Tenants, Key::named(&name)),
            Entry::Settings(settings) => {
                let changed = Changed {
                    launch: launch_settings.clone(),
                    settings,
                };
                self.remove_settings();
                self.put(changed.table(), Key::default(), &changed)?;
            }
            Entry::Job(change) => self.add_to_jobs(change)?,
        }
        Ok(())
    }

    fn add_to_jobs(&mut self, change: JobChange) -> Fallible<()> {
        match change {
            JobChange::Admitted(job, spec) => {
                self.put(Table::Counters, Key::named(LAST_JOB), &job)?;
                let table = match spec.suits_first_release() {
                    true => Table::Jobs,
                    false => Table::LaterJobs,
                };
                self.put(table, Key::of(job), &spec)?;
            }
            JobChange::Progress(job, progress) => {
                self.put(Table::JobProgress, Key::of(job), &progress)?;
            }
            JobChange::Worker(job, id, worker) => {
                self.put(Table::Workers, Key::within(job, id), &worker)?;
            }
            JobChange::WorkerExpired(job, id) => self.remove(Table::Workers, Key::within(job, id)),
            JobChange::Expired(job) => self.remove_all(&TABLES_OF_JOBS, job),
        }
        Ok(())
    }

    fn put_flows(&mut self, CoflowId(id): CoflowId, mut batch: Batch) -> Fallible<()> {
        for (first, flows) in pages(batch.first, &batch.flows) {
            // The first page has the batch's key.
            let page = Batch {
                first,
                key: batch.key.take(),
                flows: flows.to_vec(),
            };
            self.put(Table::Flows, Key::within(id, first), &page)?;
        }
        Ok(())
    }

    fn put(&mut self, table: Table, key: Key, value: &impl Serialize) -> Fallible<()> {
        let edit = Edit::Put(serde_json::to_vec(value)?);
        self.0.push(Change { table, key, edit });
        Ok(())
    }

    fn remove(&mut self, table: Table, key: Key) {
        let edit = Edit::Remove;
        self.0.push(Change { table, key, edit });
    }

    fn remove_all(&mut self, tables: &[Table], id: u64) {
        self.0.extend(tables.iter().map(|&table| Change {
            table,
            key: Key::of(id),
            edit: Edit::RemoveAll,
        }));
    }

    fn remove_settings(&mut self) {
        self.remove(Table::Settings, Key::default());
        self.remove(Table::LaterSettings, Key::default());
    }
}

/// Pages of `items`, each with the index of its first, counting from `first`.
fn pages<T>(first: u32, items: &[T]) -> impl Iterator<Item = (u32, &[T])> {
    let starts = (first..).step_by(PAGE as usize);
    starts.zip(items.chunks(PAGE as usize))
}
