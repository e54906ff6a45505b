//! Starting and ending one generation of a job with streams: its workers, and the coflow between them.

use std::{collections::HashMap, time::Duration};

use convoy_control::{CoflowId, CoflowSpec, FlowSpec, Payload, Token};
use convoy_placement::running::{Flows, Plan, is_drained};
use convoy_proto::v1::worker_order::Step;
use tokio::time::Instant;
use tonic::Status;

use super::{
    PATROL,
    entry::{Entry, Phase, Worker},
    ledger::Row,
    placing::at_low_priority,
    stream::Driver,
};

/// How long tuples have to be processed once the sources have stopped.
const DRAIN: Duration = Duration::from_secs(30);
const DRAIN_CHECK: Duration = Duration::from_millis(20);

fn no_randomness(error: getrandom::Error) -> Status {
    Status::internal(error.to_string())
}

impl Driver {
    pub(super) async fn launch(&self, mut plans: Vec<Plan>) -> Result<(), Status> {
        let id = self.id;
        let generation = self
            .jobs
            .update(|ledger| ledger.get(id).map(|entry| entry.progress.generation + 1))?;
        let sockets = format!("convoy-{:016x}", getrandom::u64().map_err(no_randomness)?);
        let coflow = self.open_flows(&mut plans, generation).await?;
        let workers = at_low_priority(move || {
            let count = plans.len();
            let worker = |plan: Plan| {
                let plan = Plan {
                    job: id,
                    generation,
                    sockets: sockets.clone(),
                    ..plan
                };
                let json = serde_json::json!(plan).to_string();
                (Worker::new(plan.seat, plan.tasks, generation, count), json)
            };
            Ok(plans.into_iter().map(worker).collect::<Vec<_>>())
        });
        let workers = workers.await?;
        self.jobs.update(|ledger| {
            let mut expired = Vec::new();
            ledger.edit(
                id,
                |Entry {
                     progress, workers, ..
                 }| {
                    (progress.phase, progress.generation, progress.coflow) =
                        (Phase::Running, generation, coflow);
                    // The generation before stays, since its logs tell why it ended.
                    expired.extend(
                        workers.extract_if(.., |_, worker| worker.generation + 1 < generation),
                    );
                },
            );
            ledger.rows.extend(
                expired
                    .into_iter()
                    .map(|(worker, _)| Row::WorkerExpired(id, worker)),
            );
            workers
                .into_iter()
                .for_each(|(worker, plan)| ledger.start(id, worker, plan));
        });
        Ok(())
    }

    /// Submits a stream each way between peers on different hosts, and tells the plans of them.
    async fn open_flows(&self, plans: &mut [Plan], generation: u32) -> Result<Option<u64>, Status> {
        let (mut flows, mut numbers) = (Vec::new(), HashMap::new());
        for plan in plans.iter() {
            for peer in plan
                .peers
                .iter()
                .filter(|peer| peer.seat.node != plan.seat.node)
            {
                numbers.insert((plan.index, peer.index), flows.len() as u32);
                let (source, destination) = (plan.seat.node.clone(), peer.seat.node.clone());
                flows.push(FlowSpec {
                    source,
                    destination,
                    payload: Payload::Stream,
                });
            }
        }
        if flows.is_empty() {
            return Ok(None);
        }
        let name = format!("job {}.{generation} {}", self.id, self.spec.job.name);
        let spec = CoflowSpec {
            name,
            flows,
            shared: true,
            ..CoflowSpec::default()
        };
        let mut token = Token::default();
        getrandom::fill(&mut token.0).map_err(no_randomness)?;
        let submit = self.jobs.engine.commit(|cluster, now| {
            let receipt = cluster.submit(spec, token, now)?;
            // A shared coflow of that name may have been running already, with a token of its own.
            Ok((receipt, cluster.stream(receipt.coflow, receipt.first)?.0))
        });
        let (receipt, Token(token)) = submit.await?;
        for plan in plans {
            for peer in &mut plan.peers {
                let number = |ends| numbers.get(&ends).map(|number| receipt.first + number);
                let both = number((plan.index, peer.index)).zip(number((peer.index, plan.index)));
                peer.flows = both.map(|(send, receive)| Flows {
                    coflow: receipt.coflow.0,
                    token,
                    send,
                    receive,
                });
            }
        }
        Ok(Some(receipt.coflow.0))
    }

    fn check(&self, condition: impl FnOnce(&Entry) -> bool) -> bool {
        self.jobs
            .ledger
            .lock()
            .jobs
            .get(&self.id)
            .is_none_or(condition)
    }

    /// Lets built-in workers process every tuple that is under way, then stops the workers and counts.
    pub(super) async fn wind_down(&mut self) {
        let id = self.id;
        if self.check(|entry| entry.progress.phase == Phase::Idle) {
            return;
        }
        // After a restart, the exits that follow must not be taken for failures.
        self.jobs
            .update(|ledger| ledger.edit(id, |entry| entry.progress.phase = Phase::WindingDown));
        let _ = self.jobs.synced().await;
        if self.spec.job.command.is_none() {
            self.jobs.update(|ledger| ledger.order_all(id, Step::Drain));
            let (deadline, broken) = (Instant::now() + DRAIN, |entry: &Entry| {
                entry.current().any(|one| one.exit.is_some())
            });
            let drained = |entry: &Entry| {
                let counts: Option<Vec<_>> = entry
                    .current()
                    .map(|worker| worker.counts.as_ref())
                    .collect();
                counts.is_some_and(|counts| is_drained(&counts))
            };
            while !self.check(|entry| broken(entry) || drained(entry)) && Instant::now() < deadline
            {
                self.pause(DRAIN_CHECK).await;
            }
        }
        self.jobs.update(|ledger| ledger.order_all(id, Step::Stop));
        while !self.check(|entry| entry.current().all(|worker| worker.exit.is_some())) {
            self.pause(PATROL).await;
        }
        let mut coflow = None;
        self.jobs.update(|ledger| {
            ledger.edit(id, |entry| {
                let (mut tuples, before) = (entry.tuples(), &entry.progress.tuples);
                let lost =
                    (tuples.sent - before.sent).saturating_sub(tuples.received - before.received);
                tuples.lost = tuples.lost.saturating_add(lost);
                (entry.progress.tuples, entry.progress.phase) = (tuples, Phase::Idle);
                coflow = entry.progress.coflow.take();
            });
        });
        if let Some(coflow) = coflow.map(CoflowId) {
            // Streams that were closed in good order complete by themselves within a few syncs.
            let engine = self.jobs.engine.clone();
            tokio::spawn(async move {
                tokio::time::sleep(PATROL).await;
                let _ = engine.update(|cluster, now| cluster.cancel(coflow, now));
            });
        }
    }
}
