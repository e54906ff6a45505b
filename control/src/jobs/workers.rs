//! The workers on each host: orders to their daemons, and news from them.

use std::collections::BTreeSet;

use convoy_placement::running::{Launch, MonitoringLog, Report, WordCountReport};
use convoy_scheduler::HostId;

use super::{
    AfterWrite, Context, Exit, JobChange, JobId, JobRecord, Jobs, Phase, Worker, WorkerId,
    record::QUOTED_BYTES,
};
use crate::{
    OutOfStep, Refusal,
    coordinator::Effect,
    hosts::{Call, WorkerCall},
};

/// Starts the event for a worker's report that cannot be read.
const BAD_REPORT: &str = "a report was ignored";

/// How a daemon opens its call for workers.
#[derive(Debug, Clone, Default)]
pub struct WorkerHello {
    pub host: String,
    /// It runs users' own commands.
    pub allow_exec: bool,
    /// The tenants whose commands it runs.
    pub exec_tenants: Vec<String>,
    /// It has a root, and its workers can count the words of a file there.
    pub counts_words: bool,
    /// Every worker that it holds, running or exited.
    pub held: BTreeSet<WorkerId>,
}

/// A daemon's news of one worker.
#[derive(Debug, Clone, Default)]
pub struct WorkerUpdate {
    pub worker: WorkerId,
    pub pid: Option<u32>,
    /// The newest output, and how many bytes there have been in all.
    pub output: String,
    pub output_end: u64,
    /// Its latest report, in JSON, if there is a new one.
    pub report: Option<String>,
    /// How it ended, such as "exit status 3".
    pub exit: Option<String>,
    pub exit_code: Option<i32>,
}

#[derive(Debug, Clone)]
pub struct WorkerOrder {
    pub worker: WorkerId,
    pub order: Order,
}

#[derive(Debug, Clone)]
pub enum Order {
    Start {
        launch: Box<Launch>,
        output_limit: usize,
    },
    /// Emit no more tuples, and go on processing.
    StopSources,
    /// Exit, or be killed after a grace period.
    Stop,
    /// Kill it if it still runs, and drop its record.
    Forget,
}

/// How far a worker has been told to go. It only goes forward.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Step {
    #[default]
    Run,
    StopSources,
    Stop,
}

impl Step {
    /// The order that takes a running worker to this step.
    fn order(self) -> Option<Order> {
        match self {
            Self::Run => None,
            Self::StopSources => Some(Order::StopSources),
            Self::Stop => Some(Order::Stop),
        }
    }
}

impl Context<'_> {
    /// An order that cannot be sent, or is lost, is made good when the daemon next calls.
    pub(super) fn order(&mut self, host: HostId, worker: WorkerId, order: Order) {
        if let Some(workers) = self.cluster.hosts[host].worker_call() {
            self.effects
                .push(Effect::Order(workers.call, WorkerOrder { worker, order }));
        }
    }
}

impl Jobs {
    pub(super) fn start_worker(&mut self, worker: Worker, launch: Launch, context: &mut Context) {
        let Some(job) = self.table.running_mut(launch.plan.job) else {
            return;
        };
        self.last_worker += 1;
        let id = self.last_worker;
        let host = context.cluster.expect_host(&worker.seat.node);
        context.write(JobChange::Worker(job.id, id, Box::new(worker.clone())));
        let on_host = self.workers_on.entry(worker.seat.node.clone()).or_default();
        on_host.insert(id, job.id);
        job.add_worker(id, worker);
        self.once_written(AfterWrite::Start(host, id, Box::new(launch)), context);
    }

    /// While it was being written, the worker may have been given up, or told to stop.
    pub(super) fn start_written(
        &mut self,
        host: HostId,
        id: WorkerId,
        launch: Box<Launch>,
        context: &mut Context,
    ) {
        let job = self.table.running_mut(launch.plan.job);
        let worker = job.and_then(|job| job.workers.get(&id));
        let Some(worker) = worker.filter(|worker| worker.exit.is_none()) else {
            return;
        };
        let output_limit = worker.output_limit;
        context.order(
            host,
            id,
            Order::Start {
                launch,
                output_limit,
            },
        );
        if let Some(order) = worker.step.order() {
            context.order(host, id, order);
        }
    }

    /// Takes each of a job's running workers on to `step`.
    pub(super) fn order_all(&mut self, job: JobId, step: Step, context: &mut Context) {
        let Some(job) = self.table.running_mut(job) else {
            return;
        };
        for (&id, worker) in &mut job.workers {
            if worker.exit.is_some() || worker.step >= step {
                continue;
            }
            worker.step = step;
            let host = context.cluster.expect_host(&worker.seat.node);
            if let Some(order) = step.order() {
                context.order(host, id, order);
            }
        }
    }

    /// Starts a daemon's call, and squares the workers that it holds with those that it should.
    pub(crate) fn begin_worker_call(
        &mut self,
        hello: &WorkerHello,
        context: &mut Context,
    ) -> Result<Call, Refusal> {
        let (call, session) = context.cluster.hosts.begin_call(&hello.host)?;
        session.workers = Some(WorkerCall {
            call,
            allow_exec: hello.allow_exec,
            exec_tenants: hello.exec_tenants.clone(),
            counts_words: hello.counts_words,
        });
        self.may_dispatch = true;

        let expected = self
            .workers_on
            .get(&hello.host)
            .cloned()
            .unwrap_or_default();
        for &id in hello.held.iter().filter(|id| !expected.contains_key(id)) {
            self.once_written(AfterWrite::Forget(call.host, id), context);
        }
        for (id, job) in expected {
            if !hello.held.contains(&id) {
                self.lose_worker(&hello.host, id, "lost with its daemon".into(), context);
            } else if let Some(order) = self.step_of(job, id).and_then(Step::order) {
                context.order(call.host, id, order);
            }
        }
        Ok(call)
    }

