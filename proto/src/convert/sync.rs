//! The messages of the control loop.

use std::time::Duration;

use convoy_control::{
    Assignment, CoflowId, Failure, FlowId, FlowSpec, Hello, Outcome, Progress,
    sync::{Join, LastNumbers, Report, Schedule},
};
use convoy_scheduler::{Bytes, Rate};
use tonic::Status;

use super::{copies, direct, each, failure_number, token, try_each};
use crate::v1::{self, hello, report, schedule, sync_request::Message};

fn micros(duration: Duration) -> u64 {
    duration.as_micros().try_into().unwrap_or(u64::MAX)
}

fn write_outcome(id: u64, outcome: Outcome) -> v1::Outcome {
    let failure = outcome.err();
    v1::Outcome {
        id,
        failure: failure_number(failure.as_ref().map(|failure| failure.code)),
        reason: failure.map(|failure| failure.reason).unwrap_or_default(),
    }
}

fn read_outcome(outcome: v1::Outcome) -> Outcome {
    Failure::outcome_from_wire(outcome.failure, outcome.reason)
}

impl From<Join> for v1::SyncRequest {
    fn from(
        Join {
            hello,
            features,
            last_numbers,
            held,
            shaped,
            rack,
        }: Join,
    ) -> Self {
        let hello = v1::Hello {
            name: hello.name,
            incarnation: hello.incarnation,
            address: hello.address,
            link: hello.link.0,
            utilization: hello.utilization,
            version: hello.version,
            protocol: hello.protocol,
            file_limit: hello.file_limit,
            features,
            last_coflow: last_numbers.coflow.0,
            last_job: last_numbers.job,
            shaped,
            rack,
            held: each(held, |(flow, token)| hello::Held {
                flow: flow.0,
                token: token.0.into(),
            }),
        };
        Self {
            message: Some(Message::Hello(hello)),
        }
    }
}

impl From<v1::Hello> for Hello {
    fn from(hello: v1::Hello) -> Self {
        Self {
            name: hello.name,
            incarnation: hello.incarnation,
            address: hello.address,
            link: Rate(hello.link),
            utilization: hello.utilization,
            version: hello.version,
            protocol: hello.protocol,
            file_limit: hello.file_limit,
        }
    }
}

impl TryFrom<v1::Hello> for Join {
    type Error = Status;

    fn try_from(mut hello: v1::Hello) -> Result<Self, Status> {
        let held = std::mem::take(&mut hello.held);
        let features = std::mem::take(&mut hello.features);
        Ok(Self {
            features,
            last_numbers: LastNumbers {
                coflow: CoflowId(hello.last_coflow),
                job: hello.last_job,
            },
            held: try_each(held, |held| Ok((FlowId(held.flow), token(&held.token)?)))?,
            shaped: hello.shaped.take(),
            rack: hello.rack.take(),
            hello: hello.into(),
        })
    }
}

impl From<Report> for v1::SyncRequest {
    fn from(report: Report) -> Self {
        let report = v1::Report {
            number: report.number,
            sending: report.sending,
            draining: report.shutting_down,
            round_trip_us: report.round_trip.map(micros),
            progress: each(report.progress, write_progress),
            received: each(report.received, |(flow, bytes)| report::Received {
                flow: flow.0,
                bytes: bytes.0,
            }),
            notes: each(report.notes, |(flow, notes)| report::Noted {
                flow: flow.0,
                notes: Some(notes.into()),
            }),
            delivered: each(report.delivered, |flow| flow.0),
            failed: each(report.failed, |(flow, failure)| {
                write_outcome(flow.0, Err(failure))
            }),
            direct: each(report.direct, direct::write_progress),
            addresses: report.addresses.map(direct::write_addresses),
            traffic: report.traffic.map(direct::write_traffic),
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
            shutting_down: report.draining,
            round_trip: report.round_trip_us.map(Duration::from_micros),
            progress: each(report.progress, read_progress),
            received: each(report.received, |received| {
                (FlowId(received.flow), Bytes(received.bytes))
            }),
            notes: each(report.notes, |noted| {
                (FlowId(noted.flow), noted.notes.unwrap_or_default().into())
            }),
            delivered: each(report.delivered, FlowId),
            failed: each(report.failed, |failed| {
                (
                    FlowId(failed.id),
                    Failure::from_wire(failed.failure, failed.reason),
                )
            }),
            direct: direct::read_progress(report.direct),
            addresses: report.addresses.map(direct::read_addresses),
            traffic: report.traffic.map(direct::read_traffic),
        }
    }
}

fn write_progress(progress: Progress) -> report::Progress {
    report::Progress {
        flow: progress.flow.0,
        sent: progress.sent.0,
        size: progress.size.map(|size| size.0),
        demand: progress.demand.map(|rate| rate.0),
        drained: progress.drained,
        shortfall: progress.shortfall.0,
    }
}

fn read_progress(progress: report::Progress) -> Progress {
    Progress {
        flow: FlowId(progress.flow),
        sent: Bytes(progress.sent),
        size: progress.size.map(Bytes),
        demand: progress.demand.map(Rate),
        drained: progress.drained,
        shortfall: Bytes(progress.shortfall),
    }
}

