//! Reading the store.

use convoy_control::{Batch, CoflowId, FlowView, Header, Saved, Status};
use convoy_scheduler::{Bytes, Rate, Settings};
use redb::{ReadableDatabase, ReadableTable};
use serde_json::from_slice;

use super::{Outcome, Store, tables::*};

impl Store {
    /// Nothing for a new file.
    pub(super) fn format(&self) -> Outcome<Option<u64>> {
        let transaction = self.database.begin_read()?;
        if transaction.list_tables()?.next().is_none() {
            return Ok(None);
        }
        let format = transaction
            .open_table(COUNTERS)?
            .get(FORMAT_KEY)?
            .ok_or("it has no format version")?
            .value();
        Ok(Some(format))
    }

    pub(super) fn changed_settings(&self) -> Outcome<Option<Settings>> {
        let table = self.database.begin_read()?.open_table(SETTINGS)?;
        let Some(stored) = table.get(())? else {
            return Ok(None);
        };
        let changed: Changed = from_slice(stored.value())?;
        changed.settings.validate()?;
        Ok((changed.launch == self.launch).then_some(changed.settings))
    }

    pub(super) fn saved(&self) -> Outcome<Saved> {
        let transaction = self.database.begin_read()?;
        let last_id = transaction
            .open_table(COUNTERS)?
            .get(LAST_ID_KEY)?
            .map_or(0, |last| last.value());
        let mut saved = Saved {
            last_id: CoflowId(last_id),
            ..Saved::default()
        };
        for row in transaction.open_table(HOSTS)?.iter()? {
            saved.hosts.push(from_slice(row?.1.value())?);
        }
        let (flows, results) = (
            transaction.open_table(FLOWS)?,
            transaction.open_table(RESULTS)?,
        );
        for row in transaction.open_table(COFLOWS)?.iter()? {
            let header: Header = from_slice(row?.1.value())?;
            let id = header.id.0;
            if let Some(result) = results.get(id)? {
                saved.ended.push((header, from_slice(result.value())?));
                continue;
            }
            let pages = flows
                .range((id, 0)..=(id, u32::MAX))?
                .map(|row| Ok(from_slice(row?.1.value())?));
            saved.running.push((header, pages.collect::<Outcome<_>>()?));
        }
        Ok(saved)
    }

    /// Up to `count` flows of an ended coflow, from index `first` on.
    pub(crate) fn flows(&self, id: CoflowId, first: u32, count: usize) -> Outcome<Vec<FlowView>> {
        let transaction = self.database.begin_read()?;
        let (flows, outcomes) = (
            transaction.open_table(FLOWS)?,
            transaction.open_table(OUTCOMES)?,
        );
        let (id, page_start) = (id.0, first - first % PAGE as u32);
        let last = first.saturating_add(count as u32 - 1);
        let mut ends: Vec<(Bytes, Status)> = Vec::new();
        for row in outcomes.range((id, page_start)..=(id, last))? {
            ends.extend(from_slice::<Vec<(Bytes, Status)>>(row?.1.value())?);
        }
        let mut views = Vec::new();
        for row in flows.range((id, first.saturating_sub(PAGE as u32))..=(id, last))? {
            let batch: Batch = from_slice(row?.1.value())?;
            for (index, spec) in (batch.first..)
                .zip(batch.flows)
                .filter(|(index, _)| (first..=last).contains(index))
            {
                let &(sent, status) = ends
                    .get((index - page_start) as usize)
                    .ok_or("a flow has no outcome")?;
                views.push(FlowView {
                    index,
                    spec,
                    sent,
                    rate: Rate(0.0),
                    status,
                });
            }
        }
        Ok(views)
    }
}
