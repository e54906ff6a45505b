//! One direct flow: what its counters say that it wants, and how fast it may go.

use std::{net::IpAddr, sync::Arc, time::Duration};

use convoy_scheduler::{Bytes, Rate, Timestamp};

use super::{Change, DRAIN, Pace, ProgramId};
use crate::sync::{Activity, BURST_GAP, ClassId, DirectProgress, FLOOR};

/// Fewer bytes than this between two gaps are no flow. It is just under TCP's first window, so that
/// a new connection counts before any of it has been acknowledged.
const LEAST_BURST: Bytes = Bytes(12_000);
/// A flow with no backlog that uses this share of its grant is keeping up with it, as one does
/// that TCP itself paces.
const KEEPING_UP: f64 = 0.9;
/// A flow asks for this much more than it used, so that its using more can be seen.
const HEADROOM: f64 = 1.5;
/// A backlog comes and goes by whole packets, so its peak counts, and fades by e in this time.
const PEAK_MEMORY: Duration = Duration::from_secs(2);
/// A flow that is sending is reported at least this often, even if it is held still.
const REFRESH: Duration = Duration::from_millis(250);
/// A class that has been empty for this long is removed, since each costs time at every reading.
const DISUSE: Duration = Duration::from_secs(3);
/// A pace is set again when its rate changes by more than this share.
const NOTICEABLE: f64 = 0.01;

pub(super) struct Class {
    pub(super) program: ProgramId,
    name: Arc<str>,
    pub(super) destination: Arc<str>,
    /// The destination's addresses whose packets are steered here. With none, the class is closing.
    addresses: Vec<IpAddr>,
    pace: Pace,
    grant: Option<Rate>,

    /// The kernel's count at the last reading.
    counted: Bytes,
    /// Sent since the last review.
    moved: Bytes,
    backlog: Bytes,
    peak_backlog: f64,
    /// Sent since the last gap.
    in_burst: Bytes,
    last_busy: Timestamp,
    activity: Activity,

    unreported: Bytes,
    reported: Activity,
    reported_at: Timestamp,
}

impl Class {
    pub(super) fn new(
        program: ProgramId,
        name: Arc<str>,
        destination: Arc<str>,
        pace: Pace,
        now: Timestamp,
    ) -> Self {
        Self {
            program,
            name,
            destination,
            addresses: Vec::new(),
            pace,
            grant: None,
            counted: Bytes(0),
            moved: Bytes(0),
            backlog: Bytes(0),
            peak_backlog: 0.0,
            in_burst: Bytes(0),
            last_busy: now,
            activity: Activity::Idle,
            unreported: Bytes(0),
            reported: Activity::Idle,
            reported_at: now,
        }
    }

    pub(super) fn steer(&mut self, id: ClassId, address: IpAddr, changes: &mut Vec<Change>) {
        if !self.addresses.contains(&address) {
            self.addresses.push(address);
            changes.push(Change::Steer(self.program, address, id));
        }
    }

    pub(super) fn unsteer(&mut self, picks: impl Fn(IpAddr) -> bool, changes: &mut Vec<Change>) {
        for address in self.addresses.extract_if(.., |address| picks(*address)) {
            changes.push(Change::Unsteer(self.program, address));
        }
    }

    pub(super) fn reinstall(&mut self, id: ClassId, changes: &mut Vec<Change>) {
        self.counted = Bytes(0);
        self.backlog = Bytes(0);
        changes.push(Change::AddClass(id, self.pace));
        for &address in &self.addresses {
            changes.push(Change::Steer(self.program, address, id));
        }
    }

    pub(super) fn count(&mut self, sent: Bytes, backlog: Bytes) {
        self.moved += sent - self.counted;
        self.counted = self.counted.max(sent);
        self.backlog = backlog;
    }

    pub(super) fn count_unsteered(&mut self, sent: Bytes) {
        self.moved += sent;
    }

