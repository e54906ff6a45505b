//! From a pace to the settings of a class and of the filter inside it.
//!
//! Neither could do alone. HTB keeps exact accounts through any number of changes, but it sends a
//! packet first and waits afterwards, and no change shortens that wait: after one packet at a low
//! rate, a flow would stay still for seconds. A filter waits first and obeys a change at once, but
//! every change lets a packet through. So HTB sets high rates, and the filter low ones.

use std::time::Duration;

use convoy_control::shaper::{DRAIN, Pace};
use convoy_scheduler::Rate;

use crate::interface::Properties;

/// Bytes a second that are no limit.
const OPEN: u64 = 1 << 38;
/// HTB is never so slow that a packet takes longer than this.
const LONGEST_WAIT: Duration = Duration::from_millis(40);
/// Where an offloaded packet would hold the link for longer, it is cut into frames as it is queued.
const LONGEST_PACKET: Duration = Duration::from_millis(3);
/// A filter's rate stays while the one wanted is within this factor of it.
const TOLERANCE: f64 = 1.2;
/// The bytes that a class holds. TCP itself keeps a socket's part to a few packets, and a socket
/// whose packets are refused here gives up within seconds.
const ROOMY: u32 = 256 << 20;
/// Forwarded packets are not counted against their socket, so only loss tells it to slow down.
/// Their class holds this much of the link's time, and at least a few packets.
const FORWARDED_TIME: Duration = Duration::from_millis(20);
const LEAST_FORWARDED: u32 = 256 << 10;

/// Rates are bytes a second, headers included.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Throttle {
    pub(super) class: ClassRates,
    pub(super) filter: Filter,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct ClassRates {
    pub(super) assured: u64,
    /// The most, with what it borrows.
    pub(super) ceiling: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Filter {
    pub(super) rate: u64,
    /// The largest packet that it passes whole. It must never shrink, since a larger packet that
    /// was already queued would block it for good.
    pub(super) packet: u32,
    /// The most bytes that it holds.
    pub(super) limit: u32,
}

impl ClassRates {
    const fn exactly(rate: u64) -> Self {
        Self {
            assured: rate,
            ceiling: rate,
        }
    }
}

impl Throttle {
    /// Lets everything out, whatever the settings were under which it was queued.
    pub(super) const REMOVING: Self = Self {
        class: ClassRates::exactly(OPEN),
        filter: Filter {
            rate: OPEN,
            packet: ROOMY,
            limit: ROOMY,
        },
    };
}

/// What follows from an interface's packet sizes and its line rate.
#[derive(Clone, Copy)]
pub(super) struct Sizing {
    link: f64,
    payload_share: f64,
    packet: u32,
    /// A whole offloaded packet would hold the link for long.
    pub(super) is_slow: bool,
}

impl Sizing {
    pub(super) fn new(interface: Properties, Rate(link): Rate) -> Self {
        let payload_share = interface.payload_share();
        let two_frames = 2 * interface.frame();
        // A queue counts the headers of every frame in an offloaded packet.
        let offloaded = f64::from(interface.offload_size) / payload_share + f64::from(two_frames);
        let is_slow = offloaded / link > LONGEST_PACKET.as_secs_f64();
        Self {
            link,
            payload_share,
            is_slow,
            packet: if is_slow {
                two_frames
            } else {
                offloaded as u32
            },
        }
    }

    pub(super) fn payload_share(self) -> f64 {
        self.payload_share
    }

    pub(super) fn link(self) -> ClassRates {
        ClassRates::exactly(self.link as u64)
    }

    /// It has no room for even a header.
    pub(super) fn filter_of_sink(self) -> Filter {
        Filter {
            rate: OPEN,
            packet: self.packet,
            limit: 1,
        }
    }

    /// The settings for `pace`, of a class that has `current` ones.
    pub(super) fn throttle(self, pace: Pace, current: Option<&Throttle>) -> Throttle {
        let packet = f64::from(self.packet);
        let slowest_class = packet / LONGEST_WAIT.as_secs_f64();
        let mut filter = Filter {
            rate: OPEN,
            packet: self.packet,
            limit: current.map_or(ROOMY, |current| current.filter.limit),
        };
        let class = match pace {
            Pace::Open => ClassRates::exactly(OPEN),
            Pace::AtLeast(Rate(payload)) => {
                let assured = (payload / self.payload_share).max(slowest_class);
                ClassRates {
                    assured: assured as u64,
                    ceiling: assured.max(self.link) as u64,
                }
            }
            Pace::Exactly(Rate(payload)) => {
                let rate = payload / self.payload_share;
                if rate < slowest_class {
                    let wanted = rate.max(packet / DRAIN.as_secs_f64());
                    let kept = current.map(|current| current.filter.rate);
                    let kept = kept.filter(|&kept| is_near(kept as f64, wanted));
                    filter.rate = kept.unwrap_or(wanted as u64);
                }
                ClassRates::exactly(rate.max(slowest_class) as u64)
            }
        };
        Throttle { class, filter }
    }

    pub(super) fn for_forwarded(self, mut throttle: Throttle) -> Throttle {
        let limit = (self.link * FORWARDED_TIME.as_secs_f64()) as u32;
        throttle.filter.limit = limit.max(LEAST_FORWARDED);
        throttle
    }
}

fn is_near(one: f64, other: f64) -> bool {
    one.max(other) <= TOLERANCE * one.min(other)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ethernet(mbit: f64) -> Sizing {
        let interface = Properties {
            index: 1,
            mtu: 1500,
            offload_size: 65_536,
        };
        Sizing::new(interface, Rate::mbit(mbit))
    }

    #[test]
    fn only_a_slow_link_has_its_packets_cut() {
        assert!(ethernet(100.0).packet < 4_000);
        assert!(ethernet(1_000.0).packet > 65_536);
    }

    #[test]
    fn no_rate_holds_a_packet_for_long_or_changes_the_packet_size() {
        for link in [25.0, 100.0, 10_000.0] {
            let sizing = ethernet(link);
            let packet = f64::from(sizing.packet);
            for payload in [0.0, 1.0, 1e3, 1e5, 1e6, 1e9] {
                let Throttle { class, filter } =
                    sizing.throttle(Pace::Exactly(Rate(payload)), None);
                let case = format!("{payload} B/s at {link}Mbit");
                let class_wait = packet / class.ceiling as f64;
                let filter_wait = packet / filter.rate as f64;
                assert!(class_wait <= 1.001 * LONGEST_WAIT.as_secs_f64(), "{case}");
                assert!(filter_wait <= 1.001 * DRAIN.as_secs_f64(), "{case}");
                assert_eq!(filter.packet, sizing.packet, "{case}");

                let wanted = (payload / sizing.payload_share).max(packet / DRAIN.as_secs_f64());
                let enforced = class.ceiling.min(filter.rate) as f64;
                assert!((enforced - wanted).abs() <= 1.0, "{case}");
            }
        }
    }

    #[test]
    fn a_small_change_leaves_the_filter_alone() {
        let sizing = ethernet(100.0);
        let at = |payload, current| sizing.throttle(Pace::Exactly(Rate(payload)), current);
        let first = at(10_000.0, None);
        assert_eq!(at(11_000.0, Some(&first)), first);
        assert!(at(20_000.0, Some(&first)).filter.rate > 20_000);
    }
}
