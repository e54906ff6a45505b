//! Starting the queued tasks of batches.

use std::sync::Arc;

use convoy_placement::{
    BatchHost, Error, RunQueue, Seat, place_batch_beside,
    running::{Launch, Plan},
};
use rand::RngExt;

use super::{
    Context, JobId, JobSpec, Jobs, Worker,
    backlog::{Backlog, may_be_held},
    batch::{task_name, tasks_of},
    offers::Offer,
    vacancy::{Vacancy, room_in},
};
use crate::coordinator::Effect;

/// The most tasks that are started in one go, and the most pairs of a task and a host that are
/// weighed. That takes about as long as a thread would to wake, so it is done in place.
const TASKS_AT_ONCE: usize = 64;
const PAIRS_AT_ONCE: usize = 10_000;

/// Tasks of one operator that fit now.
struct Ready {
    job: JobId,
    spec: Arc<JobSpec>,
    operator: usize,
    count: usize,
    may_be_held: bool,
    /// The hosts that they may start on, in order of name, and the run queue of each.
    hosts: Vec<BatchHost>,
    run_queues: Vec<Option<RunQueue>>,
}

impl Ready {
    /// The hosts of those that are to start.
    fn place(&mut self, backlog: &mut Backlog, seed: u64) -> Result<Vec<String>, Error> {
        let operator = &self.spec.job.operators[self.operator];
        if self.may_be_held {
            for host in &mut self.hosts {
                backlog.add_to(host);
            }
        }
        let tasks = tasks_of(operator, self.count);
        let seats = place_batch_beside(
            &tasks,
            &self.hosts,
            &self.run_queues,
            self.spec.chooser,
            seed,
        )?;
        let mut starting = Vec::new();
        for seat in seats.into_values() {
            let found = self
                .hosts
                .binary_search_by(|host| host.node.name.cmp(&seat.node));
            let is_held = match found {
                Ok(at) if self.may_be_held => {
                    backlog.holds(&mut self.hosts[at], self.run_queues[at], operator.load)
                }
                _ => false,
            };
            if !is_held {
                starting.push(seat.node);
            }
        }
        Ok(starting)
    }
}

impl Jobs {
    /// Starts some queued tasks. Says whether any did fit.
    pub(super) fn start_some_tasks(&mut self, context: &mut Context) -> bool {
        if self.table.running().all(|job| job.queue.is_empty()) {
            return false;
        }
        let Some((ready, placed)) = self.first_to_start(context) else {
            return false;
        };
        match placed {
            Ok(hosts) => {
                self.dispatch_error.clear();
                for host in hosts {
                    self.start_task(&ready, host, context);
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

    /// The first queued tasks that fit and are not all held back, oldest job first, and their hosts.
    fn first_to_start(&mut self, context: &Context) -> Option<(Ready, Result<Vec<String>, Error>)> {
        let offers = self.offers(None, context.cluster);
        let vacancies: Vec<Vacancy> = offers.iter().filter_map(Vacancy::of).collect();
        let most_cores = vacancies.iter().map(Vacancy::cores).reduce(f64::max)?;
        let most_tasks = (PAIRS_AT_ONCE / offers.len()).clamp(1, TASKS_AT_ONCE);
        let seed = self.rng.random();
        let mut backlog = Backlog::default();
        for job in self.table.running() {
            let may_be_held = may_be_held(job, context.now);
            for (&index, queued) in &job.queue {
                let operator = &job.spec.job.operators[index];
                if operator.load > most_cores || (may_be_held && backlog.is_full()) {
                    continue;
                }
                let open = self.open_to(job, operator, &vacancies, context.cluster);
                let count = room_in(&open, operator).min(queued.len()).min(most_tasks);
                if count == 0 {
                    continue;
                }
                let offers = || open.iter().map(|vacancy| vacancy.offer);
                let mut ready = Ready {
                    job: job.id,
                    spec: job.spec.clone(),
                    operator: index,
                    count,
                    may_be_held,
                    hosts: offers().map(Offer::for_batch).collect(),
                    run_queues: offers().map(Offer::run_queue).collect(),
                };
                let placed = ready.place(&mut backlog, seed);
                if !placed.as_ref().is_ok_and(Vec::is_empty) {
                    return Some((ready, placed));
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
        let demands = operator.demands();
        worker.resources = demands
            .map(|(name, amount)| (name.into(), amount))
            .collect();
        job.progress
            .reserved
            .entry(host)
            .or_default()
            .add(&worker.reservation());
        let launch = Launch {
            plan,
            word_count: None,
        };
        self.start_worker(worker, launch, context);
    }
}
