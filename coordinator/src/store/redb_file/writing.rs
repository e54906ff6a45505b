//! Changing the redb file. redb syncs each transaction before its commit returns.

use convoy_control::{Batch, CoflowId, Header, Status, jobs::JobChange, log::Entry};
use convoy_scheduler::{Bytes, Settings};
use redb::{Database, Key, ReadableTable, Table, WriteTransaction};
use serde::Serialize;

use super::{Fallible, tables::*};

type JsonTable<'t, K> = Table<'t, K, &'static [u8]>;

/// Writes the format, and the tables that every store has.
pub(super) fn initialize(database: &Database) -> Fallible<()> {
    let transaction = database.begin_write()?;
    transaction.open_table(SETTINGS)?;
    transaction.open_table(HOSTS)?;
    CoflowTables::open(&transaction)?;
    transaction
        .open_table(COUNTERS)?
        .insert(FORMAT_KEY, FORMAT)?;
    Ok(transaction.commit()?)
}

pub(super) fn forget_settings(database: &Database) -> Fallible<()> {
    let transaction = database.begin_write()?;
    if remove_settings(&transaction)? {
        transaction.commit()?;
    } else {
        transaction.abort()?;
    }
    Ok(())
}

/// Says whether there were any.
fn remove_settings(transaction: &WriteTransaction) -> Fallible<bool> {
    let mut had_settings = false;
    for table in [SETTINGS, LATER_SETTINGS] {
        had_settings |= transaction.open_table(table)?.remove(())?.is_some();
    }
    Ok(had_settings)
}

pub(super) fn apply(
    database: &Database,
    entries: Vec<Entry>,
    launch_settings: &Settings,
) -> Fallible<()> {
    let transaction = database.begin_write()?;
    let mut coflows = CoflowTables::open(&transaction)?;
    for entry in entries {
        match entry {
            Entry::Coflow(header) => {
                raise_counter(&transaction, LAST_ID_KEY, header.id.0)?;
                coflows.put_header(&header)?;
            }
            Entry::Flows(id, batch) => coflows.put_flows(id, batch)?,
            Entry::Ended(result, outcomes) => {
                put(&mut coflows.results, result.summary.id.0, &result)?;
                coflows.put_outcomes(result.summary.id, &outcomes)?;
            }
            Entry::Copies(id, request) => {
                put(&mut coflows.copies, (id.0, request.first), &request)?
            }
            Entry::Relays(id, relays) => {
                for (index, name) in relays {
                    put(&mut coflows.relays, (id.0, index), &name)?;
                }
            }
            Entry::Expired(id) => coflows.remove(id)?,
            Entry::Key(retained) => put(
                &mut transaction.open_table(KEYS)?,
                &*retained.key,
                &retained,
            )?,
            Entry::KeyExpired(key) => {
                transaction.open_table(KEYS)?.remove(&*key)?;
            }
            Entry::Host(host) => put(
                &mut transaction.open_table(HOSTS)?,
                &*host.record.name,
                &host,
            )?,
            Entry::HostForgotten(name) => {
                transaction.open_table(HOSTS)?.remove(&*name)?;
            }
            Entry::Rack(rack) => put(&mut transaction.open_table(RACKS)?, &*rack.name, &rack)?,
            Entry::RackForgotten(name) => {
                transaction.open_table(RACKS)?.remove(&*name)?;
            }
            Entry::Terms(id, terms) => put(&mut coflows.terms, id.0, &terms)?,
            Entry::Tenant(tenant) => put(
                &mut transaction.open_table(TENANTS)?,
                &*tenant.name,
                &tenant,
            )?,
            Entry::TenantForgotten(name) => {
                transaction.open_table(TENANTS)?.remove(&*name)?;
            }
            Entry::Settings(settings) => {
                let changed = Changed {
                    launch: launch_settings.clone(),
                    settings,
                };
                remove_settings(&transaction)?;
                put(&mut transaction.open_table(changed.table())?, (), &changed)?;
            }
            Entry::Job(change) => apply_to_jobs(&transaction, change)?,
        }
    }
    drop(coflows);
    Ok(transaction.commit()?)
}

