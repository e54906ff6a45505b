//! How many admitted deadlines are met, while others want all of every link.

use std::{ops::Range, time::Duration};

use convoy_client::{self as client, Client, Flow, Priority, Submission, Terms};
use convoy_control::terms::NOT_PROMISED;
use convoy_scheduler::{Policy, Rate};
use futures_util::future::try_join_all;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tokio::time::{sleep, timeout};

use super::{
    Scheme, need_network,
    tenants::{endless, tenant},
};
use crate::{
    LocalCluster,
    bench::{Error, Row, Setup, Target, timing::ms},
};

const HOSTS: usize = 4;
const LINK: Rate = Rate::mbit(200.0);
const FLOWS: Range<usize> = 1..5;
const BYTES: Range<u64> = 100_000..3_000_000;
const DEADLINES_MS: Range<u64> = 150..1500;
/// Between submissions. They ask for more than their tenant's share, so that many are refused.
const GAP: Duration = Duration::from_millis(100);
/// A coflow that is this late fails the benchmark.
const PATIENCE: Duration = Duration::from_secs(60);

/// What came of one coflow.
struct Verdict {
    was_refused: bool,
    /// Its deadline less its CCT.
    slack_ms: f64,
}

pub(in crate::bench) async fn run(setup: &Setup) -> Result<Vec<Row>, Error> {
    need_network(setup)?;
    let policies = [Policy::Informed, Policy::Ostb];
    let mut rows = Vec::new();
    for &policy in setup.size(&policies[..], &policies[..1]) {
        let mut trials = Vec::new();
        for seed in 0..setup.repeats as u64 {
            let cluster =
                LocalCluster::start(Scheme::paced(policy).plan(setup, HOSTS, LINK)).await?;
            trials.push(trial(cluster.client(), seed, setup.size(200, 5)).await?);
        }
        let percent = |part: usize, whole: usize| 100.0 * part as f64 / whole as f64;
        let verdicts = || trials.iter().flatten();
        let met = verdicts().filter(|verdict| verdict.slack_ms >= 0.0).count();
        let all_met = Row::new(
            format!("met, of all {} admitted, {policy}", verdicts().count()),
            "%",
            [percent(met, verdicts().count())],
        );
        rows.extend([
            all_met.target(Target::AtLeast(99.0)),
            Row::of(
                format!("least time to spare, {policy}"),
                "ms",
                &trials,
                |verdicts| {
                    verdicts
                        .iter()
                        .map(|verdict| verdict.slack_ms)
                        .fold(f64::INFINITY, f64::min)
                },
            ),
            Row::of(
                format!("refused at first, {policy}"),
                "%",
                &trials,
                |verdicts| {
                    percent(
                        verdicts
                            .iter()
                            .filter(|verdict| verdict.was_refused)
                            .count(),
                        verdicts.len(),
                    )
                },
            ),
        ]);
    }
    Ok(rows)
}

/// The tenant with the deadlines is sure of 60% of each link. Another tenant, and its own coflows of
/// high priority, would take all the rest.
async fn trial(admin: &Client, seed: u64, coflows: u32) -> Result<Vec<Verdict>, Error> {
    let punctual = tenant(admin, "punctual", 3.0).await?;
    let bulk = tenant(admin, "bulk", 1.0).await?;
    let mut terms = Terms::default();
    terms.tenant = Some("punctual".into());
    terms.priority = Priority::High;
    for client in [bulk, admin.with_terms(terms)] {
        for host in 0..HOSTS {
            client.submit(endless(&name(host), &name(host + 1))).await?;
        }
    }

    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let mut asking = Vec::new();
    for index in 0..coflows {
        let flows = (0..random.random_range(FLOWS)).map(|_| {
            let source = random.random_range(0..HOSTS);
            let destination = source + random.random_range(1..HOSTS);
            Flow::generated(
                &name(source),
                &name(destination),
                random.random_range(BYTES),
            )
        });
        let submission = Submission::new(flows);
        let deadline = Duration::from_millis(random.random_range(DEADLINES_MS));
        let client = &punctual;
        asking.push(async move {
            sleep(GAP * index).await;
            ask(client, submission, deadline).await
        });
    }
    try_join_all(asking).await
}

fn name(host: usize) -> String {
    format!("h{}", host % HOSTS)
}

/// After a refusal it asks for the earliest deadline that it was offered, which is the hardest to meet.
async fn ask(
    client: &Client,
    submission: Submission,
    mut deadline: Duration,
) -> Result<Verdict, Error> {
    let mut was_refused = false;
    let id = loop {
        match client.submit(submission.clone().deadline(deadline)).await {
            Err(client::Error::Refused(why)) if why.contains(NOT_PROMISED) => {
                was_refused = true;
                deadline = offered_in(&why).ok_or(Error::Failed(why))?;
            }
            answer => break answer?.id,
        }
    };
    let Ok(ended) = timeout(deadline + PATIENCE, client.wait(id)).await else {
        return Err(Error::Failed(format!(
            "coflow {id} was still running {PATIENCE:?} after its deadline"
        )));
    };
    let cct_ms = ended?.cct_ms;
    Ok(Verdict {
        was_refused,
        slack_ms: ms(deadline) - cct_ms.unwrap_or(f64::MAX),
    })
}

fn offered_in(refusal: &str) -> Option<Duration> {
    let (_, rest) = refusal.split_once("could be is ")?;
    let (millis, _) = rest.split_once("ms")?;
    millis.parse().ok().map(Duration::from_millis)
}
