//! How much coordinators on etcd can take: many submissions, and one very large.

use std::{
    iter,
    time::{Duration, Instant},
};

use convoy_client::{Client, Flow, Status, Submission};
use convoy_scheduler::Rate;
use futures_util::{StreamExt, TryStreamExt, stream};

use super::{
    faults::Harm,
    site::{HOSTS, Server, Site, host_name},
};
use crate::{
    LocalCluster, Net, Plan,
    bench::{
        Error, Row, Setup, Target,
        timing::{cct_ms, ms},
        wait::Poll,
    },
};

const AT_ONCE: usize = 64;
const RESUMING: Poll = Poll {
    every: Duration::from_millis(100),
    within: Duration::from_secs(120),
};

pub(in crate::bench) async fn run(setup: &Setup) -> Result<Vec<Row>, Error> {
    let mut site = Site::start(setup, &[]).await?;
    let plan = Plan::new(&setup.program, Net::Loopback, HOSTS, Rate::mbit(100.0));
    let on_redb = LocalCluster::start(plan).await?;
    let count = setup.size(20_000, 200);
    let mut rates = [Vec::new(), Vec::new()];
    for _ in 0..setup.repeats {
        rates[0].push(rate_of(on_redb.client().clone(), count).await?);
        let on_etcd = rate_of(site.client.clone(), count);
        rates[1].push(site.clients_runtime.spawn(on_etcd).await??);
    }
    drop(on_redb);
    let [on_redb, on_etcd] = rates;
    let mut rows = vec![
        Row::new("submitted and completed, on redb", "a second", on_redb),
        Row::new("submitted and completed, on etcd", "a second", on_etcd)
            .target(Target::AtLeast(1000.0)),
        etcd_size("etcd's file after those", &site).await?,
    ];

    let flows = setup.size(1_000_000, 2000);
    let mut trials = Vec::new();
    for _ in 0..setup.repeats {
        trials.push(fail_over_with(&mut site, flows).await?);
    }
    let row = |what, pick: fn(&Trial) -> Duration| {
        Row::of(format!("{flows} flows: {what}"), "ms", &trials, |one| {
            ms(pick(one))
        })
    };
    rows.extend([
        row("accepted", |one| one.accepted),
        row("from the leader's death to its successor's answer", |one| {
            one.answered
        }),
        row("until they are scheduled again", |one| one.scheduled),
        etcd_size("etcd's file at the end", &site).await?,
    ]);
    Ok(rows)
}

/// Small coflows a second, each of which is waited for.
async fn rate_of(client: Client, count: usize) -> Result<f64, Error> {
    let flow = |nth| Flow::generated(&host_name(nth), &host_name(nth + 1), 1000);
    let began = Instant::now();
    stream::iter(0..count)
        .map(|nth| cct_ms(&client, [flow(nth)]))
        .buffer_unordered(AT_ONCE)
        .try_collect::<Vec<_>>()
        .await?;
    Ok(count as f64 / began.elapsed().as_secs_f64())
}

async fn etcd_size(what: &str, site: &Site) -> Result<Row, Error> {
    let statuses = site.servers.etcd_statuses().await?;
    let sizes = statuses
        .iter()
        .filter_map(|status| status["dbSize"].as_f64());
    Ok(Row::new(what, "MB", sizes.map(|bytes| bytes / 1e6)))
}

struct Trial {
    accepted: Duration,
    answered: Duration,
    scheduled: Duration,
}

/// Kills the leader while a coflow of so many flows runs, and fails unless that goes on, whole.
async fn fail_over_with(site: &mut Site, count: usize) -> Result<Trial, Error> {
    // No two are alike, so that the store cannot compress them away.
    let sizes = iter::successors(Some(1 << 30), |size| Some(size + 7919)).take(count);
    let sizes: Vec<u64> = sizes.collect();
    let bytes: u64 = sizes.iter().sum();
    let flow = |(nth, &size)| Flow::generated(&host_name(nth), &host_name(nth + 1), size);
    let submission = Submission::new(sizes.iter().enumerate().map(flow));
    let began = Instant::now();
    let submit = async |client: Client| client.submit(submission).await;
    let id = site.inside(submit).await?.id;
    let accepted = began.elapsed();
    await_scheduled(site, id).await?;

    let leader = Server::Coordinator(site.leader().await?);
    let began = Instant::now();
    Harm::Kill.inflict(site, leader)?;
    let after = site
        .inside(async move |client| client.get(id).await)
        .await?;
    let answered = began.elapsed();
    if after.status != Status::Running || after.flows as usize != count || after.bytes != bytes {
        return Err(Error::Failed(format!("it did not survive: {after:?}")));
    }
    await_scheduled(site, id).await?;
    let scheduled = began.elapsed();

    site.inside(async move |client| client.cancel(id).await)
        .await?;
    Harm::Kill.mend(site, &[leader])?;
    site.settle().await?;
    Ok(Trial {
        accepted,
        answered,
        scheduled,
    })
}

/// Waits until the coflow has a rate, and has reported bytes.
async fn await_scheduled(site: &Site, id: u64) -> Result<(), Error> {
    let is_scheduled = async || {
        let coflow = site
            .inside(async move |client| client.get(id).await)
            .await?;
        Ok(coflow.rate_mbit > 0.0 && coflow.sent_bytes > 0)
    };
    RESUMING
        .until("the coflow was not scheduled", is_scheduled)
        .await
}
