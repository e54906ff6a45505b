//! What the coordinator answers. These serialize to the JSON that `convoy --json` prints.

use std::fmt;

use convoy_control::terms::Owner;
use convoy_proto::{
    convert::read_priority,
    v1::{self, flow::Payload},
};
use convoy_scheduler::{Priority, Rate};
use serde::Serialize;

use crate::{CopyTotals, FailureCode, Leadership, Rack, StreamId, Tenant};

/// Where submitted flows went.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Accepted {
    /// The coflow's number.
    pub id: u64,
    /// The index of the first of the flows in the coflow. The others follow in order.
    pub first_flow: u32,
}

impl Accepted {
    pub(crate) fn read(accepted: v1::Accepted) -> Self {
        Self {
            id: accepted.id,
            first_flow: accepted.first_flow,
        }
    }

    /// The `nth` of the submitted flows, from 0, as a stream.
    pub fn stream(self, nth: u32) -> StreamId {
        StreamId {
            coflow: self.id,
            flow: self.first_flow.saturating_add(nth),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Status {
    Running,
    Completed,
    Failed,
    Cancelled,
}

impl Status {
    fn read(status: v1::Status) -> Self {
        match status {
            v1::Status::Running => Self::Running,
            v1::Status::Completed => Self::Completed,
            v1::Status::Cancelled => Self::Cancelled,
            v1::Status::Failed | v1::Status::Unspecified => Self::Failed,
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Coflow {
    pub id: u64,
    pub name: String,
    pub status: Status,
    /// Why it did not complete. While it is running, why a flow last failed.
    pub reason: Option<String>,
    /// The kind of failure that `reason` tells of.
    pub failure: Option<FailureCode>,
    pub open: bool,
    /// Since the Unix epoch, on the coordinator's clock.
    pub submitted_ms: f64,
    /// From submission to the receivers' confirmation of the last byte. Only a completed coflow has
    /// one.
    pub cct_ms: Option<f64>,
    /// Its size, as far as that is known.
    pub bytes: u64,
    pub sent_bytes: u64,
    /// Granted bytes that senders were too slow to use.
    pub shortfall_bytes: u64,
    /// Granted now.
    pub rate_mbit: f64,
    pub flows: u32,
    pub finished_flows: u32,
    pub failed_flows: u32,
    /// Counted from 1, the most urgent. Only `ostb` and `aalo` go by it.
    pub queue: u32,
    /// Its place in the order of the policy in force, from 1, among its tenant's coflows on the same
    /// links. It has none while it has nothing to send, or if the policy has no order.
    pub order: Option<u32>,
    /// How often a shared coflow has started afresh after being idle.
    pub restarts: u32,
    /// It is one burst of what programs sent on their own sockets.
    pub direct: bool,
    /// What its copies have had to tell, if anything.
    pub copy: Option<CopyTotals>,
    pub tenant: String,
    /// It came with its tenant's own certificate, and reaches only what daemons grant that tenant.
    pub confined: bool,
    pub priority: Priority,
    /// The most that it gets of any one link.
    pub limit_mbit: Option<f64>,
    /// From its submission.
    pub deadline_ms: Option<f64>,
    /// Its deadline has been promised.
    pub admitted: bool,
    /// The coflows that it was to start after, and those of them that it still waits for.
    pub after: Vec<u64>,
    pub waiting_for: Vec<u64>,
    /// An estimate of the time until it ends, if it has started and its sizes are known.
    pub eta_ms: Option<f64>,
}

impl Coflow {
    pub(crate) fn read(mut coflow: v1::Coflow) -> Self {
        let terms = coflow.terms.take().unwrap_or_default();
        let has_failure = !coflow.reason.is_empty();
        let code = FailureCode::from_repr(coflow.failure).unwrap_or(FailureCode::Other);
        Self {
            id: coflow.id,
            failure: has_failure.then_some(code),
            status: Status::read(coflow.status()),
            name: coflow.name,
            reason: Some(coflow.reason).filter(|reason| !reason.is_empty()),
            open: coflow.open,
            submitted_ms: coflow.submitted_ms,
            cct_ms: coflow.cct_ms,
            bytes: coflow.bytes,
            sent_bytes: coflow.sent_bytes,
            shortfall_bytes: coflow.shortfall_bytes,
            rate_mbit: Rate(coflow.rate).as_mbit(),
            flows: coflow.flows,
            finished_flows: coflow.finished_flows,
            failed_flows: coflow.failed_flows,
            queue: coflow.queue,
            order: coflow.order,
            restarts: coflow.restarts,
            direct: coflow.direct,
            copy: coflow.copy.map(CopyTotals::read),
            tenant: Owner::new(&terms.tenant).tenant().into(),
            confined: coflow.confined,
            priority: read_priority(terms.priority)
                .ok()
                .flatten()
                .unwrap_or_default(),
            limit_mbit: terms.limit.map(|limit| Rate(limit).as_mbit()),
            deadline_ms: terms.deadline_ms,
            admitted: coflow.admitted,
            after: terms.after,
            waiting_for: coflow.waiting_for,
            eta_ms: coflow.eta_ms,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FlowKind {
    Generated,
    Files,
    Stream,
    /// From the client of a forwarded connection to its target.
    Request,
    Reply,
}

impl fmt::Display for FlowKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct FlowState {
    pub index: u32,
    pub source: String,
    pub destination: String,
    pub kind: FlowKind,
    pub status: Status,
    pub sent_bytes: u64,
    /// Granted now.
    pub rate_mbit: f64,
    /// The receiver that passes this copy on, or last did.
    pub relay: Option<String>,
}

impl FlowState {
    pub(crate) fn read(state: v1::FlowState) -> Self {
        let (status, flow) = (Status::read(state.status()), state.flow.unwrap_or_default());
        Self {
            index: state.index,
            source: flow.source,
            destination: flow.destination,
            kind: match flow.payload {
                Some(Payload::Bytes(_)) | None => FlowKind::Generated,
                Some(Payload::Files(_)) => FlowKind::Files,
                Some(Payload::Stream(_)) => FlowKind::Stream,
                Some(Payload::RequestTo(_)) => FlowKind::Request,
                Some(Payload::Reply(_)) => FlowKind::Reply,
            },
            status,
            sent_bytes: state.sent_bytes,
            rate_mbit: Rate(state.rate).as_mbit(),
            relay: Some(state.relay).filter(|relay| !relay.is_empty()),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum HostState {
    Up,
    /// Finishing its flows before it stops.
    Draining,
    /// Connected, but late with its reports.
    Silent,
    Down,
}

impl fmt::Display for HostState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Host {
    pub name: String,
    pub state: HostState,
    /// Where peers reach its data port.
    pub address: String,
    pub link_mbit: f64,
    /// The share of the link that is handed out.
    pub usable_mbit: f64,
    /// Granted on the uplink.
    pub sending_mbit: f64,
    /// Granted on the downlink.
    pub receiving_mbit: f64,
    pub version: String,
    /// The most files that the daemon may hold open.
    pub file_limit: u64,
    /// From its last idle heartbeat to the answer.
    pub round_trip_ms: Option<f64>,
    /// The interface on which its daemon schedules programs' own sockets, if it does.
    pub shaped: Option<String>,
    /// Traffic that leaves by that interface and belongs to no coflow.
    pub unscheduled_sending_mbit: f64,
    /// Traffic that arrives by that interface and belongs to no coflow.
    pub unscheduled_receiving_mbit: f64,
    pub rack: Option<String>,
}

impl Host {
    fn read(host: v1::Host) -> Self {
        Self {
            state: match host.state() {
                v1::HostState::Up => HostState::Up,
                v1::HostState::Draining => HostState::Draining,
                v1::HostState::Silent => HostState::Silent,
                v1::HostState::Down | v1::HostState::Unspecified => HostState::Down,
            },
            name: host.name,
            address: host.address,
            link_mbit: Rate(host.link).as_mbit(),
            usable_mbit: Rate(host.usable).as_mbit(),
            sending_mbit: Rate(host.sending).as_mbit(),
            receiving_mbit: Rate(host.receiving).as_mbit(),
            version: host.version,
            file_limit: host.file_limit,
            round_trip_ms: host.round_trip_ms,
            shaped: host.shaped,
            unscheduled_sending_mbit: Rate(host.unscheduled_sending).as_mbit(),
            unscheduled_receiving_mbit: Rate(host.unscheduled_receiving).as_mbit(),
            rack: host.rack,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Settings {
    pub policy: String,
    /// The fair queue's guaranteed share: a number from 0 to 1, or `auto`.
    pub alpha: String,
    /// The port occupancy above which a coflow goes to the fair queue.
    pub beta: f64,
    /// How the fair queue shares: `nc-drf`, `ps-p` or `fair`.
    pub fair_queue: String,
    pub queues: u32,
    /// Bytes sent at which a coflow leaves the first queue.
    pub first_threshold: u64,
    /// Each threshold over the one before.
    pub threshold_factor: f64,
}

impl Settings {
    pub(crate) fn read(settings: v1::Settings) -> Self {
        Self {
            policy: settings.policy().into(),
            alpha: settings.alpha().into(),
            beta: settings.beta(),
            fair_queue: settings.fair_queue().into(),
            queues: settings.queues(),
            first_threshold: settings.first_threshold(),
            threshold_factor: settings.threshold_factor(),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Cluster {
    /// The coordinator's release.
    pub version: String,
    pub settings: Settings,
    pub sync_ms: f64,
    /// The sync interval in force: longer than `sync_ms` while the coordinator is overloaded.
    pub interval_ms: f64,
    /// The fair queue's share in force.
    pub alpha: f64,
    /// In order of name.
    pub hosts: Vec<Host>,
    /// Those that have a host or an uplink, in order of name.
    pub racks: Vec<Rack>,
    /// In order of name. A tenant's certificate sees only its own.
    pub tenants: Vec<Tenant>,
    /// Nothing for a coordinator that has its store to itself.
    pub leadership: Option<Leadership>,
}

impl Cluster {
    pub(crate) fn read(state: v1::ClusterState) -> Self {
        Self {
            version: state.version,
            settings: Settings::read(state.settings.unwrap_or_default()),
            sync_ms: state.sync_ms,
            interval_ms: state.interval_ms,
            alpha: state.alpha,
            hosts: state.hosts.into_iter().map(Host::read).collect(),
            racks: state.racks.into_iter().map(Rack::read).collect(),
            tenants: state.tenants.into_iter().map(Tenant::read).collect(),
            leadership: state.leadership.map(Leadership::read),
        }
    }
}
