//! Submits a trace's coflows, on their terms.

use std::time::{Duration, SystemTime};

use convoy_client::{Client, Error, Flow, Submission, TenantChange, Terms};
use convoy_scheduler::{Bytes, HostId, Rate, Share};
use convoy_simulator::{Coflow, Trace};
use tokio::{sync::watch, time::Instant};

/// How much of a trace's id or name goes into a coflow's name, which has a limit.
const MAX_ID_CHARS: usize = 60;

/// How far the submission of one coflow has come.
#[derive(Clone, Copy, PartialEq)]
enum Stage {
    NotYet,
    Accepted(u64),
    Refused,
}

pub(super) struct Submitter<'a> {
    client: &'a Client,
    trace: &'a Trace,
    /// The cluster's name for each host of the trace.
    hosts: &'a [String],
    /// Starts the names of jobs, so that a policy learns nothing from an earlier trial.
    run: u128,
    stages: Vec<watch::Sender<Stage>>,
}

/// A coflow that the cluster has accepted.
pub(super) struct Submitted {
    pub(super) id: u64,
    /// How long it was held back, because it waits for a coflow that arrives after it.
    pub(super) delay: Duration,
}

impl<'a> Submitter<'a> {
    pub(super) fn new(client: &'a Client, trace: &'a Trace, hosts: &'a [String]) -> Self {
        let stage = |_| watch::Sender::new(Stage::NotYet);
        Self {
            client,
            trace,
            hosts,
            run: SystemTime::UNIX_EPOCH
                .elapsed()
                .unwrap_or_default()
                .as_micros(),
            stages: trace.coflows().iter().map(stage).collect(),
        }
    }

    pub(super) async fn submit(&self, index: usize) -> Result<Submitted, Error> {
        let submitted = self.try_submit(&self.trace.coflows()[index]).await;
        self.stages[index].send_replace(match &submitted {
            Ok(submitted) => Stage::Accepted(submitted.id),
            Err(_) => Stage::Refused,
        });
        submitted
    }

    async fn try_submit(&self, coflow: &Coflow) -> Result<Submitted, Error> {
        let mut submission = Submission::new(self.flows(coflow)).name(self.name(coflow));
        let mut delay = Duration::ZERO;
        for &earlier in &coflow.terms().after {
            let began = Instant::now();
            submission = submission.after(self.id_of(earlier).await?);
            delay += began.elapsed();
        }
        if let Some(deadline) = self.trace.deadline_to_admit(coflow) {
            submission = submission.deadline(deadline.saturating_sub(delay));
        }
        if !coflow.declares_sizes() {
            submission = submission.hide_sizes();
        }
        let mut terms = Terms::default();
        terms.tenant.clone_from(&coflow.terms().tenant);
        terms.priority = coflow.terms().priority;
        terms.limit_mbit = coflow.terms().limit.map(Rate::as_mbit);
        let id = self.client.with_terms(terms).submit(submission).await?.id;
        Ok(Submitted { id, delay })
    }

    async fn id_of(&self, index: usize) -> Result<u64, Error> {
        let mut stage = self.stages[index].subscribe();
        match stage
            .wait_for(|&stage| stage != Stage::NotYet)
            .await
            .as_deref()
        {
            Ok(&Stage::Accepted(id)) => Ok(id),
            _ => {
                let id = self.trace.coflows()[index].id();
                Err(Error::Refused(format!(
                    "it waited for coflow {id:?}, which was refused"
                )))
            }
        }
    }

    fn flows(&self, coflow: &Coflow) -> impl Iterator<Item = Flow> {
        let name = |host: HostId| &self.hosts[host.0 as usize];
        coflow.flows().map(move |(route, Bytes(size))| {
            Flow::generated(name(route.source), name(route.destination), size)
        })
    }

    fn name(&self, coflow: &Coflow) -> String {
        // A trace's ids may hold control characters, which a name may not.
        let label = |text: &str| String::from_iter(text.escape_debug().take(MAX_ID_CHARS));
        match coflow.job() {
            Some(job) => format!("replay {:x} {}", self.run, label(job)),
            None if coflow.declares_sizes() => format!("replay {}", label(coflow.id())),
            None => format!("replay {:x} {}", self.run, label(coflow.id())),
        }
    }
}

/// Gives a cluster of its own the trace's tenants.
pub(super) async fn make_tenants(client: &Client, trace: &Trace) -> Result<(), Error> {
    let tenants = trace.tenants();
    if tenants.len() == 1 && tenants.values().all(|share| *share == Share::default()) {
        return Ok(());
    }
    for (name, share) in tenants {
        let mut change = TenantChange::default();
        change.weight = Some(share.weight);
        change.cap_mbit = Some(share.cap.map(Rate::as_mbit));
        client.set_tenant(name, change).await?;
    }
    Ok(())
}
