//! Reading the state of coflows and hosts.

use std::{ops::Range, time::Duration};

use super::{Cluster, Config, coflow::Coflow, flow::Flow};
use crate::{
    CoflowId, CoflowView, FlowSpec, FlowView, HostState, HostView, Refusal, Summary, Token,
    hosts::{Host, HostSnapshot, ShapingView},
    numbers::{Absence, lost_message},
    terms::Owner,
};

impl Cluster {
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// The sync interval in force, which is longer than the configured one under overload.
    pub fn interval(&self) -> Duration {
        self.agenda.cadence.interval()
    }

    /// The fair queue's share in force.
    pub fn alpha(&self) -> f64 {
        self.alpha
    }

    /// In order of name.
    pub fn hosts(&self) -> impl Iterator<Item = HostView> {
        self.hosts.listed().map(Host::view)
    }

    /// Likewise, and much faster to take.
    #[doc(hidden)]
    pub fn host_snapshots(&self) -> Vec<HostSnapshot> {
        self.hosts.listed().map(Host::snapshot).collect()
    }

    /// Nothing unless the host is connected and shapes an interface.
    #[doc(hidden)]
    pub fn shaping(&self, name: &str) -> Option<ShapingView> {
        self.hosts.get(name)?.snapshot().shaping
    }

    pub fn host_state(&self, name: &str) -> HostState {
        self.hosts.state(name)
    }

    pub fn is_running(&self, id: CoflowId) -> bool {
        self.running.contains_key(&id)
    }

    /// A coflow shows as running until its result is on disk.
    pub fn summary(&self, id: CoflowId) -> Result<Summary, Refusal> {
        Ok(self.view(id)?.summary)
    }

    /// Like [`Self::summary`], with the failure's code.
    #[doc(hidden)]
    pub fn view(&self, id: CoflowId) -> Result<CoflowView, Refusal> {
        match self.running.get(&id) {
            Some(coflow) => Ok(coflow.view()),
            None => self.result(id).cloned().ok_or_else(|| self.not_found(id)),
        }
    }

    /// When a coflow was submitted, since the Unix epoch. With its number, this tells it from
    /// every other.
    #[doc(hidden)]
    pub fn submitted(&self, id: CoflowId) -> Result<Duration, Refusal> {
        let running = self.running.get(&id).map(|coflow| coflow.header.submitted);
        let ended = || Some(self.result(id)?.summary.submitted);
        running.or_else(ended).ok_or_else(|| self.not_found(id))
    }

    /// The name of a coflow that is running or in the history.
    pub fn name_of(&self, id: CoflowId) -> Option<&str> {
        match self.running.get(&id) {
            Some(coflow) => Some(&coflow.header.name),
            None => Some(&self.result(id)?.summary.name),
        }
    }

    /// The result of a coflow that is no longer running.
    pub(super) fn result(&self, id: CoflowId) -> Option<&CoflowView> {
        match self.history.get(id) {
            Some(ended) => Some(&ended.result),
            None => self.keys.result(id),
        }
    }

    /// With a `tenant`, answers of another's coflow as of one that never was.
    #[doc(hidden)]
    pub fn check_visible(&self, id: CoflowId, tenant: Option<&str>) -> Result<(), Refusal> {
        match tenant.and_then(|tenant| Some((tenant, self.owner_of(id)?))) {
            Some((tenant, owner)) if owner.tenant() != tenant => {
                Err(Refusal::NotFound(no_coflow(id)))
            }
            _ => Ok(()),
        }
    }

    fn not_found(&self, id: CoflowId) -> Refusal {
        let kept = self.config.history;
        Refusal::NotFound(match self.numbers.absence(id.0) {
            Absence::NeverGiven => no_coflow(id),
            Absence::Lost => lost_message(format_args!("coflow {id}")),
            Absence::Expired => {
                format!("coflow {id} has dropped out of the history of {kept} results")
            }
        })
    }

    /// Running coflows numbered below `before`, newest first.
    pub fn running(&self, before: CoflowId) -> impl Iterator<Item = Summary> {
        self.running_before(before)
            .map(|coflow| coflow.view().summary)
    }

