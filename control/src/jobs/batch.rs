//! Batches: each task is a worker that runs once, and waits its turn for a free core.

use std::{
    collections::{BTreeSet, VecDeque},
    sync::Arc,
};

use convoy_placement::{Job, Node, Operator, Problem, Seat, Strategy, place_batch, running::Plan};
use rand::RngExt;

use super::{
    Context, JobId, JobRecord, JobSpec, Jobs, Phase, Worker, WorkerId, offers::Offer, workers::Step,
};
use crate::{Refusal, coordinator::Effect};

/// The most tasks that are started in one go, and the most pairs of a task and a host that are
/// weighed. That takes about as long as a thread would to wake, so it is done in place.
const TASKS_AT_ONCE: usize = 64;
const PAIRS_AT_ONCE: usize = 10_000;
/// Free capacity is a difference of sums, so it may fall short of a load by rounding alone.
const ROUNDING: f64 = 1e-10;

/// Tasks of one operator that can start now.
struct Ready {
    job: JobId,
    spec: Arc<JobSpec>,
    operator: usize,
    count: usize,
}

/// What one host has free.
struct Vacancy<'a> {
    cores: f64,
    slots: usize,
    offer: &'a Offer<'a>,
}

impl JobRecord {
    /// Queues every task that has no worker, and reserves for those that are running.
    pub(super) fn fill_queue(&mut self) {
        self.progress.reserved.clear();
        for worker in self.workers.values_mut() {
            let host = &worker.seat.node;
            *self.started_on.entry(host.clone()).or_default() += 1;
            if worker.exit.is_none() {
                self.progress
                    .reserved
                    .entry(host.clone())
                    .or_default()
                    .add(worker.reservation());
            }
            if self.progress.stopping {
                worker.step = Step::Stop;
            }
        }
        if self.progress.stopping {
            return;
        }
        let kept = self.workers.values().filter(|worker| !worker.is_lost());
        let started: BTreeSet<&String> = kept.flat_map(|worker| &worker.tasks).collect();
        for (index, operator) in self.spec.job.operators.iter().enumerate() {
            let is_waiting = |task: &usize| !started.contains(&task_name(operator, *task));
            let waiting: VecDeque<usize> = (0..operator.tasks).filter(is_waiting).collect();
            if !waiting.is_empty() {
                self.queue.insert(index, waiting);
            }
        }
    }

    fn dequeue(&mut self, operator: usize) -> Option<usize> {
        let queue = self.queue.get_mut(&operator)?;
        let task = queue.pop_front();
        if queue.is_empty() {
            self.queue.remove(&operator);
        }
        task
    }

    /// Puts the task of that name first in its queue.
    fn requeue(&mut self, name: &str) {
        let find = || {
            let (operator, task) = name.rsplit_once(':')?;
            let mut operators = self.spec.job.operators.iter();
            Some((
                operators.position(|known| known.name == operator)?,
                task.parse().ok()?,
            ))
        };
        if let Some((operator, task)) = find() {
            self.queue.entry(operator).or_default().push_front(task);
        }
    }

    fn release(&mut self, host: &str, cores: f64) {
        let Some(reservation) = self.progress.reserved.get_mut(host) else {
            return;
        };
        reservation.cores = (reservation.cores - cores).max(0.0);
        reservation.workers -= 1;
        if reservation.workers == 0 {
            self.progress.reserved.remove(host);
        }
    }
}

impl Jobs {
    /// Refuses a batch with a task that would not fit on any host, even an empty one.
    pub(super) fn admit_batch(
        &mut self,
        spec: Arc<JobSpec>,
        context: &mut Context,
    ) -> Result<JobId, Refusal> {
        let offers = self.offers(None, context.cluster);
        let exec = spec.exec();
        let suitable = offers.iter().filter(|offer| offer.suits(&exec));
        let nodes: Vec<Node> = suitable.map(Offer::whole).collect();
        if let Some(heaviest) = spec
            .job
            .operators
            .iter()
            .max_by(|a, b| a.load.total_cmp(&b.load))
        {
            Problem::new(&tasks_of(heaviest, 1), &nodes)?.place(Strategy::RoundRobin)?;
        }
        self.may_dispatch = true;
        self.table.admit(spec, context)
    }

    /// Starts some queued tasks. Says whether any did fit.
    pub(super) fn start_some_tasks(&mut self, context: &mut Context) -> bool {
        if self.table.running().all(|job| job.queue.is_empty()) {
            return false;
        }
        let offers = self.offers(None, context.cluster);
        let Some(ready) = self.first_ready(&offers) else {
            return false;
        };
        let exec = ready.spec.exec();
        let suitable = offers.iter().filter(|offer| offer.suits(&exec));
        let hosts: Vec<_> = suitable.map(Offer::for_batch).collect();
        let tasks = tasks_of(&ready.spec.job.operators[ready.operator], ready.count);
        match place_batch(&tasks, &hosts, ready.spec.chooser, self.rng.random()) {
            Ok(seats) => {
                self.dispatch_error.clear();
                for seat in seats.into_values() {
                    self.start_task(&ready, seat.node, context);
                }
                true
            }
            Err(error) => {
                let warning = format!("cannot place queued tasks: {error}");
                if warning != self.dispatch_error {
                    self.dispatch_error.clone_from(&warning);
                    context.effects.push(Effect::Warning(ready.job, warning));
                }
                false
            }
        }
    }

