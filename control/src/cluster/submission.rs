//! Coflows and flows being accepted.

use std::time::Duration;

use convoy_scheduler::{Route, Timestamp};

use super::{AfterWrite, Cluster, Joinable, agenda::Change, coflow::Coflow};
use crate::{
    Batch, CoflowId, CoflowSpec, Failure, FailureCode, FlowSpec, Header, HostState, Payload,
    Refusal, Status, Token,
    copy::{self, Options, Request},
    features,
    hosts::QueuedAssignment,
    keys::{Key, key_for},
    limits,
    log::Entry,
    spec::{QUOTED_CHARS, check_flows, check_text, printable},
    terms::{Owner, StoredTerms, Terms},
};

/// Where accepted flows went.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Receipt {
    pub coflow: CoflowId,
    /// The index of the first; the others follow in order.
    pub first: u32,
}

impl Receipt {
    /// For the flows that a coflow was submitted with.
    pub(super) fn of_first_flows(coflow: CoflowId) -> Self {
        Self { coflow, first: 0 }
    }
}

/// What a submission may say beside its [`CoflowSpec`].
#[derive(Debug, Clone, Default)]
pub struct Extras {
    /// For its flows of files.
    pub options: Options,
    /// Flows that join a shared coflow take that one's priority and limit.
    pub terms: Terms,
}

impl Cluster {
    /// Starts a coflow or, for shared flows, adds them to the running coflow of that name.
    pub fn submit(
        &mut self,
        spec: CoflowSpec,
        token: Token,
        now: Timestamp,
    ) -> Result<Receipt, Refusal> {
        self.submit_with(spec, Extras::default(), token, now)
    }

    /// Like [`Self::submit`], with options and terms.
    #[doc(hidden)]
    pub fn submit_with(
        &mut self,
        spec: CoflowSpec,
        Extras { options, terms }: Extras,
        token: Token,
        now: Timestamp,
    ) -> Result<Receipt, Refusal> {
        check_text("the coflow's name", &spec.name)?;
        terms.check()?;
        let key = key_for(spec.key.clone(), &terms.owner, &spec.flows, &options)?;
        if let Some(receipt) = self.keys.repeated(key.as_ref())? {
            return Ok(receipt);
        }
        self.check_submission(&spec, &terms)?;
        let name = Joinable::new(&spec.name, &terms.owner);
        if spec.shared
            && let Some(id) = self.coflow_to_join(&name, spec.flows.len())
        {
            return self.extend(id, spec.flows, options, key, now);
        }
        if self.running.len() >= limits::RUNNING_COFLOWS {
            return Err(Refusal::Limit(format!(
                "the cluster is at its limit of {} running coflows",
                limits::RUNNING_COFLOWS
            )));
        }
        let routes = self.routes(&spec.flows, &options, &terms.owner, 0)?;
        let promise = self.admit_new(&spec, &terms, &routes, now)?;

        let id = CoflowId(self.numbers.next());
        if spec.shared && !spec.name.is_empty() {
            self.joinable.insert(name, id);
        }
        let header = Header {
            id,
            name: spec.name,
            token,
            submitted: now.0,
            lease: spec.lease,
            shared: spec.shared,
            unpaced: spec.unpaced,
            wide: false,
            key,
        };
        self.log.append(Entry::Coflow(header.clone()));
        let stored = StoredTerms {
            awaited: terms.after.clone(),
            terms,
            admitted: None,
        };
        let coflow = self.insert_coflow(header, stored, now);
        coflow.promise = promise;
        if !coflow.terms.is_plain() {
            self.running[&id].store_terms(&mut self.log);
        }
        let batch = Batch {
            first: 0,
            key: None,
            flows: spec.flows,
        };
        self.insert_flows(id, &batch, &routes);
        let count = routes.len() as u32;
        if !batch.flows.iter().any(writes_files) {
            // The flows start while the write is under way. If it is lost, their token goes with
            // it, so they cannot be taken for a later coflow's, and they leave nothing behind.
            self.announce(id, count, now);
        }
        self.store_flows(id, batch, options, now);
        self.begin_waiting(id, now);
        Ok(Receipt::of_first_flows(id))
    }

    fn check_submission(&self, spec: &CoflowSpec, terms: &Terms) -> Result<(), Refusal> {
        self.tenants.check(terms.owner.tenant())?;
        terms.check_limit(spec.unpaced)?;
        let problem = if spec.flows.is_empty() && spec.lease.is_none() {
            "a coflow needs at least one flow, unless it is open"
        } else if spec.shared && (terms.deadline.is_some() || !terms.after.is_empty()) {
            "connections come and go, so a shared coflow can have no deadline and wait for no other"
        } else {
            return self.check_awaited(terms);
        };
        Err(Refusal::Invalid(problem.into()))
    }

