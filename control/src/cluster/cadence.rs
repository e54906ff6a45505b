//! When rates are computed.

use std::time::Duration;

use convoy_scheduler::Timestamp;

/// The interval stretches no further, so that grants are renewed well within their lifetime.
const LONGEST_INTERVAL: Duration = Duration::from_millis(500);
/// The time set aside for each sending host's report and its answer. With many such hosts, the
/// interval stretches before reports can pile up.
const TIME_PER_SENDER: Duration = Duration::from_micros(50);
/// The lateness that timers have on an idle machine.
const TIMER_SLACK: Duration = Duration::from_millis(2);
/// Rounds may take one part in this many of the coordinator's time.
const ROUND_TIME_PARTS: u32 = 2;
/// Each round that overruns stretches the interval by this factor, which doubles it in four.
const STRETCH: f64 = 1.2;
/// A stretch decays by a factor of e in this time. Going by time and not by rounds lets a quiet
/// spell end a stretch too.
const RECOVERY: Duration = Duration::from_secs(1);

/// Runs a round at once on an arrival or a completion, and at most once an interval for lesser
/// changes. Stretches the interval while the coordinator cannot keep up.
pub(super) struct Cadence {
    /// The configured interval.
    sync: Duration,
    interval: Duration,
    last_round: Timestamp,
    last_recovery: Timestamp,
    /// How long after it was due the last round began.
    lateness: Duration,
    /// No round begins before then, to leave time for other work.
    earliest: Timestamp,
    due: Option<Timestamp>,
}

impl Cadence {
    pub(super) fn new(sync: Duration) -> Self {
        Self {
            sync,
            interval: sync,
            last_round: Timestamp::default(),
            last_recovery: Timestamp::default(),
            lateness: Duration::ZERO,
            earliest: Timestamp::default(),
            due: None,
        }
    }

    pub(super) fn interval(&self) -> Duration {
        self.interval
    }

    pub(super) fn due(&self) -> Option<Timestamp> {
        self.due.map(|due| due.max(self.earliest))
    }

    /// Asks for a round as soon as possible.
    pub(super) fn hurry(&mut self, now: Timestamp) {
        self.ask(now);
    }

    /// Asks for a round when the interval is up.
    pub(super) fn defer(&mut self, now: Timestamp) {
        self.ask(now.max(self.last_round + self.interval));
    }

    fn ask(&mut self, at: Timestamp) {
        self.due = Some(self.due.map_or(at, |due| due.min(at)));
    }

    pub(super) fn begin(&mut self, now: Timestamp) {
        self.lateness = self.due().map_or(Duration::ZERO, |due| now - due);
        self.due = None;
        self.recover(now);
        self.last_round = now;
    }

    /// Lets a stretch decay, with or without rounds.
    pub(super) fn recover(&mut self, now: Timestamp) {
        let decay = (-(now - self.last_recovery).div_duration_f64(RECOVERY)).exp();
        self.interval = self.interval.mul_f64(decay).max(self.sync);
        self.last_recovery = now;
    }

    pub(super) fn allow_for(&mut self, senders: usize) {
        let needed = TIME_PER_SENDER.saturating_mul(senders as u32);
        self.interval = self.interval.max(needed.min(LONGEST_INTERVAL));
    }

    pub(super) fn end(&mut self, cost: Duration) {
        self.earliest = self.last_round + cost * ROUND_TIME_PARTS;
        let delay = self.lateness.saturating_sub(TIMER_SLACK) + cost;
        if delay > self.interval / ROUND_TIME_PARTS {
            let stretched = self.interval.mul_f64(STRETCH).min(LONGEST_INTERVAL);
            self.interval = stretched.max(self.sync);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SYNC: Duration = Duration::from_millis(10);

    fn run(cadence: &mut Cadence, now: &mut Timestamp, rounds: usize, cost: Duration) {
        for _ in 0..rounds {
            cadence.defer(*now);
            *now = cadence.due().unwrap();
            cadence.begin(*now);
            cadence.end(cost);
        }
    }

    #[test]
    fn the_interval_stretches_under_overload_and_comes_back() {
        let (mut cadence, mut now) = (Cadence::new(SYNC), Timestamp::default());
        run(&mut cadence, &mut now, 50, Duration::from_millis(1));
        assert_eq!(cadence.interval(), SYNC);
        run(&mut cadence, &mut now, 50, Duration::from_millis(30));
        assert!(
            cadence.interval() >= Duration::from_millis(55),
            "{:?}",
            cadence.interval()
        );
        run(&mut cadence, &mut now, 200, Duration::from_millis(1));
        assert_eq!(cadence.interval(), SYNC);
    }

    #[test]
    fn the_interval_leaves_time_for_every_senders_report() {
        let mut cadence = Cadence::new(SYNC);
        for (senders, millis) in [(150, 10), (1000, 50), (100_000, 500)] {
            cadence.allow_for(senders);
            assert_eq!(cadence.interval(), Duration::from_millis(millis));
        }
    }

    #[test]
    fn an_arrival_does_not_wait_for_the_interval() {
        let (mut cadence, mut now) = (Cadence::new(SYNC), Timestamp::default());
        run(&mut cadence, &mut now, 1, Duration::ZERO);
        cadence.defer(now);
        assert_eq!(cadence.due(), Some(now + SYNC));
        cadence.hurry(now);
        assert_eq!(cadence.due(), Some(now));
    }
}
