//! Coflows ending, and the bounded history of their results.

use std::collections::{BTreeMap, VecDeque};

use convoy_scheduler::Timestamp;

use super::Cluster;
use crate::{CoflowId, FlowId, Record, Refusal, Status, Summary};

/// The most flows that the history holds, which bounds the store's size.
const HISTORY_FLOWS: u64 = 2_000_000;

#[derive(Default)]
pub(super) struct History {
    /// Each result with its submission's idempotency key.
    pub(super) results: BTreeMap<CoflowId, (Summary, Option<String>)>,
    /// In the order they ended, so that a long coflow's result is not the first to go.
    order: VecDeque<CoflowId>,
    flows: u64,
}

impl Cluster {
    /// Stops a coflow. One that has already ended keeps its result.
    pub fn cancel(&mut self, id: CoflowId, now: Timestamp) -> Result<(), Refusal> {
        self.summary(id)?;
        self.end(
            id,
            Status::Cancelled,
            "the coflow was cancelled".into(),
            now,
        );
        Ok(())
    }

    pub(super) fn fail_flow(&mut self, id: FlowId, reason: &str, now: Timestamp) {
        let Some(coflow) = self.running.get_mut(&id.coflow()) else {
            return;
        };
        let index = id.index() as usize;
        let Some(flow) = coflow
            .flows
            .get(index)
            .filter(|flow| flow.is_running() && coflow.result.is_none())
        else {
            return;
        };
        let ends = [flow.route.source, flow.route.destination].map(|host| host.0 as usize);
        let [from, to] = ends.map(|host| &self.hosts[host].name);
        let reason = format!("flow {index} from {from} to {to}: {reason}");
        coflow.end_flow(index, Status::Failed);
        if !coflow.header.shared {
            return self.end(id.coflow(), Status::Failed, reason, now);
        }
        for host in ends {
            self.hosts[host].tell(&mut self.effects, |line| {
                line.stopped.push((id, reason.clone()))
            });
        }
        coflow.reason = reason;
        self.cadence.hurry(now);
        self.end_if_done(id.coflow(), now);
    }

    pub(super) fn end_if_done(&mut self, id: CoflowId, now: Timestamp) {
        let Some(coflow) = self.running.get(&id) else {
            return;
        };
        if coflow.unfinished == 0 && coflow.header.lease.is_none() {
            let status = if coflow.reason.is_empty() {
                Status::Completed
            } else {
                Status::Failed
            };
            self.end(id, status, coflow.reason.clone(), now);
        }
    }

    pub(super) fn end(&mut self, id: CoflowId, status: Status, reason: String, now: Timestamp) {
        let Some(coflow) = self
            .running
            .get_mut(&id)
            .filter(|coflow| coflow.result.is_none())
        else {
            return;
        };
        for flow in coflow.flows.iter_mut().filter(|flow| flow.is_running()) {
            flow.status = Status::Cancelled;
        }
        coflow.live.clear();
        let cct = coflow.last_confirmed - Timestamp(coflow.header.submitted);
        let completed = status == Status::Completed;
        let summary = Summary {
            status,
            reason,
            open: false,
            cct: completed.then_some(cct),
            ..coflow.summary()
        };
        let flows = coflow
            .flows
            .iter()
            .map(|flow| (flow.sent, flow.status))
            .collect();
        coflow.result = Some(summary.clone());
        self.stories.close(id, now);
        if self.shared.get(&summary.name) == Some(&id) {
            self.shared.remove(&summary.name);
        }
        if !completed {
            self.dismiss(id, &summary.reason);
            self.cadence.hurry(now);
        }
        self.record(Record::Ended(summary, flows));
        self.closing.push_back((self.recorded, id));
    }

    fn dismiss(&mut self, id: CoflowId, reason: &str) {
        for host in self
            .running
            .get(&id)
            .iter()
            .flat_map(|coflow| &coflow.hosts)
        {
            self.hosts[host.0 as usize].tell(&mut self.effects, |line| {
                line.ended.push((id, reason.to_owned()))
            });
        }
    }

    /// Notes that the first `count` records are on disk, and returns the results which that makes final.
    ///
    /// Receivers keep their confirmations until now, so that a crash before the write loses nothing.
    pub fn saved(&mut self, count: u64) -> Vec<Summary> {
        let mut results = Vec::new();
        while let Some((_, id)) = self.closing.pop_front_if(|(needed, _)| *needed <= count) {
            let Some(result) = self
                .running
                .get(&id)
                .and_then(|coflow| coflow.result.clone())
            else {
                continue;
            };
            self.dismiss(id, &result.reason);
            if let Some(coflow) = self.running.remove(&id) {
                self.running_flows -= coflow.flows.len();
                for key in &coflow.keys {
                    self.keys.remove(key);
                }
                self.archive(result.clone(), coflow.header.key.map(|(key, _)| key));
            }
            results.push(result);
        }
        results
    }

    pub(super) fn archive(&mut self, result: Summary, key: Option<String>) {
        self.history.flows += u64::from(result.flows);
        self.history.order.push_back(result.id);
        self.history.results.insert(result.id, (result, key));
        while self.history.order.len() > self.config.history || self.history.flows > HISTORY_FLOWS {
            let Some(id) = self.history.order.pop_front() else {
                break;
            };
            if let Some((result, key)) = self.history.results.remove(&id) {
                self.history.flows -= u64::from(result.flows);
                key.and_then(|key| self.keys.remove(&key));
            }
            self.record(Record::Expired(id));
        }
    }
}
