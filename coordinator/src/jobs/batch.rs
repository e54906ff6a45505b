//! Batches: each task is a worker that runs once, and waits its turn for a free core.

use std::{
    collections::{HashSet, VecDeque},
    convert::Infallible,
    sync::Arc,
};

use convoy_placement::{Job, Node, Operator, Problem, Seat, Strategy, place_batch, running::Plan};
use convoy_proto::v1::worker_order::Step;
use tonic::Status;

use super::{
    Jobs,
    capacity::Offer,
    entry::{Entry, Phase, Spec, Worker},
    ledger::Ledger,
    placing::refused,
};

/// The most tasks that are started in one go, and the most pairs of a task and a host that are weighed.
/// That takes about as long as a thread would to wake, so it is done in place.
const ROUND_TASKS: usize = 64;
const ROUND_PAIRS: usize = 10_000;

/// Tasks of one operator that can start now.
struct Ready {
    job: u64,
    spec: Arc<Spec>,
    operator: usize,
    count: usize,
}

impl Entry {
    /// Queues every task that has no worker, and reserves for those that are running.
    pub(super) fn fill_queue(&mut self) {
        self.progress.reserved.clear();
        for worker in self.workers.values() {
            *self.started.entry(worker.seat.node.clone()).or_default() += 1;
            if worker.exit.is_none() {
                let share = self
                    .progress
                    .reserved
                    .entry(worker.seat.node.clone())
                    .or_default();
                (share.cores, share.workers) = (share.cores + worker.load, share.workers + 1);
            }
        }
        let kept = self.workers.values().filter(|worker| !worker.is_lost());
        let seated: HashSet<&String> = kept.flat_map(|worker| &worker.tasks).collect();
        for (number, Operator { name, tasks, .. }) in self.spec.job.operators.iter().enumerate() {
            let queue: VecDeque<_> = (0..*tasks)
                .filter(|task| !seated.contains(&format!("{name}:{task}")))
                .collect();
            if !queue.is_empty() && !self.progress.stopping {
                self.queue.insert(number, queue);
            }
        }
        if self.progress.stopping {
            self.workers
                .values_mut()
                .for_each(|worker| worker.step = Step::Stop);
        }
    }

    fn requeue(&mut self, task: &str) -> Option<()> {
        let (operator, index) = task.rsplit_once(':')?;
        let operator = self
            .spec
            .job
            .operators
            .iter()
            .position(|one| one.name == operator)?;
        self.queue
            .entry(operator)
            .or_default()
            .push_front(index.parse().ok()?);
        Some(())
    }
}

impl Ledger {
    /// The first queued tasks that fit, oldest job first.
    fn next_ready(&self, offers: &[Offer]) -> Option<Ready> {
        let free = offers.iter().map(|offer| (offer.node(), offer.allow_exec));
        let free: Vec<(Node, bool)> = free.filter(|(node, _)| node.slots != Some(0)).collect();
        let most = free
            .iter()
            .map(|(node, _)| node.capacity + 1e-10)
            .reduce(f64::max)?;
        let limit = (ROUND_PAIRS / offers.len()).clamp(1, ROUND_TASKS);
        self.running.iter().find_map(|&job| {
            let Entry { spec, queue, .. } = &self.jobs[&job];
            queue.iter().find_map(|(&operator, tasks)| {
                let load = Some(spec.job.operators[operator].load).filter(|&load| load <= most)?;
                let usable = free
                    .iter()
                    .filter(|(_, exec)| *exec || spec.job.command.is_none());
                let room = usable.map(|(node, _)| {
                    (((node.capacity + 1e-10) / load) as usize).min(node.slots.unwrap_or(limit))
                });
                let count = room.sum::<usize>().min(tasks.len()).min(limit);
                (count > 0).then(|| Ready {
                    job,
                    spec: spec.clone(),
                    operator,
                    count,
                })
            })
        })
    }

    fn start_task(
        &mut self,
        Ready {
            job,
            spec,
            operator,
            ..
        }: &Ready,
        host: String,
    ) -> Option<()> {
        let entry = self.jobs.get_mut(job)?;
        let queue = entry.queue.get_mut(operator)?;
        let index = queue.pop_front()?;
        if queue.is_empty() {
            entry.queue.remove(operator);
        }
        let (operator, started) = (
            &spec.job.operators[*operator],
            entry.started.entry(host.clone()).or_default(),
        );
        let share = entry.progress.reserved.entry(host.clone()).or_default();
        (share.cores, share.workers) = (share.cores + operator.load, share.workers + 1);
        let seat = Seat {
            node: host,
            worker: std::mem::replace(started, *started + 1),
        };
        let plan = Plan::of_task(
            &spec.job,
            operator,
            format!("{}:{index}", operator.name),
            seat,
        );
        let plan = Plan {
            job: *job,
            generation: 1,
            ..plan
        };
        let json = serde_json::json!(plan).to_string();
        let worker = Worker::new(plan.seat, plan.tasks, 1, spec.task_count());
        self.start(
            *job,
            Worker {
                load: operator.load,
                ..worker
            },
            json,
        );
        Some(())
    }

