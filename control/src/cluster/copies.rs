//! Flows of files: their options, and who sends each when one source goes to several hosts.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use convoy_scheduler::{HostId, Policy, Timestamp};

use super::{
    Cluster,
    agenda::Change,
    chain::{Chain, Feed, Presence},
    coflow::Coflow,
    flow::Copying,
};
use crate::{
    CoflowId, Failure, FailureCode, FlowId, Payload,
    copy::Request,
    features,
    hosts::{Host, Membership, QueuedAssignment, Registry},
};

/// After the coordinator restarts, a chain is left as it is for this long while its hosts rejoin.
const REJOINING: Duration = Duration::from_secs(2);

impl Cluster {
    /// Gives a request's flows their options, and chains those that have one source. Says whether
    /// there is anything to that which must be stored.
    pub(super) fn insert_copies(&mut self, id: CoflowId, request: &Request) -> bool {
        let Some(coflow) = self.running.get_mut(&id) else {
            return false;
        };
        let options = Arc::new(request.options.clone());
        let mut by_source = BTreeMap::<_, Vec<u32>>::new();
        let flows = (0..).zip(&mut coflow.flows);
        for (index, flow) in flows
            .skip(request.first as usize)
            .take(request.count as usize)
        {
            let Payload::Files { from, to, .. } = &flow.payload else {
                continue;
            };
            if !options.dry_run && !options.is_clients(to) && !coflow.header.unpaced {
                let source = (flow.route.source, from.clone());
                by_source.entry(source).or_default().push(index);
            }
            flow.copy = Some(Box::new(Copying::new(flow.route.source, options.clone())));
        }
        let chains = coflow.chains.len();
        for ((source, from), flows) in by_source {
            coflow.add_chain(source, &flows, options.is_clients(&from), &self.hosts);
        }
        if !coflow.chains.is_empty() {
            self.chained.insert(id);
        }
        coflow.chains.len() > chains || !options.is_plain()
    }

    /// Brings every chain's hops into line with its hosts' state.
    pub(super) fn plan_relays(&mut self, now: Timestamp) {
        let is_paced = self.settings().policy != Policy::Tcp;
        for id in Vec::from_iter(self.chained.iter().copied()) {
            let coflow = self.running.get_mut(&id);
            let Some(coflow) = coflow.filter(|coflow| !coflow.has_ended()) else {
                self.chained.remove(&id);
                continue;
            };
            if !coflow.awaited.is_empty() {
                continue;
            }
            for chain in &mut coflow.chains {
                chain.judge(&coflow.flows, is_paced, now);
                let has_new_wishes = chain.pass_on_rates(&mut coflow.flows);
                if has_new_wishes {
                    self.agenda.defer(Change::Coflow(id), now);
                }
            }
            self.plan_relays_of(id, now);
        }
    }

    pub(super) fn plan_relays_of(&mut self, id: CoflowId, now: Timestamp) {
        let Some(coflow) = self.running.get_mut(&id) else {
            return;
        };
        let away_for = |host: &Host| self.clock.now() - host.last_heard;
        let presence = |host: HostId| presence(&self.hosts[host], away_for(&self.hosts[host]));
        let mut changes = BTreeMap::new();
        for chain in &mut coflow.chains {
            for (index, feed) in chain.plan(&coflow.flows, presence) {
                let current = coflow.flows[index as usize].feed();
                if feed != current.map_or(Feed::Source, Feed::Relay) {
                    changes.insert(index, (chain.source, feed));
                }
            }
            chain.note_new_feeds(|index| changes.contains_key(&index));
        }
        for (index, (source, feed)) in changes {
            match feed {
                Feed::Source => self.reroute(id.flow(index), None, now),
                Feed::Relay(relay) => self.reroute(id.flow(index), Some(relay), now),
                Feed::Nothing => self.fail_flow(id.flow(index), &self.loss_of(source), now),
            }
        }
    }

