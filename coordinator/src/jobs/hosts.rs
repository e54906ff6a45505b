//! The workers on each host: orders to their daemons, and news from them.

use std::{
    collections::{BTreeMap, HashSet},
    time::{Duration, Instant},
};

use convoy_placement::running::{MonitoringLog, Report};
use convoy_proto::v1::{WorkerNews, WorkerOrder, WorkerUpdate, worker_order::Step};
use tokio::sync::mpsc::{UnboundedSender, WeakUnboundedSender};

use super::{
    entry::{Exit, Phase, Worker},
    ledger::{Ledger, Row},
    now,
};

const BAD_REPORT: &str = "a report was ignored";

#[derive(Default)]
pub(super) struct Host {
    /// At most a few orders wait here for each of the host's workers.
    pub(super) orders: Option<UnboundedSender<WorkerOrder>>,
    pub(super) allow_exec: bool,
    pub(super) away_since: Option<Instant>,
    /// The job of each worker that has not exited.
    pub(super) workers: BTreeMap<u64, u64>,
}

impl Host {
    /// An order that is lost with its session is made good when the daemon next joins.
    fn send(&self, order: WorkerOrder) {
        self.orders
            .iter()
            .for_each(|orders| drop(orders.send(order.clone())));
    }

    fn order(&self, id: u64, step: Step) {
        self.send(WorkerOrder {
            id,
            step: step.into(),
            ..WorkerOrder::default()
        });
    }
}

impl Ledger {
    /// Has a worker started with this plan, in JSON.
    pub(super) fn start(&mut self, job: u64, worker: Worker, plan: String) {
        let Some(entry) = self.jobs.get_mut(&job) else {
            return;
        };
        self.last_worker += 1;
        let (id, host) = (
            self.last_worker,
            self.hosts.entry(worker.seat.node.clone()).or_default(),
        );
        let output_limit = worker.output_limit as u32;
        host.send(WorkerOrder {
            id,
            step: Step::Start.into(),
            plan,
            output_limit,
        });
        host.workers.insert(id, job);
        entry.assignment.extend(
            worker
                .tasks
                .iter()
                .map(|task| (task.clone(), worker.seat.clone())),
        );
        self.rows.push(Row::Worker(job, id, worker.clone()));
        entry.workers.insert(id, worker);
    }

    /// Takes each of a job's running workers on to `step`.
    pub(super) fn order_all(&mut self, job: u64, step: Step) {
        let workers = self
            .jobs
            .get_mut(&job)
            .into_iter()
            .flat_map(|entry| &mut entry.workers);
        for (&id, worker) in
            workers.filter(|(_, worker)| worker.exit.is_none() && worker.step < step)
        {
            worker.step = step;
            self.hosts
                .get(&worker.seat.node)
                .inspect(|host| host.order(id, step));
        }
    }

    pub(super) fn forget(&self, workers: Vec<(String, u64)>) {
        for (host, id) in workers {
            self.hosts
                .get(&host)
                .inspect(|host| host.order(id, Step::Forget));
        }
    }

    /// Starts a daemon's session, and squares what it holds with what it should.
    pub(super) fn join(&mut self, hello: &WorkerNews, orders: UnboundedSender<WorkerOrder>) {
        let host = self.hosts.entry(hello.host.clone()).or_default();
        (host.orders, host.allow_exec, host.away_since) = (Some(orders), hello.allow_exec, None);
        let held: HashSet<u64> = hello.workers.iter().map(|worker| worker.id).collect();
        for &id in &held {
            match host
                .workers
                .get(&id)
                .and_then(|job| self.jobs.get(job)?.workers.get(&id))
            {
                Some(worker) if worker.step > Step::Start => host.order(id, worker.step),
                Some(_) => {}
                None => self.to_forget.push((hello.host.clone(), id)),
            }
        }
        let missing: Vec<u64> = host
            .workers
            .keys()
            .copied()
            .filter(|id| !held.contains(id))
            .collect();
        missing
            .into_iter()
            .for_each(|id| self.lose(&hello.host, id, "lost with its daemon".into()));
        self.freed = true;
    }

    /// Ends a session, unless another has taken its place.
    pub(super) fn leave(&mut self, name: &str, session: &WeakUnboundedSender<WorkerOrder>) {
        if let Some(host) = self
            .hosts
            .get_mut(name)
            .filter(|_| session.upgrade().is_some())
        {
            (host.orders, host.away_since) = (None, host.away_since.or(Some(Instant::now())));
        }
    }

    /// Gives up the workers of hosts that have been away for `timeout`.
    pub(super) fn patrol(&mut self, answers: impl Fn(&str) -> bool, timeout: Duration) {
        self.hosts
            .retain(|_, host| host.orders.is_some() || !host.workers.is_empty());
        let mut lost = Vec::new();
        for (name, host) in &mut self.hosts {
            if host.workers.is_empty() || (host.orders.is_some() && answers(name)) {
                host.away_since = None;
            } else if host.away_since.get_or_insert_with(Instant::now).elapsed() > timeout {
                lost.extend(host.workers.keys().map(|&id| (name.clone(), id)));
            }
        }
        for (host, id) in lost {
            self.lose(
                &host,
                id,
                format!("lost: its host was not heard from for {timeout:?}"),
            );
        }
        // Capacities and ranks change without notice.
        self.freed = true;
    }

    pub(super) fn hear(&mut self, host: &str, update: WorkerUpdate) {
        let Some(job) = self
            .hosts
            .get(host)
            .and_then(|host| host.workers.get(&update.id))
        else {
            return;
        };
        let Some(entry) = self.jobs.get_mut(job) else {
            return;
        };
        let Some(worker) = entry.workers.get_mut(&update.id) else {
            return;
        };
        worker.pid = update.pid;
        worker.add_output(&update.output, update.output_end);
        if !update.report.is_empty() {
            match Report::parse(&update.report, &worker.tasks, &entry.assignment) {
                Ok(report) => {
                    worker.counts.clone_from(&report.counts);
                    if entry.progress.phase == Phase::Running {
                        worker.log.push(report);
                    }
                }
                Err(_)
                    if entry
                        .progress
                        .events
                        .back()
                        .is_some_and(|last| last.1.starts_with(BAD_REPORT)) => {}
                Err(error) => entry.note(format!("{BAD_REPORT}: {:.300}", error.to_string())),
            }
        }
        if !update.exit.is_empty() {
            self.exit(
                host,
                update.id,
                Exit {
                    at: now(),
                    text: update.exit,
                    code: update.exit_code,
                    lost: false,
                },
            );
        }
    }

    fn lose(&mut self, host: &str, id: u64, text: String) {
        self.exit(
            host,
            id,
            Exit {
                at: now(),
                text,
                code: None,
                lost: true,
            },
        );
    }

    fn exit(&mut self, host: &str, id: u64, exit: Exit) {
        let Some(job) = self
            .hosts
            .get_mut(host)
            .and_then(|host| host.workers.remove(&id))
        else {
            return;
        };
        let Some(entry) = self.jobs.get_mut(&job) else {
            return;
        };
        let Some(worker) = entry.workers.get_mut(&id) else {
            return;
        };
        worker.exit = Some(exit);
        self.rows.push(Row::Worker(
            job,
            id,
            Worker {
                log: MonitoringLog::default(),
                ..worker.clone()
            },
        ));
        self.to_forget.push((host.to_owned(), id));
        entry.changed.send_replace(());
        if entry.spec.is_batch() {
            self.task_ended(job, id);
        }
    }
}
