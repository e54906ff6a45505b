//! Flows failing, and coflows ending.

use std::collections::BTreeSet;

use convoy_scheduler::{HostId, Timestamp};

use super::{AfterWrite, Cluster, Joinable, agenda::Change, flow::Flow, history::Ended};
use crate::{
    CoflowId, CoflowView, Failure, FailureCode, FlowId, Header, Outcome, Refusal, Status,
    log::Entry,
};

impl Cluster {
    /// Stops a coflow. One that has already ended keeps its result.
    pub fn cancel(&mut self, id: CoflowId, now: Timestamp) -> Result<(), Refusal> {
        self.submitted(id)?;
        if let Some(coflow) = self.running.get(&id)
            && coflow.is_direct
            && !coflow.has_ended()
        {
            return Err(Refusal::Conflict(format!(
                "coflow {id} is what {:?} sends on its own sockets, which Convoy never breaks; \
                 stop the program instead",
                coflow.header.name
            )));
        }
        let failure = Failure::new(FailureCode::Cancelled, "the coflow was cancelled");
        self.end(id, Err(failure), now);
        Ok(())
    }

    /// Fails every running flow that `is_doomed` picks. Direct flows outlast any daemon.
    pub(super) fn fail_flows(
        &mut self,
        is_doomed: impl Fn(&Flow) -> bool,
        failure: &Failure,
        now: Timestamp,
    ) {
        let running = self
            .running
            .values()
            .filter(|coflow| !coflow.is_direct)
            .flat_map(|coflow| coflow.running_flows());
        let doomed: Vec<FlowId> = running
            .filter(|(_, flow)| is_doomed(flow))
            .map(|(id, _)| id)
            .collect();
        for id in doomed {
            self.fail_flow(id, failure, now);
        }
    }

    /// Fails a flow and, unless the others are independent of it, its coflow.
    pub(super) fn fail_flow(&mut self, id: FlowId, cause: &Failure, now: Timestamp) {
        let Some(coflow) = self.running.get_mut(&id.coflow()) else {
            return;
        };
        let Some(flow) = coflow.flow(id).filter(|flow| flow.is_running()) else {
            return;
        };
        let hosts = flow.hosts();
        let fails_alone = coflow.header.shared || flow.fails_alone();
        let source = &self.hosts[flow.source()].name;
        let destination = &self.hosts[flow.route.destination].name;
        let reason = format!(
            "flow {} from {source} to {destination}: {cause}",
            id.index()
        );
        let failure = Failure::new(cause.code, reason);
        coflow.end_flow(id, Status::Failed);
        if !fails_alone {
            self.end(id.coflow(), Err(failure), now);
            return;
        }
        for host in hosts {
            self.hosts.tell(host, |outbox| {
                outbox.stopped.push((id, Err(failure.clone())))
            });
        }
        coflow.last_failure = Some(failure);
        self.agenda.hurry(Change::Coflow(id.coflow()), now);
        self.end_if_done(id.coflow(), now);
    }

    pub(super) fn end_with_last_failure(&mut self, id: CoflowId, now: Timestamp) {
        let coflow = self.running.get(&id).filter(|coflow| !coflow.header.shared);
        if let Some(failure) = coflow.and_then(|coflow| coflow.last_failure.clone()) {
            self.end(id, Err(failure), now);
        }
    }

    pub(super) fn end_if_done(&mut self, id: CoflowId, now: Timestamp) {
        let Some(coflow) = self.running.get(&id) else {
            return;
        };
        if coflow.unfinished == 0 && coflow.header.lease.is_none() && coflow.awaited.is_empty() {
            let outcome = coflow.last_failure.clone().map_or(Ok(()), Err);
            self.end(id, outcome, now);
        }
    }