    /// Judges the `period` since the last reading.
    pub(super) fn review(&mut self, period: Duration, now: Timestamp) {
        let fading = (-period.div_duration_f64(PEAK_MEMORY)).exp();
        self.peak_backlog = (self.peak_backlog * fading).max(self.backlog.0 as f64);
        let moved = std::mem::take(&mut self.moved);
        if moved + self.backlog == Bytes(0) {
            self.activity = Activity::Idle;
            return;
        }
        if !self.is_sending() && now - self.last_busy >= BURST_GAP {
            if self.in_burst < LEAST_BURST {
                self.unreported = Bytes(0);
            }
            self.in_burst = Bytes(0);
        }
        self.last_busy = now;
        self.in_burst += moved;
        self.unreported += moved;
        if self.is_sending() || self.in_burst + self.backlog >= LEAST_BURST {
            self.activity = self.judge(moved.0 as f64 / period.as_secs_f64());
        }
    }

    /// The activity of a flow that has just sent at `rate`.
    fn judge(&self, rate: f64) -> Activity {
        let keeps_up = match self.pace {
            Pace::Exactly(Rate(allowed)) => rate >= KEEPING_UP * allowed,
            // It was not being held to any rate, and may well want all that there is.
            Pace::Open | Pace::AtLeast(_) => !self.is_sending(),
        };
        if self.backlog > Bytes(0) || keeps_up {
            Activity::Backlogged
        } else {
            Activity::Limited(Rate(HEADROOM * rate))
        }
    }

    pub(super) fn is_sending(&self) -> bool {
        self.activity != Activity::Idle
    }

    pub(super) fn is_busy(&self) -> bool {
        self.is_sending() || self.backlog > Bytes(0)
    }

    pub(super) fn is_disused(&self, now: Timestamp) -> bool {
        now - self.last_busy >= DISUSE
    }

    /// Whether it can be removed, and its number given to another.
    pub(super) fn is_closed(&self) -> bool {
        let is_quiet = !self.is_busy() && self.moved == Bytes(0);
        self.addresses.is_empty() && is_quiet && self.reported == Activity::Idle
    }

    /// A grant that comes after the flow was reported idle was meant for its last bytes.
    pub(super) fn grant(&mut self, rate: Rate) {
        if self.reported != Activity::Idle && rate.0 >= 0.0 && rate.0.is_finite() {
            self.grant = Some(rate);
        }
    }

    fn least(&self) -> Rate {
        Rate((self.peak_backlog / DRAIN.as_secs_f64()).max(FLOOR.0))
    }

    /// Its pace, if that has changed. `starting_rate` is nothing while no grants hold.
    pub(super) fn new_pace(&mut self, starting_rate: Option<Rate>) -> Option<Pace> {
        let enough = |rate: Rate| Rate(rate.0.max(self.least().0));
        let pace = match (starting_rate, self.grant) {
            _ if self.addresses.is_empty() => Pace::Open,
            (None, _) => Pace::Open,
            (Some(_), Some(grant)) if self.is_sending() => Pace::Exactly(enough(grant)),
            (Some(starting_rate), _) => Pace::AtLeast(enough(starting_rate)),
        };
        let is_much_the_same = match (self.pace, pace) {
            (Pace::Exactly(old), Pace::Exactly(new)) | (Pace::AtLeast(old), Pace::AtLeast(new)) => {
                (new.0 - old.0).abs() <= NOTICEABLE * old.0
            }
            (old, new) => old == new,
        };
        if is_much_the_same {
            return None;
        }
        self.pace = pace;
        Some(pace)
    }

    pub(super) fn has_news(&self, now: Timestamp) -> bool {
        let has_progress = self.unreported > Bytes(0) && self.in_burst >= LEAST_BURST;
        let is_stale = self.is_sending() && now - self.reported_at >= REFRESH;
        self.activity != self.reported || has_progress || is_stale
    }

    pub(super) fn take_progress(&mut self, id: ClassId, now: Timestamp) -> DirectProgress {
        self.reported = self.activity;
        self.reported_at = now;
        if !self.is_sending() {
            self.grant = None;
        }
        DirectProgress {
            class: id,
            name: self.name.clone(),
            destination: self.destination.clone(),
            more: std::mem::take(&mut self.unreported),
            activity: self.activity,
            least: self.least(),
        }
    }
}
