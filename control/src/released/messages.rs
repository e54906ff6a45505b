//! The control loop's messages, with reasons as plain text.

use std::time::Duration;

use convoy_scheduler::{Bytes, Rate};

use crate::{Assignment, CoflowId, Failure, FlowId, Outcome, Progress, Token, sync};

/// Stands for no failure code.
pub(super) const NO_CODE: i32 = 0;

/// A daemon's news.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Report {
    pub number: u64,
    /// It has bytes to send, and so will report often.
    pub sending: bool,
    /// It is shutting down, and takes no new flows.
    pub draining: bool,
    pub round_trip: Option<Duration>,
    pub progress: Vec<Progress>,
    /// Flows that arrived whole, with their length.
    pub received: Vec<(FlowId, Bytes)>,
    pub failed: Vec<(FlowId, String)>,
}

/// The coordinator's orders for one host.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Schedule {
    pub number: u64,
    /// The last report received.
    pub acknowledged: u64,
    /// The last report that the grants take into account.
    pub reflects: u64,
    /// How often to report while sending.
    pub interval: Duration,
    /// How long the grants hold if nothing follows.
    pub lifetime: Duration,
    /// How long to keep trying a peer that has stopped answering.
    pub patience: Duration,
    /// The share of the host's link that is handed out.
    pub uplink: Rate,
    /// False under the `tcp` policy.
    pub paced: bool,
    pub alpha: f64,
    /// In a session's first schedule, every coflow that the host has a part in. Others are over.
    pub keep: Vec<(CoflowId, Token)>,
    pub assignments: Vec<Assignment>,
    pub grants: Vec<(FlowId, Rate)>,
    /// The coflows that the host sends for, most urgent first, each with its queue.
    pub order: Option<Vec<(CoflowId, u8)>>,
    /// Flows that are over while their coflow goes on, each with the reason if it failed.
    pub stopped: Vec<(FlowId, String)>,
    /// Coflows to forget, each with the reason if it did not complete.
    pub ended: Vec<(CoflowId, String)>,
}

pub(super) fn reason_of(outcome: Outcome) -> String {
    outcome
        .err()
        .map(|failure| failure.reason)
        .unwrap_or_default()
}

fn map_each<Id, A, B>(items: Vec<(Id, A)>, convert: impl Fn(A) -> B) -> Vec<(Id, B)> {
    items
        .into_iter()
        .map(|(id, item)| (id, convert(item)))
        .collect()
}

impl From<sync::Report> for Report {
    fn from(report: sync::Report) -> Self {
        Self {
            number: report.number,
            sending: report.sending,
            round_trip: report.round_trip,
            progress: report.progress,
            received: report.received,
            draining: report.shutting_down,
            failed: map_each(report.failed, |failure| failure.reason),
        }
    }
}

impl From<Report> for sync::Report {
    fn from(report: Report) -> Self {
        Self {
            number: report.number,
            sending: report.sending,
            round_trip: report.round_trip,
            progress: report.progress,
            received: report.received,
            shutting_down: report.draining,
            failed: map_each(report.failed, |reason| Failure::from_wire(NO_CODE, reason)),
            ..Self::default()
        }
    }
}

impl From<sync::Schedule> for Schedule {
    fn from(schedule: sync::Schedule) -> Self {
        Self {
            number: schedule.number,
            acknowledged: schedule.acknowledged,
            reflects: schedule.reflects,
            interval: schedule.interval,
            lifetime: schedule.lifetime,
            patience: schedule.patience,
            uplink: schedule.uplink,
            paced: schedule.paced,
            alpha: schedule.alpha,
            keep: schedule.keep,
            assignments: schedule.assignments,
            grants: schedule.grants,
            order: schedule.order,
            stopped: map_each(schedule.stopped, reason_of),
            ended: map_each(schedule.ended, reason_of),
        }
    }
}

impl From<Schedule> for sync::Schedule {
    fn from(schedule: Schedule) -> Self {
        let outcome_of = |reason| Failure::outcome_from_wire(NO_CODE, reason);
        Self {
            number: schedule.number,
            acknowledged: schedule.acknowledged,
            reflects: schedule.reflects,
            interval: schedule.interval,
            lifetime: schedule.lifetime,
            patience: schedule.patience,
            uplink: schedule.uplink,
            paced: schedule.paced,
            alpha: schedule.alpha,
            keep: schedule.keep,
            assignments: schedule.assignments,
            grants: schedule.grants,
            order: schedule.order,
            stopped: map_each(schedule.stopped, outcome_of),
            ended: map_each(schedule.ended, outcome_of),
            ..Self::default()
        }
    }
}
