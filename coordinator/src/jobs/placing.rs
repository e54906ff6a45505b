//! Placing jobs with streams, away from the thread that runs the sync loop.

use std::{collections::BTreeMap, sync::Arc};

use convoy_placement::{
    Assignment, Error, Measurements, Node, Problem, Reason,
    running::{Plan, plans},
};
use tokio::sync::oneshot;
use tonic::Status;

use super::{
    Jobs,
    entry::{Share, Spec},
};

/// A thread at this niceness gets a tenth of the time of one that competes with it.
const NICENESS: i32 = 10;

/// A placement that is ready to run.
pub(super) struct Placed {
    pub(super) shares: BTreeMap<String, Share>,
    pub(super) plans: Vec<Plan>,
}

impl Placed {
    fn new(spec: &Spec, problem: &Problem, assignment: &Assignment) -> Result<Self, Error> {
        let nodes = problem
            .evaluate(assignment)?
            .nodes
            .into_iter()
            .filter(|node| node.tasks > 0);
        let shares = nodes.map(|node| {
            (
                node.name,
                Share {
                    cores: node.load.min(node.capacity),
                    workers: node.workers,
                },
            )
        });
        Ok(Self {
            shares: shares.collect(),
            plans: plans(&spec.job, assignment, spec.flat_out)?,
        })
    }

    pub(super) fn fits(&self, nodes: &[Node]) -> bool {
        let holds = |node: &&Node| {
            self.shares.get(&node.name).is_some_and(|share| {
                share.cores <= node.capacity + 1e-9
                    && node.slots.is_none_or(|slots| share.workers <= slots)
            })
        };
        nodes.iter().filter(holds).count() == self.shares.len()
    }
}

pub(super) fn refused(error: Error) -> Status {
    match error {
        Error::NoRoom(why) => Status::failed_precondition(why),
        other => Status::invalid_argument(other.to_string()),
    }
}

/// Runs `work` on a thread of its own, since a thread cannot get its priority back.
pub(super) async fn at_low_priority<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Status> {
    let (sender, outcome) = oneshot::channel();
    std::thread::Builder::new()
        .name("placement".into())
        .spawn(move || {
            // It fails only if the whole process is nicer still.
            let _ = rustix::process::setpriority_process(Some(rustix::thread::gettid()), NICENESS);
            let _ = sender.send(work());
        })?;
    outcome
        .await
        .map_err(|_| Status::internal("placement failed"))?
        .map_err(refused)
}

/// Places by what was measured if that fits, and otherwise by what was declared.
pub(super) async fn place(
    spec: Arc<Spec>,
    nodes: Vec<Node>,
    measured: Option<Measurements>,
) -> Result<Placed, Status> {
    at_low_priority(move || {
        let by = |measurements: &Measurements| {
            let problem = Problem::measured(&spec.job, &nodes, measurements)?;
            Placed::new(&spec, &problem, &problem.place(spec.strategy)?)
        };
        measured
            .and_then(|measured| by(&measured).ok())
            .map_or_else(|| by(&Measurements::default()), Ok)
    })
    .await
}

impl Jobs {
    /// Like [`at_low_priority`], for work that reserves nothing and so can pile up.
    pub(super) async fn advise<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Status> {
        let turn = self.advising.clone().acquire_owned().await;
        at_low_priority(move || (work(), turn).0).await
    }

    /// Places a running job again from its monitoring log. If a move pays, reserves for it and says why.
    pub(super) async fn review(&self, id: u64, spec: Arc<Spec>) -> Option<(Placed, String)> {
        let (measured, current) = self.update(|ledger| {
            let entry = ledger.jobs.get(&id)?;
            Some((entry.measurements()?, entry.assignment.clone()))
        })?;
        let exec = spec.job.command.is_some();
        let nodes = self.nodes(Some(id), exec);
        let advice = self.advise(move || {
            let problem = Problem::measured(&spec.job, &nodes, &measured)?;
            // This fails if one of its hosts is silent just now, which is no reason to move.
            let before = problem.evaluate(&current)?.cut;
            let Some(advice) = problem.review(&current, spec.strategy, spec.threshold)? else {
                return Ok(None);
            };
            let why = match advice.reason {
                Reason::Gain(gain) => format!("for a gain of {:.0}%", 100.0 * gain),
                Reason::Overloaded(host) => format!("because host {host} was overloaded"),
                _ => return Ok(None),
            };
            let after = problem.evaluate(&advice.assignment)?.cut;
            let why = format!("moved {why}; the cut goes from {before:.3} to {after:.3} MB/s");
            Ok(Some((
                Placed::new(&spec, &problem, &advice.assignment)?,
                why,
            )))
        });
        let (placed, why) = advice.await.ok()??;
        let _reserving = self.reserving.lock().await;
        placed.fits(&self.nodes(Some(id), exec)).then(|| {
            self.update(|ledger| {
                ledger.edit(id, |entry| {
                    entry.progress.reserved.clone_from(&placed.shares);
                    entry.progress.phase = super::entry::Phase::WindingDown;
                });
            });
            (placed, why)
        })
    }
}
