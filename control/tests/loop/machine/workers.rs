//! A simulated daemon's workers. They die with it, and go on without a coordinator.

use std::rc::Rc;

use convoy_control::jobs::{Order, WorkerHello, WorkerOrder, WorkerUpdate};
use convoy_placement::running::{
    Checkpoint, Counts, Launch, Plan, Program, Report, Saved, WordCountReport,
};
use futures_util::future::AbortHandle;

use super::Machine;
use crate::coordinator::FromDaemon;

/// A batch's task of this name exits with an error.
pub(crate) const FAILING_TASK: &str = "failing:0";
/// The resource that each host has one of, and the operator whose tasks take one.
pub(crate) const GPU: &str = "gpu";
/// The size of a word count's input.
pub(crate) const BLOCKS: u64 = 5;
/// The exit code of a batch's task that is stopped.
const TERMINATED: i32 = 143;
/// Each stream task really uses this many cores, which is more than it declares.
const TRUE_LOAD: f64 = 0.8;

pub(super) struct Worker {
    plan: Plan,
    counts_words: bool,
    /// How many blocks its totals cover, if it is a word count's `report` task.
    blocks: Option<u64>,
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
            counts_words: true,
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
            Order::Start { launch, .. } => {
                let blocks = self.resumed_blocks(&launch);
                let Launch { plan, word_count } = *launch;
                if matches!(plan.program, Program::Pi(_)) {
                    let name = (plan.name.clone(), plan.tasks.concat());
                    *self.env.truth.borrow_mut().starts.entry(name).or_default() += 1;
                }
                let task = self.process.spawn(self.clone().work(id, plan.clone()));
                let latest = WorkerUpdate {
                    worker: id,
                    ..WorkerUpdate::default()
                };
                let worker = Worker {
                    plan,
                    counts_words: word_count.is_some(),
                    blocks,
                    latest,
                    task,
                };
                let earlier = self.workers.borrow_mut().insert(id, worker);
                assert!(earlier.is_none(), "a worker's number was used twice");
                self.check_gpus();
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

    /// Totals can be gone on from only where they were saved.
    fn resumed_blocks(&self, Launch { plan, word_count }: &Launch) -> Option<u64> {
        let word_count = word_count.as_ref()?;
        plan.tasks.iter().find(|task| *task == "report:0")?;
        let Some(resume) = &word_count.resume else {
            return Some(0);
        };
        let totals = (plan.name.clone(), self.hello.name.clone(), resume.blocks[0]);
        assert!(
            self.env.truth.borrow().totals.contains(&totals),
            "{totals:?} were never saved"
        );
        Some(resume.blocks[0])
    }

    fn check_gpus(&self) {
        let workers = self.workers.borrow();
        let running = workers
            .values()
            .filter(|worker| worker.latest.exit.is_none());
        let tasks = running.flat_map(|worker| &worker.plan.tasks);
        if tasks.filter(|task| task.starts_with(GPU)).count() > 1 {
            let overbooked = &mut self.env.truth.borrow_mut().overbooked;
            overbooked.insert(self.hello.name.clone());
        }
    }

    /// Says whether the worker has more to count.
    fn count_block(&self, id: u64) -> bool {
        let mut workers = self.workers.borrow_mut();
        let blocks = workers
            .get_mut(&id)
            .and_then(|worker| worker.blocks.as_mut());
        let Some(blocks) = blocks.filter(|blocks| **blocks < BLOCKS) else {
            return false;
        };
        *blocks += 1;
        true
    }

    /// What a `report` task writes when it has counted all, or is drained.
    fn save(&self, worker: &Worker, draining: bool) -> Option<Saved> {
        let blocks = worker
            .blocks
            .filter(|&blocks| draining || blocks == BLOCKS)?;
        let totals = (worker.plan.name.clone(), self.hello.name.clone(), blocks);
        self.env.truth.borrow_mut().totals.insert(totals);
        Some(match blocks {
            BLOCKS => Saved::Totals {
                words: BLOCKS,
                distinct: 1,
            },
            _ => Saved::Partial(Checkpoint {
                input_bytes: BLOCKS,
                blocks: vec![blocks],
            }),
        })
    }

    async fn work(self: Rc<Self>, id: u64, plan: Plan) {
        self.env.sim.pause(10..600).await;
        if !matches!(plan.program, Program::Pi(_)) {
            self.report(id, false);
            while self.count_block(id) {
                self.report(id, false);
                self.env.sim.pause(10..400).await;
            }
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
            let saved = self.save(worker, draining);
            let json = match worker.counts_words {
                true => serde_json::json!(WordCountReport { report, saved }),
                false => serde_json::json!(report),
            };
            worker.latest.report = Some(json.to_string());
            if draining {
                worker.task.abort();
            }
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
