//! Batches: each task is a worker that runs once, and waits its turn for a free core.

use std::{
    collections::{BTreeSet, VecDeque},
    sync::Arc,
};

use convoy_placement::{Job, Node, Operator, Problem, Strategy};

use super::{
    Context, JobId, JobRecord, JobSpec, Jobs, Phase, Reservation, WorkerId, offers::Offer,
    vacancy::room_on, workers::Step,
};
use crate::Refusal;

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
                    .add(&worker.reservation());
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

    pub(super) fn dequeue(&mut self, operator: usize) -> Option<usize> {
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

    fn release(&mut self, host: &str, held: &Reservation) {
        let Some(reservation) = self.progress.reserved.get_mut(host) else {
            return;
        };
        reservation.remove(held);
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
        for operator in &spec.job.operators {
            if nodes.iter().all(|node| room_on(node, operator) == 0) {
                // Placing it fails, with the reason.
                Problem::new(&tasks_of(operator, 1), &nodes)?.place(Strategy::RoundRobin)?;
            }
        }
        self.may_dispatch = true;
        self.table.admit(spec, context)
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
        job.release(&host, &worker.reservation());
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

pub(super) fn task_name(operator: &Operator, task: usize) -> String {
    format!("{}:{task}", operator.name)
}

/// A job of `count` of an operator's tasks, each in a worker of its own.
pub(super) fn tasks_of(operator: &Operator, count: usize) -> Job {
    let mut operator = operator.clone();
    operator.tasks = count;
    // The hosts of those operators' tasks are not offered.
    operator.apart_from.clear();
    let mut job = Job::new(vec![operator], Vec::new());
    job.tasks_per_worker = 1;
    job
}
