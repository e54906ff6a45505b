//! What the live page shows. The template escapes all text.

use askama::Template;
use convoy_control::{CoflowId, HostState, HostView, Summary};
use convoy_placement::{Formula, Rank};
use convoy_scheduler::{Policy, Rate};

use crate::{
    engine::Engine,
    loads::{HostLoad, Loads},
};

/// The most rows in a table.
const ROWS: usize = 50;
const RESULTS: usize = 12;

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
}

impl Page {
    pub(super) fn read(engine: &Engine, loads: &Loads) -> Self {
        let mut ranks: Vec<_> =
            loads.live().into_iter().map(|host| (host.clone(), host.rank(Formula::default()))).collect();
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
                hosts_up: hosts.iter().filter(|host| host.state == HostState::Up).count(),
                granted: Rate(hosts.iter().fold(0.0, |sum, host| sum + host.sending.0)),
                hosts: notable(hosts),
                running_count: queues.iter().map(|queue| queue.0).sum(),
                queues,
                running: cluster.running(newest).take(ROWS).collect(),
                results: cluster.results(newest).take(RESULTS).cloned().collect(),
                ranks,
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