/// The tables that nearly every write changes, opened once for all its entries.
struct CoflowTables<'t> {
    headers: JsonTable<'t, u64>,
    results: JsonTable<'t, u64>,
    terms: JsonTable<'t, u64>,
    flows: JsonTable<'t, (u64, u32)>,
    outcomes: JsonTable<'t, (u64, u32)>,
    copies: JsonTable<'t, (u64, u32)>,
    relays: JsonTable<'t, (u64, u32)>,
}

impl<'t> CoflowTables<'t> {
    fn open(transaction: &'t WriteTransaction) -> Fallible<Self> {
        Ok(Self {
            headers: transaction.open_table(COFLOWS)?,
            results: transaction.open_table(RESULTS)?,
            terms: transaction.open_table(TERMS)?,
            flows: transaction.open_table(FLOWS)?,
            outcomes: transaction.open_table(OUTCOMES)?,
            copies: transaction.open_table(COPIES)?,
            relays: transaction.open_table(RELAYS)?,
        })
    }

    fn put_header(&mut self, header: &Header) -> Fallible<()> {
        put(&mut self.headers, header.id.0, header)
    }

    fn put_flows(&mut self, CoflowId(id): CoflowId, mut batch: Batch) -> Fallible<()> {
        for (first, flows) in pages(batch.first, &batch.flows) {
            // The first page has the batch's key.
            let page = Batch {
                first,
                key: batch.key.take(),
                flows: flows.to_vec(),
            };
            put(&mut self.flows, (id, first), &page)?;
        }
        Ok(())
    }

    fn put_outcomes(
        &mut self,
        CoflowId(id): CoflowId,
        outcomes: &[(Bytes, Status)],
    ) -> Fallible<()> {
        for (first, page) in pages(0, outcomes) {
            put(&mut self.outcomes, (id, first), &page)?;
        }
        Ok(())
    }

    fn remove(&mut self, CoflowId(id): CoflowId) -> Fallible<()> {
        self.headers.remove(id)?;
        self.results.remove(id)?;
        self.terms.remove(id)?;
        for pages in [
            &mut self.flows,
            &mut self.outcomes,
            &mut self.copies,
            &mut self.relays,
        ] {
            pages.retain_in((id, 0)..=(id, u32::MAX), |_, _| false)?;
        }
        Ok(())
    }
}

/// Opening the three tables together makes them exist together, as readers expect.
fn apply_to_jobs(transaction: &WriteTransaction, change: JobChange) -> Fallible<()> {
    let mut specs = transaction.open_table(JOBS)?;
    let mut all_progress = transaction.open_table(JOB_PROGRESS)?;
    let mut workers = transaction.open_table(WORKERS)?;
    match change {
        JobChange::Admitted(job, spec) => {
            raise_counter(transaction, LAST_JOB_KEY, job)?;
            put(&mut specs, job, &spec)?;
        }
        JobChange::Progress(job, progress) => put(&mut all_progress, job, &progress)?,
        JobChange::Worker(job, id, worker) => put(&mut workers, (job, id), &worker)?,
        JobChange::WorkerExpired(job, id) => {
            workers.remove((job, id))?;
        }
        JobChange::Expired(job) => {
            specs.remove(job)?;
            all_progress.remove(job)?;
            workers.retain_in((job, 0)..=(job, u64::MAX), |_, _| false)?;
        }
    }
    Ok(())
}

fn raise_counter(transaction: &WriteTransaction, key: &str, at_least: u64) -> Fallible<()> {
    let mut counters = transaction.open_table(COUNTERS)?;
    if counters
        .get(key)?
        .is_none_or(|count| count.value() < at_least)
    {
        counters.insert(key, at_least)?;
    }
    Ok(())
}

fn put<K: Key>(
    table: &mut JsonTable<K>,
    key: K::SelfType<'_>,
    value: &impl Serialize,
) -> Fallible<()> {
    table.insert(key, &*serde_json::to_vec(value)?)?;
    Ok(())
}

/// Pages of `items`, each with the index of its first, counting from `first`.
fn pages<T>(first: u32, items: &[T]) -> impl Iterator<Item = (u32, &[T])> {
    let starts = (first..).step_by(PAGE as usize);
    starts.zip(items.chunks(PAGE as usize))
}
