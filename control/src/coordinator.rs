//! Everything that a coordinator decides: coflows and jobs, on one registry of hosts, one clock and
//! one log.
//!
//! A driver feeds [`CoordinatorState`] its inputs, and after each batch of them:
//!
//! 1. calls [`CoordinatorState::tick`];
//! 2. carries out [`CoordinatorState::take_effects`];
//! 3. writes [`CoordinatorState::take_transaction`], and later calls [`CoordinatorState::written`];
//! 4. sleeps until the next input, or until [`CoordinatorState::due`].

use std::{sync::Arc, time::Duration};

use convoy_placement::Node;
use convoy_scheduler::{HostId, Settings, Timestamp};

use crate::{
    Cluster, CoflowView, Config, HostState, OutOfStep, Refusal, Session,
    jobs::{
        Context, Exec, JobId, JobRecord, JobSpec, Jobs, PlacementAnswer, PlacementTask, RequestId,
        StoredJobs, WorkerHello, WorkerOrder, WorkerUpdate,
    },
    log::{Log, Position, Stored, Transaction},
    sync::{Join, Report, Schedule},
};
pub use crate::{
    clock::Origin,
    cluster::{
        Expectation, Extras, OrderEntry, QueueLength, RackView, RefusedDaemon, ShareChange,
        SharedPort, TenantView,
    },
    hosts::{Call, HostLoad, HostSnapshot, MAX_SAMPLES, PortRates, ShapingView, Uplink},
};

/// What the coordinator's driver must do.
#[derive(Debug)]
pub enum Effect {
    /// Call [`CoordinatorState::next_schedule`] for this host, when its connection has room.
    Schedule(HostId),
    /// Send an order over a daemon's call for workers.
    Order(Call, WorkerOrder),
    /// Run this away from the state's thread, and pass its answer to [`CoordinatorState::placed`].
    Place(PlacementTask),
    /// Answer a [`CoordinatorState::run_job`].
    Admitted(RequestId, Result<JobId, Refusal>),
    /// A coflow's result is on disk.
    CoflowEnded(CoflowView),
    /// A job's result is on disk.
    JobEnded(JobId),
    /// Log something that has happened to a job.
    Info(JobId, String),
    /// Log something that has gone wrong with a job.
    Warning(JobId, String),
}

pub struct CoordinatorState {
    /// Coflows are submitted, changed and read here.
    pub cluster: Cluster,
    jobs: Jobs,
    effects: Vec<Effect>,
}

impl CoordinatorState {
    /// `seed` must be secret: the tokens of jobs' streams are drawn from it.
    pub fn restore(
        config: Config,
        settings: Settings,
        stored: Stored,
        stored_jobs: StoredJobs,
        seed: [u8; 32],
        now: Timestamp,
    ) -> Self {
        let mut cluster = Cluster::restore(config, settings, stored, Log::new(|_| true), now);
        let jobs = Jobs::restore(stored_jobs, &mut cluster, seed, now);
        Self {
            cluster,
            jobs,
            effects: Vec::new(),
        }
    }

    fn with_jobs<R>(
        &mut self,
        now: Timestamp,
        change: impl FnOnce(&mut Jobs, &mut Context) -> R,
    ) -> R {
        let mut context = Context {
            cluster: &mut self.cluster,
            effects: &mut self.effects,
            now,
        };
        change(&mut self.jobs, &mut context)
    }

    /// Does whatever has come due. Says whether that included computing rates.
    pub fn tick(&mut self, now: Timestamp) -> bool {
        self.with_jobs(now, Jobs::tick);
        self.cluster.tick(now)
    }

    /// When [`Self::tick`] should next be called, unless something happens first.
    pub fn due(&self) -> Timestamp {
        let coflows = self.cluster.due();
        self.jobs.due().map_or(coflows, |jobs| jobs.min(coflows))
    }

    pub fn take_effects(&mut self) -> Vec<Effect> {
        let woken = self.cluster.hosts.take_woken().into_iter();
        woken
            .map(Effect::Schedule)
            .chain(self.effects.drain(..))
            .collect()
    }

    pub fn take_transaction(&mut self) -> Option<Transaction> {
        self.cluster
            .log
            .has_untaken()
            .then(|| self.cluster.log.take())
    }

    /// Every change so far is safe once the log is written up to here.
    pub fn log_end(&self) -> Position {
        self.cluster.log.end()
    }

    /// Notes that the log is on disk up to `position`.
    pub fn written(&mut self, position: Position, now: Timestamp) {
        let results = self.cluster.written(position, now);
        self.effects
            .extend(results.into_iter().map(Effect::CoflowEnded));
        self.with_jobs(now, |jobs, context| jobs.written(position, context));
    }

    /// Notes that a client has been heard from, which shows that the coordinator is not cut off.
    pub fn note_contact(&mut self, origin: Origin, now: Timestamp) {
        self.cluster.note_contact(origin, now);
    }
}

/// What daemons say.
impl CoordinatorState {
    pub fn join(&mut self, join: Join, origin: Origin, now: Timestamp) -> Result<Session, Refusal> {
        let last_job = join.last_numbers.job;
        let session = self.cluster.admit(join, origin, now)?;
        self.jobs.table.numbers.skip_past(last_job);
        Ok(session)
    }