    /// Adds flows to an open coflow, and renews its lease. They start once they are on disk.
    pub fn add_flows(
        &mut self,
        id: CoflowId,
        flows: Vec<FlowSpec>,
        key: String,
        now: Timestamp,
    ) -> Result<Receipt, Refusal> {
        let options = Options::default();
        let owner = self.owner_of(id).unwrap_or_default();
        let key = key_for(key, &owner, &flows, &options)?;
        match self.keys.repeated(key.as_ref())? {
            Some(receipt) if receipt.coflow == id => Ok(receipt),
            Some(receipt) => Err(Refusal::Invalid(format!(
                "that key was used for coflow {}",
                receipt.coflow
            ))),
            None => {
                self.renew(id, now)?;
                self.extend(id, flows, options, key, now)
            }
        }
    }

    /// Extends an open coflow's lease.
    pub fn renew(&mut self, id: CoflowId, _now: Timestamp) -> Result<(), Refusal> {
        if let Some(coflow) = self.running.get_mut(&id).filter(|coflow| coflow.is_open()) {
            coflow.lease_renewed = self.clock.now();
            return Ok(());
        }
        let summary = self.summary(id)?;
        Err(Refusal::Conflict(match summary.status {
            Status::Failed => format!("coflow {id} has failed: {}", summary.reason),
            Status::Cancelled => format!("coflow {id} was cancelled"),
            Status::Running | Status::Completed => format!("coflow {id} is closed to new flows"),
        }))
    }

    /// Says that no more flows will join. Closing a closed coflow changes nothing.
    pub fn close(&mut self, id: CoflowId, now: Timestamp) -> Result<(), Refusal> {
        self.submitted(id)?;
        if let Some(coflow) = self.running.get_mut(&id).filter(|coflow| coflow.is_open()) {
            coflow.header.lease = None;
            self.log.append(Entry::Coflow(coflow.header.clone()));
            self.end_if_done(id, now);
        }
        Ok(())
    }

    /// Whether a request for these flows, which has `waited` so long, should wait some more,
    /// because one of their hosts has lost its connection only through the coordinator's absence.
    #[doc(hidden)]
    pub fn awaits_hosts(&self, flows: &[FlowSpec], waited: Duration, now: Timestamp) -> bool {
        let is_down = |name| self.hosts.state(name) == HostState::Down;
        self.clock.is_worth_waiting(waited, now) && host_names(flows).any(is_down)
    }

    /// Refuses flows that need a feature which this coordinator or one of their daemons lacks.
    #[doc(hidden)]
    pub fn check_features(&self, required: &[String], flows: &[FlowSpec]) -> Result<(), Refusal> {
        if required.is_empty() {
            return Ok(());
        }
        if let Some(feature) = features::first_missing(required, features::FEATURES) {
            let feature = printable(feature, QUOTED_CHARS);
            return Err(Refusal::Conflict(features::lacking(
                "the coordinator",
                &feature,
            )));
        }
        let hosts = host_names(flows).filter_map(|name| self.hosts.get(name));
        for host in hosts.filter(|host| host.has_joined) {
            if let Some(feature) = features::first_missing(required, &host.features) {
                let daemon = format!("the daemon on host {:?}", host.name);
                return Err(Refusal::Conflict(features::lacking(&daemon, feature)));
            }
        }
        Ok(())
    }

    pub(super) fn check_leases(&mut self, now: Timestamp) {
        let mut lapsed = Vec::new();
        for (&id, coflow) in &self.running {
            let silence = self.clock.now() - coflow.lease_renewed;
            if let Some(lease) = coflow.header.lease.filter(|&lease| silence > lease) {
                lapsed.push((id, lease));
            }
        }
        for (id, lease) in lapsed {
            let reason =
                format!("its client left it open and has not been heard from for {lease:?}");
            self.end(
                id,
                Err(Failure::new(FailureCode::LeaseExpired, reason)),
                now,
            );
        }
    }

    fn coflow_to_join(&self, name: &Joinable, more_flows: usize) -> Option<CoflowId> {
        let id = *self.joinable.get(name)?;
        let flows = self.running.get(&id)?.flows.len() + more_flows;
        (flows <= limits::SHARED_FLOWS).then_some(id)
    }

    /// Checks flows that are to join `present` others, and finds their hosts.
    fn routes(
        &self,
        flows: &[FlowSpec],
        options: &Options,
        owner: &Owner,
        present: usize,
    ) -> Result<Vec<Route>, Refusal> {
        let past = |limit, place| {
            Refusal::Limit(format!(
                "that would pass the limit of {limit} flows {place}"
            ))
        };
        if present + flows.len() > limits::FLOWS_PER_COFLOW {
            return Err(past(limits::FLOWS_PER_COFLOW, "in a coflow"));
        }
        if self.running_flows + flows.len() > limits::RUNNING_FLOWS {
            return Err(past(limits::RUNNING_FLOWS, "in running coflows"));
        }
        check_flows(flows, options)?;
        if !options.is_plain() {
            self.check_features(&[features::COPY_OPTIONS.into()], flows)?;
        }
        if owner.confined {
            self.check_features(&[features::TENANTS.into()], flows)?;
        }
        let route = |flow: &FlowSpec| {
            Ok(Route {
                source: self.hosts.available(&flow.source)?,
                destination: self.hosts.available(&flow.destination)?,
            })
        };
        flows.iter().map(route).collect()
    }

