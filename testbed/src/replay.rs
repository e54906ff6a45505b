//! Replays a trace over real sockets.

mod demo;
mod hosts;
mod play;
mod settings;
mod strain;

use std::{path::PathBuf, time::Duration};

use convoy_client::{Client, SettingsChange};
use convoy_scheduler::{Bytes, Policy, Rate, Settings};
use convoy_simulator::{Results, Run, Simulation, Source, Trace};
use tokio_util::sync::CancellationToken;

pub use self::demo::Demo;
pub(crate) use self::demo::workload;
use self::{
    play::{Played, Round},
    settings::{changed, undo},
};
use crate::{Error, LocalCluster, Net, Node, Plan, network};

/// Each host is a process, with a connection to and from each of its peers.
const MOST_LOOPBACK_HOSTS: usize = 500;
const LONGEST: Duration = Duration::from_secs(7 * 86_400);

/// A cluster that is started afresh for each policy and repeat, with a daemon for each host of the trace.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Fresh {
    /// The `convoy` binary.
    pub binary: PathBuf,
    pub net: Net,
    /// Every host's line rate.
    pub link: Rate,
    /// The share of it that is handed out.
    pub utilization: f64,
    pub sync: Duration,
    /// TCP congestion control for data, in place of the daemons' default.
    pub congestion: Option<String>,
}

impl Fresh {
    pub fn new(binary: impl Into<PathBuf>, net: Net, link: Rate) -> Self {
        let convoy_control::Config {
            sync, utilization, ..
        } = Default::default();
        Self {
            binary: binary.into(),
            net,
            link,
            utilization,
            sync,
            congestion: None,
        }
    }

    fn check(&self, trace: &Trace) -> Result<(), Error> {
        let config = convoy_control::Config {
            sync: self.sync,
            utilization: self.utilization,
            ..Default::default()
        };
        config.validate().map_err(Error::invalid)?;
        let most = if self.net == Net::Loopback {
            MOST_LOOPBACK_HOSTS
        } else {
            network::MOST_HOSTS
        };
        match trace.hosts().len() {
            hosts if hosts > most => Err(Error::Invalid(format!(
                "the trace's {hosts} hosts are past the limit of {most} on one machine; fold it with `convoy trace fit`"
            ))),
            _ => Ok(()),
        }
    }

    fn plan(&self, trace: &Trace) -> Plan {
        let (sync, history) = (
            format!("{}ns", self.sync.as_nanos()),
            trace.coflows().len().to_string(),
        );
        let flags = [
            "--sync",
            &sync,
            "--utilization",
            &self.utilization.to_string(),
            "--history",
            &history,
        ];
        let plan =
            Plan::new(&self.binary, self.net, trace.hosts().len(), self.link).coordinator(&flags);
        self.congestion
            .iter()
            .fold(plan, |plan, name| plan.daemons(&["--congestion", name]))
    }
}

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

/// What is known of the cluster before the first round.
struct Stage {
    /// By the trace's host number.
    hosts: Vec<String>,
    run: Run,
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

