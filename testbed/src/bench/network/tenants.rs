//! How soon, and how closely, a tenant gets its weight's part of a link.

use std::time::Duration;

use convoy_client::{Client, Flow, Submission, TenantChange, Terms};
use convoy_scheduler::{Policy, Rate};
use tokio::time::{Instant, sleep, sleep_until};

use super::{Scheme, need_network, network_of};
use crate::{
    LocalCluster, Node,
    bench::{
        Error, Row, Setup, Target,
        timing::{ENDLESS_BYTES, cct_ms, ms},
    },
};

const LINK: Rate = Rate::mbit(200.0);
const HANDED_OUT: Rate = Rate::mbit(184.0);
/// The light tenant's coflows. The heavy one has one.
const CROWD: usize = 100;
const SETTLING: Duration = Duration::from_millis(500);
/// A share is measured over the second half of this time from a submission, and then for a second.
const PROMPT: Duration = Duration::from_millis(100);
const STEADY: Duration = Duration::from_secs(1);

/// The heavy tenant's percentages of the link in one trial.
struct Shares {
    prompt: f64,
    steady: f64,
    alone: f64,
}

/// A client for a new tenant.
pub(super) async fn tenant(client: &Client, name: &str, weight: f64) -> Result<Client, Error> {
    let mut change = TenantChange::default();
    change.weight = Some(weight);
    client.set_tenant(name, change).await?;
    let mut terms = Terms::default();
    terms.tenant = Some(name.into());
    Ok(client.with_terms(terms))
}

pub(super) fn endless(source: &str, destination: &str) -> Submission {
    Submission::new([Flow::generated(source, destination, ENDLESS_BYTES)])
}

pub(in crate::bench) async fn run(setup: &Setup) -> Result<Vec<Row>, Error> {
    need_network(setup)?;
    let policies = [Policy::Ostb, Policy::Informed, Policy::Fair];
    let mut rows = Vec::new();
    for &policy in setup.size(&policies[..], &policies[..1]) {
        let cluster = LocalCluster::start(Scheme::paced(policy).plan(setup, 3, LINK)).await?;
        let mut trials = Vec::new();
        for _ in 0..setup.repeats {
            trials.push(trial(&cluster).await?);
        }
        let row = |what, pick: fn(&Shares) -> f64| {
            Row::of(format!("{what}, {policy}"), "%", &trials, pick)
        };
        rows.extend([
            row("from 50 to 100 ms", |shares| shares.prompt).target(Target::Between(72.0, 78.0)),
            row("in the next second", |shares| shares.steady).target(Target::Between(72.0, 78.0)),
            row("alone", |shares| shares.alone).target(Target::AtLeast(97.0)),
        ]);
    }
    Ok(rows)
}

/// The heavy tenant sends from h0 and the light one from h1, both to h2.
async fn trial(cluster: &LocalCluster) -> Result<Shares, Error> {
    let network = network_of(cluster)?;
    let sent = || {
        Ok::<_, Error>([
            network.counters(Node::Host(0))?.sent,
            network.counters(Node::Host(1))?.sent,
        ])
    };
    let share = |before: [u64; 2], after: [u64; 2]| {
        let [heavy, light] = [0, 1].map(|host| (after[host] - before[host]) as f64);
        100.0 * heavy / (heavy + light)
    };
    let heavy = tenant(cluster.client(), "heavy", 3.0).await?;
    let light = tenant(cluster.client(), "light", 1.0).await?;
    let mut crowd = Vec::new();
    for _ in 0..CROWD {
        crowd.push(light.submit(endless("h1", "h2")).await?.id);
    }
    sleep(SETTLING).await;

    let began = Instant::now();
    let id = heavy.submit(endless("h0", "h2")).await?.id;
    let mut counts = [[0; 2]; 3];
    for (count, time) in counts.iter_mut().zip([PROMPT / 2, PROMPT, PROMPT + STEADY]) {
        sleep_until(began + time).await;
        *count = sent()?;
    }

    for id in crowd {
        light.cancel(id).await?;
    }
    heavy.cancel(id).await?;
    let bytes = HANDED_OUT.0 * STEADY.as_secs_f64();
    let alone_ms = cct_ms(&heavy, [Flow::generated("h0", "h2", bytes as u64)]).await?;
    Ok(Shares {
        prompt: share(counts[0], counts[1]),
        steady: share(counts[1], counts[2]),
        alone: 100.0 * ms(STEADY) / alone_ms,
    })
}
