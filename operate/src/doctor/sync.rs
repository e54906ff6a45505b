//! Whether daemons and the coordinator keep to the sync interval.

use std::{collections::HashMap, time::Duration};

use convoy_client::{Client, Cluster, Error};

use super::finding::{Finding, Level, names};

/// How many more readings to take before blaming anything. A daemon that has just joined has yet to
/// time a heartbeat, and one reading may be slow by chance.
const REREADINGS: usize = 3;
/// A little more than the time between an idle daemon's heartbeats.
const HEARTBEAT: Duration = Duration::from_millis(600);
/// A sync interval this many times the configured one is more than a passing delay.
const STRETCHED: f64 = 2.0;

/// `cluster` is the first reading.
pub(super) async fn check(client: &Client, mut cluster: Cluster) -> Result<Vec<Finding>, Error> {
    for _ in 0..REREADINGS {
        if findings(&cluster)
            .iter()
            .all(|finding| finding.level == Level::Ok)
        {
            break;
        }
        tokio::time::sleep(HEARTBEAT).await;
        let later = client.cluster().await?;
        keep_shortest(&mut cluster, &later);
    }
    Ok(findings(&cluster))
}

/// Lowers the interval and each round trip to those in `later`, where those are shorter.
fn keep_shortest(cluster: &mut Cluster, later: &Cluster) {
    cluster.interval_ms = cluster.interval_ms.min(later.interval_ms);
    let later: HashMap<_, _> = round_trips(later).collect();
    for host in &mut cluster.hosts {
        if let Some(&trip) = later.get(host.name.as_str()) {
            let earlier = host.round_trip_ms.unwrap_or(f64::INFINITY);
            host.round_trip_ms = Some(earlier.min(trip));
        }
    }
}

fn round_trips(cluster: &Cluster) -> impl Iterator<Item = (&str, f64)> {
    cluster
        .hosts
        .iter()
        .filter_map(|host| Some((host.name.as_str(), host.round_trip_ms?)))
}

fn findings(cluster: &Cluster) -> Vec<Finding> {
    let mut findings = vec![judge_round_trips(cluster)];
    if cluster.interval_ms > STRETCHED * cluster.sync_ms {
        let detail = format!(
            "the coordinator cannot keep up, and has stretched its {} ms interval to {:.0} ms",
            cluster.sync_ms, cluster.interval_ms
        );
        let remedy = "give it a core of its own, or raise its --sync";
        findings.push(Finding::new(Level::Warning, "sync", detail).remedy(remedy));
    }
    findings
}

fn judge_round_trips(cluster: &Cluster) -> Finding {
    let sync = cluster.sync_ms;
    let mut trips: Vec<_> = round_trips(cluster).collect();
    trips.sort_by(|(_, a), (_, b)| b.total_cmp(a));
    let Some(&(host, longest)) = trips.first() else {
        let detail = "no daemon has been idle long enough to time a round trip";
        return Finding::new(Level::Skipped, "sync", detail);
    };
    if longest <= sync {
        let detail = format!(
            "the longest round trip is {longest:.2} ms ({host}), within the {sync} ms interval"
        );
        return Finding::new(Level::Ok, "sync", detail);
    }
    trips.retain(|&(_, trip)| trip > sync);
    let slow = names(trips.iter().map(|&(host, _)| host));
    let detail = format!(
        "round trips from {slow} take up to {longest:.1} ms, longer than the {sync} ms interval"
    );
    let remedy = "look for a busy CPU or a full link, or move the coordinator closer, \
                  or raise its --sync";
    Finding::new(Level::Warning, "sync", detail).remedy(remedy)
}
