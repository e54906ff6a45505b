//! Hosts, their loads and their racks.

use convoy_control::{
    self as control,
    coordinator::{HostLoad, RackView},
};
use convoy_placement::RunQueue;

use super::millis;
use crate::v1;

impl From<control::HostView> for v1::Host {
    fn from(host: control::HostView) -> Self {
        let state = match host.state {
            control::HostState::Up => v1::HostState::Up,
            control::HostState::Draining => v1::HostState::Draining,
            control::HostState::Silent => v1::HostState::Silent,
            control::HostState::Down => v1::HostState::Down,
        };
        Self {
            name: host.name,
            state: state.into(),
            address: host.address,
            link: host.link.0,
            usable: host.usable.0,
            sending: host.sending.0,
            receiving: host.receiving.0,
            version: host.version,
            file_limit: host.file_limit,
            round_trip_ms: host.round_trip.map(millis),
            ..Self::default()
        }
    }
}

impl From<RackView> for v1::Rack {
    fn from(rack: RackView) -> Self {
        let uplink = rack.uplink.map(|uplink| v1::rack::Uplink {
            link: uplink.link.0,
            usable: uplink.usable.0,
            sending: uplink.granted.uplink.0,
            receiving: uplink.granted.downlink.0,
        });
        Self {
            name: rack.name,
            hosts: rack.hosts as u32,
            uplink,
        }
    }
}

impl From<v1::HostLoad> for HostLoad {
    fn from(load: v1::HostLoad) -> Self {
        Self {
            name: load.name,
            cores: load.cores,
            ghz: load.ghz,
            slots: load.slots,
            utilization: load.utilization,
            background: load.background,
            workers: load.workers,
            memory: load.memory,
            resources: load.resources.into_iter().collect(),
            run_queue: load.run_queue.map(|queue| RunQueue {
                now: queue.now,
                mean: queue.mean,
            }),
        }
    }
}

impl From<HostLoad> for v1::HostLoad {
    fn from(load: HostLoad) -> Self {
        Self {
            name: load.name,
            cores: load.cores,
            ghz: load.ghz,
            slots: load.slots,
            utilization: load.utilization,
            background: load.background,
            workers: load.workers,
            memory: load.memory,
            resources: load.resources.into_iter().collect(),
            run_queue: load.run_queue.map(|queue| v1::host_load::RunQueue {
                now: queue.now,
                mean: queue.mean,
            }),
        }
    }
}
