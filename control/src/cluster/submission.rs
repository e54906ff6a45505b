//! Coflows and flows being accepted.

use std::time::Duration;

use convoy_scheduler::{Route, Timestamp};

use super::{Cluster, coflow::Coflow};
use crate::{
    Batch, CoflowId, CoflowSpec, FlowSpec, Header, Record, Refusal, Status, Token, limits,
    spec::{check_flows, check_text, fingerprint},
};

/// Where accepted flows went.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Receipt {
    pub coflow: CoflowId,
    /// The index of the first; the others follow in order.
    pub first: u32,
}

type Key = Option<(String, u64)>;

impl Cluster {
    pub fn submit(
        &mut self,
        spec: CoflowSpec,
        token: Token,
        now: Timestamp,
    ) -> Result<Receipt, Refusal> {
        check_text("the coflow's name", &spec.name)?;
        let key = key_for(spec.key, &spec.flows)?;
        if let Some(receipt) = self.repeated(&key)? {
            return Ok(receipt);
        }
        if spec.flows.is_empty() && spec.lease.is_none() {
            return Err(Refusal::Invalid(
                "a coflow needs at least one flow, unless it is open".into(),
            ));
        }
        if let Some(id) = self
            .joinable(&spec.name, spec.flows.len())
            .filter(|_| spec.shared)
        {
            let routes = self.routes(&spec.flows, 0)?;
            return Ok(self.accept(id, spec.flows, routes, key, now));
        }
        if self.running.len() >= limits::RUNNING_COFLOWS {
            let limit = limits::RUNNING_COFLOWS;
            return Err(Refusal::Limit(format!(
                "the cluster is at its limit of {limit} running coflows"
            )));
        }
        let routes = self.routes(&spec.flows, 0)?;

        self.last_id.0 += 1;
        let header = Header {
            id: self.last_id,
            name: spec.name,
            token,
            submitted: now.0,
            lease: spec.lease,
            shared: spec.shared,
            unpaced: spec.unpaced,
            wide: false,
            key,
        };
        self.record(Record::Coflow(header.clone()));
        self.open(header, now);
        Ok(self.accept(self.last_id, spec.flows, routes, None, now))
    }

    pub fn add_flows(
        &mut self,
        id: CoflowId,
        flows: Vec<FlowSpec>,
        key: String,
        now: Timestamp,
    ) -> Result<Receipt, Refusal> {
        let key = key_for(key, &flows)?;
        if let Some(receipt) = self.repeated(&key)? {
            if receipt.coflow != id {
                return Err(Refusal::Invalid(format!(
                    "that key was used for coflow {}",
                    receipt.coflow
                )));
            }
            return Ok(receipt);
        }
        self.renew(id, now)?;
        let routes = self.routes(&flows, self.running[&id].flows.len())?;
        Ok(self.accept(id, flows, routes, key, now))
    }

