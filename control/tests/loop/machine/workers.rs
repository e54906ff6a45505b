//! A simulated daemon's workers. They die with it, and go on without a coordinator.

use std::rc::Rc;

use convoy_control::jobs::{Order, WorkerHello, WorkerOrder, WorkerUpdate};
use convoy_placement::running::{Counts, Plan, Program, Report};
use futures_util::future::AbortHandle;

use super::Machine;
use crate::coordinator::FromDaemon;

/// A batch's task of this name exits with an error.
pub(crate) const FAILING_TASK: &str = "failing:0";
/// The exit code of a batch's task that is stopped.
const TERMINATED: i32 = 143;
/// Each stream task really uses this many cores, which is more than it declares.
const TRUE_LOAD: f64 = 0.8;

pub(super) struct Worker {
    plan: Box<Plan>,
    latest: WorkerUpdate,
    task: AbortHandle,
}

impl Machine {
    /// Lists the workers, and tells all about them again.
    pub(super) fn offer_workers(&self) {
        let workers = self.workers.borrow();
        let held = workers.keys().copied().collect();
        self.tell(FromDaemon::WorkerHello(WorkerHello {
            host: self.hello.name.clone(),
            allow_exec: false,
            exec_tenants: Vec::new(),
            held,
        }));
        self.tell(FromDaemon::Workers(
            workers
                .values()
                .map(|worker| worker.latest.clone())
                .collect(),
        ));
    }

    pub(super) fn take_order(self: &Rc<Self>, WorkerOrder { worker: id, order }: WorkerOrder) {
        match order {
            Order::Start { plan, .. } => {
                if matches!(plan.program, Program::Pi(_)) {
                    let name = (plan.name.clone(), plan.tasks.concat());
                    *self.env.truth.borrow_mut().starts.entry(name).or_default() += 1;
                }
                let task = self.process.spawn(self.clone().work(id, plan.clone()));
                let latest = WorkerUpdate {
                    worker: id,
                    ..WorkerUpdate::default()
                };
                let earlier = self
                    .workers
                    .borrow_mut()
                    .insert(id, Worker { plan, latest, task });
                assert!(earlier.is_none(), "a worker's number was used twice");
            }
            Order::StopSources => self.report(id, true),
            Order::Stop => {
                let is_batch = self
                    .workers
                    .borrow()
                    .get(&id)
                    .is_some_and(|worker| matches!(worker.plan.program, Program::Pi(_)));
                self.exit(id, if is_batch { TERMINATED } else { 0 });
            }
            Order::Forget => {
                if let Some(worker) = self.workers.borrow_mut().remove(&id) {
                    worker.task.abort();
                }
            }
        }
    }

    async fn work(self: Rc<Self>, id: u64, plan: Box<Plan>) {
        self.env.sim.pause(10..600).await;
        if !matches!(plan.program, Program::Pi(_)) {
            self.report(id, false);
        } else if plan.tasks == [FAILING_TASK] {
            self.exit(id, 1);
        } else {
            self.env
                .truth
                .borrow_mut()
                .tasks
                .insert((plan.name, plan.tasks.concat()));
            self.exit(id, 0);
        }
    }

    fn report(&self, id: u64, draining: bool) {
        self.change_worker(id, |worker| {
            let loads = worker
                .plan
                .tasks
                .iter()
                .map(|task| (task.clone(), TRUE_LOAD));
            let report = Report {
                loads: loads.collect(),
                rates: Vec::new(),
                counts: Some(Counts {
                    draining,
                    ..Counts::default()
                }),
            };
            worker.latest.report = Some(serde_json::json!(report).to_string());
            worker.task.abort();
        });
    }

    fn exit(&self, id: u64, code: i32) {
        self.change_worker(id, |worker| {
            worker.latest.exit = Some(format!("exit status {code}"));
            worker.latest.exit_code = Some(code);
            worker.task.abort();
        });
    }

    fn change_worker(&self, id: u64, change: impl FnOnce(&mut Worker)) {
        let mut workers = self.workers.borrow_mut();
        let Some(worker) = workers
            .get_mut(&id)
            .filter(|worker| worker.latest.exit.is_none())
        else {
            return;
        };
        change(worker);
        if self.has_joined.get() {
            self.tell(FromDaemon::Workers(vec![worker.latest.clone()]));
        }
    }
}
