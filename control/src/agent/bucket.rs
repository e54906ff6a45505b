//! A token bucket whose rate may change at any moment.

use std::time::Duration;

use convoy_scheduler::{Rate, Timestamp};

/// Every flow of a daemon is woken on this grid, so that one timer serves them all.
const TICK: Duration = Duration::from_millis(4);
/// A bucket holds this much of its rate, which lets a flow make up for a late wake-up.
const DEPTH: Duration = Duration::from_millis(20);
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

#[derive(Debug)]
pub(super) struct Bucket {
    rate: f64,
    tokens: f64,
    least_depth: f64,
    filled: Timestamp,
    spilled: f64,
}

impl Bucket {
    pub(super) fn new(least_depth: f64, now: Timestamp) -> Self {
        Self {
            rate: 0.0,
            tokens: SEGMENT,
            least_depth,
            filled: now,
            spilled: 0.0,
        }
    }

    pub(super) fn rate(&self) -> Rate {
        Rate(self.rate)
    }

    fn depth(&self, rate: f64) -> f64 {
        (rate * DEPTH.as_secs_f64()).max(self.least_depth)
    }

    fn fill(&mut self, now: Timestamp) {
        let earned = self.rate * (now - self.filled).as_secs_f64();
        let kept = earned.min((self.depth(self.rate) - self.tokens).max(0.0));
        self.tokens += kept;
        self.spilled += earned - kept;
        self.filled = self.filled.max(now);
    }

    /// Keeps what was earned at the old rate: dropping it at every sync would lose much of the link.
    pub(super) fn set_rate(&mut self, rate: Rate, now: Timestamp) {
        self.fill(now);
        self.rate = rate.0;
    }

    /// Drops the tokens that a flow able to use only `rate` has no claim to.
    pub(super) fn trim(&mut self, rate: Rate) {
        self.tokens = self.tokens.min(self.depth(rate.0));
    }

    /// Tokens that found the bucket full since the last call.
    pub(super) fn take_spilled(&mut self, now: Timestamp) -> f64 {
        self.fill(now);
        std::mem::take(&mut self.spilled)
    }

    /// Pays for up to `most` of the `ready` bytes, if enough has been earned to be worth a write.
    pub(super) fn take(&mut self, ready: u64, most: u64, now: Timestamp) -> Permit {
        self.fill(now);
        let (ready, quantum) = (
            ready as f64,
            (self.rate * TICK.as_secs_f64() / 2.0).max(SEGMENT),
        );
        let all_covered = self.tokens >= ready;
        if all_covered || (self.rate > 0.0 && self.tokens >= quantum) {
            let bytes = (self.tokens.min(ready) as u64).min(most);
            self.tokens -= bytes as f64;
            return Permit::Send(bytes);
        }
        let earned_by = |bytes: f64| {
            let wait = Duration::try_from_secs_f64((bytes - self.tokens) / self.rate).ok()?;
            Some(now + wait + Duration::from_nanos(1))
        };
        let Some(soonest) = earned_by(quantum.min(ready)).filter(|_| self.rate > 0.0) else {
            return Permit::Paused;
        };
        let past_tick = (soonest.0.as_nanos() % TICK.as_nanos()) as u64;
        let tick = soonest + (TICK - Duration::from_nanos(past_tick));
        Permit::WaitUntil(earned_by(ready).map_or(tick, |last_byte| last_byte.min(tick)))
    }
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
}
