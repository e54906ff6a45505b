//! The coordinator's state machine for jobs: placing them, having daemons run their workers, and
//! keeping their results.
//!
//! A *batch* has no streams. Each of its tasks is a worker that runs once. A *stream job* runs as a
//! series of generations, each placed as a whole, until it is stopped or its workers exit.

mod admission;
mod backlog;
mod batch;
mod dispatch;
mod generation;
mod network;
mod offers;
mod placing;
mod record;
mod spec;
mod stored;
mod stream;
mod table;
mod vacancy;
mod word_count;
mod workers;

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    time::Duration,
};

use convoy_placement::running::Launch;
use convoy_scheduler::{HostId, Timestamp};
use rand::SeedableRng;
use rand_chacha::ChaCha20Rng;

use self::{admission::Applicant, stream::Supervision, table::Table, workers::Step};
pub use self::{
    admission::RequestId,
    placing::{PlacementAnswer, PlacementTask},
    record::JobRecord,
    spec::{Exec, JobSpec, MAX_COMMAND_BYTES},
    stored::{
        Exit, JobChange, JobProgress, Phase, Reservation, StoredJob, StoredJobs, Tuples, Worker,
    },
    table::MAX_RUNNING_TASKS,
    workers::{Order, WorkerHello, WorkerOrder, WorkerUpdate},
};
use crate::{
    Cluster, CoflowId, Refusal,
    coordinator::Effect,
    log::{Entry, Position},
};

/// A job's number. Later jobs have higher ones.
pub type JobId = u64;
/// A worker's number, which no other worker of any job has.
pub type WorkerId = u64;

/// How often hosts, queues and running stream jobs are looked at when nothing has happened.
const CHECK_INTERVAL: Duration = Duration::from_millis(250);

/// What jobs share with the rest of the coordinator, for the length of one input.
pub(crate) struct Context<'a> {
    pub(crate) cluster: &'a mut Cluster,
    pub(crate) effects: &'a mut Vec<Effect>,
    pub(crate) now: Timestamp,
}

impl Context<'_> {
    fn write(&mut self, change: JobChange) {
        self.cluster.log.append(Entry::Job(change));
    }
}

pub(crate) struct Jobs {
    pub(crate) table: Table,
    /// By host name, the workers that have not exited, each with its job.
    workers_on: BTreeMap<String, BTreeMap<WorkerId, JobId>>,
    last_worker: WorkerId,
    /// The running stream jobs.
    streams: BTreeMap<JobId, Supervision>,
    /// When each of those should next be looked at.
    wakeups: BTreeSet<(Timestamp, JobId)>,

    /// Stream jobs that need capacity, in turn. While there is one, the first is being placed.
    applicants: VecDeque<Applicant>,
    /// A batch's queued task may fit now.
    may_dispatch: bool,
    /// The last reason why queued tasks could not be placed, so that it is logged once.
    dispatch_error: String,
    /// The coflows of generations that are over, each with when to cancel it.
    spent_coflows: VecDeque<(Timestamp, CoflowId)>,

    /// What to do once the log is written up to each position.
    after_write: VecDeque<(Position, AfterWrite)>,
    written: Position,
    next_check: Timestamp,
    rng: ChaCha20Rng,
}

/// A step that must not be taken before the change behind it is safe.
enum AfterWrite {
    /// Start a worker. A later coordinator would run its task again if it did not know of this one.
    Start(HostId, WorkerId, Box<Launch>),
    /// Let a daemon drop a worker. It keeps the exit status until now, so a crash loses none.
    Forget(HostId, WorkerId),
    /// Stop a batch's workers. After a crash, their exits must not be taken for failures.
    StopBatch(JobId),
    /// Wind a stream job's workers down, for the same reason.
    WindDown(JobId),
    /// Tell those who wait for a job that it has ended.
    Publish(JobId),
}

