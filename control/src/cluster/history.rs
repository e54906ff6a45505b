//! The bounded history of coflows' results.

use std::collections::{BTreeMap, VecDeque};

use crate::{CoflowId, CoflowView, Header, Token};

/// The most flows that each part of the history holds, which bounds the store's size.
const MOST_FLOWS: u64 = 2_000_000;

pub(super) struct Ended {
    pub(super) result: CoflowView,
    pub(super) token: Token,
    /// The idempotency key that it was submitted with.
    pub(super) key: Option<String>,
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
    pub(super) fn push(&mut self, header: Header, result: CoflowView, limit: usize) -> Vec<Ended> {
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
        };
        self.by_id.insert(header.id, ended);

        let mut expired = Vec::new();
        while (part.order.len() > limit || part.flows > MOST_FLOWS)
            && let Some(id) = part.order.pop_front()
            && let Some(oldest) = self.by_id.remove(&id)
        {
            part.flows -= u64::from(oldest.result.summary.flows);
            expired.push(oldest);
        }
        expired
    }
}
