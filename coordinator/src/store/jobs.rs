//! Reading and writing jobs.

use redb::{ReadableDatabase, ReadableTable, TableError};
use serde_json::{from_slice, to_vec};

use super::{Outcome, Store, StoreError, tables::*};
use crate::jobs::{Row, Saved};

impl Store {
    pub(crate) fn jobs(&self) -> Result<Saved, StoreError> {
        self.read_jobs().map_err(|error| StoreError::Damaged {
            path: self.path.clone(),
            cause: error.to_string(),
        })
    }

    fn read_jobs(&self) -> Outcome<Saved> {
        let transaction = self.database.begin_read()?;
        let specs = match transaction.open_table(JOBS) {
            Err(TableError::TableDoesNotExist(_)) => return Ok(Saved::default()),
            table => table?,
        };
        let (progress, workers) = (
            transaction.open_table(JOB_PROGRESS)?,
            transaction.open_table(WORKERS)?,
        );
        let last_id = transaction
            .open_table(COUNTERS)?
            .get(LAST_JOB_KEY)?
            .map_or(0, |last| last.value());
        let mut saved = Saved {
            last_id,
            jobs: Vec::new(),
        };
        for row in specs.iter()? {
            let (id, spec) = row?;
            let id = id.value();
            let progress = from_slice(progress.get(id)?.ok_or("a job has no progress")?.value())?;
            let workers = workers.range((id, 0)..=(id, u64::MAX))?.map(|row| {
                let (key, worker) = row?;
                Ok((key.value().1, from_slice(worker.value())?))
            });
            saved.jobs.push((
                id,
                from_slice(spec.value())?,
                progress,
                workers.collect::<Outcome<_>>()?,
            ));
        }
        Ok(saved)
    }

    pub(crate) fn write_jobs(&self, rows: Vec<Row>) -> Outcome<()> {
        let transaction = self.database.begin_write()?;
        {
            let (mut counters, mut specs) = (
                transaction.open_table(COUNTERS)?,
                transaction.open_table(JOBS)?,
            );
            let (mut progress, mut workers) = (
                transaction.open_table(JOB_PROGRESS)?,
                transaction.open_table(WORKERS)?,
            );
            for row in rows {
                match row {
                    Row::Spec(id, spec) => {
                        specs.insert(id, &*to_vec(&spec)?)?;
                        counters.insert(LAST_JOB_KEY, id)?;
                    }
                    Row::Progress(id, new) => drop(progress.insert(id, &*to_vec(&new)?)?),
                    Row::Worker(id, number, worker) => {
                        drop(workers.insert((id, number), &*to_vec(&worker)?)?)
                    }
                    Row::WorkerExpired(id, number) => drop(workers.remove((id, number))?),
                    Row::Expired(id) => {
                        specs.remove(id)?;
                        progress.remove(id)?;
                        workers.retain_in((id, 0)..=(id, u64::MAX), |_, _| false)?;
                    }
                }
            }
        }
        Ok(transaction.commit()?)
    }
}
