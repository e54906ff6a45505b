//! One round: every coflow of a trace under one policy.

use std::{pin::pin, time::Duration};

use convoy_client::{self as client, Client, Flow, Submission};
use convoy_scheduler::{Bytes, HostId, Policy};
use convoy_simulator::{Coflow, Outcome, Status, Trace};
use futures_util::{StreamExt, stream::FuturesUnordered};
use tokio::time::{Instant, MissedTickBehavior, interval_at, sleep, sleep_until};
use tokio_util::sync::CancellationToken;

use super::{
    Progress,
    strain::{Gauge, SAMPLE_INTERVAL, Strain},
};
use crate::{Error, Net};

/// How long the cancelling of coflows may take.
const GRACE: Duration = Duration::from_secs(10);

pub(super) struct Round<'a> {
    pub(super) trace: &'a Trace,
    /// The cluster's name for each host of the trace.
    pub(super) hosts: &'a [String],
    pub(super) policy: Policy,
    pub(super) repeat: u64,
    pub(super) stop: &'a CancellationToken,
    pub(super) progress: &'a dyn Fn(Progress),
}

pub(super) struct Played {
    /// In the trace's order.
    pub(super) rows: Vec<Outcome>,
    pub(super) notes: Vec<String>,
}

impl Round<'_> {
    /// `net` is given if the cluster runs on this machine. `alive` says whether its coordinator still does.
    pub(super) async fn play(
        &self,
        client: &Client,
        net: Option<Net>,
        mut alive: impl FnMut() -> bool,
    ) -> Result<Played, Error> {
        let coflows = self.trace.coflows();
        let mut running = FuturesUnordered::new();
        let (mut gauge, mut strain) = (Gauge::new()?, Strain::default());
        let (mut rows, mut ended, mut failures) = (vec![None; coflows.len()], 0, Vec::new());
        let mut waiting = coflows.iter().enumerate().peekable();
        let began = Instant::now();
        let due = |coflow: &Coflow| began + (coflow.arrival() - coflows[0].arrival());
        let mut samples = interval_at(began + SAMPLE_INTERVAL, SAMPLE_INTERVAL);
        samples.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut given_up = pin!(async {
            self.stop.cancelled().await;
            sleep(GRACE).await;
        });
        self.report(0);
        loop {
            let next = waiting
                .peek()
                .filter(|_| !self.stop.is_cancelled())
                .map(|(_, coflow)| due(coflow));
            if next.is_none() && running.is_empty() {
                break;
            }
            tokio::select! {
                () = sleep_until(next.unwrap_or(began)), if next.is_some() => {
                    let now = Instant::now();
                    while let Some((index, coflow)) = waiting.next_if(|(_, coflow)| due(coflow) <= now) {
                        running.push(async move { (index, self.carry(client, coflow).await) });
                    }
                }
                Some((index, outcome)) = running.next() => {
                    let coflow = &coflows[index];
                    if let Ok(result) = &outcome {
                        strain.note_coflow(coflow.arrival(), result);
                    }
                    let lost = matches!(outcome, Err(client::Error::Unreachable { .. }));
                    let (row, failure) = self.row(coflow, outcome);
                    rows[index] = Some(row);
                    failures.extend(failure);
                    ended += 1;
                    self.report(ended);
                    if lost {
                        break;
                    }
                }
                _ = samples.tick() => {
                    strain.note_cpu(gauge.busy());
                    if !alive() {
                        failures.push("the coordinator's process ended".into());
                        break;
                    }
                }
                () = &mut given_up => break,
            }
        }
        let rest = if self.stop.is_cancelled() {
            Status::Cancelled
        } else {
            Status::Failed
        };
        let row =
            |(row, coflow): (Option<_>, _)| row.unwrap_or_else(|| self.unfinished(coflow, rest));
        let rows: Vec<_> = rows.into_iter().zip(coflows).map(row).collect();
        let failed = rows
            .iter()
            .filter(|row| row.status == Status::Failed)
            .count();
        let failure = failures
            .first()
            .map(|first| format!("{failed} of {} coflows failed; {first}", rows.len()));
        let verdict = strain.verdict(net, self.policy != Policy::Tcp);
        Ok(Played {
            rows,
            notes: failure.into_iter().chain(verdict).collect(),
        })
    }

    /// The round that could not begin.
    pub(super) fn abandoned(&self, cause: &Error) -> Played {
        let rows = self
            .trace
            .coflows()
            .iter()
            .map(|coflow| self.unfinished(coflow, Status::Failed));
        Played {
            rows: rows.collect(),
            notes: vec![cause.to_string()],
        }
    }

    async fn carry(
        &self,
        client: &Client,
        coflow: &Coflow,
    ) -> Result<client::Coflow, client::Error> {
        let name = |host: HostId| &self.hosts[host.0 as usize];
        let flows = coflow.flows().map(|(route, Bytes(size))| {
            Flow::generated(name(route.source), name(route.destination), size)
        });
        // A trace's ids may be longer than a name, or hold control characters.
        let label: String = coflow.id().escape_debug().take(60).collect();
        let id = client
            .submit(Submission::new(flows).name(format!("replay {label}")))
            .await?
            .id;
        match self.stop.run_until_cancelled(client.wait(id)).await {
            Some(result) => result,
            None => client.cancel(id).await,
        }
    }

    /// The coflow's row, and why it failed if it did.
    fn row(
        &self,
        coflow: &Coflow,
        outcome: Result<client::Coflow, client::Error>,
    ) -> (Outcome, Option<String>) {
        let reason = match outcome {
            Ok(client::Coflow {
                cct_ms: Some(cct_ms),
                ..
            }) => {
                return (
                    Outcome::completed(self.policy, self.repeat, coflow, cct_ms),
                    None,
                );
            }
            Ok(result) if result.status == client::Status::Cancelled => {
                return (self.unfinished(coflow, Status::Cancelled), None);
            }
            Ok(result) => result.reason.unwrap_or_default(),
            Err(error) => error.to_string(),
        };
        (
            self.unfinished(coflow, Status::Failed),
            Some(format!("coflow {:?}: {reason}", coflow.id())),
        )
    }

    fn unfinished(&self, coflow: &Coflow, status: Status) -> Outcome {
        Outcome::unfinished(self.policy, self.repeat, coflow, status)
    }

    fn report(&self, ended: usize) {
        (self.progress)(Progress {
            policy: self.policy,
            repeat: self.repeat,
            ended,
        });
    }
}
