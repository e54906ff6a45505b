//! One coflow's samples, summed up in bounded space.

use std::{cmp::Reverse, time::Duration};

use convoy_scheduler::Timestamp;

use super::{Bottleneck, Explanation, Port, QueueEntry, sample::Sample};
use crate::CoflowId;

/// The latest changes of queue that are kept. Only a shared coflow, which starts afresh, can have
/// more.
const QUEUE_ENTRIES: usize = 64;
/// The most bottlenecks, and holders of each, that are kept. A new one replaces the least.
pub(super) const KEPT: usize = 8;

#[derive(Clone, Default)]
pub(super) struct Profile {
    /// With shares summed over seconds, and not yet averaged.
    sums: Explanation,
    /// The last sample, which stands for all the time until the next.
    latest: Option<(Timestamp, Option<Sample>)>,
}

impl Profile {
    /// `sample` is nothing if no port holds the coflow up.
    pub(super) fn add(&mut self, entry: QueueEntry, sample: Option<Sample>, now: Timestamp) {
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
        let Some(sample) = sample else {
            self.sums.unhindered += time;
            return;
        };
        let seconds = time.as_secs_f64();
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
}

fn sort_bottlenecks(bottlenecks: &mut [Bottleneck]) {
    bottlenecks.sort_by_key(|bottleneck| Reverse(bottleneck.time));
}

fn sort_holders(holders: &mut [(CoflowId, f64)]) {
    holders.sort_by(|(_, a), (_, b)| b.total_cmp(a));
}

fn bottleneck_at(bottlenecks: &mut Vec<Bottleneck>, port: Port) -> &mut Bottleneck {
    if let Some(at) = bottlenecks.iter().position(|known| known.port == port) {
        return &mut bottlenecks[at];
    }
    if bottlenecks.len() == KEPT {
        sort_bottlenecks(bottlenecks);
        bottlenecks.pop();
    }
    bottlenecks.push_mut(Bottleneck {
        port,
        time: Duration::ZERO,
        own_share: 0.0,
        others_share: 0.0,
        holders: Vec::new(),
    })
}

fn share_of(holders: &mut Vec<(CoflowId, f64)>, holder: CoflowId) -> &mut f64 {
    if let Some(at) = holders.iter().position(|&(known, _)| known == holder) {
        return &mut holders[at].1;
    }
    if holders.len() == KEPT {
        sort_holders(holders);
        holders.pop();
    }
    &mut holders.push_mut((holder, 0.0)).1
}
