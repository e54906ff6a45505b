//! All jobs, running and ended, within bounds.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
    time::Duration,
};

use convoy_placement::running::MonitoringLog;

use super::{
    Context, JobChange, JobId, JobProgress, JobRecord, JobSpec, Phase, StoredJob, StoredJobs,
};
use crate::{
    Refusal,
    numbers::{Absence, Numbers, lost_message},
};

const MAX_RUNNING_JOBS: usize = 10_000;
/// Bounds the memory of running jobs.
pub const MAX_RUNNING_TASKS: usize = 1_000_000;
/// The most ended jobs that are kept, unless the coordinator's history is shorter.
const HISTORY_JOBS: usize = 1000;
const HISTORY_BYTES: usize = 64 << 20;

pub(crate) struct Table {
    pub(crate) numbers: Numbers,
    jobs: BTreeMap<JobId, JobRecord>,
    running: BTreeSet<JobId>,
    running_tasks: usize,
    /// By tenant and key.
    by_key: BTreeMap<(String, String), JobId>,
    /// Ended jobs with their sizes in bytes, in the order that they ended.
    history: VecDeque<(JobId, usize)>,
    history_bytes: usize,
    history_limit: usize,
}

impl Table {
    pub(super) fn restore(mut stored: StoredJobs, history_limit: usize) -> Self {
        let mut table = Self {
            numbers: Numbers::after(stored.last_id),
            jobs: BTreeMap::new(),
            running: BTreeSet::new(),
            running_tasks: 0,
            by_key: BTreeMap::new(),
            history: VecDeque::new(),
            history_bytes: 0,
            history_limit: history_limit.min(HISTORY_JOBS),
        };
        stored.jobs.sort_by_key(|job| job.progress.ended);
        for job in stored.jobs {
            table.insert(JobRecord::new(job));
        }
        table
    }

    fn insert(&mut self, job: JobRecord) {
        if let Some(key) = job.spec.scoped_key() {
            self.by_key.insert(key, job.id);
        }
        if job.has_ended() {
            self.add_to_history(job.id, job.bytes());
        } else {
            self.running.insert(job.id);
            self.running_tasks += job.spec.task_count();
        }
        self.jobs.insert(job.id, job);
    }

    fn add_to_history(&mut self, id: JobId, bytes: usize) {
        self.history.push_back((id, bytes));
        self.history_bytes += bytes;
    }

    /// A job that a client asks about. With `submitted`, only the one that was submitted then.
    pub(crate) fn find(
        &self,
        id: JobId,
        submitted: Option<Duration>,
    ) -> Result<&JobRecord, Refusal> {
        let lost = || lost_message(format_args!("job {id}"));
        if let Some(job) = self.jobs.get(&id) {
            let is_another = submitted.is_some_and(|time| time != job.progress.submitted);
            return if is_another {
                Err(Refusal::Conflict(lost()))
            } else {
                Ok(job)
            };
        }
        Err(match self.numbers.absence(id) {
            Absence::Expired => {
                Refusal::NotFound(format!("job {id} has dropped out of the history"))
            }
            _ if submitted.is_some() => Refusal::Conflict(lost()),
            Absence::Lost => Refusal::NotFound(lost()),
            Absence::NeverGiven => Refusal::NotFound(format!("there is no job {id}")),
        })
    }

    /// Jobs numbered below `before`, newest first.
    pub(crate) fn before(&self, before: JobId) -> impl Iterator<Item = &JobRecord> {
        self.jobs.range(..before).rev().map(|(_, job)| job)
    }

    /// The jobs that have not ended, oldest first.
    pub(super) fn running(&self) -> impl Iterator<Item = &JobRecord> {
        self.running.iter().filter_map(|id| self.jobs.get(id))
    }

    /// A job, unless it has ended.
    pub(super) fn running_mut(&mut self, id: JobId) -> Option<&mut JobRecord> {
        self.jobs.get_mut(&id).filter(|job| !job.has_ended())
    }

    /// The job that an earlier request with this one's key made.
    pub(super) fn repeated(&self, spec: &JobSpec) -> Result<Option<JobId>, Refusal> {
        let id = spec.scoped_key().and_then(|key| self.by_key.get(&key));
        let Some(first) = id.and_then(|id| self.jobs.get(id)) else {
            return Ok(None);
        };
        if *first.spec != *spec {
            return Err(Refusal::Invalid(format!(
                "the key {:?} was used for another request, which made job {}",
                spec.key, first.id
            )));
        }
        Ok(Some(first.id))
    }

    pub(super) fn admit(
        &mut self,
        spec: Arc<JobSpec>,
        context: &mut Context,
    ) -> Result<JobId, Refusal> {
        context.cluster.tenants.check(spec.owner.tenant())?;
        let tasks = self.running_tasks + spec.task_count();
        if self.running.len() >= MAX_RUNNING_JOBS || tasks > MAX_RUNNING_TASKS {
            return Err(Refusal::Limit(format!(
                "that would pass the limit of {MAX_RUNNING_JOBS} jobs or {MAX_RUNNING_TASKS} tasks \
                 under way"
            )));
        }
        let id = self.numbers.next();
        let progress = JobProgress {
            submitted: context.now.0,
            // A batch has one generation, which starts at once.
            generation: u32::from(spec.is_batch()),
            ..JobProgress::default()
        };
        context.write(JobChange::Admitted(id, spec.clone()));
        let job = JobRecord::new(StoredJob {
            id,
            spec,
            progress,
            workers: BTreeMap::new(),
        });
        job.save(context);
        self.insert(job);
        Ok(id)
    }

    pub(super) fn end(&mut self, id: JobId, phase: Phase, reason: String, context: &mut Context) {
        let Some(job) = self.running_mut(id) else {
            return;
        };
        job.progress.phase = phase;
        job.progress.reason = reason;
        job.progress.ended = Some(context.now.0);
        job.progress.reserved.clear();
        for worker in job.workers.values_mut() {
            worker.log = MonitoringLog::default();
        }
        job.save(context);

        let tasks = job.spec.task_count();
        let bytes = job.bytes();
        self.running.remove(&id);
        self.running_tasks -= tasks;
        self.add_to_history(id, bytes);
        self.trim_history(context);
    }

    /// The newest result stays, however large it is.
    fn trim_history(&mut self, context: &mut Context) {
        while self.history.len() > 1
            && (self.history.len() > self.history_limit || self.history_bytes > HISTORY_BYTES)
            && let Some((id, bytes)) = self.history.pop_front()
        {
            self.history_bytes -= bytes;
            if let Some(key) = self.jobs.remove(&id).and_then(|job| job.spec.scoped_key()) {
                self.by_key.remove(&key);
            }
            context.write(JobChange::Expired(id));
        }
    }
}
