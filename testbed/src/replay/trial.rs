//! One trial: every coflow of a trace, under one policy.

use std::{pin::pin, time::Duration};

use convoy_client::{self as client, Client};
use convoy_control::terms::NOT_PROMISED;
use convoy_scheduler::Policy;
use convoy_simulator::{Coflow, Outcome, Status, Trace};
use futures_util::{StreamExt, stream::FuturesUnordered};
use tokio::time::{Instant, MissedTickBehavior, interval_at, sleep, sleep_until};
use tokio_util::sync::CancellationToken;

use super::{
    Progress,
    bottleneck::{CpuMeter, SAMPLE_INTERVAL, Signs},
    submitting::{Submitted, Submitter},
};
use crate::{Error, Net};

/// How long the cancelling of coflows may take.
const GRACE: Duration = Duration::from_secs(10);

pub(super) struct Trial<'a> {
    pub(super) trace: &'a Trace,
    /// The cluster's name for each host of the trace.
    pub(super) hosts: &'a [String],
    pub(super) policy: Policy,
    pub(super) repeat: u64,
    pub(super) stop: &'a CancellationToken,
    pub(super) progress: &'a dyn Fn(Progress),
}

pub(super) struct TrialResults {
    /// In the trace's order.
    pub(super) rows: Vec<Outcome>,
    pub(super) notes: Vec<String>,
}

/// What a trial has seen so far.
struct Record {
    /// For each coflow of the trace, its row once it has ended.
    rows: Vec<Option<Outcome>>,
    ended: usize,
    first_failure: Option<String>,
    signs: Signs,
}

/// How the cluster says that a coflow ended.
type Answer = Result<client::Coflow, client::Error>;

