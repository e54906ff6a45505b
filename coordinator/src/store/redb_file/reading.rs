//! Reading the redb file.

use std::{collections::BTreeMap, ops::Range};

use convoy_control::{
    Batch, CoflowId, FlowView, Header, Status, copy,
    jobs::{StoredJob, StoredJobs},
    log::Stored,
};
use convoy_scheduler::{Bytes, Rate, Settings};
use redb::{
    Database, Key, ReadOnlyTable, ReadTransaction, ReadableDatabase, ReadableTable,
    TableDefinition, TableError,
};
use serde::de::DeserializeOwned;
use serde_json::from_slice;

use super::{Contents, Fallible, tables::*};

type JsonTable<K> = ReadOnlyTable<K, &'static [u8]>;

/// Nothing for a file with no tables.
pub(super) fn format(database: &Database) -> Fallible<Option<u64>> {
    let transaction = database.begin_read()?;
    if transaction.list_tables()?.next().is_none() {
        return Ok(None);
    }
    let format = counter(&transaction, FORMAT_KEY)?;
    Ok(Some(format.ok_or("it has no format version")?))
}

pub(super) fn contents(database: &Database, launch_settings: &Settings) -> Fallible<Contents> {
    let transaction = database.begin_read()?;
    Ok(Contents {
        coflows: coflows(&transaction)?,
        jobs: jobs(&transaction)?,
        changed_settings: changed_settings(&transaction, launch_settings)?,
    })
}

fn changed_settings(
    transaction: &ReadTransaction,
    launch_settings: &Settings,
) -> Fallible<Option<Settings>> {
    // Both are there only if an older release has written since, and then its word is the last.
    let mut stored: Vec<Changed> = values(&transaction.open_table(SETTINGS)?)?;
    if let Some(later) = open_if_present(transaction, LATER_SETTINGS)? {
        stored.extend(values(&later)?);
    }
    let Some(changed) = stored.into_iter().next() else {
        return Ok(None);
    };
    changed.settings.validate()?;
    Ok((changed.launch == *launch_settings).then_some(changed.settings))
}

fn coflows(transaction: &ReadTransaction) -> Fallible<Stored> {
    let mut stored = Stored {
        last_id: CoflowId(counter(transaction, LAST_ID_KEY)?.unwrap_or(0)),
        hosts: values(&transaction.open_table(HOSTS)?)?,
        ..Stored::default()
    };
    if let Some(keys) = open_if_present(transaction, KEYS)? {
        stored.keys = values(&keys)?;
    }
    if let Some(racks) = open_if_present(transaction, RACKS)? {
        stored.racks = values(&racks)?;
    }
    if let Some(tenants) = open_if_present(transaction, TENANTS)? {
        stored.tenants = values(&tenants)?;
    }
    let flows = transaction.open_table(FLOWS)?;
    let terms = open_if_present(transaction, TERMS)?;
    let copies = open_if_present(transaction, COPIES)?;
    let results = transaction.open_table(RESULTS)?;
    let headers: Vec<Header> = values(&transaction.open_table(COFLOWS)?)?;
    for header in headers {
        let id = header.id.0;
        if let Some(result) = results.get(id)? {
            stored.ended.push((header, from_slice(result.value())?));
            continue;
        }
        let mut batches = Vec::new();
        for row in flows.range((id, 0)..=(id, u32::MAX))? {
            let (_, batch) = row?;
            batches.push(from_slice(batch.value())?);
        }
        if let Some(copies) = &copies {
            for row in copies.range((id, 0)..=(id, u32::MAX))? {
                let (_, request) = row?;
                stored
                    .copies
                    .push((header.id, from_slice(request.value())?));
            }
        }
        if let Some(terms) = &terms
            && let Some(row) = terms.get(id)?
        {
            stored.terms.insert(header.id, from_slice(row.value())?);
        }
        stored.running.push((header, batches));
    }
    Ok(stored)
}

