//! Coflows and their flows.

use std::time::Duration;

use convoy_control::{self as control, CoflowSpec, CoflowView, FlowSpec, Payload};
use convoy_scheduler::Bytes;
use tonic::Status;

use super::{each, failure_number, millis, nanos, try_each};
use crate::v1::{self, flow};

const DEFAULT_LEASE: Duration = Duration::from_secs(60);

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
            flows: try_each(request.flows, FlowSpec::try_from)?,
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
            submitted_ns: 0,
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
            submitted_ns: nanos(summary.submitted),
            ..Self::default()
        }
    }
}

impl From<CoflowView> for v1::Coflow {
    fn from(view: CoflowView) -> Self {
        Self {
            failure: failure_number(view.failure),
            direct: view.direct,
            copy: view.copy.map(Into::into),
            confined: view
                .terms
                .as_ref()
                .is_some_and(|terms| terms.owner.confined),
            terms: view.terms.map(|terms| (*terms).into()),
            admitted: view.admitted,
            waiting_for: each(view.awaited, |id| id.0),
            eta_ms: view.ends_in.map(millis),
            order: view.order,
            ..view.summary.into()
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
            relay: String::new(),
        }
    }
}