    /// Gives a row for each coflow of each round that began. `stop` cancels the running coflows and ends it early.
    pub async fn run(
        &self,
        trace: &Trace,
        stop: &CancellationToken,
        progress: impl Fn(Progress),
    ) -> Result<Results, Error> {
        let mut results = match &self.venue {
            Venue::Fresh(fresh) => {
                fresh.check(trace)?;
                self.rounds(trace, self.fresh_stage(fresh, trace)?, stop, &progress)
                    .await?
            }
            Venue::Running(client) => {
                let cluster = client.cluster().await?;
                let stage = self.running_stage(client, &cluster, trace).await?;
                let results = self.rounds(trace, stage, stop, &progress).await;
                if let Err(cause) = client.configure(undo(&cluster.settings)).await {
                    tracing::warn!(
                        "the policy could not be put back to {}: {cause}",
                        cluster.settings.policy
                    );
                }
                results?
            }
        };
        let local = trace.coflows().iter().flat_map(|coflow| coflow.flows());
        let local: Bytes = local
            .filter(|(route, _)| route.source == route.destination)
            .map(|(_, size)| size)
            .sum();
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

    fn fresh_stage(&self, fresh: &Fresh, trace: &Trace) -> Result<Stage, Error> {
        let link = Rate(fresh.link.0 * fresh.utilization);
        let settings = changed(Settings::default(), &self.settings)?;
        let mut run = Run::new(
            Source::Live,
            trace,
            &Simulation {
                link,
                sync: fresh.sync,
                settings,
                ..Default::default()
            },
        );
        let mut detail = |key: &str, value| run.details.insert(key.into(), value);
        detail(
            "net",
            if fresh.net == Net::Loopback {
                "loopback"
            } else {
                "netns"
            }
            .to_owned(),
        );
        detail("line rate", fresh.link.to_string());
        detail(
            "congestion",
            fresh.congestion.clone().unwrap_or("default".into()),
        );
        if let Net::Emulated { queue } = fresh.net {
            detail("queue", format!("{queue:?}"));
        } else if self.policies.contains(&Policy::Tcp) {
            run.notes
                .push("on loopback only the CPU limits tcp; compare with it on --net netns".into());
        }
        Ok(Stage {
            hosts: fresh
                .plan(trace)
                .hosts
                .into_iter()
                .map(|host| host.name)
                .collect(),
            run,
        })
    }

    async fn running_stage(
        &self,
        client: &Client,
        cluster: &convoy_client::Cluster,
        trace: &Trace,
    ) -> Result<Stage, Error> {
        let up = || {
            cluster
                .hosts
                .iter()
                .filter(|host| host.state == convoy_client::HostState::Up)
        };
        let hosts = hosts::assign(
            trace.hosts(),
            &up().map(|host| host.name.as_str()).collect::<Vec<_>>(),
        )?;
        let used = up()
            .filter(|host| hosts.contains(&host.name))
            .map(|host| host.usable_mbit);
        let (slowest, fastest) = (
            used.clone().fold(f64::MAX, f64::min),
            used.fold(0.0, f64::max),
        );
        let conditions = Simulation {
            link: Rate::mbit(slowest),
            sync: Duration::try_from_secs_f64(cluster.sync_ms / 1e3).unwrap_or_default(),
            settings: changed(
                changed(Settings::default(), &undo(&cluster.settings))?,
                &self.settings,
            )?,
            ..Default::default()
        };
        let mut run = Run::new(Source::Live, trace, &conditions);
        run.details.extend([
            ("net".into(), "cluster".into()),
            ("hosts".into(), hosts.join(",")),
        ]);
        if slowest < fastest {
            run.notes
                .push("the hosts' links differ; drf is simulated with the slowest".into());
        }
        if !client.running().await?.is_empty() {
            run.notes
                .push("other coflows were running on the cluster".into());
        }
        Ok(Stage { hosts, run })
    }

    /// Policies take turns within each repeat, so that a change in the machine's load falls on all alike.
    async fn rounds(
        &self,
        trace: &Trace,
        Stage { hosts, run }: Stage,
        stop: &CancellationToken,
        progress: &impl Fn(Progress),
    ) -> Result<Results, Error> {
        check_length(trace, run.link)?;
        let mut policies = Vec::new();
        for &policy in self
            .policies
            .iter()
            .chain(self.policies.is_empty().then_some(&run.settings.policy))
        {
            if !policies.contains(&policy) {
                policies.push(policy);
            }
        }
        let mut results = Results::new(run);
        let turns = (1..=self.repeats)
            .flat_map(|repeat| policies.iter().map(move |&policy| (policy, repeat)));
        for (policy, repeat) in turns.take_while(|_| !stop.is_cancelled()) {
            let round = Round {
                trace,
                hosts: &hosts,
                policy,
                repeat,
                stop,
                progress,
            };
            let played = match self.round(&round).await {
                Err(error) if results.rows.is_empty() => return Err(error),
                played => played.unwrap_or_else(|error| round.abandoned(&error)),
            };
            let turn = if self.repeats > 1 {
                format!("{policy}, repeat {repeat}")
            } else {
                policy.to_string()
            };
            results
                .run
                .notes
                .extend(played.notes.iter().map(|note| format!("{turn}: {note}")));
            results.rows.extend(played.rows);
        }
        Ok(results)
    }

    async fn round(&self, round: &Round<'_>) -> Result<Played, Error> {
        let mut change = self.settings.clone();
        change.policy = Some(round.policy.to_string());
        match &self.venue {
            Venue::Running(client) => {
                client.configure(change).await?;
                round.play(client, None, || true).await
            }
            Venue::Fresh(fresh) => {
                let mut cluster = LocalCluster::start(fresh.plan(round.trace)).await?;
                let client = cluster.client().clone();
                client.configure(change).await?;
                round
                    .play(&client, Some(fresh.net), || {
                        cluster.is_running(Node::Coordinator)
                    })
                    .await
            }
        }
    }
}

fn check_length(trace: &Trace, link: Rate) -> Result<(), Error> {
    let first = trace
        .coflows()
        .first()
        .map_or(0.0, |coflow| coflow.arrival().as_secs_f64());
    let seconds = trace.info(link, 1.0).replay_s - first;
    let advice = "shrink the trace with `convoy trace fit`";
    if seconds > LONGEST.as_secs_f64() {
        let days = seconds / 86_400.0;
        return Err(Error::Invalid(format!(
            "this would take {days:.0} days, past the limit of 7; {advice}"
        )));
    }
    if seconds > 600.0 {
        tracing::warn!(
            "each policy will take at least {:.0} minutes; to be quicker, {advice}",
            seconds / 60.0
        );
    }
    Ok(())
}