    /// Results of coflows numbered below `before`, newest first.
    pub fn results(&self, before: CoflowId) -> impl Iterator<Item = &Summary> {
        self.history.before(before).map(|result| &result.summary)
    }

    /// The newest `most` coflows numbered below `before`. Those not yet on disk are left out, since
    /// a crash would take them back. With a `tenant`, so are all others'.
    #[doc(hidden)]
    pub fn list(
        &self,
        before: CoflowId,
        most: usize,
        running_only: bool,
        tenant: Option<&str>,
    ) -> Vec<CoflowView> {
        let before = before.min(CoflowId(self.last_written.0 + 1));
        let is_listed = |owner: &Owner| tenant.is_none_or(|tenant| owner.tenant() == tenant);
        let running = self
            .running_before(before)
            .filter(|coflow| is_listed(&coflow.terms.owner));
        let mut views: Vec<CoflowView> = running.take(most).map(Coflow::view).collect();
        if !running_only {
            let results = self
                .history
                .before(before)
                .filter(|result| is_listed(&result.owner()));
            views.extend(results.take(most).cloned());
        }
        views.sort_by_key(|view| std::cmp::Reverse(view.summary.id));
        views.truncate(most);
        views
    }

    fn running_before(&self, before: CoflowId) -> impl Iterator<Item = &Coflow> {
        self.running.range(..before).rev().map(|(_, coflow)| coflow)
    }

    /// The flows at `indexes`, or nothing if the coflow is not running.
    pub fn flows(&self, id: CoflowId, indexes: Range<u32>) -> Option<Vec<FlowView>> {
        let flows = self
            .running
            .get(&id)?
            .flows
            .iter()
            .skip(indexes.start as usize);
        let views = indexes
            .zip(flows)
            .map(|(index, flow)| self.flow_view(index, flow));
        Some(views.collect())
    }

    /// Those of a running coflow's flows at `indexes` that have a relay, each with its name.
    #[doc(hidden)]
    pub fn relays(&self, id: CoflowId, indexes: Range<u32>) -> Vec<(u32, String)> {
        let flows = self
            .running
            .get(&id)
            .map_or(&[][..], |coflow| &coflow.flows);
        let flows = flows.iter().skip(indexes.start as usize);
        let named =
            |(index, flow): (u32, &Flow)| Some((index, self.hosts[flow.relay()?].name.to_string()));
        indexes.zip(flows).filter_map(named).collect()
    }

    pub(super) fn flow_spec(&self, flow: &Flow) -> FlowSpec {
        FlowSpec {
            source: self.hosts[flow.source()].name.to_string(),
            destination: self.hosts[flow.route.destination].name.to_string(),
            payload: flow.payload.clone(),
        }
    }

    fn flow_view(&self, index: u32, flow: &Flow) -> FlowView {
        FlowView {
            index,
            spec: self.flow_spec(flow),
            sent: flow.sent,
            rate: flow.rate(),
            status: flow.status,
        }
    }

    /// What a client needs to attach to a stream: its token, and the hosts at its source and its
    /// destination.
    pub fn stream(&self, id: CoflowId, index: u32) -> Result<(Token, [HostView; 2]), Refusal> {
        let Some(coflow) = self.running.get(&id) else {
            let Summary { status, reason, .. } = self.summary(id)?;
            let why = if reason.is_empty() {
                status.to_string()
            } else {
                reason
            };
            return Err(Refusal::Conflict(format!("coflow {id} has ended: {why}")));
        };
        let flow = coflow.flows.get(index as usize);
        let has_client = |flow: &&Flow| {
            flow.payload.is_stream() || flow.options().is_some_and(|options| options.client_paths)
        };
        let Some(stream) = flow.filter(has_client).filter(|_| !coflow.is_direct) else {
            return Err(Refusal::NotFound(format!(
                "coflow {id} has no stream {index}"
            )));
        };
        let source = self.hosts[stream.source()].view();
        let destination = self.hosts[stream.route.destination].view();
        Ok((coflow.header.token, [source, destination]))
    }
}

fn no_coflow(id: CoflowId) -> String {
    format!("there is no coflow {id}")
}
