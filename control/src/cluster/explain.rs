//! Why a coflow takes as long as it does: its queues over time, its bottleneck ports, and who held them.

mod sample;
mod story;
#[cfg(test)]
mod tests;

use std::{collections::VecDeque, sync::Arc, time::Duration};

use convoy_scheduler::{Bytes, Timestamp};
use rustc_hash::FxHashMap;

use self::story::Story;
use super::Cluster;
use crate::{CoflowId, Refusal};

/// The pause after a sample, for each flow, coflow and host that it looked at. A small cluster is sampled in
/// every round, and a large one just as cheaply over time.
const PAUSE_PER_ITEM: Duration = Duration::from_micros(20);
/// How many ended coflows can still be explained.
const ENDED: usize = 1000;

/// One direction of a host's link.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Port {
    pub host: Arc<str>,
    pub uplink: bool,
}

/// A coflow entering a queue.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct QueueEntry {
    /// Since the coflow's submission.
    pub at: Duration,
    pub queue: u8,
    pub sent: Bytes,
    /// It is there for the number of ports that it occupies, whatever it has sent.
    pub wide: bool,
}

/// A port that held a coflow up. Shares are of the port's usable rate, averaged over `time`.
#[derive(Debug, Clone, PartialEq)]
pub struct Bottleneck {
    pub port: Port,
    pub time: Duration,
    pub own_share: f64,
    /// Granted to all other coflows, whether or not they are among `holders`.
    pub others_share: f64,
    /// The largest first.
    pub holders: Vec<(CoflowId, f64)>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Explanation {
    pub samples: u64,
    /// From the first sample until now, or until the coflow ended.
    pub observed: Duration,
    /// The part of `observed` in which none of its flows could have used more of a port.
    pub unhindered: Duration,
    pub queues: Vec<QueueEntry>,
    /// The longest first.
    pub bottlenecks: Vec<Bottleneck>,
}

#[derive(Default)]
pub(super) struct Stories {
    by_coflow: FxHashMap<CoflowId, Story>,
    ended: VecDeque<CoflowId>,
    /// Grants have been computed since the last sample.
    stale: bool,
    next_sample: Timestamp,
}

impl Stories {
    pub(super) fn close(&mut self, id: CoflowId, now: Timestamp) {
        let Some(story) = self.by_coflow.get_mut(&id) else {
            return;
        };
        story.settle(now);
        self.ended.push_back(id);
        if self.ended.len() > ENDED
            && let Some(oldest) = self.ended.pop_front()
        {
            self.by_coflow.remove(&oldest);
        }
    }
}

impl Cluster {
    pub(super) fn sample_if_due(&mut self, after_round: bool, now: Timestamp) {
        let stories = &mut self.stories;
        stories.stale |= after_round;
        if !stories.stale || now < stories.next_sample {
            return;
        }
        let coflows: Vec<_> = self
            .running
            .values()
            .filter(|coflow| coflow.result.is_none())
            .collect();
        let mut items = self.hosts.len();
        for (coflow, hold) in coflows.iter().zip(sample::holds(&coflows, &self.hosts)) {
            let entry = QueueEntry {
                at: now - Timestamp(coflow.header.submitted),
                queue: coflow.history.queue(),
                sent: coflow.history.sent(),
                wide: coflow.history.is_wide(),
            };
            stories
                .by_coflow
                .entry(coflow.header.id)
                .or_default()
                .add(entry, hold, now);
            items += 1 + coflow.live.len();
        }
        (stories.stale, stories.next_sample) = (false, now + PAUSE_PER_ITEM * items as u32);
    }

    /// What the samples show of a coflow. It has none if it ended between two, long ago or before a restart.
    pub fn explain(&self, id: CoflowId, now: Timestamp) -> Result<Explanation, Refusal> {
        match self.stories.by_coflow.get(&id) {
            Some(story) => Ok(story.clone().tell(now)),
            None => self.summary(id).map(|_| Explanation::default()),
        }
    }

    /// The name of a coflow that is running or in the history.
    pub fn name_of(&self, id: CoflowId) -> Option<&str> {
        let ended = || {
            self.history
                .results
                .get(&id)
                .map(|(result, _)| &*result.name)
        };
        self.running
            .get(&id)
            .map(|coflow| &*coflow.header.name)
            .or_else(ended)
    }

    /// How many coflows, and how many unfinished flows, are in each queue.
    pub fn queue_lengths(&self) -> Vec<(usize, usize)> {
        let mut queues = vec![(0, 0); self.settings().queues.into()];
        for coflow in self
            .running
            .values()
            .filter(|coflow| coflow.result.is_none())
        {
            // Just after the queues have been made fewer, a coflow may still be in one that is gone.
            let index = usize::from(coflow.history.queue()).min(queues.len() - 1);
            queues[index] = (queues[index].0 + 1, queues[index].1 + coflow.unfinished);
        }
        queues
    }
}