fn jobs(transaction: &ReadTransaction) -> Fallible<StoredJobs> {
    let Some(specs) = open_if_present(transaction, JOBS)? else {
        return Ok(StoredJobs::default());
    };
    let all_progress = transaction.open_table(JOB_PROGRESS)?;
    let all_workers = transaction.open_table(WORKERS)?;
    let mut jobs = Vec::new();
    for row in specs.iter()? {
        let (id, spec) = row?;
        let id = id.value();
        let progress = all_progress.get(id)?.ok_or("a job has no progress")?;
        let mut workers = BTreeMap::new();
        for row in all_workers.range((id, 0)..=(id, u64::MAX))? {
            let (key, worker) = row?;
            let (_, worker_id) = key.value();
            workers.insert(worker_id, from_slice(worker.value())?);
        }
        jobs.push(StoredJob {
            id,
            spec: from_slice(spec.value())?,
            progress: from_slice(progress.value())?,
            workers,
        });
    }
    let last_id = counter(transaction, LAST_JOB_KEY)?.unwrap_or(0);
    Ok(StoredJobs { last_id, jobs })
}

/// Up to `count` flows of an ended coflow, from index `first` on.
pub(super) fn flows(
    transaction: &ReadTransaction,
    CoflowId(id): CoflowId,
    first: u32,
    count: u32,
) -> Fallible<Vec<FlowView>> {
    let wanted = first..first.saturating_add(count);

    // Pages of outcomes start at multiples of the page size.
    let outcomes_start = first - first % PAGE;
    let mut outcomes: Vec<(Bytes, Status)> = Vec::new();
    for row in transaction
        .open_table(OUTCOMES)?
        .range((id, outcomes_start)..(id, wanted.end))?
    {
        let (_, page) = row?;
        outcomes.extend(from_slice::<Vec<(Bytes, Status)>>(page.value())?);
    }

    // A page of flows starts wherever its batch did.
    let mut views = Vec::new();
    for row in transaction
        .open_table(FLOWS)?
        .range((id, first.saturating_sub(PAGE))..(id, wanted.end))?
    {
        let (_, page) = row?;
        let page: Batch = from_slice(page.value())?;
        for (index, mut spec) in (page.first..).zip(page.flows) {
            if wanted.contains(&index) {
                copy::unguard(&mut spec);
                let outcome = outcomes.get((index - outcomes_start) as usize);
                let &(sent, status) = outcome.ok_or("a flow has no outcome")?;
                views.push(FlowView {
                    index,
                    spec,
                    sent,
                    rate: Rate(0.0),
                    status,
                });
            }
        }
    }
    Ok(views)
}

/// Those of an ended coflow's flows at `indexes` that had a relay, each with its name.
pub(super) fn relays(
    transaction: &ReadTransaction,
    CoflowId(id): CoflowId,
    indexes: Range<u32>,
) -> Fallible<Vec<(u32, String)>> {
    let mut relays = Vec::new();
    if let Some(table) = open_if_present(transaction, RELAYS)? {
        for row in table.range((id, indexes.start)..(id, indexes.end))? {
            let (key, name) = row?;
            let (_, index) = key.value();
            relays.push((index, from_slice(name.value())?));
        }
    }
    Ok(relays)
}

fn counter(transaction: &ReadTransaction, key: &str) -> Fallible<Option<u64>> {
    let counters = transaction.open_table(COUNTERS)?;
    Ok(counters.get(key)?.map(|count| count.value()))
}

fn open_if_present<K: Key>(
    transaction: &ReadTransaction,
    table: TableDefinition<K, &'static [u8]>,
) -> Fallible<Option<JsonTable<K>>> {
    match transaction.open_table(table) {
        Err(TableError::TableDoesNotExist(_)) => Ok(None),
        table => Ok(Some(table?)),
    }
}

fn values<K: Key, T: DeserializeOwned>(table: &JsonTable<K>) -> Fallible<Vec<T>> {
    let mut values = Vec::new();
    for row in table.iter()? {
        let (_, value) = row?;
        values.push(from_slice(value.value())?);
    }
    Ok(values)
}
