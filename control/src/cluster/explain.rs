//! Why a coflow takes as long as it does: its place in the order over time, its bottleneck ports, and who held
//! them.

mod profile;
mod sample;
#[cfg(test)]
mod tests;

use std::{collections::VecDeque, sync::Arc, time::Duration};

use convoy_scheduler::{Bytes, Timestamp};
use rustc_hash::FxHashMap;

use self::profile::Profile;
use super::{Cluster, coflow::Coflow};
use crate::{CoflowId, Refusal};

/// The pause after a sample, for each flow, coflow and host that it covers. A small cluster is
/// sampled in every round, and a large one just as cheaply over time.
const PAUSE_PER_ITEM: Duration = Duration::from_micros(20);
/// How many ended coflows can still be explained.
const ENDED: usize = 1000;

/// Before a rack's name, where a host's would be. No host's name has a space.
const RACK: &str = "rack ";

/// One direction of a host's link, or of a rack's.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Port {
    /// For a rack, `rack NAME`.
    pub host: Arc<str>,
    pub uplink: bool,
}

impl Port {
    /// The rack that it belongs to, unless it is a host's.
    #[doc(hidden)]
    pub fn rack(&self) -> Option<&str> {
        self.host.strip_prefix(RACK)
    }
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

/// A coflow taking another place in the order.
#[derive(Debug, Clone, Copy, PartialEq)]
#[doc(hidden)]
pub struct OrderEntry {
    /// Since the coflow's submission.
    pub at: Duration,
    pub sent: Bytes,
    pub order: Option<u32>,
    /// Only under a policy that has queues.
    pub queue: Option<u8>,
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

/// The port of a coflow's that had the most unscheduled traffic, for some of the time.
#[derive(Debug, Clone, PartialEq)]
pub struct SharedPort {
    pub port: Port,
    pub time: Duration,
    /// That traffic's share of the port's usable rate, averaged over `time`.
    pub share: f64,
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

/// What is in one queue.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct QueueLength {
    pub coflows: usize,
    pub unfinished_flows: usize,
}

/// The samples of every coflow that can be explained.
#[derive(Default)]
pub(super) struct Profiles {
    by_coflow: FxHashMap<CoflowId, Profile>,
    ended: VecDeque<CoflowId>,
    /// Grants have changed, or bytes may have moved, since the last sample.
    has_changed: bool,
    next_sample: Timestamp,
}

impl Profiles {
    pub(super) fn note_change(&mut self) {
        self.has_changed = true;
    }

    /// Stops counting time for a coflow that has ended.
    pub(super) fn close(&mut self, id: CoflowId, now: Timestamp) {
        let Some(profile) = self.by_coflow.get_mut(&id) else {
            return;
        };
        profile.count_until(now);
        self.ended.push_back(id);
        if self.ended.len() > ENDED
            && let Some(oldest) = self.ended.pop_front()
        {
            self.by_coflow.remove(&oldest);
        }
    }
}

impl Cluster {
    pub(super) fn sample_if_due(&mut self, now: Timestamp) {
        let is_due = self.profiles.has_changed && now >= self.profiles.next_sample;
        if !is_due || self.running.is_empty() {
            return;
        }
        self.number_order();
        let has_queues = self.settings().policy.has_queues();
        let profiles = &mut self.profiles;
        let coflows: Vec<&Coflow> = self
            .running
            .values()
            .filter(|coflow| !coflow.has_ended())
            .collect();
        let samples = sample::of_each(&coflows, &self.hosts, self.rounds.links.topology());
        let mut items = self.hosts.slots().len();
        for (coflow, sample) in coflows.into_iter().zip(samples) {
            let queue = QueueEntry {
                at: now - Timestamp(coflow.header.submitted),
                queue: coflow.history.queue(),
                sent: coflow.history.sent(),
                wide: coflow.history.is_wide(),
            };
            let profile = profiles.by_coflow.entry(coflow.header.id).or_default();
            if coflow.is_resting() {
                // This may be the gap that ends its burst, which is no part of its time.
                profile.count_until(now);
            } else {
                profile.add(queue, sample, now);
                profile.add_order(OrderEntry {
                    at: queue.at,
                    sent: queue.sent,
                    order: coflow.order,
                    queue: has_queues.then_some(queue.queue),
                    wide: has_queues && queue.wide,
                });
            }
            items += 1 + coflow.live.len();
        }
        profiles.has_changed = false;
        profiles.next_sample = now + PAUSE_PER_ITEM * items as u32;
    }

    /// What the samples show of a coflow. It has none if it ended between two samples, long ago or
    /// before a restart.
    pub fn explain(&self, id: CoflowId, now: Timestamp) -> Result<Explanation, Refusal> {
        if let Some(profile) = self.profiles.by_coflow.get(&id) {
            return Ok(profile.clone().into_explanation(now));
        }
        self.submitted(id)?;
        Ok(Explanation::default())
    }

    /// Where the samples show traffic that belongs to no coflow beside this one, the longest first.
    #[doc(hidden)]
    pub fn shared_ports(&self, id: CoflowId, now: Timestamp) -> Vec<SharedPort> {
        let profile = self.profiles.by_coflow.get(&id).cloned();
        profile.map_or_else(Vec::new, |profile| profile.into_shared_ports(now))
    }

    /// The places that the samples show a coflow to have had, the earliest first.
    #[doc(hidden)]
    pub fn orders(&self, id: CoflowId) -> Vec<OrderEntry> {
        let profile = self.profiles.by_coflow.get(&id);
        profile.map_or_else(Vec::new, |profile| profile.orders.clone())
    }

    /// What is in each queue, the most urgent first.
    #[doc(hidden)]
    pub fn queues(&self) -> Vec<QueueLength> {
        let mut queues = vec![QueueLength::default(); self.settings().queues.into()];
        let last = queues.len() - 1;
        for coflow in self.running.values().filter(|coflow| !coflow.has_ended()) {
            // Just after the queues have been made fewer, a coflow may be in one that is gone.
            let queue = &mut queues[usize::from(coflow.history.queue()).min(last)];
            queue.coflows += 1;
            queue.unfinished_flows += coflow.unfinished;
        }
        queues
    }
}
