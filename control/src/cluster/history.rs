//! The bounded history of coflows' results.

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use convoy_scheduler::Timestamp;

use crate::{CoflowId, CoflowView, Header, Token};

/// The most flows that each part of the history holds, which bounds the store's size.
const MOST_FLOWS: u64 = 2_000_000;
/// A result stays this long even in a store that is short of room, so that its client can read it.
const LEAST_STAY: Duration = Duration::from_secs(10);
/// To make room, one result in this many is dropped at a time.
const SHED_PARTS: usize = 10;

pub(super) struct Ended {
    pub(super) result: CoflowView,
    pub(super) token: Token,
    /// The idempotency key that it was submitted with.
    pub(super) key: Option<String>,
    /// When it entered the history, or was restored to it.
    since: Timestamp,
}

/// Shared coflows have a part of their own. Every forwarded connection is one, and they would
/// otherwise push all other results out within seconds.
#[derive(Default)]
pub(super) struct History {
    by_id: BTreeMap<CoflowId, Ended>,
    ordinary: Part,
    shared: Part,
}

#[derive(Default)]
struct Part {
    /// In the order that they ended, so that a long coflow's result is not the first to go.
    order: VecDeque<CoflowId>,
    flows: u64,
}

impl History {
    pub(super) fn get(&self, id: CoflowId) -> Option<&Ended> {
        self.by_id.get(&id)
    }

    /// The results of coflows numbered below `before`, newest first.
    pub(super) fn before(&self, before: CoflowId) -> impl Iterator<Item = &CoflowView> {
        self.by_id
            .range(..before)
            .rev()
            .map(|(_, ended)| &ended.result)
    }

    /// Adds a result, and returns those that it pushes out of a part that holds `limit`.
    pub(super) fn push(
        &mut self,
        header: Header,
        result: CoflowView,
        limit: usize,
        now: Timestamp,
    ) -> Vec<Ended> {
        let part = if header.shared {
            &mut self.shared
        } else {
            &mut self.ordinary
        };
        part.flows += u64::from(result.summary.flows);
        part.order.push_back(header.id);
        let ended = Ended {
            result,
            token: header.token,
            key: header.key.map(|(key, _)| key),
            since: now,
        };
        self.by_id.insert(header.id, ended);

        let mut expired = Vec::new();
        while (part.order.len() > limit || part.flows > MOST_FLOWS)
            && let Some(oldest) = part.pop(&mut self.by_id)
        {
            expired.push(oldest);
        }
        expired
    }

    /// Drops some of the oldest results, and returns them.
    pub(super) fn shed(&mut self, now: Timestamp) -> Vec<Ended> {
        let mut expired = Vec::new();
        for part in [&mut self.ordinary, &mut self.shared] {
            let has_stayed = |id: &&CoflowId| now - self.by_id[*id].since >= LEAST_STAY;
            let oldest = part
                .order
                .iter()
                .take(part.order.len().div_ceil(SHED_PARTS));
            for _ in 0..oldest.take_while(has_stayed).count() {
                expired.extend(part.pop(&mut self.by_id));
            }
        }
        expired
    }
}

impl Part {
    fn pop(&mut self, by_id: &mut BTreeMap<CoflowId, Ended>) -> Option<Ended> {
        let oldest = by_id.remove(&self.order.pop_front()?)?;
        self.flows -= u64::from(oldest.result.summary.flows);
        Some(oldest)
    }
}
