//! What the live page shows. The template escapes all text.

use std::{collections::BTreeMap, sync::Arc};

use askama::Template;
use convoy_control::{
    CoflowId, CoflowView, HostState, HostView, Summary,
    coordinator::{CoordinatorState, HostLoad, HostSnapshot, QueueLength, RackView, TenantView},
    jobs::{JobId, JobRecord},
    terms::DEFAULT_TENANT,
};
use convoy_placement::{Formula, Rank};
use convoy_proto::{
    convert::job_summary,
    v1::{JobState, JobStatus},
};
use convoy_scheduler::{Policy, Rate, Timestamp};

use super::history::{Chart, HEIGHT, History, SAMPLES};

/// The most rows in a table.
const ROWS: usize = 50;
const RESULTS: usize = 12;
/// A job with more tasks than this shows only the cores that it holds on each host.
const TASKS_SHOWN: usize = 200;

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
    rack_count: usize,
    /// The busiest, if there are too many to show.
    racks: Vec<RackView>,
    tenant_count: usize,
    /// Likewise.
    tenants: Vec<TenantView>,
    traffic_chart: Chart,
    running_chart: Chart,
    queues: Vec<QueueLength>,
    running_count: usize,
    /// The newest, in the policy's order.
    running: Vec<CoflowView>,
    results: Vec<Summary>,
    /// The best first.
    ranks: Vec<(Arc<HostLoad>, Rank)>,
    placements: Vec<Placement>,
}

/// A job that has not ended.
struct Placement {
    job: JobState,
    hosts: BTreeMap<String, Share>,
}

/// What a job has on one host.
#[derive(Default)]
struct Share {
    cores: f64,
    tasks: Vec<String>,
}

impl Placement {
    fn read(job: &JobRecord, now: Timestamp) -> Self {
        let mut hosts: BTreeMap<String, Share> = BTreeMap::new();
        for (host, reservation) in &job.progress.reserved {
            hosts.entry(host.clone()).or_default().cores = reservation.cores;
        }
        if job.spec.task_count() <= TASKS_SHOWN {
            for worker in job.current_workers().filter(|worker| worker.exit.is_none()) {
                let share = hosts.entry(worker.seat.node.clone()).or_default();
                share.tasks.extend_from_slice(&worker.tasks);
            }
        }
        Self {
            job: job_summary(job, now),
            hosts,
        }
    }

    fn is_waiting(&self) -> bool {
        self.job.status() == JobStatus::Waiting
    }
}

impl Page {
    /// All but the hosts, their ranks and the charts.
    pub(super) fn read(state: &CoordinatorState, now: Timestamp) -> Self {
        let cluster = &state.cluster;
        let racks = cluster.racks();
        let queues = cluster.queues();
        let newest = CoflowId(u64::MAX);
        let tenants = cluster.tenants();
        let mut running = cluster.list(newest, ROWS, true, None);
        running.sort_by_key(|coflow| (coflow.order.unwrap_or(u32::MAX), coflow.summary.id));
        let jobs = state.jobs(JobId::MAX).filter(|job| !job.has_ended());
        Self {
            policy: cluster.settings().policy,
            sync_ms: cluster.config().sync.as_secs_f64() * 1e3,
            interval_ms: cluster.interval().as_secs_f64() * 1e3,
            host_count: 0,
            hosts_up: 0,
            granted: Rate(0.0),
            hosts: Vec::new(),
            rack_count: racks.len(),
            racks: most_notable(racks, busyness),
            tenant_count: tenants.len(),
            tenants: most_notable(tenants, |tenant| tenant.granted.0),
            traffic_chart: Chart::default(),
            running_chart: Chart::default(),
            running_count: queues.iter().map(|queue| queue.coflows).sum(),
            queues,
            running,
            results: cluster.results(newest).take(RESULTS).cloned().collect(),
            ranks: Vec::new(),
            placements: jobs
                .take(ROWS)
                .map(|job| Placement::read(job, now))
                .collect(),
        }
    }

    pub(super) fn with_hosts(mut self, hosts: &[HostSnapshot]) -> Self {
        let hosts: Vec<HostView> = hosts.iter().map(HostSnapshot::view).collect();
        let up = hosts.iter().filter(|host| host.state == HostState::Up);
        self.hosts_up = up.count();
        self.host_count = hosts.len();
        // The sum of no floats would be -0.
        self.granted = Rate(hosts.iter().fold(0.0, |sum, host| sum + host.sending.0));
        self.hosts = most_notable(hosts, notability);
        self
    }

    pub(super) fn with_history(mut self, history: &History) -> Self {
        self.traffic_chart = history.traffic();
        self.running_chart = history.running();
        self
    }

    fn has_tenants(&self) -> bool {
        self.tenant_count > 1 || self.tenants.iter().any(|tenant| tenant.share.cap.is_some())
    }

    pub(super) fn with_ranks(mut self, loads: Vec<Arc<HostLoad>>) -> Self {
        for load in loads {
            let rank = load.rank(Formula::default());
            self.ranks.push((load, rank));
        }
        self.ranks
            .sort_by(|(_, a), (_, b)| b.rank.total_cmp(&a.rank));
        self.ranks.truncate(ROWS);
        self
    }
}

fn tenant_of(coflow: &CoflowView) -> &str {
    let terms = coflow.terms.as_ref();
    terms.map_or(DEFAULT_TENANT, |terms| terms.owner.tenant())
}

/// The size of a stream is only what it has sent so far, which would make a full bar.
fn has_known_end(coflow: &CoflowView) -> bool {
    let summary = &coflow.summary;
    !summary.open && !coflow.direct && summary.sent < summary.bytes
}

/// As many as fit, in the order in which they came.
fn most_notable<T>(items: Vec<T>, notability: fn(&T) -> f64) -> Vec<T> {
    let mut numbered: Vec<(usize, T)> = items.into_iter().enumerate().collect();
    numbered.sort_by(|(_, a), (_, b)| notability(b).total_cmp(&notability(a)));
    numbered.truncate(ROWS);
    numbered.sort_by_key(|&(place, _)| place);
    numbered.into_iter().map(|(_, item)| item).collect()
}

fn notability(host: &HostView) -> f64 {
    match host.state {
        HostState::Up => host.sending.0.max(host.receiving.0) / host.usable.0,
        _ => f64::INFINITY,
    }
}

fn busyness(rack: &RackView) -> f64 {
    rack.uplink.map_or(0.0, |uplink| {
        uplink.granted.uplink.0.max(uplink.granted.downlink.0) / uplink.usable.0
    })
}
