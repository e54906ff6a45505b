//! Examines a running cluster, and says what is wrong and what to do about it.

mod links;
mod pairs;
mod survey;

use std::{collections::HashMap, time::Duration};

use convoy_client::{Client, Cluster, Coflow, Error, Host, HostState, Submission};
use convoy_proto::v1::{self, inspect_client::InspectClient};
use serde::Serialize;

/// The most names in one finding.
const NAMES: usize = 6;
const READINGS: usize = 3;
/// A little more than the time between an idle daemon's heartbeats.
const HEARTBEAT: Duration = Duration::from_millis(600);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    Ok,
    Skipped,
    /// The cluster works, but not as well as it could.
    Warning,
    Problem,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Finding {
    pub level: Level,
    pub check: &'static str,
    /// What was seen.
    pub detail: String,
    pub remedy: Option<String>,
}

impl Finding {
    fn new(level: Level, check: &'static str, detail: impl Into<String>) -> Self {
        Self {
            level,
            check,
            detail: detail.into(),
            remedy: None,
        }
    }

    fn remedy(self, remedy: impl Into<String>) -> Self {
        Self {
            remedy: Some(remedy.into()),
            ..self
        }
    }
}

pub struct Options {
    /// The hosts to send between. Empty for all.
    pub hosts: Vec<String>,
    /// Whether to measure links, which fills each for about a second.
    pub rates: bool,
    /// How long to wait for each test coflow.
    pub timeout: Duration,
}

/// Runs every check, and hands `report` each finding as it is made.
pub async fn examine(
    client: &Client,
    options: &Options,
    report: &mut impl FnMut(Finding),
) -> Result<(), Error> {
    let cluster = client.cluster().await?;
    if let Some(name) = options
        .hosts
        .iter()
        .find(|name| cluster.hosts.iter().all(|host| host.name != **name))
    {
        let known = names(cluster.hosts.iter().map(|host| &*host.name));
        return Err(Error::Invalid(format!(
            "there is no host {name:?}; the cluster has {known}"
        )));
    }
    let call = |channel| async {
        InspectClient::new(channel)
            .get_diagnostics(v1::GetDiagnosticsRequest {})
            .await
    };
    let diagnostics = client.call(call).await?;
    survey::versions(&cluster, &diagnostics)
        .into_iter()
        .for_each(&mut *report);
    survey::states(&cluster).into_iter().for_each(&mut *report);
    report(survey::file_limits(&cluster, &diagnostics));

    let chosen = |host: &&Host| options.hosts.is_empty() || options.hosts.contains(&host.name);
    let hosts: Vec<&Host> = cluster
        .hosts
        .iter()
        .filter(|host| host.state == HostState::Up)
        .filter(chosen)
        .collect();
    match traffic(client, &hosts, options, report).await {
        Err(Error::Refused(cause)) => report(
            Finding::new(
                Level::Warning,
                "reach",
                format!("a test coflow was refused: {cause}"),
            )
            .remedy("run doctor again, with a client's certificate if this is a reader's"),
        ),
        outcome => outcome?,
    }
    survey::sync(&settled(client, cluster).await?)
        .into_iter()
        .for_each(report);
    Ok(())
}

/// The cluster with the least of a few readings of each round trip, and of the interval. A daemon that has just
/// joined has yet to time a heartbeat, and one reading may be slow by chance.
async fn settled(client: &Client, mut cluster: Cluster) -> Result<Cluster, Error> {
    for _ in 0..READINGS {
        if survey::sync(&cluster)
            .iter()
            .all(|finding| finding.level == Level::Ok)
        {
            break;
        }
        tokio::time::sleep(HEARTBEAT).await;
        let later = client.cluster().await?;
        cluster.interval_ms = cluster.interval_ms.min(later.interval_ms);
        let trips: HashMap<_, _> = later
            .hosts
            .iter()
            .filter_map(|host| Some((&host.name, host.round_trip_ms?)))
            .collect();
        for host in &mut cluster.hosts {
            host.round_trip_ms = host
                .round_trip_ms
                .into_iter()
                .chain(trips.get(&host.name).copied())
                .reduce(f64::min);
        }
    }
    Ok(cluster)
}

async fn traffic(
    client: &Client,
    hosts: &[&Host],
    options: &Options,
    report: &mut impl FnMut(Finding),
) -> Result<(), Error> {
    if hosts.len() < 2 {
        report(Finding::new(
            Level::Skipped,
            "reach",
            "testing pairs and links takes two hosts that are up",
        ));
        return Ok(());
    }
    let cut = pairs::check(client, hosts, options.timeout, report).await?;
    if !options.rates {
        report(Finding::new(
            Level::Skipped,
            "link",
            "rates were not measured, as asked",
        ));
        return Ok(());
    }
    let sound: Vec<&Host> = hosts
        .iter()
        .copied()
        .filter(|host| !cut.contains(&*host.name))
        .collect();
    links::check(client, &sound, options, report).await
}

/// Runs a coflow outside the schedule, so that no other can hold it up. Cancels it if it takes too long.
async fn trial(
    client: &Client,
    submission: Submission,
    timeout: Duration,
) -> Result<Coflow, Error> {
    let id = client.submit(submission.unpaced()).await?.id;
    if let Ok(result) = tokio::time::timeout(timeout, client.wait(id)).await {
        return result;
    }
    client.cancel(id).await?;
    client.wait(id).await
}

fn names<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let names: Vec<&str> = names.into_iter().collect();
    match names.len() {
        0 => "none".into(),
        1..=NAMES => names.join(", "),
        all => format!("{} and {} more", names[..NAMES].join(", "), all - NAMES),
    }
}
