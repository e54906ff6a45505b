//! Prometheus metrics. No label holds a coflow's name or number, so series grow only with hosts,
//! racks, tenants and queues.

use std::{sync::atomic::AtomicU64, time::Duration};

use convoy_control::{
    Cluster, HostState, HostView, Status, Summary,
    coordinator::{RackView, ShapingView},
};
use convoy_scheduler::Rate;
use prometheus_client::{
    metrics::{
        counter::Counter,
        family::Family,
        gauge::{ConstGauge, Gauge},
        histogram::{Histogram, exponential_buckets},
        info::Info,
    },
    registry::Registry,
};

type Labels = Vec<(&'static str, String)>;
type Gauges = Family<Labels, Gauge<f64, AtomicU64>>;

/// A histogram's buckets, each twice as long as the one before.
struct Buckets {
    first_seconds: f64,
    count: u16,
}

/// From 10 µs to 0.7 s.
const ROUND_BUCKETS: Buckets = Buckets {
    first_seconds: 1e-5,
    count: 17,
};
/// From 78 µs to 2.6 s, with one that ends at 10 ms.
const ARRIVAL_BUCKETS: Buckets = Buckets {
    first_seconds: 0.01 / 128.0,
    count: 16,
};
/// From 1 ms to 70 minutes.
const CCT_BUCKETS: Buckets = Buckets {
    first_seconds: 1e-3,
    count: 23,
};

impl Buckets {
    fn histogram(self) -> Histogram {
        Histogram::new(exponential_buckets(self.first_seconds, 2.0, self.count))
    }
}

/// What is counted as it happens.
pub(crate) struct Metrics {
    rounds: Histogram,
    pub(crate) arrivals: Histogram,
    ccts: Histogram,
    ended: Family<Labels, Counter>,
    bytes: Counter,
    shortfall: Counter,
}

impl Default for Metrics {
    fn default() -> Self {
        let ended = Family::<Labels, Counter>::default();
        // A series that starts at zero lets an alert see the first failure.
        for status in [Status::Completed, Status::Failed, Status::Cancelled] {
            ended.get_or_create(&label("status", status)).inc_by(0);
        }
        Self {
            rounds: ROUND_BUCKETS.histogram(),
            arrivals: ARRIVAL_BUCKETS.histogram(),
            ccts: CCT_BUCKETS.histogram(),
            ended,
            bytes: Counter::default(),
            shortfall: Counter::default(),
        }
    }
}

impl Metrics {
    pub(crate) fn round_took(&self, cost: Duration) {
        self.rounds.observe(cost.as_secs_f64());
    }

    pub(crate) fn ended(&self, result: &Summary) {
        self.ended
            .get_or_create(&label("status", result.status))
            .inc();
        self.bytes.inc_by(result.sent.0);
        self.shortfall.inc_by(result.shortfall.0);
        if let Some(cct) = result.cct {
            self.ccts.observe(cct.as_secs_f64());
        }
    }

    /// All but the hosts' metrics, which [`add_hosts`] can work out away from the state's thread.
    pub(crate) fn registry(&self, cluster: &Cluster) -> Registry {
        let mut registry = Registry::with_prefix("convoy");
        let build = [
            ("version", env!("CARGO_PKG_VERSION").into()),
            ("policy", cluster.settings().policy.to_string()),
        ];
        registry.register(
            "coordinator",
            "The release, and the policy in force",
            Info::new(build),
        );
        registry.register(
            "round_duration_seconds",
            "Time taken to compute rates",
            self.rounds.clone(),
        );
        registry.register(
            "arrival_duration_seconds",
            "From a new coflow's request until its last sender is sent its flows",
            self.arrivals.clone(),
        );
        registry.register(
            "cct_seconds",
            "Completion times of completed coflows",
            self.ccts.clone(),
        );
        registry.register(
            "coflows_ended",
            "Coflows that have ended",
            self.ended.clone(),
        );
        registry.register(
            "coflow_sent_bytes",
            "Sent by coflows that have ended",
            self.bytes.clone(),
        );
        registry.register(
            "coflow_shortfall_bytes",
            "Granted to coflows that have ended, but not sent for want of CPU",
            self.shortfall.clone(),
        );
        registry.register(
            "sync_configured_seconds",
            "The sync interval asked for",
            ConstGauge::new(cluster.config().sync.as_secs_f64()),
        );
        registry.register(
            "sync_interval_seconds",
            "The sync interval in force, longer under overload",
            ConstGauge::new(cluster.interval().as_secs_f64()),
        );
        registry.register(
            "fair_queue_share_ratio",
            "The fair queue's guaranteed share",
            ConstGauge::new(cluster.alpha()),
        );
        add_queues(&mut registry, cluster);
        add_tenants(&mut registry, cluster);
        registry
    }
}

fn add_queues(registry: &mut Registry, cluster: &Cluster) {
    let coflows = Gauges::default();
    let flows = Gauges::default();
    for (number, queue) in (1_u32..).zip(cluster.queues()) {
        let labels = label("queue", number);
        coflows.get_or_create(&labels).set(queue.coflows as f64);
        flows
            .get_or_create(&labels)
            .set(queue.unfinished_flows as f64);
    }
    registry.register("coflows_running", "Running coflows in each queue", coflows);
    registry.register("flows_running", "Unfinished flows in each queue", flows);
}

fn add_tenants(registry: &mut Registry, cluster: &Cluster) {
    let [weights, caps, coflows, granted] = std::array::from_fn(|_| Gauges::default());
    let sent = Family::<Labels, Counter>::default();
    for tenant in cluster.tenants() {
        let labels = label("tenant", &tenant.name);
        weights.get_or_create(&labels).set(tenant.share.weight);
        if let Some(cap) = tenant.share.cap {
            caps.get_or_create(&labels).set(cap.0);
        }
        coflows.get_or_create(&labels).set(tenant.running as f64);
        granted.get_or_create(&labels).set(tenant.granted.0);
        sent.get_or_create(&labels).inc_by(tenant.sent.0);
    }
    registry.register("tenant_weight", "The tenant's weight", weights);
    registry.register(
        "tenant_cap_bytes_per_second",
        "The most that the tenant gets of any one link",
        caps,
    );
    registry.register(
        "tenant_coflows_running",
        "The tenant's running coflows",
        coflows,
    );
    registry.register(
        "tenant_granted_bytes_per_second",
        "Granted to all the tenant's flows in the last round",
        granted,
    );
    registry.register(
        "tenant_sent_bytes",
        "Sent by the tenant's coflows, running or ended",
        sent,
    );
}

pub(crate) fn add_hosts(registry: &mut Registry, hosts: &[HostView]) {
    let states = Gauges::default();
    for state in [
        HostState::Up,
        HostState::Draining,
        HostState::Silent,
        HostState::Down,
    ] {
        let count = hosts.iter().filter(|host| host.state == state).count();
        states
            .get_or_create(&label("state", state))
            .set(count as f64);
    }
    let up = Gauges::default();
    let round_trips = Gauges::default();
    let usable = Gauges::default();
    let granted = Gauges::default();
    for host in hosts {
        let labels = label("host", &host.name);
        up.get_or_create(&labels)
            .set(f64::from(host.state == HostState::Up));
        usable.get_or_create(&labels).set(host.usable.0);
        if let Some(round_trip) = host.round_trip {
            round_trips
                .get_or_create(&labels)
                .set(round_trip.as_secs_f64());
        }
        set_ports(&granted, &labels, [host.sending, host.receiving]);
    }
    registry.register("hosts", "Hosts in each state", states);
    registry.register(
        "host_up",
        "Whether the host takes new flows and reports on time",
        up,
    );
    registry.register(
        "host_round_trip_seconds",
        "From the last idle heartbeat to its answer",
        round_trips,
    );
    registry.register(
        "port_usable_bytes_per_second",
        "What is handed out of each of the host's ports",
        usable,
    );
    registry.register(
        "port_granted_bytes_per_second",
        "Granted in the last round",
        granted,
    );
}

/// `shaping` has an item for each of `hosts`.
pub(crate) fn add_unscheduled(
    registry: &mut Registry,
    hosts: &[HostView],
    shaping: &[Option<ShapingView>],
) {
    let rates = Gauges::default();
    for (host, shaping) in hosts.iter().zip(shaping) {
        if let Some(ShapingView { unscheduled, .. }) = shaping {
            let labels = label("host", &host.name);
            set_ports(&rates, &labels, [unscheduled.uplink, unscheduled.downlink]);
        }
    }
    registry.register(
        "port_unscheduled_bytes_per_second",
        "Traffic of no coflow, on hosts that shape an interface",
        rates,
    );
}

pub(crate) fn add_racks(registry: &mut Registry, racks: &[RackView]) {
    let usable = Gauges::default();
    let granted = Gauges::default();
    for rack in racks {
        if let Some(uplink) = rack.uplink {
            let labels = label("rack", &rack.name);
            usable.get_or_create(&labels).set(uplink.usable.0);
            let rates = [uplink.granted.uplink, uplink.granted.downlink];
            set_ports(&granted, &labels, rates);
        }
    }
    registry.register(
        "rack_usable_bytes_per_second",
        "What is handed out of the rack's uplink, each way",
        usable,
    );
    registry.register(
        "rack_granted_bytes_per_second",
        "Granted out of the rack and into it, in the last round",
        granted,
    );
}

fn set_ports(gauges: &Gauges, owner: &Labels, rates: [Rate; 2]) {
    for (port, rate) in ["uplink", "downlink"].into_iter().zip(rates) {
        let labels = [owner.clone(), label("port", port)].concat();
        gauges.get_or_create(&labels).set(rate.0);
    }
}

fn label(name: &'static str, value: impl ToString) -> Labels {
    vec![(name, value.to_string())]
}
