//! Changing the store. redb syncs each transaction before its commit returns.

use convoy_control::{Batch, Record};
use redb::{ReadableTable, WriteTransaction};
use serde_json::to_vec;

use super::{Outcome, Store, tables::*};

impl Store {
    pub(super) fn initialize(&self) -> Outcome<()> {
        let transaction = self.database.begin_write()?;
        transaction
            .open_table(COUNTERS)?
            .insert(FORMAT_KEY, FORMAT)?;
        self.apply(&transaction, Vec::new())?;
        Ok(transaction.commit()?)
    }

    pub(super) fn forget_settings(&self) -> Outcome<()> {
        let transaction = self.database.begin_write()?;
        let removed = transaction.open_table(SETTINGS)?.remove(())?.is_some();
        if removed {
            Ok(transaction.commit()?)
        } else {
            Ok(transaction.abort()?)
        }
    }

    pub(crate) fn write(&self, records: Vec<Record>) -> Outcome<()> {
        let transaction = self.database.begin_write()?;
        self.apply(&transaction, records)?;
        Ok(transaction.commit()?)
    }

    fn apply(&self, transaction: &WriteTransaction, records: Vec<Record>) -> Outcome<()> {
        let (mut counters, mut settings) = (
            transaction.open_table(COUNTERS)?,
            transaction.open_table(SETTINGS)?,
        );
        let (mut coflows, mut results) = (
            transaction.open_table(COFLOWS)?,
            transaction.open_table(RESULTS)?,
        );
        let (mut flows, mut outcomes) = (
            transaction.open_table(FLOWS)?,
            transaction.open_table(OUTCOMES)?,
        );
        let mut hosts = transaction.open_table(HOSTS)?;
        for record in records {
            match record {
                Record::Coflow(header) => {
                    coflows.insert(header.id.0, &*to_vec(&header)?)?;
                    if counters
                        .get(LAST_ID_KEY)?
                        .is_none_or(|last| last.value() < header.id.0)
                    {
                        counters.insert(LAST_ID_KEY, header.id.0)?;
                    }
                }
                Record::Flows(id, mut batch) => {
                    for (first, page) in (batch.first..).step_by(PAGE).zip(batch.flows.chunks(PAGE))
                    {
                        let page = Batch {
                            first,
                            key: batch.key.take(),
                            flows: page.to_vec(),
                        };
                        flows.insert((id.0, first), &*to_vec(&page)?)?;
                    }
                }
                Record::Ended(result, ends) => {
                    results.insert(result.id.0, &*to_vec(&result)?)?;
                    for (first, page) in (0..).step_by(PAGE).zip(ends.chunks(PAGE)) {
                        outcomes.insert((result.id.0, first), &*to_vec(page)?)?;
                    }
                }
                Record::Expired(id) => {
                    coflows.remove(id.0)?;
                    results.remove(id.0)?;
                    for pages in [&mut flows, &mut outcomes] {
                        pages.retain_in((id.0, 0)..=(id.0, u32::MAX), |_, _| false)?;
                    }
                }
                Record::Host(host) => drop(hosts.insert(&*host.name, &*to_vec(&host)?)?),
                Record::HostForgotten(name) => drop(hosts.remove(&*name)?),
                Record::Settings(new) => {
                    settings.insert(
                        (),
                        &*to_vec(&Changed {
                            launch: self.launch.clone(),
                            settings: new,
                        })?,
                    )?;
                }
            }
        }
        Ok(())
    }
}
