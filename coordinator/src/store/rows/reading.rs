//! What the rows come to.

use std::{collections::BTreeMap, ops::RangeInclusive};

use convoy_control::{
    Batch, CoflowId, CoflowView, FlowView, Header, Status, copy,
    jobs::{StoredJob, StoredJobs},
    log::Stored,
};
use convoy_scheduler::{Bytes, Rate, Settings};
use serde::de::DeserializeOwned;

use super::{Changed, Fallible, Key, LAST_ID, LAST_JOB, PAGE, Rows, Table};
use crate::store::{Contents, FlowPage};

pub(in crate::store) fn contents(
    rows: &dyn Rows,
    launch_settings: &Settings,
) -> Fallible<Contents> {
    // Both are there only if an older release has written since, and then its word is the last.
    let mut changes: Vec<Changed> = values(rows, Table::Settings, None)?;
    changes.extend(values(rows, Table::LaterSettings, None)?);
    let changed = changes.into_iter().next();
    if let Some(changed) = &changed {
        changed.settings.validate()?;
    }
    let is_outdated = |changed: &Changed| changed.launch != *launch_settings;
    Ok(Contents {
        coflows: coflows(rows)?,
        jobs: jobs(rows)?,
        has_outdated_settings: changed.as_ref().is_some_and(is_outdated),
        changed_settings: changed
            .filter(|changed| !is_outdated(changed))
            .map(|changed| changed.settings),
    })
}

fn coflows(rows: &dyn Rows) -> Fallible<Stored> {
    let mut stored = Stored {
        last_id: CoflowId(counter(rows, LAST_ID)?),
        hosts: values(rows, Table::Hosts, None)?,
        keys: values(rows, Table::Keys, None)?,
        racks: values(rows, Table::Racks, None)?,
        tenants: values(rows, Table::Tenants, None)?,
        ..Stored::default()
    };
    let mut results: BTreeMap<u64, CoflowView> = by_id(rows, Table::Results)?;
    for header in values::<Header>(rows, Table::Coflows, None)? {
        let id = header.id;
        if let Some(result) = results.remove(&id.0) {
            stored.ended.push((header, result));
            continue;
        }
        let own = || Some(Key::all_of(id.0));
        for request in values(rows, Table::Copies, own())? {
            stored.copies.push((id, request));
        }
        if let Some(terms) = values(rows, Table::Terms, own())?.pop() {
            stored.terms.insert(id, terms);
        }
        let batches = values(rows, Table::Flows, own())?;
        stored.running.push((header, batches));
    }
    Ok(stored)
}

fn jobs(rows: &dyn Rows) -> Fallible<StoredJobs> {
    let mut progress = by_id(rows, Table::JobProgress)?;
    let mut jobs = Vec::new();
    let mut specs = by_id(rows, Table::Jobs)?;
    specs.extend(by_id(rows, Table::LaterJobs)?);
    for (id, spec) in specs {
        let workers = parsed(rows, Table::Workers, Some(Key::all_of(id)))?.into_iter();
        jobs.push(StoredJob {
            id,
            spec,
            progress: progress.remove(&id).ok_or("a job has no progress")?,
            workers: workers.map(|(key, worker)| (key.index, worker)).collect(),
        });
    }
    let last_id = counter(rows, LAST_JOB)?;
    Ok(StoredJobs { last_id, jobs })
}

/// The flows of an ended coflow at these indexes.
pub(in crate::store) fn flow_page(
    rows: &dyn Rows,
    CoflowId(id): CoflowId,
    wanted: RangeInclusive<u32>,
) -> Fallible<FlowPage> {
    let first = *wanted.start();
    let keys_from = |start: u32| Some(Key::within(id, start)..=Key::within(id, *wanted.end()));

    // Pages of outcomes start at multiples of the page size.
    let outcomes_start = first - first % PAGE;
    let outcomes: Vec<Vec<(Bytes, Status)>> =
        values(rows, Table::Outcomes, keys_from(outcomes_start))?;
    let outcomes = outcomes.concat();

    // A page of flows starts wherever its batch did.
    let mut flows = Vec::new();
    for page in values::<Batch>(rows, Table::Flows, keys_from(first.saturating_sub(PAGE)))? {
        for (index, mut spec) in (page.first..).zip(page.flows) {
            if wanted.contains(&index) {
                copy::unguard(&mut spec);
                let outcome = outcomes.get((index - outcomes_start) as usize);
                let &(sent, status) = outcome.ok_or("a flow has no outcome")?;
                flows.push(FlowView {
                    index,
                    spec,
                    sent,
                    rate: Rate(0.0),
                    status,
                });
            }
        }
    }
    let relays = parsed(rows, Table::Relays, keys_from(first))?.into_iter();
    let relays = relays.map(|(key, name)| (key.index as u32, name)).collect();
    Ok(FlowPage { flows, relays })
}

fn counter(rows: &dyn Rows, name: &str) -> Fallible<u64> {
    let counters: Vec<(Key, u64)> = parsed(rows, Table::Counters, None)?;
    let found = counters.into_iter().find(|(key, _)| key.name == name);
    Ok(found.map_or(0, |(_, count)| count))
}

fn by_id<T: DeserializeOwned>(rows: &dyn Rows, table: Table) -> Fallible<BTreeMap<u64, T>> {
    let all = parsed(rows, table, None)?.into_iter();
    Ok(all.map(|(key, value)| (key.id, value)).collect())
}

fn values<T: DeserializeOwned>(
    rows: &dyn Rows,
    table: Table,
    keys: Option<RangeInclusive<Key>>,
) -> Fallible<Vec<T>> {
    let all = parsed(rows, table, keys)?.into_iter();
    Ok(all.map(|(_, value)| value).collect())
}

fn parsed<T: DeserializeOwned>(
    rows: &dyn Rows,
    table: Table,
    keys: Option<RangeInclusive<Key>>,
) -> Fallible<Vec<(Key, T)>> {
    let mut all = Vec::new();
    rows.scan(table, keys, &mut |key, json| {
        all.push((key.clone(), serde_json::from_slice(json)?));
        Ok(())
    })?;
    Ok(all)
}