    /// Gives a coflow its result, which becomes final once it is written.
    pub(super) fn end(&mut self, id: CoflowId, outcome: Outcome, now: Timestamp) {
        let Some(coflow) = self
            .running
            .get_mut(&id)
            .filter(|coflow| !coflow.has_ended())
        else {
            return;
        };
        coflow.edit_all(|flow| {
            if flow.is_running() {
                flow.status = Status::Cancelled;
            }
        });
        coflow.live.clear();
        let footprint = std::mem::take(&mut coflow.footprint);
        self.agenda.vacate(id, &footprint, now);

        let mut result = coflow.view();
        result.summary.open = false;
        result.awaited.clear();
        result.ends_in = None;
        result.order = None;
        match &outcome {
            Ok(()) => {
                result.summary.status = Status::Completed;
                result.summary.cct =
                    Some(coflow.last_confirmed - Timestamp(coflow.header.submitted));
            }
            Err(failure) => {
                result.summary.status = match failure.code {
                    FailureCode::Cancelled => Status::Cancelled,
                    _ => Status::Failed,
                };
                result.summary.reason.clone_from(&failure.reason);
                result.failure = Some(failure.code);
            }
        }

        let first_key = coflow.header.key.iter().map(|(key, _)| key);
        for key in first_key.chain(&coflow.later_keys) {
            self.keys
                .retain(key, coflow.header.shared, &result, &mut self.log, now);
        }
        let name = Joinable::new(&coflow.header.name, &coflow.terms.owner);
        if self.joinable.get(&name) == Some(&id) {
            self.joinable.remove(&name);
        }
        if let Some(name) = coflow.job.as_ref().filter(|_| outcome.is_ok()) {
            let flows = coflow.flows.iter().filter(|flow| flow.uses_ports());
            self.precedents
                .note(name, flows.map(|flow| (flow.route, flow.sent)));
        }
        let flows = coflow.flows.iter().map(|flow| (flow.sent, flow.status));
        self.log
            .append(Entry::Ended(result.clone(), flows.collect()));
        coflow.result = Some(result);
        let witnesses = hosts_of_failed_streams(&coflow.flows);
        let relays = self.relays(id, 0..u32::MAX);
        if !relays.is_empty() {
            self.log.append(Entry::Relays(id, relays));
        }
        self.profiles.close(id, now);
        self.once_written(AfterWrite::Finalize(id));

        // A failed coflow's flows stop at once. A completed one's receivers keep their
        // confirmations until the result is written, so that a crash before then loses nothing.
        // So do the hosts of a failed stream, which would else start again and wait for a client
        // that has gone.
        if outcome.is_err() {
            self.tell_hosts_ended(id, &outcome, &witnesses);
            self.agenda.hurry(Change::Coflow(id), now);
        }
    }

    fn tell_hosts_ended(&mut self, id: CoflowId, outcome: &Outcome, except: &BTreeSet<HostId>) {
        let Some(coflow) = self.running.get(&id) else {
            return;
        };
        if coflow.header.shared && outcome.is_err() {
            // A sender may not have heard yet that its flow arrived, and must not take another
            // connection's failure for its own.
            let flows = (0..).zip(&coflow.flows);
            for (index, flow) in flows.filter(|(_, flow)| flow.status == Status::Completed) {
                let arrived = (id.flow(index), Ok(()));
                self.hosts
                    .tell(flow.route.source, |outbox| outbox.stopped.push(arrived));
            }
        }
        for &host in coflow.hosts.difference(except) {
            self.hosts
                .tell(host, |outbox| outbox.ended.push((id, outcome.clone())));
        }
    }

    /// Moves a coflow whose result is written into the history.
    pub(super) fn finalize(&mut self, id: CoflowId, now: Timestamp) -> Option<CoflowView> {
        let result = self.running.get(&id)?.result.clone()?;
        self.tell_hosts_ended(id, &result.outcome(), &BTreeSet::new());
        let coflow = self.running.remove(&id)?;
        self.running_flows -= coflow.flows.len();
        for key in &coflow.later_keys {
            self.keys.remove(key);
        }
        self.tenants.count_ended(&coflow.terms.owner, coflow.sent);
        self.release_followers(&result, now);
        self.archive(coflow.header, result.clone());
        Some(result)
    }

    pub(super) fn archive(&mut self, header: Header, result: CoflowView) {
        let now = self.clock.last_tick();
        let expired = self.history.push(header, result, self.config.history, now);
        self.forget_results(expired);
    }

    /// Drops some of the oldest results, for a store that is short of room. Says whether there were
    /// any to drop.
    #[doc(hidden)]
    pub fn shed_history(&mut self, now: Timestamp) -> bool {
        let expired = self.history.shed(now);
        let has_shed = !expired.is_empty();
        self.forget_results(expired);
        has_shed
    }

    fn forget_results(&mut self, results: Vec<Ended>) {
        for expired in results {
            if let Some(key) = &expired.key {
                self.keys.remove(key);
            }
            self.log.append(Entry::Expired(expired.result.summary.id));
        }
    }
}

fn hosts_of_failed_streams(flows: &[Flow]) -> BTreeSet<HostId> {
    flows
        .iter()
        .filter(|flow| flow.status == Status::Failed && flow.payload.is_stream())
        .flat_map(Flow::hosts)
        .collect()
}