    /// Releases the core of a worker that has exited, and queues its task again if it was lost.
    pub(super) fn task_ended(&mut self, job: u64, id: u64) {
        let Some(entry) = self.jobs.get_mut(&job) else {
            return;
        };
        let Some(worker) = entry.workers.get(&id) else {
            return;
        };
        if let Some(share) = entry.progress.reserved.get_mut(&worker.seat.node) {
            (share.cores, share.workers) =
                ((share.cores - worker.load).max(0.0), share.workers - 1);
            if share.workers == 0 {
                entry.progress.reserved.remove(&worker.seat.node);
            }
        }
        if worker.is_lost() && !entry.progress.stopping {
            let (task, host) = (worker.tasks.concat(), worker.seat.node.clone());
            entry.requeue(&task);
            self.edit(job, |entry| {
                entry.note(format!(
                    "queued {task} again because it was lost on host {host}"
                ))
            });
        }
        self.freed = true;
        self.end_batch_if_done(job);
    }

    pub(super) fn stop_batch(&mut self, job: u64) {
        self.jobs.entry(job).and_modify(|entry| entry.queue.clear());
        self.order_all(job, Step::Stop);
        self.end_batch_if_done(job);
    }

    fn end_batch_if_done(&mut self, job: u64) {
        let done = |entry: &&Entry| entry.queue.is_empty() && entry.progress.reserved.is_empty();
        let Some(entry) = self.jobs.get(&job).filter(done) else {
            return;
        };
        match entry.failure() {
            _ if entry.progress.stopping => self.end(job, Phase::Stopped, String::new()),
            Some((_, why)) => self.end(job, Phase::Failed, why),
            None => self.end(job, Phase::Completed, String::new()),
        }
    }
}

impl Jobs {
    fn batch_offers(&self, spec: &Spec) -> impl Iterator<Item = Offer> {
        self.offers(None)
            .into_iter()
            .filter(|offer| offer.allow_exec || spec.job.command.is_none())
    }

    /// Refuses a batch with a task that would not fit on any host, even an empty one.
    pub(super) fn check_batch(&self, spec: &Spec) -> Result<(), Status> {
        let empty = |mut offer: Offer| {
            offer.used = Default::default();
            offer.node()
        };
        let heaviest = spec
            .job
            .operators
            .iter()
            .max_by(|a, b| a.load.total_cmp(&b.load));
        let alone = heaviest.map(|operator| Operator::new(&operator.name, 1, operator.load));
        let nodes: Vec<Node> = self.batch_offers(spec).map(empty).collect();
        let problem = Problem::new(&Job::new(alone.into_iter().collect(), Vec::new()), &nodes);
        problem
            .and_then(|problem| problem.place(Strategy::RoundRobin))
            .map(drop)
            .map_err(refused)
    }

    /// Starts some queued tasks, if any fit.
    fn start_some(&self) -> Option<()> {
        let queued = |ledger: &mut Ledger| {
            ledger
                .running
                .iter()
                .any(|id| !ledger.jobs[id].queue.is_empty())
        };
        let offers = self.update(queued).then(|| self.offers(None))?;
        let ready = self.ledger.lock().next_ready(&offers)?;
        let Operator { name, load, .. } = &ready.spec.job.operators[ready.operator];
        let mut part = Job::new(vec![Operator::new(name, ready.count, *load)], Vec::new());
        part.tasks_per_worker = 1;
        let hosts: Vec<_> = self
            .batch_offers(&ready.spec)
            .map(|offer| offer.batch_host())
            .collect();
        let seats = place_batch(
            &part,
            &hosts,
            ready.spec.chooser,
            getrandom::u64().unwrap_or(0),
        )
        .ok()?;
        self.update(|ledger| {
            seats
                .into_values()
                .try_for_each(|seat| ledger.start_task(&ready, seat.node))
        })
    }
}

pub(super) async fn dispatch(jobs: &Jobs) -> Infallible {
    loop {
        jobs.room.notified().await;
        let _reserving = jobs.reserving.lock().await;
        while jobs.start_some().is_some() {
            tokio::task::yield_now().await;
        }
    }
}