    pub fn report(
        &mut self,
        session: Session,
        report: Report,
        now: Timestamp,
    ) -> Result<(), OutOfStep> {
        self.cluster.receive_report(session, report, now)
    }

    /// What the session's host has yet to hear, if anything.
    pub fn next_schedule(
        &mut self,
        session: Session,
        now: Timestamp,
    ) -> Result<Option<Schedule>, OutOfStep> {
        let mut schedule = self.cluster.next_schedule(session, now)?;
        if let Some(schedule) = &mut schedule {
            schedule.last_numbers.job = self.jobs.table.numbers.last();
        }
        Ok(schedule)
    }

    /// Starts the call over which a daemon reports its CPU.
    pub fn begin_load_call(&mut self, load: HostLoad) -> Result<Call, Refusal> {
        load.check()?;
        let (call, session) = self.cluster.hosts.begin_call(&load.name)?;
        session.load = Some((call, Arc::new(load)));
        Ok(call)
    }

    /// Replaces a host's load. Says whether the call is still the host's current one.
    pub fn report_load(&mut self, call: Call, load: HostLoad) -> Result<bool, Refusal> {
        load.check()?;
        let slot = self.load_of(call);
        let is_current = slot.is_some();
        if let Some(slot) = slot {
            *slot = Some((call, Arc::new(load)));
        }
        Ok(is_current)
    }

    pub fn end_load_call(&mut self, call: Call) {
        if let Some(slot) = self.load_of(call) {
            *slot = None;
        }
    }

    fn load_of(&mut self, call: Call) -> Option<&mut Option<(Call, Arc<HostLoad>)>> {
        let slot = &mut self.cluster.hosts[call.host].session.as_mut()?.load;
        matches!(slot, Some((current, _)) if *current == call).then_some(slot)
    }

    /// Starts the call over which a daemon takes orders for workers.
    pub fn begin_worker_call(
        &mut self,
        hello: &WorkerHello,
        now: Timestamp,
    ) -> Result<Call, Refusal> {
        self.with_jobs(now, |jobs, context| jobs.begin_worker_call(hello, context))
    }

    pub fn report_workers(
        &mut self,
        call: Call,
        updates: Vec<WorkerUpdate>,
        now: Timestamp,
    ) -> Result<(), OutOfStep> {
        self.with_jobs(now, |jobs, context| {
            jobs.report_workers(call, updates, context)
        })
    }

    pub fn end_worker_call(&mut self, call: Call) {
        if let Some(session) = &mut self.cluster.hosts[call.host].session {
            session.workers.take_if(|workers| workers.call == call);
        }
    }
}

/// What clients ask of jobs and ranks.
impl CoordinatorState {
    /// Asks for a job to be run. The answer is an [`Effect::Admitted`] with the same `request`.
    pub fn run_job(&mut self, request: RequestId, spec: Arc<JobSpec>, now: Timestamp) {
        self.with_jobs(now, |jobs, context| jobs.request(request, spec, context));
    }

    pub fn placed(&mut self, answer: PlacementAnswer, now: Timestamp) {
        self.with_jobs(now, |jobs, context| jobs.placed(answer, context));
    }

    /// Asks a job to stop. One that has ended keeps its result.
    pub fn stop_job(&mut self, id: JobId, now: Timestamp) -> Result<(), Refusal> {
        self.with_jobs(now, |jobs, context| jobs.stop(id, context))
    }

    /// A job. With `submitted`, only the one that was submitted then, and not another that has
    /// been given its number since.
    pub fn job(&self, id: JobId, submitted: Option<Duration>) -> Result<&JobRecord, Refusal> {
        self.jobs.table.find(id, submitted)
    }

    /// Refuses while the tenant has a coflow or a job running.
    pub fn remove_tenant(&mut self, name: &str, now: Timestamp) -> Result<(), Refusal> {
        let is_its = |job: &&JobRecord| !job.has_ended() && job.spec.owner.tenant() == name;
        if let Some(job) = self.jobs(JobId::MAX).find(is_its) {
            let id = job.id;
            return Err(Refusal::Conflict(format!(
                "tenant {name:?} still runs job {id}"
            )));
        }
        self.cluster.remove_tenant(name, now)
    }

    /// Jobs numbered below `before`, newest first.
    pub fn jobs(&self, before: JobId) -> impl Iterator<Item = &JobRecord> {
        self.jobs.table.before(before)
    }

    /// The hosts that take workers, each with what no job has reserved and its links' traffic.
    pub fn nodes(&self, exec: &Exec, now: Timestamp) -> Result<Vec<Node>, Refusal> {
        self.jobs.check_hosts(exec, &self.cluster)?;
        Ok(self.jobs.nodes(None, exec, &self.cluster, now))
    }

    /// Whether a request that has `waited` so long should wait some more, because some daemon is
    /// about to offer its capacity and placing now would leave it out.
    pub fn awaits_hosts(&self, waited: Duration, now: Timestamp) -> bool {
        Jobs::awaits_hosts(&self.cluster, waited, now)
    }

    /// The loads of the hosts that are up, in order of name.
    pub fn loads(&self) -> Vec<Arc<HostLoad>> {
        let up = self
            .cluster
            .hosts
            .listed()
            .filter(|host| host.state() == HostState::Up);
        up.filter_map(|host| host.load().cloned()).collect()
    }
}
