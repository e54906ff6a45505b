//! A token bucket whose rate may change at any moment.

use std::time::Duration;

use convoy_scheduler::{Rate, Timestamp};

/// Every flow of a daemon is woken on this grid, so that one timer serves them all.
const TICK: Duration = Duration::from_millis(4);
/// A bucket holds this much of its rate, which lets a flow make up for a late wake-up.
pub(super) const DEPTH: Duration = Duration::from_millis(20);
/// A flow sends once it has earned this much of its rate. Being less than a tick, it is there at
/// every tick, however late the one before was.
const QUANTUM: Duration = Duration::from_millis(2);
/// One TCP segment: the least that is worth sending, and what a new flow may send at once.
const SEGMENT: f64 = 1448.0;

/// What a flow may do now.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Permit {
    /// Send this many bytes. They have been paid for.
    Send(u64),
    /// Ask again then, or sooner if the rate changes.
    WaitUntil(Timestamp),
    /// Ask again when the rate changes.
    Paused,
}

/// Tokens are bytes, and rates are bytes a second.
#[derive(Debug)]
pub(super) struct Bucket {
    rate: f64,
    /// Below zero after a burst on credit.
    tokens: f64,
    least_depth: f64,
    last_filled: Timestamp,
    /// Tokens that found the bucket full.
    spilled: f64,
}

impl Bucket {
    pub(super) fn new(least_depth: f64, now: Timestamp) -> Self {
        Self {
            rate: 0.0,
            tokens: SEGMENT,
            least_depth,
            last_filled: now,
            spilled: 0.0,
        }
    }

    pub(super) fn rate(&self) -> Rate {
        Rate(self.rate)
    }

    fn depth(&self, rate: f64) -> f64 {
        (rate * DEPTH.as_secs_f64()).max(self.least_depth)
    }

    fn credit(&self) -> f64 {
        self.rate * DEPTH.as_secs_f64()
    }

    /// The tokens that it lacks to pay for `bytes`.
    pub(super) fn lacks(&self, bytes: u64) -> f64 {
        bytes as f64 - self.tokens
    }

    fn fill(&mut self, now: Timestamp) {
        let earned = self.rate * (now - self.last_filled).as_secs_f64();
        let room = (self.depth(self.rate) - self.tokens).max(0.0);
        let kept = earned.min(room);
        self.tokens += kept;
        self.spilled += earned - kept;
        self.last_filled = self.last_filled.max(now);
    }

    /// Keeps what was earned at the old rate: dropping it at every sync would lose much of the
    /// link. A debt is cut to what the new rate repays in [`DEPTH`], so that it stalls no flow.
    pub(super) fn set_rate(&mut self, rate: Rate, now: Timestamp) {
        self.fill(now);
        self.rate = rate.0;
        self.tokens = self.tokens.max(-self.credit());
    }

    /// Drops the tokens that a flow able to use only `rate` has no claim to.
    pub(super) fn trim(&mut self, rate: Rate) {
        self.tokens = self.tokens.min(self.depth(rate.0));
    }

    /// The tokens that have found the bucket full since the last call.
    pub(super) fn take_spilled(&mut self, now: Timestamp) -> f64 {
        self.fill(now);
        std::mem::take(&mut self.spilled)
    }

    /// Pays for up to `most` of the `ready` bytes, if enough has been earned to be worth a write.
    pub(super) fn take(&mut self, ready: u64, most: u64, now: Timestamp) -> Permit {
        self.fill(now);
        let ready = ready as f64;
        let quantum = (self.rate * QUANTUM.as_secs_f64()).max(SEGMENT);
        if self.tokens >= ready || (self.rate > 0.0 && self.tokens >= quantum) {
            return self.spend((self.tokens.min(ready) as u64).min(most));
        }
        let Some(worthwhile) = self.earned_by(quantum.min(ready), now) else {
            return Permit::Paused;
        };
        let tick = next_tick(worthwhile);
        // The last bytes do not wait for the grid.
        let all_earned = self.earned_by(ready, now);
        Permit::WaitUntil(all_earned.map_or(tick, |then| then.min(tick)))
    }

