//! Examines a running cluster, and says what is wrong and what to do about it.

mod coordinators;
mod finding;
mod links;
mod pairs;
mod servers;
mod sync;
mod trial;
mod unscheduled;
mod uplinks;

use std::time::Duration;

use convoy_client::{Client, Cluster, Error, Host, HostState};
use convoy_proto::v1::{self, inspect_client::InspectClient};

use self::finding::host_names;
pub use self::finding::{Finding, Level};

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
    let hosts = chosen_hosts(&cluster, &options.hosts)?;
    let call = |channel| async {
        InspectClient::new(channel)
            .get_diagnostics(v1::GetDiagnosticsRequest {})
            .await
    };
    let diagnostics = client.call(call).await?;
    for finding in servers::check(&cluster, &diagnostics) {
        report(finding);
    }
    for finding in cluster.leadership.iter().flat_map(coordinators::check) {
        report(finding);
    }
    for finding in unscheduled::check(&cluster) {
        report(finding);
    }
    match check_traffic(client, &cluster, hosts, options, report).await {
        Err(Error::Refused(cause)) => {
            let detail = format!("a test coflow was refused: {cause}");
            let remedy = "run doctor again, with a client's certificate if this is a reader's";
            report(Finding::new(Level::Warning, "reach", detail).remedy(remedy));
        }
        outcome => outcome?,
    }
    for finding in sync::check(client, cluster).await? {
        report(finding);
    }
    Ok(())
}

/// The hosts that are up, out of those that are `wanted`, or out of all if none is.
fn chosen_hosts<'a>(cluster: &'a Cluster, wanted: &[String]) -> Result<Vec<&'a Host>, Error> {
    for name in wanted {
        if !cluster.hosts.iter().any(|host| host.name == *name) {
            let known = host_names(&cluster.hosts);
            let cause = format!("there is no host {name:?}; the cluster has {known}");
            return Err(Error::Invalid(cause));
        }
    }
    let is_wanted = |host: &&Host| wanted.is_empty() || wanted.contains(&host.name);
    let up = cluster
        .hosts
        .iter()
        .filter(|host| host.state == HostState::Up);
    Ok(up.filter(is_wanted).collect())
}

async fn check_traffic(
    client: &Client,
    cluster: &Cluster,
    mut hosts: Vec<&Host>,
    options: &Options,
    report: &mut impl FnMut(Finding),
) -> Result<(), Error> {
    if hosts.len() < 2 {
        let detail = "testing pairs and links takes two hosts that are up";
        report(Finding::new(Level::Skipped, "reach", detail));
        return Ok(());
    }
    let unreachable = pairs::check(client, &hosts, options.timeout, report).await?;
    if !options.rates {
        let detail = "rates were not measured, as asked";
        report(Finding::new(Level::Skipped, "link", detail));
        return Ok(());
    }
    hosts.retain(|host| !unreachable.contains(host.name.as_str()));
    let were_named = !options.hosts.is_empty();
    let idle = links::idle(hosts, report);
    for group in links::groups(&idle, &cluster.racks, were_named, report) {
        links::check(client, &group, options.timeout, report).await?;
    }
    uplinks::check(client, cluster, &idle, options.timeout, report).await
}