    fn step_of(&mut self, job: JobId, worker: WorkerId) -> Option<Step> {
        Some(self.table.running_mut(job)?.workers.get(&worker)?.step)
    }

    pub(crate) fn report_workers(
        &mut self,
        call: Call,
        updates: Vec<WorkerUpdate>,
        context: &mut Context,
    ) -> Result<(), OutOfStep> {
        let host = &context.cluster.hosts[call.host];
        if host
            .worker_call()
            .is_none_or(|current| current.call != call)
        {
            return Err(OutOfStep);
        }
        let host = host.name.clone();
        for update in updates {
            self.update_worker(&host, update, context);
        }
        Ok(())
    }

    fn update_worker(&mut self, host: &str, update: WorkerUpdate, context: &mut Context) {
        let job = self
            .workers_on
            .get(host)
            .and_then(|on_host| on_host.get(&update.worker));
        let Some(job) = job.and_then(|&job| self.table.running_mut(job)) else {
            return;
        };
        let Some(worker) = job.workers.get_mut(&update.worker) else {
            return;
        };
        worker.pid = update.pid;
        worker.add_output(&update.output, update.output_end);
        if let Some(report) = &update.report {
            job.take_report(update.worker, report, context);
        }
        if let Some(text) = update.exit {
            let exit = Exit {
                at: context.now.0,
                text,
                code: update.exit_code,
                lost: false,
            };
            self.worker_exited(host, update.worker, exit, context);
        }
    }

    /// Gives up the workers of hosts that have taken no orders for the host timeout.
    pub(super) fn lose_absent_workers(&mut self, context: &mut Context) {
        let cluster = &*context.cluster;
        let timeout = cluster.config().host_timeout;
        let is_absent = |name: &str| {
            cluster.hosts.get(name).is_none_or(|host| {
                !host.takes_orders() && cluster.clock.now() - host.last_took_orders > timeout
            })
        };
        let mut lost = Vec::new();
        for (host, workers) in self.workers_on.iter().filter(|(host, _)| is_absent(host)) {
            lost.extend(workers.keys().map(|&id| (host.clone(), id)));
        }
        for (host, id) in lost {
            let text = format!("lost: its host was not heard from for {timeout:?}");
            self.lose_worker(&host, id, text, context);
        }
    }

    fn lose_worker(&mut self, host: &str, id: WorkerId, text: String, context: &mut Context) {
        let exit = Exit {
            at: context.now.0,
            text,
            code: None,
            lost: true,
        };
        self.worker_exited(host, id, exit, context);
    }

    fn worker_exited(&mut self, host: &str, id: WorkerId, exit: Exit, context: &mut Context) {
        let Some(job) = self
            .unlist_worker(host, id)
            .and_then(|job| self.table.running_mut(job))
        else {
            return;
        };
        let Some(worker) = job.workers.get_mut(&id) else {
            return;
        };
        worker.exit = Some(exit);
        let stored = Worker {
            log: MonitoringLog::default(),
            ..worker.clone()
        };
        context.write(JobChange::Worker(job.id, id, Box::new(stored)));

        let job_id = job.id;
        if job.spec.is_batch() {
            self.task_ended(job_id, id, context);
        } else {
            self.wake(job_id, context.now);
        }
        if let Some(host) = context.cluster.hosts.get(host) {
            self.once_written(AfterWrite::Forget(host.id, id), context);
        }
    }

    /// Takes a worker off its host's list, and returns its job.
    fn unlist_worker(&mut self, host: &str, id: WorkerId) -> Option<JobId> {
        let on_host = self.workers_on.get_mut(host)?;
        let job = on_host.remove(&id);
        if on_host.is_empty() {
            self.workers_on.remove(host);
        }
        job
    }
}

impl JobRecord {
    fn take_report(&mut self, id: WorkerId, json: &str, context: &mut Context) {
        let Some(worker) = self.workers.get_mut(&id) else {
            return;
        };
        let parsed = match self.spec.job.input {
            Some(_) => WordCountReport::parse(json, &worker.tasks, &self.assignment),
            None => Report::parse(json, &worker.tasks, &self.assignment).map(Into::into),
        };
        match parsed {
            Ok(WordCountReport { report, saved }) => {
                worker.counts.clone_from(&report.counts);
                if self.progress.phase == Phase::Running {
                    worker.log.push(report);
                }
                if let Some(saved) = saved {
                    let host = worker.seat.node.clone();
                    self.note_saved(host, saved, context);
                }
            }
            Err(error) => {
                let last_event = self.progress.events.back();
                if !last_event.is_some_and(|(_, event)| event.starts_with(BAD_REPORT)) {
                    let cause = error.to_string();
                    self.add_event(format!("{BAD_REPORT}: {cause:.QUOTED_BYTES$}"), context.now);
                }
            }
        }
    }
}