    /// Like [`Self::take`], but a burst that the rate pays for within [`DEPTH`] goes at once. It
    /// then takes its time on the wire, while the flow's average stays what was granted.
    pub(super) fn take_on_credit(&mut self, ready: u64, most: u64, now: Timestamp) -> Permit {
        self.fill(now);
        if self.lacks(ready) <= self.credit() {
            return self.spend(ready.min(most));
        }
        self.take(ready, most, now)
    }

    fn spend(&mut self, bytes: u64) -> Permit {
        self.tokens -= bytes as f64;
        Permit::Send(bytes)
    }

    /// When the bucket will hold `bytes`, if ever.
    fn earned_by(&self, bytes: f64, now: Timestamp) -> Option<Timestamp> {
        let wait = Duration::try_from_secs_f64((bytes - self.tokens) / self.rate).ok()?;
        // The wait was rounded to a nanosecond, perhaps down.
        Some(now + wait + Duration::from_nanos(1))
    }
}

fn next_tick(after: Timestamp) -> Timestamp {
    let past_tick = (after.0.as_nanos() % TICK.as_nanos()) as u64;
    after + (TICK - Duration::from_nanos(past_tick))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ms(millis: u64) -> Timestamp {
        Timestamp(Duration::from_millis(millis))
    }

    /// Bytes that a bottomless flow sends in the period when each wake-up is `late`.
    fn carried(bucket: &mut Bucket, mut now: Timestamp, until: Timestamp, late: Duration) -> f64 {
        let mut sent = 0;
        while now <= until {
            match bucket.take(u64::MAX, 1 << 18, now) {
                Permit::Send(bytes) => sent += bytes,
                Permit::WaitUntil(then) => now = then + late,
                Permit::Paused => break,
            }
        }
        sent as f64
    }

    #[test]
    fn a_pause_banks_nothing() {
        let mut bucket = Bucket::new(4096.0, ms(0));
        assert_eq!(bucket.take(1 << 30, 1 << 18, ms(4000)), Permit::Paused);
        bucket.set_rate(Rate(10e6), ms(5000));
        let sent = carried(&mut bucket, ms(5000), ms(5100), Duration::ZERO);
        assert!((0.96e6..=1e6 + SEGMENT).contains(&sent), "{sent}");
    }

    #[test]
    fn rates_from_a_megabit_to_ten_gigabits_hold_with_late_timers() {
        for megabits in [1.0, 10.0, 100.0, 1000.0, 10_000.0] {
            let (mut bucket, rate) = (Bucket::new(4096.0, ms(0)), Rate::mbit(megabits));
            bucket.set_rate(rate, ms(0));
            let sent = carried(&mut bucket, ms(0), ms(5000), Duration::from_micros(2100));
            assert!(
                (sent / 5.0 / rate.0 - 1.0).abs() < 0.005,
                "{megabits} Mbit/s: {sent}"
            );
        }
    }

    #[test]
    fn a_rate_that_changes_every_sync_loses_nothing() {
        let (mut bucket, mut sent) = (Bucket::new(4096.0, ms(0)), 0.0);
        for sync in 0..200 {
            bucket.set_rate(
                Rate([20e6, 0.0, 4e6, 16e6][sync as usize % 4]),
                ms(sync * 10),
            );
            sent += carried(
                &mut bucket,
                ms(sync * 10),
                ms(sync * 10 + 9),
                Duration::ZERO,
            );
        }
        assert!((sent / 20e6 - 1.0).abs() < 0.005, "{sent}");
    }

    #[test]
    fn one_byte_never_waits() {
        assert_eq!(
            Bucket::new(4096.0, ms(0)).take(1, 1 << 18, ms(0)),
            Permit::Send(1)
        );
    }

    #[test]
    fn credit_covers_one_depth_and_is_paid_back() {
        let mut bucket = Bucket::new(4096.0, ms(0));
        bucket.set_rate(Rate(1e6), ms(0));
        assert_eq!(
            bucket.take_on_credit(20_000, 1 << 18, ms(0)),
            Permit::Send(20_000)
        );
        assert_ne!(
            bucket.take_on_credit(20_000, 1 << 18, ms(10)),
            Permit::Send(20_000)
        );
        assert_eq!(
            bucket.take_on_credit(20_000, 1 << 18, ms(20)),
            Permit::Send(20_000)
        );
    }
}