    fn reroute(&mut self, id: FlowId, feed: Option<u32>, now: Timestamp) {
        let Some(coflow) = self.running.get_mut(&id.coflow()) else {
            return;
        };
        let relay = feed.map(|feed| coflow.flows[feed as usize].route.destination);
        let flow = &mut coflow.flows[id.index() as usize];
        let earlier_sender = flow.route.source;
        flow.change_sender(feed, relay);
        // The flow may now have a port that the footprint lacks.
        let flows_seen = &mut coflow.footprint.flows_seen;
        *flows_seen = (*flows_seen).min(id.index() as usize);
        self.agenda.hurry(Change::Coflow(id.coflow()), now);
        if id.index() >= coflow.announced {
            return;
        }
        // The new sender too starts afresh, whatever came of any earlier turn that it had.
        for host in [earlier_sender, flow.route.source] {
            self.hosts.tell(host, |outbox| outbox.released.push(id));
        }
        let assignment = QueuedAssignment {
            flow: id,
            fresh: false,
        };
        for host in flow.hosts() {
            self.hosts
                .tell(host, |outbox| outbox.assignments.push_back(assignment));
        }
    }

    /// Takes a host's word that a flow has failed. A relay's failure is only its own.
    pub(super) fn note_failure(
        &mut self,
        host: HostId,
        id: FlowId,
        cause: &Failure,
        now: Timestamp,
    ) {
        let Some(coflow) = self.running.get_mut(&id.coflow()) else {
            return;
        };
        let flow = &coflow.flows[id.index() as usize];
        let chain = flow
            .chain()
            .filter(|_| flow.route.source == host && flow.is_running());
        let is_sources_fault = chain.is_some()
            && flow.feed().is_none()
            && cause.code != FailureCode::PeerUnreachable
            && !flow.options().is_some_and(|options| options.keep_going);
        if let Some((chain, feed)) = chain.zip(flow.feed())
            && coflow.chains[chain].go_round(id.index(), feed, cause.code)
        {
            // If the plan comes to the same feed after all, that is tried afresh.
            self.reroute(id, Some(feed), now);
            self.plan_relays_of(id.coflow(), now);
            return;
        }
        self.fail_flow(id, cause, now);
        if is_sources_fault {
            self.end_with_last_failure(id.coflow(), now);
        }
    }

    /// A daemon that has gone back to an older release would ignore its copies' options.
    pub(super) fn check_copies_of(&mut self, id: HostId, now: Timestamp) {
        let host = &self.hosts[id];
        if host.has(features::COPY_OPTIONS) && host.has(features::RELAYS) {
            return;
        }
        let daemon = format!("the daemon on host {:?}", host.name);
        let reason = features::lacking(&daemon, features::COPY_OPTIONS);
        self.plan_relays(now);
        self.fail_flows(
            |flow| flow.touches(id) && flow.options().is_some_and(|options| !options.is_plain()),
            &Failure::new(FailureCode::Other, reason),
            now,
        );
    }
}

impl Coflow {
    /// Chains those of a source's `flows` that go to different hosts, if there are enough.
    fn add_chain(&mut self, source: HostId, flows: &[u32], is_clients: bool, registry: &Registry) {
        let mut hosts = BTreeSet::new();
        let mut receivers = Vec::new();
        let mut own_copy = None;
        for &index in flows {
            let destination = self.flows[index as usize].route.destination;
            if destination == source {
                own_copy = own_copy.or(is_clients.then_some(index));
            } else if hosts.insert(destination) {
                receivers.push((index, destination));
            }
        }
        if receivers.len() + usize::from(own_copy.is_some()) < 2 {
            return;
        }
        for index in receivers.iter().map(|&(index, _)| index).chain(own_copy) {
            if let Some(copy) = &mut self.flows[index as usize].copy {
                copy.chain = Some(self.chains.len());
            }
        }
        self.chains
            .push(Chain::new(source, &receivers, own_copy, registry));
    }
}

fn presence(host: &Host, away_for: Duration) -> Presence {
    if host.membership != Membership::Member {
        Presence::Lost
    } else if host.has_joined && !host.has(features::RELAYS) {
        Presence::Older
    } else if host.is_responsive() || (!host.has_joined && away_for < REJOINING) {
        Presence::Here
    } else {
        Presence::Away
    }
}
