//! Times each new coflow, from its request until the last of its senders is sent its flows.

use std::{collections::HashMap, time::Instant};

use convoy_control::{CoflowId, sync::Schedule};

/// The coflows that some sender has yet to hear of.
#[derive(Default)]
pub(crate) struct Arrivals(HashMap<CoflowId, Arrival>);

struct Arrival {
    requested: Instant,
    untold_flows: usize,
}

impl Arrivals {
    pub(crate) fn begin(&mut self, id: CoflowId, flows: usize, requested: Instant) {
        if flows == 0 {
            return;
        }
        let arrival = Arrival {
            requested,
            untold_flows: flows,
        };
        self.0.insert(id, arrival);
    }

    pub(super) fn forget(&mut self, id: CoflowId) {
        self.0.remove(&id);
    }

    /// Counts the flows that a schedule has `host` send. Returns the time of the request of each
    /// coflow for which those are the last.
    pub(super) fn completed_by(&mut self, schedule: &Schedule, host: &str) -> Vec<Instant> {
        let mut completed = Vec::new();
        let assignments = schedule.assignments.iter();
        for assignment in assignments.filter(|flow| flow.fresh && *flow.source == *host) {
            let id = assignment.flow.coflow();
            let Some(arrival) = self.0.get_mut(&id) else {
                continue;
            };
            arrival.untold_flows -= 1;
            if arrival.untold_flows == 0 {
                completed.push(arrival.requested);
                self.0.remove(&id);
            }
        }
        completed
    }
}
