//! Which of a circuit's flows may have something to send, so that the others cost nothing.

use std::collections::{BTreeSet, VecDeque};

use convoy_scheduler::Timestamp;
use rustc_hash::FxHashMap;

use crate::FlowId;

/// A flow that is in neither list is blocked, until something makes it ready again.
#[derive(Default)]
pub(super) struct ReadyList {
    /// The flows that are ready, in turn. One that has since been removed is skipped.
    queue: VecDeque<FlowId>,
    /// The flows that will be ready at a known time.
    timers: BTreeSet<(Timestamp, FlowId)>,
    states: FxHashMap<FlowId, State>,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Ready,
    WaitsUntil(Timestamp),
}

impl ReadyList {
    pub(super) fn push(&mut self, flow: FlowId) {
        match self.states.insert(flow, State::Ready) {
            Some(State::Ready) => return,
            Some(State::WaitsUntil(then)) => {
                self.timers.remove(&(then, flow));
            }
            None => {}
        }
        self.queue.push_back(flow);
    }

    pub(super) fn push_at(&mut self, flow: FlowId, then: Timestamp) {
        self.remove(flow);
        self.states.insert(flow, State::WaitsUntil(then));
        self.timers.insert((then, flow));
    }

    pub(super) fn remove(&mut self, flow: FlowId) {
        if let Some(State::WaitsUntil(then)) = self.states.remove(&flow) {
            self.timers.remove(&(then, flow));
        }
    }

    /// Makes ready the flows whose time has come, and returns how many turns a pass over all that
    /// are ready takes at most.
    pub(super) fn begin_pass(&mut self, now: Timestamp) -> usize {
        while let Some(&(then, flow)) = self.timers.first()
            && then <= now
        {
            self.push(flow);
        }
        self.queue.len()
    }

    pub(super) fn pop(&mut self) -> Option<FlowId> {
        while let Some(flow) = self.queue.pop_front() {
            if self.states.get(&flow) == Some(&State::Ready) {
                self.states.remove(&flow);
                return Some(flow);
            }
        }
        None
    }

    /// When a flow will next be ready, unless one is made so first.
    pub(super) fn due(&self, now: Timestamp) -> Option<Timestamp> {
        if self.queue.is_empty() {
            self.timers.first().map(|&(then, _)| then)
        } else {
            Some(now)
        }
    }
}
