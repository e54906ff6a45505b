//! All jobs, running and ended, and the changes to them that have yet to be written.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, VecDeque},
    sync::Arc,
};

use tonic::Status;

use super::{
    entry::{Entry, Phase, Progress, Spec, Worker},
    hosts::Host,
    now,
};

const MAX_RUNNING_JOBS: usize = 10_000;
/// Bounds on the memory of running jobs, and of ended ones.
const MAX_RUNNING_TASKS: usize = 1_000_000;
const HISTORY_BYTES: usize = 64 << 20;

/// A change to the store. The first number is the job's.
pub(crate) enum Row {
    Spec(u64, Arc<Spec>),
    Progress(u64, Progress),
    Worker(u64, u64, Worker),
    WorkerExpired(u64, u64),
    Expired(u64),
}

/// What the store holds.
#[derive(Default)]
pub(crate) struct Saved {
    pub(crate) last_id: u64,
    pub(crate) jobs: Vec<(u64, Spec, Progress, BTreeMap<u64, Worker>)>,
}

#[derive(Default)]
pub(super) struct Ledger {
    pub(super) jobs: BTreeMap<u64, Entry>,
    pub(super) running: BTreeSet<u64>,
    running_tasks: usize,
    /// Ended jobs with their weights, in the order that they ended.
    history: VecDeque<(u64, usize)>,
    history_limit: usize,
    keys: HashMap<String, u64>,
    last_id: u64,
    /// Starts from the clock, so that no daemon can hold another worker under a number given out.
    pub(super) last_worker: u64,
    pub(super) hosts: HashMap<String, Host>,

    pub(super) rows: Vec<Row>,
    pub(super) rows_taken: u64,
    /// Workers, by host, that daemons may forget once `rows` are written.
    pub(super) to_forget: Vec<(String, u64)>,
    /// A queued task may fit now.
    pub(super) freed: bool,
}

impl Ledger {
    pub(super) fn restore(mut saved: Saved, history_limit: usize) -> Self {
        let last_worker = now().as_micros() as u64;
        let mut ledger = Self {
            history_limit,
            last_id: saved.last_id,
            last_worker,
            ..Self::default()
        };
        saved.jobs.sort_by_key(|(_, _, progress, _)| progress.ended);
        for (id, spec, progress, workers) in saved.jobs {
            for (&number, worker) in &workers {
                ledger.last_worker = ledger.last_worker.max(number);
                if worker.exit.is_none() {
                    ledger
                        .hosts
                        .entry(worker.seat.node.clone())
                        .or_default()
                        .workers
                        .insert(number, id);
                }
            }
            ledger.insert(id, Entry::new(Arc::new(spec), progress, workers));
        }
        ledger
    }

    fn insert(&mut self, id: u64, entry: Entry) {
        if !entry.spec.key.is_empty() {
            self.keys.insert(entry.spec.key.clone(), id);
        }
        if entry.has_ended() {
            self.history.push_back((id, entry.weight()));
        } else {
            self.running.insert(id);
            self.running_tasks += entry.spec.task_count();
        }
        self.jobs.insert(id, entry);
    }

    pub(super) fn running_streams(&self) -> Vec<u64> {
        self.running
            .iter()
            .copied()
            .filter(|id| !self.jobs[id].spec.is_batch())
            .collect()
    }

    pub(super) fn get(&self, id: u64) -> Result<&Entry, Status> {
        self.jobs.get(&id).ok_or_else(|| {
            Status::not_found(if id == 0 || id > self.last_id {
                format!("there is no job {id}")
            } else {
                format!("job {id} has dropped out of the history")
            })
        })
    }

    /// The job that an earlier request with this one's key made.
    pub(super) fn repeated(&self, spec: &Spec) -> Result<Option<u64>, Status> {
        match self.keys.get(&spec.key) {
            Some(id) if *self.jobs[id].spec != *spec => Err(Status::invalid_argument(format!(
                "the key {:?} was used for another request, which made job {id}",
                spec.key
            ))),
            seen => Ok(seen.copied()),
        }
    }

    pub(super) fn admit(&mut self, spec: Arc<Spec>) -> Result<u64, Status> {
        if self.running.len() >= MAX_RUNNING_JOBS
            || self.running_tasks + spec.task_count() > MAX_RUNNING_TASKS
        {
            return Err(Status::out_of_range(format!(
                "that would pass the limit of {MAX_RUNNING_JOBS} jobs or {MAX_RUNNING_TASKS} tasks under way"
            )));
        }
        self.last_id += 1;
        let (id, progress) = (
            self.last_id,
            Progress {
                submitted: now(),
                generation: spec.is_batch().into(),
                ..Progress::default()
            },
        );
        self.rows.extend([
            Row::Spec(id, spec.clone()),
            Row::Progress(id, progress.clone()),
        ]);
        self.insert(id, Entry::new(spec, progress, BTreeMap::new()));
        self.freed = true;
        Ok(id)
    }

    /// Changes a job that has not ended, and has its progress written.
    pub(super) fn edit(&mut self, id: u64, change: impl FnOnce(&mut Entry)) {
        if let Some(entry) = self.jobs.get_mut(&id).filter(|entry| !entry.has_ended()) {
            change(entry);
            entry.changed.send_replace(());
            self.rows.push(Row::Progress(id, entry.progress.clone()));
            self.freed = true;
        }
    }

    /// Asks a job to stop. One that has ended keeps its result.
    pub(super) fn stop(&mut self, id: u64) -> Result<(), Status> {
        let batch = self.get(id)?.spec.is_batch();
        self.edit(id, |entry| entry.progress.stopping = true);
        if batch {
            self.stop_batch(id);
        }
        Ok(())
    }

    /// Ends a job none of whose workers is running.
    pub(super) fn end(&mut self, id: u64, phase: Phase, reason: String) {
        if !self.running.remove(&id) {
            return;
        }
        self.edit(
            id,
            |Entry {
                 progress, workers, ..
             }| {
                (progress.phase, progress.reason, progress.ended) = (phase, reason, Some(now()));
                progress.reserved.clear();
                workers
                    .values_mut()
                    .for_each(|worker| worker.log = Default::default());
            },
        );
        let entry = &self.jobs[&id];
        if phase == Phase::Failed {
            tracing::warn!(job = id, "job failed: {}", entry.progress.reason);
        }
        self.running_tasks -= entry.spec.task_count();
        self.history.push_back((id, entry.weight()));
        let weight =
            |history: &VecDeque<(u64, usize)>| history.iter().map(|ended| ended.1).sum::<usize>();
        while self.history.len() > 1
            && (self.history.len() > self.history_limit || weight(&self.history) > HISTORY_BYTES)
            && let Some((id, _)) = self.history.pop_front()
        {
            self.jobs
                .remove(&id)
                .and_then(|entry| self.keys.remove(&entry.spec.key));
            self.rows.push(Row::Expired(id));
        }
    }
}
