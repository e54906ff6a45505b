//! How often each host is asked to report, and how a crowd is to come back.
//!
//! A small cluster is left to report as it likes. In a large one, hosts whose news can wait speak less often.

#[cfg(test)]
mod tests;

use std::time::Duration;

use convoy_scheduler::{HostId, Timestamp};

use super::{Cluster, coflow::Coflow, reports::silence};
use crate::{
    hosts::Pace,
    sync::{HEARTBEAT_IDLE, HEARTBEAT_SENDING},
};

/// Idle hosts' heartbeats are this far apart, all hosts together. Each costs about a fifth of that.
const TIME_PER_HEARTBEAT: Duration = Duration::from_micros(250);
/// The host timeout holds at least so many heartbeats.
const HEARTBEATS_PER_TIMEOUT: u32 = 6;
/// Each host's heartbeat is faster by its own part of this share, so that they do not beat together.
const HEARTBEAT_SPREAD: f64 = 0.2;
/// Its multiples' fractions are spread evenly, however many are taken.
const GOLDEN_RATIO: f64 = 1.618_033_988_749_895;
/// A host is not taken for idle this long after a sign of work, which the next round will show.
const ATTENTION: Duration = Duration::from_secs(2);

/// About so many senders of bulk report in each sync interval, until their heartbeats make it more.
const BULK_REPORTS_PER_INTERVAL: u32 = 2;
/// A coflow is reported promptly from this many gaps before it reaches its threshold. Its bytes are
/// known one gap late, and its senders hear within one more.
const GAPS_BEFORE_THRESHOLD: f64 = 3.0;

/// Hosts that reconnect do so this far apart. Admitting one takes about as long.
const TIME_PER_JOIN: Duration = Duration::from_micros(400);
/// A crowd that would be back within this time is not spread out. Daemons' own pauses are as long.
const LEAST_SPREAD: Duration = Duration::from_millis(200);
/// The host timeout holds at least so many tries to reconnect.
const TRIES_PER_TIMEOUT: u32 = 4;

impl Cluster {
    pub(super) fn pace_of(&self, id: HostId, now: Timestamp) -> Pace {
        if let Some(gap) = self.idle_gap().filter(|_| self.is_idle(id, now)) {
            let own_part = (f64::from(id.0) * GOLDEN_RATIO).fract();
            return Pace::Idle(gap.mul_f64(1.0 - HEARTBEAT_SPREAD * own_part));
        }
        match self.bulk_gap() {
            Some(gap) if self.sends_only_bulk(id, gap) => Pace::Bulk(gap),
            _ => Pace::Prompt,
        }
    }

    /// Has a host told at once if its progress can no longer wait.
    pub(super) fn check_bulk_pace(&mut self, id: HostId) {
        let told = self.hosts[id].session.as_ref().map(|session| session.pace);
        if let Some(Pace::Bulk(gap)) = told
            && !self.sends_only_bulk(id, gap)
        {
            self.hosts.wake(id);
        }
    }

    /// Has an idle host beat as often as any, so that it is soon known whether it is alive.
    pub(super) fn attend_to(&mut self, id: HostId, now: Timestamp) {
        let Some(session) = &mut self.hosts[id].session else {
            return;
        };
        session.attended_until = now + ATTENTION;
        if matches!(session.pace, Pace::Idle(_)) {
            self.hosts.wake(id);
        }
    }

    /// Notes the pace that a host is being told, and waits for its next report accordingly.
    pub(super) fn set_pace(&mut self, id: HostId, pace: Pace, now: Timestamp) {
        let interval = self.interval();
        let Some(session) = &mut self.hosts[id].session else {
            return;
        };
        let due = now + silence(false, pace.interval(interval));
        match (session.pace, pace) {
            (Pace::Idle(old), Pace::Idle(new)) if new <= old => {}
            (_, Pace::Idle(_)) => session.report_due = session.report_due.max(due),
            (Pace::Idle(_), _) => session.report_due = session.report_due.min(due),
            _ => {}
        }
        session.pace = pace;
    }

    /// The time over which the host and its like are to spread their tries to reconnect. Hosts with
    /// flows are fewer, and so are back first.
    pub(super) fn rejoin_spread_of(&self, id: HostId) -> Duration {
        self.rejoin_spread(match self.rounds.has_flows(id) {
            true => self.rounds.senders(),
            false => self.hosts.listed().len(),
        })
    }

    pub(super) fn rejoin_spread(&self, hosts: usize) -> Duration {
        let spread = TIME_PER_JOIN.saturating_mul(hosts as u32);
        if spread <= LEAST_SPREAD {
            return Duration::ZERO;
        }
        spread.min(self.config.host_timeout / TRIES_PER_TIMEOUT)
    }

    /// Nothing unless it is longer than what daemons keep to by themselves.
    fn idle_gap(&self) -> Option<Duration> {
        let gap = TIME_PER_HEARTBEAT.saturating_mul(self.hosts.connected() as u32);
        let gap = gap.min(self.config.host_timeout / HEARTBEATS_PER_TIMEOUT);
        (gap > HEARTBEAT_IDLE.max(self.interval())).then_some(gap)
    }

    /// Likewise. A daemon that shapes takes what flows have sent from what its interface has counted,
    /// and for that their reports must be recent.
    fn bulk_gap(&self) -> Option<Duration> {
        let intervals = self
            .config
            .sync
            .saturating_mul(self.rounds.senders() as u32);
        let gap = (intervals / BULK_REPORTS_PER_INTERVAL).min(HEARTBEAT_SENDING);
        (gap > self.interval() && !self.hosts.has_shapers()).then_some(gap)
    }

    /// A host that shapes is never idle, since its programs may start at any moment.
    fn is_idle(&self, id: HostId, now: Timestamp) -> bool {
        let session = self.hosts[id].session.as_ref();
        let is_left_alone = session
            .is_some_and(|session| session.shaping.is_none() && now >= session.attended_until);
        is_left_alone && !self.rounds.has_flows(id)
    }

    fn sends_only_bulk(&self, id: HostId, gap: Duration) -> bool {
        let Some(session) = &self.hosts[id].session else {
            return false;
        };
        let mut coflows = session
            .order
            .iter()
            .filter_map(|place| self.running.get(&place.coflow));
        coflows.all(|coflow| self.is_bulk(coflow, gap))
    }

    /// Whether no rate would change if its progress were known a `gap` sooner.
    fn is_bulk(&self, coflow: &Coflow, gap: Duration) -> bool {
        let margin = coflow.footprint.rate.0 * gap.as_secs_f64() * GAPS_BEFORE_THRESHOLD;
        let is_near_threshold = coflow
            .bytes_to_threshold()
            .is_some_and(|left| left.0 as f64 <= margin);
        !(is_near_threshold || coflow.header.shared || coflow.follows_bytes(self.settings()))
    }
}
