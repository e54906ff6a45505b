//! Prometheus metrics. No label holds a coflow's name or number, so series grow only with hosts and queues.

use std::{sync::atomic::AtomicU64, time::Duration};

use convoy_control::{Cluster, HostState, HostView, Status, Summary};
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

/// What is counted as it happens.
pub(crate) struct Metrics {
    rounds: Histogram,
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
            drop(ended.get_or_create(&vec![("status", status.to_string())]));
        }
        Self {
            rounds: Histogram::new(exponential_buckets(1e-5, 2.0, 17)),
            ccts: Histogram::new(exponential_buckets(1e-3, 2.0, 23)),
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
            .get_or_create(&vec![("status", result.status.to_string())])
            .inc();
        self.bytes.inc_by(result.sent.0);
        self.shortfall.inc_by(result.shortfall.0);
        if let Some(cct) = result.cct {
            self.ccts.observe(cct.as_secs_f64());
        }
    }

    /// All but the hosts' metrics, which [`add_hosts`] can work out away from the loop.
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
        let help = "Granted to coflows that have ended, but not sent for want of CPU";
        registry.register("coflow_shortfall_bytes", help, self.shortfall.clone());
        for (name, help, value) in [
            (
                "sync_configured_seconds",
                "The sync interval asked for",
                cluster.config().sync.as_secs_f64(),
            ),
            (
                "sync_interval_seconds",
                "The sync interval in force, longer under overload",
                cluster.interval().as_secs_f64(),
            ),
            (
                "fair_queue_share_ratio",
                "The fair queue's guaranteed share",
                cluster.alpha(),
            ),
        ] {
            registry.register(name, help, ConstGauge::new(value));
        }
        let queues = cluster.queue_lengths();
        let each = |pick: fn(&(usize, usize)) -> usize| {
            gauges((1..).zip(&queues).map(|(queue, lengths): (u32, _)| {
                (vec![("queue", queue.to_string())], pick(lengths) as f64)
            }))
        };
        registry.register(
            "coflows_running",
            "Running coflows in each queue",
            each(|lengths| lengths.0),
        );
        registry.register(
            "flows_running",
            "Unfinished flows in each queue",
            each(|lengths| lengths.1),
        );
        registry
    }
}

pub(crate) fn add_hosts(registry: &mut Registry, hosts: &[HostView]) {
    let states = [
        HostState::Up,
        HostState::Draining,
        HostState::Silent,
        HostState::Down,
    ]
    .map(|state| {
        (
            vec![("state", state.to_string())],
            hosts.iter().filter(|host| host.state == state).count() as f64,
        )
    });
    registry.register("hosts", "Hosts in each state", gauges(states));
    let each = |value: fn(&HostView) -> Option<f64>| {
        gauges(
            hosts
                .iter()
                .filter_map(|host| Some((vec![("host", host.name.clone())], value(host)?))),
        )
    };
    let up = each(|host| Some(f64::from(host.state == HostState::Up)));
    registry.register(
        "host_up",
        "Whether the host takes new flows and reports on time",
        up,
    );
    let round_trips = each(|host| host.round_trip.map(|time| time.as_secs_f64()));
    registry.register(
        "host_round_trip_seconds",
        "From the last idle heartbeat to its answer",
        round_trips,
    );
    let usable = each(|host| Some(host.usable.0));
    registry.register(
        "port_usable_bytes_per_second",
        "What is handed out of each of the host's ports",
        usable,
    );
    let granted = hosts.iter().flat_map(|host| {
        [("uplink", host.sending), ("downlink", host.receiving)].map(|(port, rate)| {
            (
                vec![("host", host.name.clone()), ("port", port.into())],
                rate.0,
            )
        })
    });
    registry.register(
        "port_granted_bytes_per_second",
        "Granted in the last round",
        gauges(granted),
    );
}

fn gauges(
    values: impl IntoIterator<Item = (Labels, f64)>,
) -> Family<Labels, Gauge<f64, AtomicU64>> {
    let family = Family::<Labels, Gauge<f64, AtomicU64>>::default();
    for (labels, value) in values {
        family.get_or_create(&labels).set(value);
    }
    family
}
