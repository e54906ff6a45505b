//! A host's link, which the kernel shapes with a token bucket in each direction.

use std::time::Duration;

use convoy_scheduler::Rate;

use crate::Error;

/// A bucket must hold a 64 KiB offloaded packet with all of its headers.
const MIN_BURST_BYTES: f64 = 72.0 * 1024.0;
/// The kernel keeps the nanoseconds that a packet takes in 32 bits, so a link cannot be very slow.
const MIN_RATE: Rate = Rate::mbit(0.5);

/// A host's link, which is the same in both directions.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Link {
    /// The line rate.
    pub rate: Rate,
    /// How long a packet may wait before the link drops it.
    pub queue: Duration,
}

impl Link {
    pub(super) fn check(self) -> Result<(), Error> {
        let Self { rate, queue } = self;
        if rate < MIN_RATE {
            return Err(Error::Invalid(format!(
                "{rate} is below an emulated link's limit of {MIN_RATE}"
            )));
        }
        // The kernel keeps the queue's bytes in 32 bits too.
        if self.queue_bytes() > f64::from(u32::MAX) {
            return Err(Error::Invalid(format!(
                "a queue of {queue:?} at {rate} is past an emulated link's limit of 4 GB"
            )));
        }
        Ok(())
    }

    /// The line for `tc` that shapes what leaves an interface.
    pub(super) fn qdisc(self, interface: &str) -> String {
        format!(
            "qdisc add dev {interface} root tbf rate {:.0}bit burst {:.0} limit {:.0}\n",
            self.rate.0 * 8.0,
            self.burst_bytes(),
            self.queue_bytes()
        )
    }

    /// On a fast link, what it carries in a millisecond.
    fn burst_bytes(self) -> f64 {
        (self.rate.0 / 1000.0).max(MIN_BURST_BYTES)
    }

    /// The most that may wait.
    fn queue_bytes(self) -> f64 {
        self.burst_bytes() + self.rate.0 * self.queue.as_secs_f64()
    }
}