    /// Extends an open coflow's lease.
    pub fn renew(&mut self, id: CoflowId, now: Timestamp) -> Result<(), Refusal> {
        let open = |coflow: &&mut Coflow| coflow.result.is_none() && coflow.header.lease.is_some();
        if let Some(coflow) = self.running.get_mut(&id).filter(open) {
            coflow.renewed = now;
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
        let Some(coflow) = self.running.get_mut(&id) else {
            return self.summary(id).map(drop);
        };
        if coflow.result.is_none() && coflow.header.lease.take().is_some() {
            let header = coflow.header.clone();
            self.record(Record::Coflow(header));
            self.end_if_done(id, now);
        }
        Ok(())
    }

    pub(super) fn patrol_leases(&mut self, now: Timestamp) {
        let lapsed = |coflow: &Coflow| {
            let lease = coflow
                .header
                .lease
                .filter(|&lease| now - coflow.renewed > lease)?;
            Some((coflow.header.id, lease))
        };
        let lapsed: Vec<(CoflowId, Duration)> = self.running.values().filter_map(lapsed).collect();
        for (id, lease) in lapsed {
            let reason =
                format!("its client left it open and has not been heard from for {lease:?}");
            self.end(id, Status::Failed, reason, now);
        }
    }

    fn repeated(&self, key: &Key) -> Result<Option<Receipt>, Refusal> {
        let Some((key, print)) = key else {
            return Ok(None);
        };
        match self.keys.get(key) {
            Some((first_print, receipt)) if first_print != print => Err(Refusal::Invalid(format!(
                "the key {key:?} was used for other flows, in coflow {}",
                receipt.coflow
            ))),
            seen => Ok(seen.map(|&(_, receipt)| receipt)),
        }
    }

    fn joinable(&self, name: &str, more: usize) -> Option<CoflowId> {
        let id = self.shared.get(name)?;
        (self.running.get(id)?.flows.len() + more <= limits::SHARED_FLOWS).then_some(*id)
    }

    /// Checks flows that are to join `present` others.
    fn routes(&self, flows: &[FlowSpec], present: usize) -> Result<Vec<Route>, Refusal> {
        for (count, limit, place) in [
            (present, limits::FLOWS_PER_COFLOW, "in a coflow"),
            (
                self.running_flows,
                limits::RUNNING_FLOWS,
                "in running coflows",
            ),
        ] {
            if count + flows.len() > limit {
                return Err(Refusal::Limit(format!(
                    "that would pass the limit of {limit} flows {place}"
                )));
            }
        }
        check_flows(flows)?;
        let route = |flow: &FlowSpec| {
            Ok(Route {
                source: self.available(&flow.source)?,
                destination: self.available(&flow.destination)?,
            })
        };
        flows.iter().map(route).collect()
    }

    pub(super) fn open(&mut self, header: Header, now: Timestamp) {
        self.remember_key(
            &header.key,
            Receipt {
                coflow: header.id,
                first: 0,
            },
        );
        if header.shared && !header.name.is_empty() {
            self.shared.insert(header.name.clone(), header.id);
        }
        self.running.insert(header.id, Coflow::new(header, now));
    }

    pub(super) fn remember_key(&mut self, key: &Key, receipt: Receipt) {
        if let Some((key, print)) = key {
            self.keys.insert(key.clone(), (*print, receipt));
        }
    }

    fn accept(
        &mut self,
        id: CoflowId,
        flows: Vec<FlowSpec>,
        routes: Vec<Route>,
        key: Key,
        now: Timestamp,
    ) -> Receipt {
        let first = self
            .running
            .get(&id)
            .map_or(0, |coflow| coflow.flows.len() as u32);
        let batch = Batch { first, key, flows };
        self.extend(id, &batch, &routes);
        for (index, route) in (first..).zip(routes) {
            // The receiver comes first, so that it usually knows of the flow when the data arrives.
            let sender = Some(route.source).filter(|&source| source != route.destination);
            for host in [route.destination].into_iter().chain(sender) {
                self.hosts[host.0 as usize].tell(&mut self.effects, |line| {
                    line.assignments.push_back((id.flow(index), true))
                });
            }
        }
        self.record(Record::Flows(id, batch));
        self.cadence.hurry(now);
        Receipt { coflow: id, first }
    }

    pub(super) fn extend(&mut self, id: CoflowId, batch: &Batch, routes: &[Route]) {
        self.remember_key(
            &batch.key,
            Receipt {
                coflow: id,
                first: batch.first,
            },
        );
        let Some(coflow) = self.running.get_mut(&id) else {
            return;
        };
        coflow
            .keys
            .extend(batch.key.iter().map(|(key, _)| key.clone()));
        coflow.flows.reserve(routes.len());
        for (flow, &route) in batch.flows.iter().zip(routes) {
            coflow.push(route, flow.payload.clone());
        }
        self.running_flows += routes.len();
    }
}

fn key_for(key: String, flows: &[FlowSpec]) -> Result<Key, Refusal> {
    check_text("the idempotency key", &key)?;
    Ok((!key.is_empty()).then(|| (key, fingerprint(flows))))
}
