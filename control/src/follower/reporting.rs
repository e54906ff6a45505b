//! When a daemon reports.

use std::{ops::RangeInclusive, time::Duration};

use convoy_scheduler::Timestamp;
use twox_hash::XxHash3_64;

use crate::{
    OutOfStep,
    sync::{HEARTBEAT_IDLE, HEARTBEAT_SENDING, REPORT_WINDOW, Report, Schedule, advance},
};

/// Each host's idle gap is shorter by its own part of this. Otherwise hosts that joined together,
/// as all do after the coordinator restarts, would go on beating together, and an arrival could
/// wait behind all of them.
const HEARTBEAT_SPREAD: Duration = Duration::from_millis(100);
/// A report and the schedule that answers it cost a pass over the flows being sent. So that passes
/// leave time to send, a host with very many flows rests this long for each between them.
const REST_PER_FLOW: Duration = Duration::from_micros(2);
/// A shorter rest is not taken. A longer one would make the host look silent.
const RESTS: RangeInclusive<Duration> = Duration::from_millis(5)..=Duration::from_millis(300);
/// The answers to a session's first reports wait for a round, so they do not time the network.
const OPENING_SCHEDULES: u64 = 2;
/// No schedule can keep a daemon from its coordinator for longer.
const LONGEST_SPREAD: Duration = Duration::from_secs(60);

pub(super) struct Reporting {
    session: Counters,
    /// How often to report while sending.
    interval: Duration,
    /// How long a report of bytes sent, and of nothing else, may wait.
    progress_gap: Duration,
    /// From 0 to 1, by the host's name.
    own_part: f64,
    rejoin_spread: Duration,
    next_review: Timestamp,
    rest_until: Timestamp,
    /// There is news that should not wait for the interval.
    urgent: bool,
    round_trip: Option<Duration>,
}

#[derive(Default)]
struct Counters {
    last_schedule: u64,
    last_report: u64,
    last_report_at: Timestamp,
    acknowledged: u64,
    /// The report that tells of the last flow to hand its rate on.
    last_handover: u64,
}

impl Reporting {
    pub(super) fn new(name: &str) -> Self {
        let own_part = XxHash3_64::oneshot(name.as_bytes()) as f64 / u64::MAX as f64;
        Self {
            session: Counters::default(),
            interval: HEARTBEAT_SENDING,
            progress_gap: Duration::ZERO,
            own_part,
            rejoin_spread: Duration::ZERO,
            next_review: Timestamp::default(),
            rest_until: Timestamp::default(),
            urgent: false,
            round_trip: None,
        }
    }

    pub(super) fn end_session(&mut self) {
        self.session = Counters::default();
    }

    /// The first pause gives the host its own place in the spread, and later ones keep that place.
    pub(super) fn least_pause(&self, is_first: bool) -> Duration {
        match is_first {
            true => self.rejoin_spread.mul_f64(self.own_part),
            false => self.rejoin_spread,
        }
    }

    /// Takes a schedule's numbers, and says whether it is new.
    pub(super) fn note_schedule(
        &mut self,
        schedule: &Schedule,
        is_idle: bool,
        now: Timestamp,
    ) -> Result<bool, OutOfStep> {
        let session = &mut self.session;
        if !advance(&mut session.last_schedule, schedule.number)? {
            return Ok(false);
        }
        // Only an idle host's heartbeat is answered at once.
        let answers_last_report = session.acknowledged < schedule.acknowledged
            && schedule.acknowledged == session.last_report;
        if answers_last_report && is_idle && schedule.number > OPENING_SCHEDULES {
            self.round_trip = Some(now - session.last_report_at);
        }
        session.acknowledged = schedule.acknowledged;
        self.interval = schedule.interval;
        self.progress_gap = schedule.progress_gap;
        self.rejoin_spread = schedule.rejoin_spread.min(LONGEST_SPREAD);
        self.urgent |= schedule.number == 1;
        Ok(true)
    }

    pub(super) fn hurry(&mut self) {
        self.urgent = true;
    }

    pub(super) fn is_urgent(&self) -> bool {
        self.urgent
    }

    pub(super) fn note_handover(&mut self) {
        self.session.last_handover = self.session.last_report + 1;
        self.hurry();
    }

    /// Whether grants that reflect that report allow for every handover so far.
    pub(super) fn knows_of_handovers(&self, reflected_report: u64) -> bool {
        reflected_report >= self.session.last_handover
    }

    pub(super) fn begin_sending(&mut self, now: Timestamp) {
        self.next_review = now + self.interval;
    }

    /// Starts a pass over `flows` flows, unless the host is resting from the last.
    pub(super) fn begin_pass(&mut self, flows: usize, now: Timestamp) -> bool {
        if now < self.rest_until {
            return false;
        }
        let rest = REST_PER_FLOW.saturating_mul(flows as u32);
        if rest >= *RESTS.start() {
            self.rest_until = now + rest.min(*RESTS.end());
        }
        true
    }

    /// Starts a review of flows' demands, if one is due.
    pub(super) fn begin_review(&mut self, now: Timestamp) -> bool {
        let is_due = now >= self.next_review;
        if is_due {
            self.next_review = now + self.interval;
        }
        is_due
    }

    pub(super) fn is_progress_due(&self, now: Timestamp) -> bool {
        now >= self.session.last_report_at + self.progress_gap
    }

    /// The next report, yet to be filled with news, if one should be sent now.
    pub(super) fn next_report(
        &mut self,
        is_sending: bool,
        has_progress: bool,
        now: Timestamp,
    ) -> Option<Report> {
        let is_wanted = self.urgent || has_progress || now >= self.next_heartbeat(is_sending);
        if !(is_wanted && self.may_report()) {
            return None;
        }
        self.urgent = false;
        self.session.last_report += 1;
        self.session.last_report_at = now;
        Some(Report {
            number: self.session.last_report,
            sending: is_sending,
            round_trip: self.round_trip,
            ..Report::default()
        })
    }

    pub(super) fn due(&self, is_sending: bool, wants_more: bool) -> Option<Timestamp> {
        let report = if self.urgent || wants_more {
            Timestamp::default()
        } else {
            self.next_heartbeat(is_sending)
        };
        let report = self.may_report().then_some(report);
        let review = is_sending.then_some(self.next_review);
        let first = report.into_iter().chain(review).min()?;
        Some(first.max(self.rest_until))
    }

    fn may_report(&self) -> bool {
        let Counters {
            last_schedule,
            last_report,
            acknowledged,
            ..
        } = self.session;
        last_schedule > 0 && last_report < acknowledged.saturating_add(REPORT_WINDOW)
    }

    fn next_heartbeat(&self, is_sending: bool) -> Timestamp {
        let gap = if is_sending {
            HEARTBEAT_SENDING
        } else {
            HEARTBEAT_IDLE - HEARTBEAT_SPREAD.mul_f64(self.own_part)
        };
        self.session.last_report_at + gap.max(self.interval)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hosts_that_join_together_do_not_beat_together() {
        let mut per_millisecond = [0; 501];
        for host in 0..1000 {
            let beat = Reporting::new(&format!("h{host}")).next_heartbeat(false);
            per_millisecond[beat.0.as_millis() as usize] += 1;
        }
        assert!(
            per_millisecond.iter().all(|&hosts| hosts < 30),
            "{per_millisecond:?}"
        );
    }
}
