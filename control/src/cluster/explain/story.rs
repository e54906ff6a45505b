//! One coflow's samples, summed up in bounded space.

use std::cmp::Reverse;

use convoy_scheduler::Timestamp;

use super::{Bottleneck, Explanation, QueueEntry, sample::Hold};

/// The latest changes of queue that are kept. Only a shared coflow, which starts afresh, can have more.
const QUEUE_ENTRIES: usize = 64;
/// The most bottlenecks, and holders of each, that are kept. A new one takes the place of the least.
pub(super) const KEPT: usize = 8;

#[derive(Clone, Default)]
pub(super) struct Story {
    /// With shares summed over seconds, and not yet averaged.
    sums: Explanation,
    /// The last sample, which stands for all the time until the next.
    latest: Option<(Timestamp, Option<Hold>)>,
}

impl Story {
    pub(super) fn add(&mut self, entry: QueueEntry, hold: Option<Hold>, now: Timestamp) {
        self.settle(now);
        self.latest = Some((now, hold));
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
    pub(super) fn settle(&mut self, now: Timestamp) {
        let Some((then, hold)) = self.latest.take().filter(|&(then, _)| then < now) else {
            return;
        };
        let (time, seconds) = (now - then, (now - then).as_secs_f64());
        self.sums.observed += time;
        let Some(Hold {
            port,
            own,
            others,
            holders,
        }) = hold
        else {
            self.sums.unhindered += time;
            return;
        };
        let new = Bottleneck {
            port,
            time: Default::default(),
            own_share: 0.0,
            others_share: 0.0,
            holders: vec![],
        };
        let sum = entry(
            &mut self.sums.bottlenecks,
            new,
            |a, b| a.port == b.port,
            |sum| sum.time.as_secs_f64(),
        );
        sum.time += time;
        sum.own_share += own * seconds;
        sum.others_share += others * seconds;
        for (id, share) in holders {
            entry(
                &mut sum.holders,
                (id, 0.0),
                |a, b| a.0 == b.0,
                |held| held.1,
            )
            .1 += share * seconds;
        }
    }

    pub(super) fn tell(mut self, now: Timestamp) -> Explanation {
        self.settle(now);
        self.sums
            .bottlenecks
            .sort_by_key(|bottleneck| Reverse(bottleneck.time));
        for Bottleneck {
            time,
            own_share,
            others_share,
            holders,
            ..
        } in &mut self.sums.bottlenecks
        {
            holders.sort_by(|a, b| b.1.total_cmp(&a.1));
            for share in [own_share, others_share]
                .into_iter()
                .chain(holders.iter_mut().map(|held| &mut held.1))
            {
                *share /= time.as_secs_f64();
            }
        }
        self.sums
    }
}

/// The item of `list` that is the `same` as `new`, or else `new`, added to it.
fn entry<T>(list: &mut Vec<T>, new: T, same: fn(&T, &T) -> bool, weight: fn(&T) -> f64) -> &mut T {
    let at = list
        .iter()
        .position(|old| same(old, &new))
        .unwrap_or_else(|| {
            if list.len() == KEPT {
                list.sort_by(|a, b| weight(b).total_cmp(&weight(a)));
                list.pop();
            }
            list.push(new);
            list.len() - 1
        });
    &mut list[at]
}