    /// The first queued tasks that fit, oldest job first.
    fn first_ready(&self, offers: &[Offer]) -> Option<Ready> {
        let vacancies: Vec<Vacancy> = offers.iter().filter_map(Vacancy::of).collect();
        let most_cores = vacancies
            .iter()
            .map(|vacancy| vacancy.cores)
            .reduce(f64::max)?;
        let most_tasks = (PAIRS_AT_ONCE / offers.len()).clamp(1, TASKS_AT_ONCE);
        for job in self.table.running() {
            for (&operator, queued) in &job.queue {
                let load = job.spec.job.operators[operator].load;
                if load > most_cores {
                    continue;
                }
                let suitable = vacancies
                    .iter()
                    .filter(|vacancy| vacancy.offer.suits(&job.spec.exec()));
                let room: usize = suitable.map(|vacancy| vacancy.room_for(load)).sum();
                let count = room.min(queued.len()).min(most_tasks);
                if count > 0 {
                    return Some(Ready {
                        job: job.id,
                        spec: job.spec.clone(),
                        operator,
                        count,
                    });
                }
            }
        }
        None
    }

    fn start_task(&mut self, ready: &Ready, host: String, context: &mut Context) {
        let Some(job) = self.table.running_mut(ready.job) else {
            return;
        };
        let Some(task) = job.dequeue(ready.operator) else {
            return;
        };
        let started = job.started_on.entry(host.clone()).or_default();
        let seat = Seat {
            node: host.clone(),
            worker: *started,
        };
        *started += 1;

        let operator = &ready.spec.job.operators[ready.operator];
        let mut plan = Plan::of_task(&ready.spec.job, operator, task_name(operator, task), seat);
        plan.job = job.id;
        plan.generation = job.progress.generation;
        let mut worker = Worker::new(
            plan.seat.clone(),
            plan.tasks.clone(),
            plan.generation,
            ready.spec.task_count(),
        );
        worker.load = operator.load;
        job.progress
            .reserved
            .entry(host)
            .or_default()
            .add(worker.reservation());
        self.start_worker(worker, plan, context);
    }

    /// Releases the core of a worker that has exited, and queues its task again if it was lost.
    pub(super) fn task_ended(&mut self, id: JobId, worker: WorkerId, context: &mut Context) {
        let Some(job) = self.table.running_mut(id) else {
            return;
        };
        let Some(worker) = job.workers.get(&worker) else {
            return;
        };
        let host = worker.seat.node.clone();
        let lost_task = worker.tasks.first().filter(|_| worker.is_lost()).cloned();
        job.release(&host, worker.load);
        if let Some(task) = lost_task.filter(|_| !job.progress.stopping) {
            job.requeue(&task);
            job.announce(
                format!("queued {task} again because it was lost on host {host}"),
                context,
            );
        }
        self.may_dispatch = true;
        self.end_batch_if_done(id, context);
    }

    pub(super) fn end_batch_if_done(&mut self, id: JobId, context: &mut Context) {
        let Some(job) = self.table.running_mut(id) else {
            return;
        };
        if !job.queue.is_empty() || !job.progress.reserved.is_empty() {
            return;
        }
        if job.progress.stopping {
            self.end(id, Phase::Stopped, String::new(), context);
        } else if let Some(failure) = job.first_failure() {
            self.end(id, Phase::Failed, failure.reason, context);
        } else {
            self.end(id, Phase::Completed, String::new(), context);
        }
    }
}

impl<'a> Vacancy<'a> {
    fn of(offer: &'a Offer) -> Option<Self> {
        let free = offer.free();
        Some(Self {
            cores: free.capacity + ROUNDING,
            slots: free.slots.filter(|&slots| slots > 0)?,
            offer,
        })
    }

    /// How many tasks of `load` cores fit.
    fn room_for(&self, load: f64) -> usize {
        ((self.cores / load) as usize).min(self.slots)
    }
}

fn task_name(operator: &Operator, task: usize) -> String {
    format!("{}:{task}", operator.name)
}

/// A job of `count` of an operator's tasks, each in a worker of its own.
fn tasks_of(operator: &Operator, count: usize) -> Job {
    let mut job = Job::new(
        vec![Operator::new(&operator.name, count, operator.load)],
        Vec::new(),
    );
    job.tasks_per_worker = 1;
    job
}