impl From<Schedule> for v1::Schedule {
    fn from(schedule: Schedule) -> Self {
        Self {
            number: schedule.number,
            acknowledged: schedule.acknowledged,
            reflects: schedule.reflects,
            interval_us: micros(schedule.interval),
            progress_gap_us: micros(schedule.progress_gap),
            rejoin_spread_us: micros(schedule.rejoin_spread),
            lifetime_us: micros(schedule.lifetime),
            patience_us: micros(schedule.patience),
            uplink: schedule.uplink.0,
            rack_share: schedule.rack_share.map(|share| share.0),
            paced: schedule.paced,
            alpha: schedule.alpha,
            last_coflow: schedule.last_numbers.coflow.0,
            last_job: schedule.last_numbers.job,
            keep: each(schedule.keep, |(id, token)| schedule::Kept {
                coflow: id.0,
                token: token.0.into(),
            }),
            released: each(schedule.released, |flow| flow.0),
            assignments: each(schedule.assignments, Into::into),
            roles: each(schedule.roles, copies::write_role),
            leaving: each(schedule.leaving, |flow| flow.0),
            grants: each(schedule.grants, |(flow, rate)| schedule::Grant {
                flow: flow.0,
                rate: rate.0,
            }),
            order: schedule.order.map(|order| schedule::Order {
                bounded: each(schedule.bounded, |id| id.0),
                measured: each(schedule.measured, |id| id.0),
                ..write_order(order)
            }),
            unadmitted: each(schedule.unadmitted, |flow| flow.0),
            tenants: each(schedule.tenants, |name| name.to_string()),
            stopped: each(schedule.stopped, |(flow, outcome)| {
                write_outcome(flow.0, outcome)
            }),
            ended: each(schedule.ended, |(coflow, outcome)| {
                write_outcome(coflow.0, outcome)
            }),
            peers: schedule.peers.map(direct::write_peers),
            direct_grants: each(schedule.direct_grants, direct::write_grant),
        }
    }
}

impl TryFrom<v1::Schedule> for Schedule {
    type Error = Status;

    fn try_from(schedule: v1::Schedule) -> Result<Self, Status> {
        let is_rate = |rate: &f64| *rate > 0.0 && rate.is_finite();
        if !(is_rate(&schedule.uplink) && schedule.interval_us > 0) {
            return Err(Status::invalid_argument(
                "a schedule has no uplink rate or no interval",
            ));
        }
        let listed = |list: fn(&schedule::Order) -> &Vec<u64>| {
            let ids = schedule.order.iter().flat_map(list);
            ids.map(|&id| CoflowId(id)).collect()
        };
        Ok(Self {
            number: schedule.number,
            acknowledged: schedule.acknowledged,
            reflects: schedule.reflects,
            interval: Duration::from_micros(schedule.interval_us),
            progress_gap: Duration::from_micros(schedule.progress_gap_us),
            rejoin_spread: Duration::from_micros(schedule.rejoin_spread_us),
            lifetime: Duration::from_micros(schedule.lifetime_us),
            patience: Duration::from_micros(schedule.patience_us),
            uplink: Rate(schedule.uplink),
            rack_share: schedule.rack_share.filter(is_rate).map(Rate),
            paced: schedule.paced,
            alpha: schedule.alpha,
            last_numbers: LastNumbers {
                coflow: CoflowId(schedule.last_coflow),
                job: schedule.last_job,
            },
            keep: try_each(schedule.keep, |kept| {
                Ok((CoflowId(kept.coflow), token(&kept.token)?))
            })?,
            released: each(schedule.released, FlowId),
            assignments: try_each(schedule.assignments, Assignment::try_from)?,
            roles: each(schedule.roles, copies::read_role),
            leaving: each(schedule.leaving, FlowId),
            grants: each(schedule.grants, |grant| {
                (FlowId(grant.flow), Rate(grant.rate))
            }),
            bounded: listed(|order| &order.bounded),
            measured: listed(|order| &order.measured),
            order: schedule.order.map(read_order),
            unadmitted: each(schedule.unadmitted, FlowId),
            tenants: each(schedule.tenants, Into::into),
            stopped: each(schedule.stopped, |outcome| {
                (FlowId(outcome.id), read_outcome(outcome))
            }),
            ended: each(schedule.ended, |outcome| {
                (CoflowId(outcome.id), read_outcome(outcome))
            }),
            peers: schedule.peers.map(direct::read_peers),
            direct_grants: direct::read_grants(schedule.direct_grants),
        })
    }
}

fn write_order(order: Vec<(CoflowId, u8)>) -> schedule::Order {
    schedule::Order {
        coflows: order.iter().map(|(id, _)| id.0).collect(),
        queues: order.iter().map(|&(_, queue)| queue.into()).collect(),
        ..schedule::Order::default()
    }
}

fn read_order(order: schedule::Order) -> Vec<(CoflowId, u8)> {
    let coflows = order.coflows.into_iter().map(CoflowId);
    let queues = order
        .queues
        .into_iter()
        .map(|queue| queue.try_into().unwrap_or(u8::MAX));
    coflows.zip(queues).collect()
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
