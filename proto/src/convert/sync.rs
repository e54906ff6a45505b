//! The messages of the control loop.

use std::time::Duration;

use convoy_control::{Assignment, CoflowId, FlowId, FlowSpec, Hello, Progress, Report, Schedule};
use convoy_scheduler::{Bytes, Rate};
use tonic::Status;

use super::token;
use crate::v1::{self, report, schedule, sync_request::Message};

fn micros(duration: Duration) -> u64 {
    duration.as_micros().try_into().unwrap_or(u64::MAX)
}

fn each<A, B>(items: Vec<A>, convert: impl FnMut(A) -> B) -> Vec<B> {
    items.into_iter().map(convert).collect()
}

impl From<Hello> for v1::SyncRequest {
    fn from(hello: Hello) -> Self {
        let Hello {
            name,
            incarnation,
            address,
            link,
            utilization,
            version,
            protocol,
            file_limit,
        } = hello;
        let hello = v1::Hello {
            name,
            incarnation,
            address,
            link: link.0,
            utilization,
            version,
            protocol,
            file_limit,
        };
        Self {
            message: Some(Message::Hello(hello)),
        }
    }
}

impl From<v1::Hello> for Hello {
    fn from(hello: v1::Hello) -> Self {
        let v1::Hello {
            name,
            incarnation,
            address,
            link,
            utilization,
            version,
            protocol,
            file_limit,
        } = hello;
        Self {
            name,
            incarnation,
            address,
            link: Rate(link),
            utilization,
            version,
            protocol,
            file_limit,
        }
    }
}

impl From<Report> for v1::SyncRequest {
    fn from(report: Report) -> Self {
        let report = v1::Report {
            number: report.number,
            sending: report.sending,
            draining: report.draining,
            round_trip_us: report.round_trip.map(micros),
            progress: each(report.progress, |progress| report::Progress {
                flow: progress.flow.0,
                sent: progress.sent.0,
                size: progress.size.map(|size| size.0),
                demand: progress.demand.map(|rate| rate.0),
                drained: progress.drained,
                shortfall: progress.shortfall.0,
            }),
            received: each(report.received, |(flow, bytes)| report::Received {
                flow: flow.0,
                bytes: bytes.0,
            }),
            failed: each(report.failed, |(flow, reason)| v1::Outcome {
                id: flow.0,
                reason,
            }),
        };
        Self {
            message: Some(Message::Report(report)),
        }
    }
}

impl From<v1::Report> for Report {
    fn from(report: v1::Report) -> Self {
        Self {
            number: report.number,
            sending: report.sending,
            draining: report.draining,
            round_trip: report.round_trip_us.map(Duration::from_micros),
            progress: each(report.progress, |progress| Progress {
                flow: FlowId(progress.flow),
                sent: Bytes(progress.sent),
                size: progress.size.map(Bytes),
                demand: progress.demand.map(Rate),
                drained: progress.drained,
                shortfall: Bytes(progress.shortfall),
            }),
            received: each(report.received, |received| {
                (FlowId(received.flow), Bytes(received.bytes))
            }),
            failed: each(report.failed, |failure| {
                (FlowId(failure.id), failure.reason)
            }),
        }
    }
}

impl From<Schedule> for v1::Schedule {
    fn from(schedule: Schedule) -> Self {
        Self {
            number: schedule.number,
            acknowledged: schedule.acknowledged,
            reflects: schedule.reflects,
            interval_us: micros(schedule.interval),
            lifetime_us: micros(schedule.lifetime),
            patience_us: micros(schedule.patience),
            uplink: schedule.uplink.0,
            paced: schedule.paced,
            alpha: schedule.alpha,
            keep: each(schedule.keep, |(id, token)| schedule::Kept {
                coflow: id.0,
                token: token.0.into(),
            }),
            assignments: each(schedule.assignments, Into::into),
            grants: each(schedule.grants, |(flow, rate)| schedule::Grant {
                flow: flow.0,
                rate: rate.0,
            }),
            order: schedule.order.map(|order| {
                let (coflows, queues) = order
                    .into_iter()
                    .map(|(id, queue)| (id.0, u32::from(queue)))
                    .unzip();
                schedule::Order { coflows, queues }
            }),
            stopped: each(schedule.stopped, |(flow, reason)| v1::Outcome {
                id: flow.0,
                reason,
            }),
            ended: each(schedule.ended, |(coflow, reason)| v1::Outcome {
                id: coflow.0,
                reason,
            }),
        }
    }
}

impl TryFrom<v1::Schedule> for Schedule {
    type Error = Status;

    fn try_from(schedule: v1::Schedule) -> Result<Self, Status> {
        if !(schedule.uplink > 0.0 && schedule.uplink.is_finite() && schedule.interval_us > 0) {
            return Err(Status::invalid_argument(
                "a schedule has no uplink rate or no interval",
            ));
        }
        let keep = schedule
            .keep
            .iter()
            .map(|kept| Ok((CoflowId(kept.coflow), token(&kept.token)?)));
        Ok(Self {
            number: schedule.number,
            acknowledged: schedule.acknowledged,
            reflects: schedule.reflects,
            interval: Duration::from_micros(schedule.interval_us),
            lifetime: Duration::from_micros(schedule.lifetime_us),
            patience: Duration::from_micros(schedule.patience_us),
            uplink: Rate(schedule.uplink),
            paced: schedule.paced,
            alpha: schedule.alpha,
            keep: keep.collect::<Result<_, Status>>()?,
            assignments: schedule
                .assignments
                .into_iter()
                .map(TryInto::try_into)
                .collect::<Result<_, _>>()?,
            grants: each(schedule.grants, |grant| {
                (FlowId(grant.flow), Rate(grant.rate))
            }),
            order: schedule.order.map(|order| {
                let queues = order
                    .queues
                    .into_iter()
                    .map(|queue| queue.try_into().unwrap_or(u8::MAX));
                order
                    .coflows
                    .into_iter()
                    .map(CoflowId)
                    .zip(queues)
                    .collect()
            }),
            stopped: each(schedule.stopped, |outcome| {
                (FlowId(outcome.id), outcome.reason)
            }),
            ended: each(schedule.ended, |outcome| {
                (CoflowId(outcome.id), outcome.reason)
            }),
        })
    }
}

impl From<Assignment> for schedule::Assignment {
    fn from(assignment: Assignment) -> Self {
        let Assignment {
            flow,
            token,
            source,
            destination,
            address,
            payload,
            fresh,
            unpaced,
        } = assignment;
        let spec = FlowSpec {
            source: source.to_string(),
            destination: destination.to_string(),
            payload,
        };
        Self {
            id: flow.0,
            token: token.0.into(),
            flow: Some(spec.into()),
            address: address.to_string(),
            fresh,
            unpaced,
        }
    }
}

impl TryFrom<schedule::Assignment> for Assignment {
    type Error = Status;

    fn try_from(assignment: schedule::Assignment) -> Result<Self, Status> {
        let spec = FlowSpec::try_from(assignment.flow.unwrap_or_default())?;
        Ok(Self {
            flow: FlowId(assignment.id),
            token: token(&assignment.token)?,
            source: spec.source.into(),
            destination: spec.destination.into(),
            address: assignment.address.into(),
            payload: spec.payload,
            fresh: assignment.fresh,
            unpaced: assignment.unpaced,
        })
    }
}