    /// Adds flows to a running coflow. They share its token, so if daemons heard of them and the
    /// write were lost, later flows would be taken for them. They are announced after the write.
    fn extend(
        &mut self,
        id: CoflowId,
        flows: Vec<FlowSpec>,
        options: Options,
        key: Option<Key>,
        now: Timestamp,
    ) -> Result<Receipt, Refusal> {
        let first = self.running.get(&id).map_or(0, Coflow::flow_count);
        let owner = self.owner_of(id).unwrap_or_default();
        let routes = self.routes(&flows, &options, &owner, first as usize)?;
        let batch = Batch { first, key, flows };
        self.insert_flows(id, &batch, &routes);
        self.store_flows(id, batch, options, now);
        Ok(Receipt { coflow: id, first })
    }

    /// Logs flows that have been inserted, and has them announced once they are written.
    fn store_flows(&mut self, id: CoflowId, mut batch: Batch, options: Options, now: Timestamp) {
        let request = Request {
            first: batch.first,
            count: batch.flows.len() as u32,
            options,
        };
        let end = request.first + request.count;
        let is_restricted =
            |coflow: &Coflow| coflow.terms.owner.confined || !coflow.awaited.is_empty();
        if !request.options.is_plain() || self.running.get(&id).is_some_and(is_restricted) {
            batch.flows.iter_mut().for_each(copy::guard);
        }
        if batch.flows.iter().any(writes_files) && self.insert_copies(id, &request) {
            self.log.append(Entry::Copies(id, request));
            self.plan_relays_of(id, now);
        }
        self.log.append(Entry::Flows(id, batch));
        self.once_written(AfterWrite::Announce(id, end));
        self.agenda.defer(Change::Coflow(id), now);
    }

    /// Tells daemons of those of a coflow's first `count` flows that they have not heard of, as
    /// soon as it waits for no other.
    pub(super) fn announce(&mut self, id: CoflowId, count: u32, now: Timestamp) {
        let Some(coflow) = self.running.get_mut(&id) else {
            return;
        };
        coflow.announceable = coflow.announceable.max(count);
        if coflow.announced >= count || !coflow.awaited.is_empty() {
            return;
        }
        for index in coflow.announced..count {
            let assignment = QueuedAssignment {
                flow: id.flow(index),
                fresh: true,
            };
            // The receiver comes first, so that it usually knows of the flow when the data arrives.
            for host in coflow.flows[index as usize].hosts() {
                self.hosts
                    .tell(host, |outbox| outbox.assignments.push_back(assignment));
            }
        }
        coflow.announced = count;
        self.agenda.hurry(Change::Coflow(id), now);
    }

    pub(super) fn insert_coflow(
        &mut self,
        header: Header,
        terms: StoredTerms,
        now: Timestamp,
    ) -> &mut Coflow {
        if let Some(key) = &header.key {
            self.keys.insert(key, Receipt::of_first_flows(header.id));
        }
        let id = header.id;
        let mut coflow = Coflow::new(header, terms, self.clock.now(), now);
        // Connections come and go, so what they send together says nothing of the next.
        if !coflow.header.shared {
            coflow.count_as_run();
        }
        if coflow.terms.deadline.is_some() {
            self.deadlines.insert(id);
        }
        self.running.entry(id).or_insert(coflow)
    }

    pub(super) fn insert_flows(&mut self, id: CoflowId, batch: &Batch, routes: &[Route]) {
        let Some(coflow) = self.running.get_mut(&id) else {
            return;
        };
        if let Some(key @ (text, _)) = &batch.key {
            self.keys.insert(
                key,
                Receipt {
                    coflow: id,
                    first: batch.first,
                },
            );
            coflow.later_keys.push(text.clone());
        }
        coflow.flows.reserve(routes.len());
        for (flow, &route) in batch.flows.iter().zip(routes) {
            coflow.push(route, flow.payload.clone());
        }
        self.running_flows += routes.len();
    }
}

fn writes_files(flow: &FlowSpec) -> bool {
    matches!(flow.payload, Payload::Files { .. })
}

fn host_names(flows: &[FlowSpec]) -> impl Iterator<Item = &str> {
    flows
        .iter()
        .flat_map(|flow| [&*flow.source, &*flow.destination])
}
