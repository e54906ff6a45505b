//! Replays a trace over real sockets, in a trial for each policy and repeat.

mod bottleneck;
mod conditions;
mod demo;
mod fresh;
mod hosts;
mod settings;
mod submitting;
mod trial;

use convoy_client::{Client, Cluster, SettingsChange};
use convoy_control::terms::{DEFAULT_TENANT, unknown_tenant};
use convoy_scheduler::{Bytes, Policy, Rate, Share};
use convoy_simulator::{Results, Trace};
use indexmap::IndexSet;
use tokio_util::sync::CancellationToken;

pub(crate) use self::demo::workload;
use self::{
    conditions::Conditions,
    trial::{Trial, TrialResults},
};
pub use self::{demo::Demo, fresh::Fresh};
use crate::{Error, LocalCluster, Node};

/// A trial that must take longer than this is surely a mistake.
const MAX_DAYS: f64 = 7.0;
/// The user is warned of a trial that must take longer than this.
const LONG_MINUTES: f64 = 10.0;

/// Where a trace is replayed.
#[derive(Clone)]
#[non_exhaustive]
pub enum Venue {
    Fresh(Fresh),
    /// A running cluster, whose settings are put back afterwards.
    Running(Client),
}

/// How far a replay has come.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Progress {
    pub policy: Policy,
    /// Counted from 1.
    pub repeat: u64,
    /// Coflows that have ended under this policy in this repeat.
    pub ended: usize,
}

/// How a trace is replayed.
#[derive(Clone)]
#[non_exhaustive]
pub struct Replay {
    pub venue: Venue,
    /// With none, the policy that the cluster has.
    pub policies: Vec<Policy>,
    pub repeats: u64,
    /// Its `policy` is not used.
    pub settings: SettingsChange,
}

impl Replay {
    pub fn new(venue: Venue, policies: &[Policy]) -> Self {
        Self {
            venue,
            policies: policies.to_vec(),
            repeats: 1,
            settings: SettingsChange::default(),
        }
    }

    /// Gives a row for each coflow of each trial that began. `stop` cancels the running coflows and
    /// ends it early.
    pub async fn run(
        &self,
        trace: &Trace,
        stop: &CancellationToken,
        progress: impl Fn(Progress),
    ) -> Result<Results, Error> {
        let mut results = match &self.venue {
            Venue::Fresh(fresh) => {
                fresh.check(trace)?;
                let conditions = Conditions::of_fresh(self, fresh, trace)?;
                self.run_trials(trace, conditions, stop, &progress).await?
            }
            Venue::Running(client) => {
                let cluster = client.cluster().await?;
                check_tenants(trace, &cluster)?;
                let conditions = Conditions::of_running(self, client, &cluster, trace).await?;
                let results = self.run_trials(trace, conditions, stop, &progress).await;
                settings::restore(client, &cluster.settings).await;
                results?
            }
        };
        let local = local_bytes(trace);
        if local > Bytes(0) {
            results.run.notes.push(format!(
                "{local} stayed on their own hosts and used no link; sim charges them to one"
            ));
        }
        if stop.is_cancelled() {
            results.run.notes.push("the replay was interrupted".into());
        } else {
            results.normalize(trace).map_err(Error::invalid)?;
        }
        Ok(results)
    }

    /// Policies take turns within each repeat, so that a change in the machine's load falls on all
    /// alike.
    async fn run_trials(
        &self,
        trace: &Trace,
        Conditions { hosts, run }: Conditions,
        stop: &CancellationToken,
        progress: &impl Fn(Progress),
    ) -> Result<Results, Error> {
        check_length(trace, run.link)?;
        let mut policies: IndexSet<Policy> = self.policies.iter().copied().collect();
        if policies.is_empty() {
            policies.insert(run.settings.policy);
        }
        let mut results = Results::new(run);
        for repeat in 1..=self.repeats {
            for &policy in &policies {
                if stop.is_cancelled() {
                    return Ok(results);
                }
                let trial = Trial {
                    trace,
                    hosts: &hosts,
                    policy,
                    repeat,
                    stop,
                    progress,
                };
                let TrialResults { rows, notes } = match self.run_trial(&trial).await {
                    Ok(finished) => finished,
                    Err(error) if results.rows.is_empty() => return Err(error),
                    // What the earlier trials measured is worth keeping.
                    Err(error) => trial.abandoned(&error),
                };
                results.rows.extend(rows);
                for note in notes {
                    let label = self.label(&trial);
                    results.run.notes.push(format!("{label}: {note}"));
                }
            }
        }
        Ok(results)
    }

    async fn run_trial(&self, trial: &Trial<'_>) -> Result<TrialResults, Error> {
        let mut change = self.settings.clone();
        change.policy = Some(trial.policy.to_string());
        match &self.venue {
            Venue::Running(client) => {
                client.configure(change).await?;
                trial.run(client, None, || true).await
            }
            Venue::Fresh(fresh) => {
                let mut cluster = LocalCluster::start(fresh.plan(trial.trace)).await?;
                let client = cluster.client().clone();
                client.configure(change).await?;
                submitting::make_tenants(&client, trial.trace).await?;
                let is_alive = || cluster.is_running(Node::Coordinator);
                trial.run(&client, Some(fresh.net), is_alive).await
            }
        }
    }

    /// What a note calls the trial.
    fn label(&self, trial: &Trial) -> String {
        if self.repeats > 1 {
            format!("{}, repeat {}", trial.policy, trial.repeat)
        } else {
            trial.policy.to_string()
        }
    }
}

/// A running cluster keeps its own tenants, which must be those of the trace.
fn check_tenants(trace: &Trace, cluster: &Cluster) -> Result<(), Error> {
    for (name, share) in trace.tenants() {
        let is_known = cluster.tenants.iter().any(|tenant| tenant.name == name);
        if !is_known && name != DEFAULT_TENANT {
            return Err(Error::Invalid(unknown_tenant(name)));
        }
        if share != Share::default() {
            return Err(Error::Invalid(
                "a running cluster keeps its own weights and caps; change them with `convoy tenant set`".into(),
            ));
        }
    }
    Ok(())
}

/// The bytes of the flows from a host to itself.
fn local_bytes(trace: &Trace) -> Bytes {
    trace
        .coflows()
        .iter()
        .flat_map(|coflow| coflow.flows())
        .filter(|(route, _)| route.source == route.destination)
        .map(|(_, size)| size)
        .sum()
}

/// Refuses a trace that would take days under any policy, and warns of one that would take long.
fn check_length(trace: &Trace, link: Rate) -> Result<(), Error> {
    const ADVICE: &str = "shrink the trace with `convoy trace fit`";
    let first_arrival = trace.coflows()[0].arrival().as_secs_f64();
    let seconds = trace.info(link, 1.0).replay_s - first_arrival;
    let days = seconds / 86_400.0;
    if days > MAX_DAYS {
        return Err(Error::Invalid(format!(
            "this would take {days:.0} days, past the limit of {MAX_DAYS}; {ADVICE}"
        )));
    }
    let minutes = seconds / 60.0;
    if minutes > LONG_MINUTES {
        tracing::warn!(
            "each policy will take at least {minutes:.0} minutes; to be quicker, {ADVICE}"
        );
    }
    Ok(())
}
