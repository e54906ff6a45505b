//! Reading the coordinator's state.

use std::{ops::Range, time::Duration};

use super::{Cluster, Config, host::Host};
use crate::{CoflowId, FlowSpec, FlowView, HostState, HostView, Refusal, Summary, Token};

impl Cluster {
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// The sync interval in force, which is longer than the configured one under overload.
    pub fn interval(&self) -> Duration {
        self.cadence.interval()
    }

    /// The fair queue's share in force.
    pub fn alpha(&self) -> f64 {
        self.alpha
    }

    /// In order of name.
    pub fn hosts(&self) -> impl Iterator<Item = HostView> {
        self.host_ids.values().map(|&id| self.host(id).view())
    }

    pub fn host_state(&self, name: &str) -> HostState {
        self.host_ids
            .get(name)
            .map_or(HostState::Down, |&id| self.host(id).state())
    }

    pub fn is_running(&self, id: CoflowId) -> bool {
        self.running.contains_key(&id)
    }

    /// A coflow shows as running until its result is on disk.
    pub fn summary(&self, id: CoflowId) -> Result<Summary, Refusal> {
        let result = || {
            self.history
                .results
                .get(&id)
                .map(|(result, _)| result.clone())
        };
        self.running
            .get(&id)
            .map(|coflow| coflow.summary())
            .or_else(result)
            .ok_or_else(|| {
                Refusal::NotFound(if id.0 == 0 || id > self.last_id {
                    format!("there is no coflow {id}")
                } else {
                    format!(
                        "coflow {id} has dropped out of the history of {} results",
                        self.config.history
                    )
                })
            })
    }

    /// Running coflows numbered below `before`, newest first.
    pub fn running(&self, before: CoflowId) -> impl Iterator<Item = Summary> {
        self.running
            .range(..before)
            .rev()
            .map(|(_, coflow)| coflow.summary())
    }

    /// Results of coflows numbered below `before`, newest first.
    pub fn results(&self, before: CoflowId) -> impl Iterator<Item = &Summary> {
        self.history
            .results
            .range(..before)
            .rev()
            .map(|(_, (result, _))| result)
    }

    /// The flows at `indexes`, or nothing if the coflow is not running.
    pub fn flows(&self, id: CoflowId, indexes: Range<u32>) -> Option<Vec<FlowView>> {
        let flows = self
            .running
            .get(&id)?
            .flows
            .get(indexes.start as usize..)
            .unwrap_or_default();
        let views = indexes.zip(flows).map(|(index, flow)| FlowView {
            index,
            spec: FlowSpec {
                source: self.host(flow.route.source).name.to_string(),
                destination: self.host(flow.route.destination).name.to_string(),
                payload: flow.payload.clone(),
            },
            sent: flow.sent,
            rate: flow.rate(),
            status: flow.status,
        });
        Some(views.collect())
    }

    /// What a client needs to attach to a stream: its token, and the hosts at its source and its destination.
    pub fn stream(&self, coflow: CoflowId, index: u32) -> Result<(Token, [HostView; 2]), Refusal> {
        let Some(running) = self.running.get(&coflow) else {
            let result = self.summary(coflow)?;
            let why = if result.reason.is_empty() {
                result.status.to_string()
            } else {
                result.reason
            };
            return Err(Refusal::Conflict(format!(
                "coflow {coflow} has ended: {why}"
            )));
        };
        let flow = running
            .flows
            .get(index as usize)
            .filter(|flow| flow.payload.is_stream());
        let flow = flow
            .ok_or_else(|| Refusal::NotFound(format!("coflow {coflow} has no stream {index}")))?;
        let ends = [flow.route.source, flow.route.destination].map(|host| self.host(host));
        Ok((running.header.token, ends.map(Host::view)))
    }
}
