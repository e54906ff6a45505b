//! The metrics of who leads, which a standby has too.

use prometheus_client::{
    metrics::{gauge::ConstGauge, info::Info},
    registry::Registry,
};

use crate::seat::{Role, Seat};

pub(super) fn add_metrics(registry: &mut Registry, seat: &Seat) {
    let (leads, usage) = match seat.role() {
        Role::Leading(leader) => (true, leader.store.usage()),
        _ => (false, None),
    };
    let mut gauge = |name: &str, help: &str, value: f64| {
        registry.register(name, help, ConstGauge::new(value));
    };
    gauge("leader", "Whether this coordinator leads", leads.into());
    if !seat.is_shared {
        return;
    }
    let is_up = !seat.has_trouble();
    gauge(
        "etcd_up",
        "Whether etcd answers this coordinator",
        is_up.into(),
    );
    if let Some(usage) = usage {
        gauge(
            "store_bytes",
            "The size of the stored state",
            usage.bytes as f64,
        );
        let help = "The size past which new work is refused";
        gauge("store_limit_bytes", help, usage.most_bytes as f64);
    }
    let Some(leadership) = seat.rosters.leadership(usage).filter(|_| is_up) else {
        return;
    };
    gauge(
        "leader_term",
        "It grows with each election",
        leadership.term as f64,
    );
    let count = leadership.coordinators.len() as f64;
    gauge("coordinators", "The leader and its standbys", count);
    let address = Info::new([("address", leadership.leader)]);
    registry.register("leader_address", "The coordinator that leads", address);
}
