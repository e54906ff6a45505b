//! What the live page shows. The template escapes all text.

use std::collections::BTreeMap;

use askama::Template;
use convoy_control::{CoflowId, HostState, HostView, Summary};
use convoy_placement::{Formula, Rank};
use convoy_proto::v1::{JobState, JobStatus};
use convoy_scheduler::{Policy, Rate};

use crate::{
    engine::Engine,
    jobs::Jobs,
    loads::{HostLoad, Loads},
};

/// The most rows in a table.
const ROWS: usize = 50;
const RESULTS: usize = 12;
/// A job with more tasks than this shows only the cores that it holds on each host.
const TASKS: u32 = 200;

#[derive(Template)]
#[template(path = "live.html")]
pub(super) struct Page {
    policy: Policy,
    sync_ms: f64,
    interval_ms: f64,
    host_count: usize,
    hosts_up: usize,
    granted: Rate,
    /// Those in trouble and the busiest, if there are too many to show.
    hosts: Vec<HostView>,
    /// Coflows and flows in each.
    queues: Vec<(usize, usize)>,
    running_count: usize,
    running: Vec<Summary>,
    results: Vec<Summary>,
    /// The best first.
    ranks: Vec<(HostLoad, Rank)>,
    placements: Vec<Placement>,
}

/// A job that has not ended.
struct Placement {
    job: JobState,
    /// The cores that it holds on each host, and the tasks that run there.
    hosts: BTreeMap<String, (f64, Vec<String>)>,
}

impl Placement {
    fn read(job: JobState, jobs: &Jobs) -> Self {
        let detailed = (job.tasks <= TASKS)
            .then(|| jobs.list(job.id + 1, 1, true, true).pop())
            .flatten();
        let mut job = detailed
            .filter(|detailed| detailed.id == job.id)
            .unwrap_or(job);
        let mut hosts: BTreeMap<_, _> = job
            .reserved
            .iter()
            .map(|(host, &cores)| (host.clone(), (cores, vec![])))
            .collect();
        for worker in job
            .workers
            .drain(..)
            .filter(|worker| worker.exit.is_empty())
        {
            hosts
                .entry(worker.host)
                .or_default()
                .1
                .extend(worker.tasks.into_iter().map(|task| task.name));
        }
        Self { job, hosts }
    }

    fn is_waiting(&self) -> bool {
        self.job.status() == JobStatus::Waiting
    }
}

impl Page {
    pub(super) fn read(engine: &Engine, loads: &Loads, jobs: &Jobs) -> Self {
        let running = jobs.list(u64::MAX, ROWS, true, false);
        let placements = running
            .into_iter()
            .map(|job| Placement::read(job, jobs))
            .collect();
        let mut ranks: Vec<_> = loads
            .live()
            .into_iter()
            .map(|host| (host.clone(), host.rank(Formula::default())))
            .collect();
        ranks.sort_by(|a, b| b.1.rank.total_cmp(&a.1.rank));
        ranks.truncate(ROWS);
        engine.read(|cluster| {
            let (hosts, queues) = (cluster.hosts().collect::<Vec<_>>(), cluster.queue_lengths());
            let newest = CoflowId(u64::MAX);
            Self {
                policy: cluster.settings().policy,
                sync_ms: cluster.config().sync.as_secs_f64() * 1e3,
                interval_ms: cluster.interval().as_secs_f64() * 1e3,
                host_count: hosts.len(),
                hosts_up: hosts
                    .iter()
                    .filter(|host| host.state == HostState::Up)
                    .count(),
                granted: Rate(hosts.iter().fold(0.0, |sum, host| sum + host.sending.0)),
                hosts: notable(hosts),
                running_count: queues.iter().map(|queue| queue.0).sum(),
                queues,
                running: cluster.running(newest).take(ROWS).collect(),
                results: cluster.results(newest).take(RESULTS).cloned().collect(),
                ranks,
                placements,
            }
        })
    }
}

fn notable(mut hosts: Vec<HostView>) -> Vec<HostView> {
    if hosts.len() > ROWS {
        let note = |host: &HostView| match host.state {
            HostState::Up => host.sending.0.max(host.receiving.0) / host.usable.0,
            _ => f64::INFINITY,
        };
        hosts.sort_by(|a, b| note(b).total_cmp(&note(a)));
        hosts.truncate(ROWS);
        hosts.sort_by(|a, b| a.name.cmp(&b.name));
    }
    hosts
}