impl Trial<'_> {
    /// Submits each coflow when it is due, and waits for all. `net` is given if the cluster runs on
    /// this machine. `is_alive` says whether its coordinator still does.
    pub(super) async fn run(
        &self,
        client: &Client,
        net: Option<Net>,
        mut is_alive: impl FnMut() -> bool,
    ) -> Result<TrialResults, Error> {
        let coflows = self.trace.coflows();
        let mut cpu = CpuMeter::new()?;
        let mut record = Record::new(coflows.len());
        let mut waiting = coflows.iter().enumerate().peekable();
        let submitter = &Submitter::new(client, self.trace, self.hosts);
        let mut running = FuturesUnordered::new();

        let began = Instant::now();
        let due = |coflow: &Coflow| began + (coflow.arrival() - coflows[0].arrival());
        let mut samples = interval_at(began + SAMPLE_INTERVAL, SAMPLE_INTERVAL);
        samples.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut grace_over = pin!(async {
            self.stop.cancelled().await;
            sleep(GRACE).await;
        });
        self.report_progress(0);
        loop {
            let next_due = match waiting.peek() {
                Some((_, coflow)) if !self.stop.is_cancelled() => Some(due(coflow)),
                _ => None,
            };
            if next_due.is_none() && running.is_empty() {
                break;
            }
            tokio::select! {
                () = sleep_until(next_due.unwrap_or(began)), if next_due.is_some() => {
                    let now = Instant::now();
                    let is_due = |(_, coflow): &(usize, &Coflow)| due(coflow) <= now;
                    while let Some((index, _)) = waiting.next_if(is_due) {
                        running.push(async move { (index, self.send(client, submitter, index).await) });
                    }
                }
                Some((index, answer)) = running.next() => {
                    let is_cluster_lost = matches!(answer, Err(client::Error::Unreachable { .. }));
                    self.record_end(&mut record, index, answer);
                    if is_cluster_lost {
                        break;
                    }
                }
                _ = samples.tick() => {
                    record.signs.note_cpu(cpu.busy_share());
                    if !is_alive() {
                        record.note_failure("the coordinator's process ended".into());
                        break;
                    }
                }
                () = &mut grace_over => break,
            }
        }
        Ok(self.results(record, net))
    }

    /// The results of a trial that could not begin.
    pub(super) fn abandoned(&self, cause: &Error) -> TrialResults {
        let failed = |coflow| self.unfinished(coflow, Status::Failed);
        TrialResults {
            rows: self.trace.coflows().iter().map(failed).collect(),
            notes: vec![cause.to_string()],
        }
    }

    /// Submits a coflow and waits for its end, or cancels it if the replay is stopped.
    async fn send(&self, client: &Client, submitter: &Submitter<'_>, index: usize) -> Answer {
        let Submitted { id, delay } = submitter.submit(index).await?;
        let mut ended = match self.stop.run_until_cancelled(client.wait(id)).await {
            Some(answer) => answer?,
            None => client.cancel(id).await?,
        };
        ended.cct_ms = ended.cct_ms.map(|cct| cct + delay.as_secs_f64() * 1e3);
        Ok(ended)
    }

    fn record_end(&self, record: &mut Record, index: usize, answer: Answer) {
        let coflow = &self.trace.coflows()[index];
        if let Ok(ended) = &answer {
            record.signs.note_coflow(coflow.arrival(), ended);
        }
        let row = match self.row(coflow, answer) {
            Ok(row) => row,
            Err(reason) => {
                record.note_failure(format!("coflow {:?}: {reason}", coflow.id()));
                self.unfinished(coflow, Status::Failed)
            }
        };
        record.rows[index] = Some(row);
        record.ended += 1;
        self.report_progress(record.ended);
    }

    /// The row of a coflow that completed, or was cancelled or refused. The error is why it failed.
    fn row(&self, coflow: &Coflow, answer: Answer) -> Result<Outcome, String> {
        if matches!(&answer, Err(client::Error::Refused(why)) if why.contains(NOT_PROMISED)) {
            return Ok(self.unfinished(coflow, Status::Refused));
        }
        let ended = answer.map_err(|error| error.to_string())?;
        if let Some(cct_ms) = ended.cct_ms {
            Ok(Outcome::completed(self.policy, self.repeat, coflow, cct_ms))
        } else if ended.status == client::Status::Cancelled {
            Ok(self.unfinished(coflow, Status::Cancelled))
        } else {
            Err(ended.reason.unwrap_or_default())
        }
    }

    fn results(&self, record: Record, net: Option<Net>) -> TrialResults {
        let status_of_rest = if self.stop.is_cancelled() {
            Status::Cancelled
        } else {
            Status::Failed
        };
        let mut rows = Vec::new();
        for (row, coflow) in record.rows.into_iter().zip(self.trace.coflows()) {
            rows.push(row.unwrap_or_else(|| self.unfinished(coflow, status_of_rest)));
        }
        let mut notes = Vec::new();
        if let Some(first) = record.first_failure {
            let failed = rows
                .iter()
                .filter(|row| row.status == Status::Failed)
                .count();
            notes.push(format!(
                "{failed} of {} coflows failed; {first}",
                rows.len()
            ));
        }
        let is_paced = self.policy != Policy::Tcp;
        notes.extend(record.signs.verdict(net, is_paced));
        TrialResults { rows, notes }
    }

    fn unfinished(&self, coflow: &Coflow, status: Status) -> Outcome {
        Outcome::unfinished(self.policy, self.repeat, coflow, status)
    }

    fn report_progress(&self, ended: usize) {
        (self.progress)(Progress {
            policy: self.policy,
            repeat: self.repeat,
            ended,
        });
    }
}

impl Record {
    fn new(coflows: usize) -> Self {
        Self {
            rows: vec![None; coflows],
            ended: 0,
            first_failure: None,
            signs: Signs::default(),
        }
    }

    fn note_failure(&mut self, failure: String) {
        if self.first_failure.is_none() {
            self.first_failure = Some(failure);
        }
    }
}
