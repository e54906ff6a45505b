//! One round: from the flows that want bandwidth to the grants that daemons are told.

mod claims;
mod demand;

use convoy_scheduler::{Owner, Rate, Route, Timestamp, Topology};

use self::{
    claims::Circumstances,
    demand::{Claim, Claims},
};
use super::{Cluster, coflow::Coflow};
use crate::{
    hosts::{Host, Place, PortRates, Registry},
    log::Entry,
};

/// A grant is sent again when it rises by more than this share.
const NOTICEABLE_RISE: f64 = 0.002;
/// It is sent again when it falls by more than rounding can explain, or a port would be overbooked.
const NOTICEABLE_FALL: f64 = 1e-9;

impl Cluster {
    pub(super) fn round(&mut self, now: Timestamp) {
        let mut coflows: Vec<&mut Coflow> = self
            .running
            .values_mut()
            .filter(|coflow| !coflow.live.is_empty())
            .collect();
        coflows.sort_by_key(|coflow| coflow.history.arrival());

        let circumstances = Circumstances {
            responsive: self.hosts.slots().iter().map(Host::is_responsive).collect(),
            tenants: &self.tenants,
            precedents: &self.precedents,
            policy: self.scheduler.settings().policy,
            now,
        };
        let mut claims = Claims::new(self.tenants.shares().collect());
        for coflow in &mut coflows {
            circumstances.add_claims(coflow, &mut claims);
        }
        let histories = coflows
            .iter_mut()
            .map(|coflow| &mut coflow.history)
            .collect();
        let links = self.hosts.links();
        let mut totals = Totals::new(&self.hosts, links.topology());
        let allocation = claims.allocate(&mut self.scheduler, links, histories);
        self.alpha = allocation.alpha;

        for (rank, position) in allocation.order.into_iter().enumerate() {
            let coflow = &mut *coflows[position];
            coflow.rank = rank;
            let is_bounded = coflow.terms.limit.is_some()
                || self.tenants.share_of(&coflow.terms.owner).cap.is_some();
            let place = Place {
                coflow: coflow.header.id,
                queue: coflow.history.queue(),
                is_bounded,
                is_being_measured: coflow.is_being_measured(),
            };
            grant(
                coflow,
                place,
                claims.of(position),
                &mut self.hosts,
                &mut totals,
            );
            if coflow.history.is_wide() && !coflow.header.wide {
                coflow.header.wide = true;
                if !coflow.is_direct {
                    self.log.append(Entry::Coflow(coflow.header.clone()));
                }
            }
        }
        let senders = totals.hosts.iter().filter(|host| !host.order.is_empty());
        self.cadence.allow_for(senders.count());
        publish_racks(&totals, &mut self.hosts);
        publish(totals.hosts, &mut self.hosts);
    }
}

/// What a round gives.
struct Totals {
    topology: Topology,
    hosts: Vec<HostTotals>,
    racks: Vec<PortRates>,
}

#[derive(Clone, Default)]
struct HostTotals {
    granted: PortRates,
    /// The coflows that it sends for, most urgent first.
    order: Vec<Place>,
    /// The rack through whose uplink it has flows.
    leaves: Option<usize>,
}

impl Totals {
    fn new(hosts: &Registry, topology: &Topology) -> Self {
        Self {
            topology: topology.clone(),
            hosts: vec![HostTotals::default(); hosts.slots().len()],
            racks: vec![PortRates::default(); hosts.uplinks.len()],
        }
    }

    /// Adds a flow of the coflow that has this `place` in the order.
    fn add(&mut self, route: Route, rate: f64, place: Place) {
        self.hosts[route.destination.0 as usize].granted.downlink.0 += rate;
        let sender = &mut self.hosts[route.source.0 as usize];
        sender.granted.uplink.0 += rate;
        if sender.order.last() != Some(&place) {
            sender.order.push(place);
        }
        for port in self.topology.rack_ports(route) {
            if let Owner::Rack(rack) = self.topology.owner(port) {
                self.racks[rack].of_mut(port).0 += rate;
                if port.is_uplink() {
                    sender.leaves = Some(rack);
                }
            }
        }
    }
}

/// Gives each of a coflow's running flows the rate of its claim, or none if it made no claim.
fn grant(
    coflow: &mut Coflow,
    place: Place,
    claims: &[Claim],
    hosts: &mut Registry,
    totals: &mut Totals,
) {
    let id = coflow.header.id;
    coflow.granted = Rate(0.0);
    let mut claims = claims.iter().peekable();
    for &index in coflow
        .live
        .iter()
        .filter(|&&index| index < coflow.announced)
    {
        let claim = claims.next_if(|claim| claim.index == index);
        let rate = claim.map_or(0.0, |claim| claim.rate);
        let flow = &mut coflow.flows[index as usize];
        if flow.direct.is_some() && claim.is_none() {
            // Its sender knows what to do with an idle flow, and may have given its class away.
            flow.grant = None;
            continue;
        }

        totals.add(flow.route, rate, place);
        coflow.granted.0 += rate;

        if flow.grant.is_some_and(|old| is_much_the_same(old.0, rate)) {
            continue;
        }
        flow.grant = Some(Rate(rate));
        if !flow.grant_queued {
            flow.grant_queued = true;
            hosts.tell(flow.route.source, |outbox| {
                outbox.grants.push(id.flow(index))
            });
        }
    }
}

fn is_much_the_same(old: f64, new: f64) -> bool {
    (old * (1.0 - NOTICEABLE_FALL)..=old * (1.0 + NOTICEABLE_RISE)).contains(&new)
}

fn publish_racks(totals: &Totals, hosts: &mut Registry) {
    for (uplink, &granted) in hosts.uplinks.values_mut().zip(&totals.racks) {
        uplink.granted = granted;
        uplink.senders = 0;
    }
    for rack in totals.hosts.iter().filter_map(|host| host.leaves) {
        hosts.uplinks[rack].senders += 1;
    }
}

/// Records each host's totals, and has those told whose order or peers have changed.
fn publish(totals: Vec<HostTotals>, hosts: &mut Registry) {
    let edition = hosts.edition();
    for (
        id,
        HostTotals {
            granted,
            order,
            leaves,
        },
    ) in hosts.ids().zip(totals)
    {
        let host = &mut hosts[id];
        host.granted = granted;
        host.sends_out = leaves.is_some();
        let has_new_peers = host.shaping().is_some_and(|told| told.edition < edition);
        let Some(session) = &mut host.session else {
            continue;
        };
        let order_changed = session.order != order;
        let must_hear = (order_changed || session.handed_over) && !order.is_empty();
        session.reflects = session.last_report;
        session.handed_over = false;
        session.outbox.order_changed |= order_changed;
        session.order = order;
        if must_hear || has_new_peers {
            hosts.wake(id);
        }
    }
}
