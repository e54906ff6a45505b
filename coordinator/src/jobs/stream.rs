//! The life of a job with streams: run, watch, wind down, and run again elsewhere if need be.

use std::{sync::Arc, time::Duration};

use convoy_control::HostState;
use convoy_placement::{Measurements, Node, running::Plan};
use tokio::{sync::watch, time::Instant};

use super::{
    Jobs, PATROL,
    entry::{Phase, Spec},
    now, placing,
};

/// How long after a worker fails it becomes clear whether a lost host was the cause.
const INQUEST: Duration = Duration::from_millis(500);
/// Built-in workers are started again this many times, unless they have since run for [`HEALTHY`].
const RESTARTS: u32 = 3;
const HEALTHY: Duration = Duration::from_secs(60);
const RETRY: Duration = Duration::from_millis(500);

/// Why a generation is over.
enum Turn {
    End(Phase, String),
    Move(Vec<Plan>, String),
    /// It cannot go on where it is. The text is empty if there is nothing to tell.
    Displaced(String),
    Failure(String),
}

pub(super) struct Driver {
    pub(super) jobs: Jobs,
    pub(super) id: u64,
    pub(super) spec: Arc<Spec>,
    pub(super) changed: watch::Receiver<()>,
}

/// Sees a job to its end. With no `plans`, it takes over from before the coordinator restarted.
pub(super) async fn drive(jobs: Jobs, id: u64, mut plans: Option<Vec<Plan>>) {
    let found = jobs.update(|ledger| {
        ledger
            .jobs
            .get(&id)
            .map(|job| (job.spec.clone(), job.changed.subscribe()))
    });
    let Some((spec, changed)) = found else { return };
    let (mut driver, mut failures, mut measured) = (
        Driver {
            jobs,
            id,
            spec,
            changed,
        },
        0,
        None,
    );
    let (phase, reason) = loop {
        if let Some(plans) = plans.take()
            && let Err(status) = driver.launch(plans).await
        {
            driver.note(format!("could not start: {}", status.message()));
            tokio::time::sleep(RETRY).await;
        }
        let began = Instant::now();
        let turn = driver.watch().await;
        measured = driver
            .jobs
            .update(|ledger| ledger.jobs.get(&id)?.measurements())
            .or(measured);
        driver.wind_down().await;
        failures = if began.elapsed() > HEALTHY {
            0
        } else {
            failures
        };
        match turn {
            Turn::End(phase, reason) => break (phase, reason),
            Turn::Failure(why) if driver.spec.job.command.is_some() || failures == RESTARTS => {
                break (Phase::Failed, why);
            }
            Turn::Failure(why) => {
                failures += 1;
                driver.note(format!("started again after {why}"));
            }
            Turn::Displaced(why) if why.is_empty() => {}
            Turn::Displaced(why) => driver.note(format!("placed again because {why}")),
            Turn::Move(next, why) => {
                driver
                    .jobs
                    .update(|ledger| ledger.edit(id, |entry| entry.progress.moves += 1));
                driver.note(why);
                plans = Some(next);
                continue;
            }
        }
        plans = driver.find_room(&measured).await;
        if plans.is_none() {
            break (Phase::Stopped, String::new());
        }
    };
    driver.jobs.update(|ledger| ledger.end(id, phase, reason));
}

impl Driver {
    pub(super) fn note(&self, event: String) {
        tracing::info!(job = self.id, "{event}");
        self.jobs
            .update(|ledger| ledger.edit(self.id, |entry| entry.note(event)));
    }

    /// Waits for the job to change, or for `time`.
    pub(super) async fn pause(&mut self, time: Duration) {
        let _ = tokio::time::timeout(time, self.changed.changed()).await;
    }

    async fn watch(&mut self) -> Turn {
        let mut reviewed = Instant::now();
        loop {
            if let Some(turn) = self.verdict() {
                return turn;
            }
            if self
                .spec
                .review
                .is_some_and(|every| reviewed.elapsed() >= every)
            {
                if let Some((placed, why)) = self.jobs.review(self.id, self.spec.clone()).await {
                    return Turn::Move(placed.plans, why);
                }
                reviewed = Instant::now();
            }
            self.pause(PATROL).await;
        }
    }

    fn verdict(&self) -> Option<Turn> {
        let ledger = self.jobs.ledger.lock();
        let entry = ledger.jobs.get(&self.id)?;
        let mut hosts = entry.progress.reserved.keys();
        if entry.progress.stopping {
            Some(Turn::End(Phase::Stopped, String::new()))
        } else if entry.progress.phase != Phase::Running {
            Some(Turn::Displaced(String::new()))
        } else if let Some(worker) = entry.current().find(|worker| worker.is_lost()) {
            Some(Turn::Displaced(format!(
                "the workers on host {} were lost",
                worker.seat.node
            )))
        } else if let Some((at, why)) = entry.failure() {
            let away = hosts.any(|name| {
                ledger
                    .hosts
                    .get(name)
                    .is_some_and(|host| host.away_since.is_some())
            });
            (!away && now().abs_diff(at) > INQUEST).then_some(Turn::Failure(why))
        } else if entry.current().all(|worker| worker.exit.is_some()) {
            Some(Turn::End(Phase::Completed, String::new()))
        } else {
            let leaving = hosts.find(|name| self.jobs.host_state(name) == HostState::Draining)?;
            Some(Turn::Displaced(format!("host {leaving} is shutting down")))
        }
    }

    /// Places the job anew, and waits while it does not fit. Gives nothing if it is stopped first.
    async fn find_room(&mut self, measured: &Option<Measurements>) -> Option<Vec<Plan>> {
        let (id, exec, mut tried) = (self.id, self.spec.job.command.is_some(), None);
        while !self.jobs.update(|ledger| {
            ledger
                .jobs
                .get(&id)
                .is_none_or(|entry| entry.progress.stopping)
        }) {
            let _ = self.jobs.await_hosts(exec).await;
            let reserving = self.jobs.reserving.lock().await;
            let nodes = self.jobs.nodes(Some(id), exec);
            let room: Vec<_> = nodes
                .iter()
                .map(
                    |Node {
                         capacity, slots, ..
                     }| (*capacity, *slots),
                )
                .collect();
            if tried.replace(room.clone()) != Some(room) {
                let outcome = placing::place(self.spec.clone(), nodes, measured.clone()).await;
                let (shares, reason) = match &outcome {
                    Ok(placed) => (placed.shares.clone(), String::new()),
                    Err(status) => (Default::default(), status.message().to_owned()),
                };
                self.jobs.update(|ledger| {
                    ledger.edit(id, |entry| {
                        (entry.progress.reserved, entry.progress.reason) = (shares, reason)
                    });
                });
                if let Ok(placed) = outcome {
                    return Some(placed.plans);
                }
            }
            drop(reserving);
            self.pause(RETRY).await;
        }
        None
    }
}
