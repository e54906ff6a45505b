//! What a bin can hold, and what it does.

use crate::{
    Node,
    links::Link,
    load::{Load, to_load},
};

/// Cores added to every capacity, so that three loads of 0.1 fit in 0.3.
const TOLERANCE: f64 = 5e-10;

/// What a bin can hold. Tasks fare alike in bins that are equal.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Bin {
    pub(crate) capacity: Load,
    pub(crate) max_tasks: usize,
    pub(crate) link: Link,
    /// Its index among the problem's [`Racks`](crate::links::Racks).
    pub(crate) rack: usize,
    /// Its node's index if the job has [`Rules`](crate::rules::Rules), and otherwise 0.
    pub(crate) node: usize,
}

impl Bin {
    pub(crate) fn node(node: &Node, tasks_per_worker: usize) -> Self {
        let max_tasks = match node.slots {
            Some(slots) => slots.saturating_mul(tasks_per_worker),
            None => usize::MAX,
        };
        Self {
            capacity: to_load(node.capacity) + to_load(TOLERANCE),
            link: Link::carrying(node.link_rate(), node.busy.sent, node.busy.received),
            ..Self::worker(max_tasks)
        }
    }

    /// A worker is limited only in its number of tasks, which are given no load.
    pub(crate) fn worker(max_tasks: usize) -> Self {
        Self {
            capacity: 0,
            max_tasks,
            link: Link::idle(1.0),
            rack: 0,
            node: 0,
        }
    }

    /// Of a rack, only the link is looked at.
    pub(crate) fn rack(uplink: Link) -> Self {
        Self {
            link: uplink,
            ..Self::worker(usize::MAX)
        }
    }

    pub(crate) fn holds(&self, load: Load, tasks: usize) -> bool {
        load <= self.capacity && tasks <= self.max_tasks
    }
}

/// What a bin does hold.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Totals {
    pub(crate) load: Load,
    pub(crate) tasks: usize,
    /// MB/s to other bins.
    pub(crate) sent: f64,
    /// MB/s from other bins.
    pub(crate) received: f64,
}

impl Totals {
    /// The share that it takes of what is free on the link, in the direction where that is more.
    pub(crate) fn link_use(&self, bin: &Bin) -> f64 {
        let outbound = self.sent / bin.link.free_out;
        let inbound = self.received / bin.link.free_in;
        outbound.max(inbound).max(0.0)
    }
}
