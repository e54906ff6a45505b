//! One round: from the flows that want bandwidth to the grants that daemons are told.
//!
//! A round computes again only the coflows that a change can reach, which are its *scope*. The
//! others keep their grants, which are those that a round over everything would give them.

mod claims;
mod demand;
mod publish;
mod scope;
mod users;

use convoy_scheduler::{Fabric, History, HostId, Links, PortId, Rate, Timestamp};
use rustc_hash::FxHashSet;

use self::{
    claims::Circumstances,
    demand::{Claim, Claims},
    users::Users,
};
use super::{Cluster, coflow::Coflow, footprint::FootprintBuilder};
use crate::{
    CoflowId,
    hosts::{Place, Registry},
    log::Entry,
};

/// A grant is sent again when it rises by more than this share.
const NOTICEABLE_RISE: f64 = 0.002;
/// It is sent again when it falls by more than rounding can explain, or a port would be overbooked.
const NOTICEABLE_FALL: f64 = 1e-9;

/// What one round leaves for the next.
pub(super) struct Rounds {
    /// What coflows may have of each port.
    pub(super) links: Links,
    present_hosts: usize,
    /// By host.
    responsive: Vec<bool>,
    users: Users,
    /// The hosts that have an order.
    senders: FxHashSet<HostId>,
    footprints: FootprintBuilder,
}

impl Default for Rounds {
    fn default() -> Self {
        Self {
            links: Links::from(&Fabric::uniform(0, Rate(0.0))),
            present_hosts: 0,
            responsive: Vec::new(),
            users: Users::default(),
            senders: FxHashSet::default(),
            footprints: FootprintBuilder::default(),
        }
    }
}

impl Rounds {
    pub(super) fn senders(&self) -> usize {
        self.senders.len()
    }

    /// Whether a running flow starts or ends at the host.
    pub(super) fn has_flows(&self, host: HostId) -> bool {
        self.users.is_used(PortId::uplink(host)) || self.users.is_used(PortId::downlink(host))
    }
}

impl Cluster {
    pub(super) fn round(&mut self, now: Timestamp) {
        let changes = self.agenda.take_changes();
        let (scope, reordered) = self.scope_of(changes);
        // An automatic alpha comes from all coflows, and would be lost in a run over none of them.
        if !scope.coflows.is_empty() || !self.rounds.users.has_far_reaching() {
            self.allocate(scope.coflows, now);
        }
        self.publish_ports(&scope.ports);
        for host in reordered {
            self.publish_order(host);
        }
        for host in self.agenda.take_reporters() {
            self.reflect_reports(host);
        }
        self.hosts.wake_shapers_with_new_peers();
        self.agenda.cadence.allow_for(self.rounds.senders());
    }

    /// Gives these coflows their grants. No other may share a port with them.
    fn allocate(&mut self, mut ids: Vec<CoflowId>, now: Timestamp) {
        ids.sort_by_cached_key(|id| (self.running[id].history.arrival(), *id));
        let circumstances = Circumstances {
            responsive: &self.rounds.responsive,
            tenants: &self.tenants,
            precedents: &self.precedents,
            policy: self.scheduler.settings().policy,
            now,
        };
        let flows = ids.iter().map(|id| self.running[id].unfinished).sum();
        let mut claims = Claims::new(self.tenants.shares().collect(), flows);
        let mut claimants = Vec::with_capacity(ids.len());
        let mut histories = Vec::with_capacity(ids.len());
        for id in ids {
            let Some(coflow) = self.running.get_mut(&id) else {
                continue;
            };
            coflow.drop_ended_flows();
            if coflow.has_running_flows() {
                circumstances.add_claims(coflow, &mut claims);
                claimants.push(id);
                // The policy needs all histories at once, and the map lends only one at a time.
                histories.push(std::mem::replace(&mut coflow.history, History::new(now)));
            } else {
                coflow.observe_backlog(false, now);
            }
        }
        let links = self.rounds.links.clone();
        let allocation =
            claims.allocate(&mut self.scheduler, links, histories.iter_mut().collect());
        self.alpha = allocation.alpha;
        for (id, history) in claimants.iter().zip(histories) {
            if let Some(coflow) = self.running.get_mut(id) {
                coflow.history = history;
            }
        }
        for (rank, position) in allocation.order.into_iter().enumerate() {
            self.settle(claimants[position], rank, claims.of(position));
        }
    }

    /// Takes up what the policy has decided for one coflow. More urgent ones come first.
    fn settle(&mut self, id: CoflowId, rank: usize, claims: &[Claim]) {
        let Some(coflow) = self.running.get_mut(&id) else {
            return;
        };
        coflow.rank = rank;
        coflow.requeue(self.scheduler.settings(), self.rounds.present_hosts);
        grant(coflow, claims, &mut self.hosts, &mut self.rounds);
        let has_cap = self.tenants.share_of(&coflow.terms.owner).cap.is_some();
        let place = Place {
            coflow: id,
            queue: coflow.history.queue(),
            is_bounded: coflow.terms.limit.is_some() || has_cap,
            is_being_measured: coflow.is_being_measured(),
        };
        self.rounds.users.add(coflow, place);
        if coflow.history.is_wide() && !coflow.header.wide {
            coflow.header.wide = true;
            if !coflow.is_direct {
                self.log.append(Entry::Coflow(coflow.header.clone()));
            }
        }
    }
}

/// Gives each of a coflow's running flows the rate of its claim, or none if it made no claim, and
/// sums up its footprint.
fn grant(coflow: &mut Coflow, claims: &[Claim], hosts: &mut Registry, rounds: &mut Rounds) {
    let id = coflow.header.id;
    let footprint = &mut rounds.footprints;
    footprint.begin(rounds.links.topology(), coflow.flows.len());
    let mut claims = claims.iter().peekable();
    for &index in &coflow.live {
        let claim = claims.next_if(|claim| claim.index == index);
        let rate = claim.map_or(0.0, |claim| claim.rate);
        let flow = &mut coflow.flows[index as usize];
        flow.sent_when_granted = flow.sent;
        let is_unchanged = flow.grant.is_some_and(|old| is_much_the_same(old.0, rate));
        if flow.direct.is_some() && claim.is_none() {
            // Its sender knows what to do with an idle flow, and may have given its class away.
            flow.grant = None;
        } else if index < coflow.announced && !is_unchanged {
            flow.grant = Some(Rate(rate));
            if !flow.grant_queued {
                flow.grant_queued = true;
                hosts.tell(flow.route.source, |outbox| {
                    outbox.grants.push(id.flow(index))
                });
            }
        }
        let can_move = flow.can_move(|host| rounds.responsive[host.0 as usize]);
        footprint.add(flow, can_move);
    }
    coflow.footprint = footprint.finish();
}

fn is_much_the_same(old: f64, new: f64) -> bool {
    (old * (1.0 - NOTICEABLE_FALL)..=old * (1.0 + NOTICEABLE_RISE)).contains(&new)
}
