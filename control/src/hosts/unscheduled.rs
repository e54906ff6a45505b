//! Traffic that belongs to no coflow: what passes a host's interface, less what flows have sent.

use std::time::Duration;

use convoy_scheduler::{Bytes, PortId, Rate, Timestamp};

use crate::sync::Traffic;

/// The estimate follows a change by all but 1/e in this time. A receiver's counters and its
/// senders' reports are an interval apart, which must be a small part of it.
const SMOOTHING: Duration = Duration::from_millis(400);
/// Less than this share of a port is taken for error: headers, frames and repeated packets.
const NOISE: f64 = 0.025;
/// The room left is this much more than was used, so that its using more can be seen.
const HEADROOM: f64 = 1.1;
/// TCP takes all the room that it is left, so it is left no more than this share of a port.
const MOST_ROOM: f64 = 0.5;

/// A rate on each of the two ports of a host or a rack.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct PortRates {
    pub uplink: Rate,
    pub downlink: Rate,
}

impl PortRates {
    /// The rate in the direction of `port`.
    pub(crate) fn of(mut self, port: PortId) -> Rate {
        *self.of_mut(port)
    }

    pub(crate) fn of_mut(&mut self, port: PortId) -> &mut Rate {
        if port.is_uplink() {
            &mut self.uplink
        } else {
            &mut self.downlink
        }
    }
}

#[derive(Default)]
pub(crate) struct Unscheduled {
    /// What flows have sent from and to the host since the last count.
    pub(super) scheduled: Traffic,
    last_count: Option<(Timestamp, Traffic)>,
    /// Below zero while flows' bytes have been reported and not yet counted.
    estimate: PortRates,
}

impl Unscheduled {
    pub(crate) fn count(&mut self, traffic: Traffic, now: Timestamp) {
        let scheduled = std::mem::take(&mut self.scheduled);
        let Some((then, before)) = self.last_count.replace((now, traffic)) else {
            return;
        };
        let period = (now - then).max(Duration::from_micros(1));
        let weight = 1.0 - (-period.div_duration_f64(SMOOTHING)).exp();
        let follow = |estimate: &mut Rate, counted: Bytes, scheduled: Bytes| {
            let rate = (counted.0 as f64 - scheduled.0 as f64) / period.as_secs_f64();
            estimate.0 += weight * (rate - estimate.0);
        };
        let PortRates { uplink, downlink } = &mut self.estimate;
        follow(uplink, traffic.sent - before.sent, scheduled.sent);
        follow(
            downlink,
            traffic.received - before.received,
            scheduled.received,
        );
    }

    /// What there is on ports of which `usable` is handed out.
    pub(crate) fn rates(&self, usable: Rate) -> PortRates {
        let beyond_noise = |rate: Rate| match rate.0 > NOISE * usable.0 {
            true => rate,
            false => Rate(0.0),
        };
        PortRates {
            uplink: beyond_noise(self.estimate.uplink),
            downlink: beyond_noise(self.estimate.downlink),
        }
    }
}

/// What coflows may have of a port that has this much unscheduled traffic.
pub(super) fn left_for_coflows(usable: Rate, unscheduled: Rate) -> Rate {
    Rate(usable.0 - (HEADROOM * unscheduled.0).min(MOST_ROOM * usable.0))
}
