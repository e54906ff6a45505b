//! When rates are computed.

use std::time::Duration;

use convoy_scheduler::Timestamp;

const LONGEST: Duration = Duration::from_millis(500);
/// The time set aside for each sending host's report and its answer. With many, the interval stretches before
/// reports can pile up.
const PER_SENDER: Duration = Duration::from_micros(50);
/// Lateness that timers have on an idle machine.
const TIMER_SLACK: Duration = Duration::from_millis(2);

/// Runs a round each interval while bytes move, and at once on an arrival or a completion. Stretches the
/// interval while the coordinator cannot keep up.
pub(super) struct Cadence {
    sync: Duration,
    interval: Duration,
    began: Timestamp,
    lateness: Duration,
    /// The earliest start that leaves half the time for other work.
    rested: Timestamp,
    due: Option<Timestamp>,
}

impl Cadence {
    pub(super) fn new(sync: Duration) -> Self {
        let never = Timestamp::default();
        Self {
            sync,
            interval: sync,
            began: never,
            lateness: Duration::ZERO,
            rested: never,
            due: None,
        }
    }

    pub(super) fn interval(&self) -> Duration {
        self.interval
    }

    pub(super) fn due(&self) -> Option<Timestamp> {
        self.due
    }

    /// Asks for a round as soon as possible.
    pub(super) fn hurry(&mut self, now: Timestamp) {
        self.ask(now);
    }

    /// Asks for a round when the interval is up.
    pub(super) fn moved(&mut self, now: Timestamp) {
        self.ask(now.max(self.began + self.interval));
    }

    fn ask(&mut self, at: Timestamp) {
        let at = at.max(self.rested);
        self.due = Some(self.due.map_or(at, |due| due.min(at)));
    }

    pub(super) fn begin(&mut self, now: Timestamp) {
        self.lateness = self.due.take().map_or(Duration::ZERO, |due| now - due);
        // Recovery goes by time and not by rounds, so a quiet spell ends a stretch too.
        let recovery = (-(now - self.began).as_secs_f64()).exp();
        self.interval = self.interval.mul_f64(recovery).max(self.sync);
        self.began = now;
    }

    pub(super) fn allow_for(&mut self, senders: usize) {
        self.interval = self
            .interval
            .max(PER_SENDER.saturating_mul(senders as u32).min(LONGEST));
    }

    pub(super) fn end(&mut self, cost: Duration) {
        self.rested = self.began + cost * 2;
        if self.lateness.saturating_sub(TIMER_SLACK) + cost > self.interval / 2 {
            self.interval = self.interval.mul_f64(1.2).min(LONGEST).max(self.sync);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SYNC: Duration = Duration::from_millis(10);

    fn run(cadence: &mut Cadence, now: &mut Timestamp, rounds: usize, cost: Duration) {
        for _ in 0..rounds {
            cadence.moved(*now);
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
        cadence.moved(now);
        assert_eq!(cadence.due(), Some(now + SYNC));
        cadence.hurry(now);
        assert_eq!(cadence.due(), Some(now));
    }
}