impl Jobs {
    pub(crate) fn restore(
        stored: StoredJobs,
        cluster: &mut Cluster,
        seed: [u8; 32],
        now: Timestamp,
    ) -> Self {
        let mut jobs = Self {
            table: Table::restore(stored, cluster.config().history),
            workers_on: BTreeMap::new(),
            // Counting from the clock, no daemon can hold another worker under a number given out,
            // whatever the store has lost.
            last_worker: now.0.as_micros() as u64,
            streams: BTreeMap::new(),
            wakeups: BTreeSet::new(),
            applicants: VecDeque::new(),
            may_dispatch: false,
            dispatch_error: String::new(),
            spent_coflows: VecDeque::new(),
            after_write: VecDeque::new(),
            written: Position::default(),
            next_check: now,
            rng: ChaCha20Rng::from_seed(seed),
        };
        for job in jobs.table.before(JobId::MAX) {
            if let Some(coflow) = job.progress.coflow {
                cluster.traffic.attribute(CoflowId(coflow), job.id);
            }
            for (&id, worker) in &job.workers {
                jobs.last_worker = jobs.last_worker.max(id);
                if worker.exit.is_none() {
                    cluster.expect_host(&worker.seat.node);
                    let on_host = jobs.workers_on.entry(worker.seat.node.clone()).or_default();
                    on_host.insert(id, job.id);
                }
            }
        }
        jobs.resume_streams(now);
        jobs
    }

    pub(crate) fn tick(&mut self, context: &mut Context) {
        let now = context.now;
        if now >= self.next_check {
            self.next_check = now + CHECK_INTERVAL;
            self.lose_absent_workers(context);
            // Capacities and ranks change without notice.
            self.may_dispatch = true;
        }
        while let Some(&(at, id)) = self.wakeups.first()
            && at <= now
        {
            self.wakeups.pop_first();
            self.advance(id, context);
        }
        while let Some((_, coflow)) = self.spent_coflows.pop_front_if(|(at, _)| *at <= now) {
            // It is refused only if the coflow has ended and left the history.
            let _ = context.cluster.cancel(coflow, now);
        }
        if self.can_dispatch() {
            self.may_dispatch = self.start_some_tasks(context);
        }
    }

    pub(crate) fn due(&self) -> Option<Timestamp> {
        let check = self.table.running().next().map(|_| self.next_check);
        let dispatch = self.can_dispatch().then_some(Timestamp::default());
        let wakeup = self.wakeups.first().map(|&(at, _)| at);
        let cancellation = self.spent_coflows.front().map(|&(at, _)| at);
        [check, dispatch, wakeup, cancellation]
            .into_iter()
            .flatten()
            .min()
    }

    /// Batches wait while a stream job is being placed, so that what it was offered stays free.
    fn can_dispatch(&self) -> bool {
        self.may_dispatch && self.applicants.is_empty()
    }

    pub(crate) fn stop(&mut self, id: JobId, context: &mut Context) -> Result<(), Refusal> {
        self.table.find(id, None)?;
        let Some(job) = self.table.running_mut(id) else {
            return Ok(());
        };
        job.progress.stopping = true;
        job.save(context);
        if job.spec.is_batch() {
            job.queue.clear();
            self.once_written(AfterWrite::StopBatch(id), context);
            self.end_batch_if_done(id, context);
        } else {
            self.wake(id, context.now);
        }
        Ok(())
    }

    /// Ends a job none of whose workers is running.
    fn end(&mut self, id: JobId, phase: Phase, reason: String, context: &mut Context) {
        if phase == Phase::Failed {
            context
                .effects
                .push(Effect::Warning(id, format!("job failed: {reason}")));
        }
        if self.streams.remove(&id).is_some() {
            context.cluster.traffic.forget(id, context.now);
        }
        self.table.end(id, phase, reason, context);
        self.may_dispatch = true;
        self.once_written(AfterWrite::Publish(id), context);
    }

    pub(crate) fn written(&mut self, written: Position, context: &mut Context) {
        self.written = written;
        while let Some((_, step)) = self
            .after_write
            .pop_front_if(|(needed, _)| *needed <= written)
        {
            self.take_step(step, context);
        }
    }

    fn once_written(&mut self, step: AfterWrite, context: &mut Context) {
        let needed = context.cluster.log.end();
        if needed <= self.written {
            self.take_step(step, context);
        } else {
            self.after_write.push_back((needed, step));
        }
    }

    fn take_step(&mut self, step: AfterWrite, context: &mut Context) {
        match step {
            AfterWrite::Start(host, worker, launch) => {
                self.start_written(host, worker, launch, context)
            }
            AfterWrite::Forget(host, worker) => context.order(host, worker, Order::Forget),
            AfterWrite::StopBatch(id) => self.order_all(id, Step::Stop, context),
            AfterWrite::WindDown(id) => self.wind_down_written(id, context),
            AfterWrite::Publish(id) => context.effects.push(Effect::JobEnded(id)),
        }
    }
}
