//! One coflow's samples, summed up in bounded space.

use std::{cmp::Reverse, time::Duration};

use convoy_scheduler::Timestamp;

use super::{Bottleneck, Explanation, OrderEntry, Port, QueueEntry, SharedPort, sample::Sample};
use crate::CoflowId;

/// The latest changes of queue that are kept. Only a shared coflow, which starts afresh, can have
/// more.
const QUEUE_ENTRIES: usize = 64;
/// The latest changes of order that are kept, which fit on a screen.
const ORDER_ENTRIES: usize = 16;
/// The most bottlenecks, and holders of each, that are kept. A new one replaces the least.
pub(super) const KEPT: usize = 8;

#[derive(Clone, Default)]
pub(super) struct Profile {
    /// With shares summed over seconds, and not yet averaged.
    sums: Explanation,
    /// Likewise.
    shared: Vec<SharedPort>,
    pub(super) orders: Vec<OrderEntry>,
    /// The last sample, which stands for all the time until the next.
    latest: Option<(Timestamp, Sample)>,
}

impl Profile {
    pub(super) fn add(&mut self, entry: QueueEntry, sample: Sample, now: Timestamp) {
        self.count_until(now);
        self.latest = Some((now, sample));
        self.sums.samples += 1;
        let queues = &mut self.sums.queues;
        if queues.last().is_none_or(|last| last.queue != entry.queue) {
            if queues.len() == QUEUE_ENTRIES {
                queues.remove(0);
            }
            queues.push(entry);
        }
    }

    pub(super) fn add_order(&mut self, entry: OrderEntry) {
        let is_same = |last: &OrderEntry| last.order == entry.order && last.queue == entry.queue;
        if self.orders.last().is_some_and(is_same) {
            return;
        }
        if self.orders.len() == ORDER_ENTRIES {
            self.orders.remove(0);
        }
        self.orders.push(entry);
    }

    /// Counts the time since the last sample.
    pub(super) fn count_until(&mut self, now: Timestamp) {
        let Some((taken, sample)) = self.latest.take() else {
            return;
        };
        let time = now - taken;
        if time.is_zero() {
            return;
        }
        self.sums.observed += time;
        let seconds = time.as_secs_f64();
        if let Some((port, share)) = sample.shared {
            let sum = shared_port_at(&mut self.shared, port);
            sum.time += time;
            sum.share += share * seconds;
        }
        let Some(sample) = sample.bottleneck else {
            self.sums.unhindered += time;
            return;
        };
        let sum = bottleneck_at(&mut self.sums.bottlenecks, sample.port);
        sum.time += time;
        sum.own_share += sample.own_share * seconds;
        sum.others_share += sample.others_share * seconds;
        for (holder, share) in sample.holders {
            *share_of(&mut sum.holders, holder) += share * seconds;
        }
    }

    pub(super) fn into_explanation(mut self, now: Timestamp) -> Explanation {
        self.count_until(now);
        sort_bottlenecks(&mut self.sums.bottlenecks);
        for bottleneck in &mut self.sums.bottlenecks {
            let seconds = bottleneck.time.as_secs_f64();
            bottleneck.own_share /= seconds;
            bottleneck.others_share /= seconds;
            sort_holders(&mut bottleneck.holders);
            for (_, share) in &mut bottleneck.holders {
                *share /= seconds;
            }
        }
        self.sums
    }

    pub(super) fn into_shared_ports(mut self, now: Timestamp) -> Vec<SharedPort> {
        self.count_until(now);
        sort_shared_ports(&mut self.shared);
        for shared in &mut self.shared {
            shared.share /= shared.time.as_secs_f64();
        }
        self.shared
    }
}

fn sort_bottlenecks(bottlenecks: &mut [Bottleneck]) {
    bottlenecks.sort_by_key(|bottleneck| Reverse(bottleneck.time));
}

fn sort_shared_ports(ports: &mut [SharedPort]) {
    ports.sort_by_key(|shared| Reverse(shared.time));
}

fn sort_holders(holders: &mut [(CoflowId, f64)]) {
    holders.sort_by(|(_, a), (_, b)| b.total_cmp(a));
}

fn bottleneck_at(bottlenecks: &mut Vec<Bottleneck>, port: Port) -> &mut Bottleneck {
    let new = Bottleneck {
        port,
        time: Duration::ZERO,
        own_share: 0.0,
        others_share: 0.0,
        holders: Vec::new(),
    };
    find_or_add(bottlenecks, new, |a, b| a.port == b.port, sort_bottlenecks)
}

fn shared_port_at(ports: &mut Vec<SharedPort>, port: Port) -> &mut SharedPort {
    let new = SharedPort {
        port,
        time: Duration::ZERO,
        share: 0.0,
    };
    find_or_add(ports, new, |a, b| a.port == b.port, sort_shared_ports)
}

fn share_of(holders: &mut Vec<(CoflowId, f64)>, holder: CoflowId) -> &mut f64 {
    &mut find_or_add(holders, (holder, 0.0), |a, b| a.0 == b.0, sort_holders).1
}

/// The sum that is for the same thing as `new`. If there is none, `new` takes the place of the one
/// that sorts last.
fn find_or_add<T>(
    sums: &mut Vec<T>,
    new: T,
    is_same: fn(&T, &T) -> bool,
    sort: fn(&mut [T]),
) -> &mut T {
    if let Some(at) = sums.iter().position(|sum| is_same(sum, &new)) {
        return &mut sums[at];
    }
    if sums.len() == KEPT {
        sort(sums);
        sums.pop();
    }
    sums.push_mut(new)
}
