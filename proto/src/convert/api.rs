//! The messages that clients use.

use std::{fmt::Display, time::Duration};

use convoy_control::{self as control, CoflowSpec, FlowSpec, Payload, Refusal};
use convoy_scheduler::{Bytes, Settings};
use tonic::Status;

use super::millis;
use crate::v1::{self, flow};

const DEFAULT_LEASE: Duration = Duration::from_secs(60);

pub fn refused(refusal: Refusal) -> Status {
    match refusal {
        Refusal::Invalid(why) => Status::invalid_argument(why),
        Refusal::NotFound(why) | Refusal::HostAbsent(why) => Status::not_found(why),
        Refusal::Conflict(why) => Status::failed_precondition(why),
        Refusal::NameTaken(why) => Status::already_exists(why),
        Refusal::Limit(why) => Status::out_of_range(why),
    }
}

impl TryFrom<v1::Flow> for FlowSpec {
    type Error = Status;

    fn try_from(flow: v1::Flow) -> Result<Self, Status> {
        let payload = match flow.payload {
            Some(flow::Payload::Bytes(size)) => Payload::Generated(Bytes(size)),
            Some(flow::Payload::Files(flow::Files {
                from,
                to,
                into_directory,
            })) => Payload::Files {
                from: from.into(),
                to: to.into(),
                into_directory,
            },
            Some(flow::Payload::Stream(_)) => Payload::Stream,
            Some(flow::Payload::RequestTo(target)) => Payload::Request {
                target: target.into(),
            },
            Some(flow::Payload::Reply(_)) => Payload::Reply,
            None => {
                return Err(Status::invalid_argument(
                    "a flow needs one of bytes, files, stream, request_to and reply",
                ));
            }
        };
        Ok(Self {
            source: flow.source,
            destination: flow.destination,
            payload,
        })
    }
}

impl From<FlowSpec> for v1::Flow {
    fn from(flow: FlowSpec) -> Self {
        let payload = match flow.payload {
            Payload::Generated(size) => flow::Payload::Bytes(size.0),
            Payload::Files {
                from,
                to,
                into_directory,
            } => flow::Payload::Files(flow::Files {
                from: from.into(),
                to: to.into(),
                into_directory,
            }),
            Payload::Stream => flow::Payload::Stream(flow::Stream {}),
            Payload::Request { target } => flow::Payload::RequestTo(target.into()),
            Payload::Reply => flow::Payload::Reply(flow::Stream {}),
        };
        Self {
            source: flow.source,
            destination: flow.destination,
            payload: Some(payload),
        }
    }
}

impl TryFrom<v1::SubmitRequest> for CoflowSpec {
    type Error = Status;

    fn try_from(request: v1::SubmitRequest) -> Result<Self, Status> {
        let lease = match request.lease_ms {
            0 => DEFAULT_LEASE,
            millis => Duration::from_millis(millis.into()),
        };
        Ok(Self {
            name: request.name,
            flows: request
                .flows
                .into_iter()
                .map(TryInto::try_into)
                .collect::<Result<_, _>>()?,
            lease: request.open.then_some(lease),
            key: request.idempotency_key,
            shared: request.shared,
            unpaced: request.unpaced,
        })
    }
}

impl From<control::Receipt> for v1::Accepted {
    fn from(receipt: control::Receipt) -> Self {
        Self {
            id: receipt.coflow.0,
            first_flow: receipt.first,
        }
    }
}

impl From<control::Status> for v1::Status {
    fn from(status: control::Status) -> Self {
        match status {
            control::Status::Running => Self::Running,
            control::Status::Completed => Self::Completed,
            control::Status::Failed => Self::Failed,
            control::Status::Cancelled => Self::Cancelled,
        }
    }
}

impl From<control::Summary> for v1::Coflow {
    fn from(summary: control::Summary) -> Self {
        Self {
            id: summary.id.0,
            name: summary.name,
            status: v1::Status::from(summary.status).into(),
            reason: summary.reason,
            open: summary.open,
            submitted_ms: millis(summary.submitted),
            cct_ms: summary.cct.map(millis),
            bytes: summary.bytes.0,
            sent_bytes: summary.sent.0,
            shortfall_bytes: summary.shortfall.0,
            rate: summary.rate.0,
            flows: summary.flows,
            finished_flows: summary.finished_flows,
            failed_flows: summary.failed_flows,
            queue: u32::from(summary.queue) + 1,
            restarts: summary.restarts,
        }
    }
}

impl From<control::FlowView> for v1::FlowState {
    fn from(view: control::FlowView) -> Self {
        Self {
            index: view.index,
            flow: Some(view.spec.into()),
            status: v1::Status::from(view.status).into(),
            sent_bytes: view.sent.0,
            rate: view.rate.0,
        }
    }
}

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
        }
    }
}

impl From<&Settings> for v1::Settings {
    fn from(settings: &Settings) -> Self {
        Self {
            policy: Some(settings.policy.to_string()),
            alpha: Some(settings.alpha.to_string()),
            beta: Some(settings.beta),
            fair_queue: Some(settings.fair_queue.to_string()),
            queues: Some(settings.queues.into()),
            first_threshold: Some(settings.first_threshold.0),
            threshold_factor: Some(settings.threshold_factor),
        }
    }
}

/// `settings` with the changes that are present.
pub fn configured(mut settings: Settings, changes: v1::Settings) -> Result<Settings, Refusal> {
    fn set<T>(field: &mut T, value: Option<Result<T, impl Display>>) -> Result<(), Refusal> {
        if let Some(value) = value {
            *field = value.map_err(|error| Refusal::Invalid(error.to_string()))?;
        }
        Ok(())
    }
    set(
        &mut settings.policy,
        changes.policy.map(|name| name.parse()),
    )?;
    set(
        &mut settings.alpha,
        changes.alpha.map(|alpha| alpha.parse()),
    )?;
    set(
        &mut settings.fair_queue,
        changes.fair_queue.map(|name| name.parse()),
    )?;
    set(
        &mut settings.queues,
        changes
            .queues
            .map(|count| count.try_into().or(Err("there can be at most 255 queues"))),
    )?;
    settings.beta = changes.beta.unwrap_or(settings.beta);
    settings.first_threshold = changes
        .first_threshold
        .map_or(settings.first_threshold, Bytes);
    settings.threshold_factor = changes
        .threshold_factor
        .unwrap_or(settings.threshold_factor);
    Ok(settings)
}
