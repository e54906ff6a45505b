//! Fits any policy's rates to what flows can use.
//!
//! Policies take every flow to be bottomless. A flow that is offered more than its demand keeps its
//! demand and steps out, and the policy runs again on what is left. So a slow flow keeps its
//! priority and wastes nothing.

use std::ops::Range;

use convoy_scheduler::{
    Active, Allocation, Bytes, Division, Held, History, Links, PortId, Rate, Route, Scheduler,
    Share, Standing,
};

use crate::{cluster::flow::Flow, sync::FLOOR};

/// The most of a port that floors may take together.
const FLOOR_SHARE: f64 = 0.05;
/// The most that direct flows' least rates may take. Their senders give them these in any case.
const LEAST_RATE_SHARE: f64 = 0.5;
/// The most times that the policy runs again. Before the last, every flow with a demand steps out,
/// so that the work is bounded.
const RERUNS: usize = 3;
/// What is left of a full port. With nothing at all its host would count as absent, and every
/// coflow would look wider.
const LEAST_CAPACITY: f64 = 1e-3;

/// One flow's wish for bandwidth. Rates are bytes a second.
pub(super) struct Claim {
    /// The flow's index in its coflow.
    pub(super) index: u32,
    /// What it has been given so far.
    pub(super) rate: f64,
    flow: convoy_scheduler::Flow,
    demand: Option<f64>,
    /// It gets a small rate whatever its priority.
    has_floor: bool,
    /// What a direct flow gets in any case.
    least: f64,
}

impl Claim {
    /// `size` is what the policy is told.
    pub(super) fn new(index: u32, flow: &Flow, size: Option<Bytes>) -> Self {
        Self {
            index,
            rate: 0.0,
            flow: convoy_scheduler::Flow {
                route: flow.route,
                sent: flow.sent_in_burst(),
                size,
            },
            demand: flow.wish().map(|rate| rate.0),
            has_floor: flow.payload.is_stream() || flow.demand.is_some(),
            least: flow.direct.as_ref().map_or(0.0, |direct| direct.least.0),
        }
    }

    fn wants_more_than_floor(&self) -> bool {
        self.demand.is_none_or(|demand| demand > FLOOR.0)
    }

    /// What it lacks of its demand, if it has one.
    fn need(&self) -> Option<f64> {
        self.demand.map(|demand| (demand - self.rate).max(0.0))
    }
}

/// The claims of each coflow in turn.
pub(super) struct Claims {
    all: Vec<Claim>,
    /// Where each coflow's claims end.
    ends: Vec<usize>,
    division: Division,
}

impl Claims {
    /// With room for so many `flows`.
    pub(super) fn new(tenants: Vec<Share>, flows: usize) -> Self {
        Self {
            all: Vec::with_capacity(flows),
            ends: Vec::new(),
            division: Division {
                tenants,
                ..Division::default()
            },
        }
    }

    pub(super) fn push(&mut self, claim: Claim) {
        self.all.push(claim);
    }

    pub(super) fn end_coflow(&mut self, standing: Standing) {
        self.division.coflows.push(standing);
        self.ends.push(self.all.len());
    }

    /// The claims of the coflow at `position`.
    pub(super) fn of(&self, position: usize) -> &[Claim] {
        &self.all[self.span(position)]
    }

    fn span(&self, position: usize) -> Range<usize> {
        let start = position
            .checked_sub(1)
            .map_or(0, |before| self.ends[before]);
        start..self.ends[position]
    }

    /// Sets every claim's rate. The result holds the order of the first run, which saw all flows.
    pub(super) fn allocate(
        &mut self,
        scheduler: &mut Scheduler,
        mut links: Links,
        mut histories: Vec<&mut History>,
    ) -> Allocation {
        self.grant_floors(&mut links);
        let mut contenders: Vec<usize> = (0..self.all.len())
            .filter(|&at| self.all[at].wants_more_than_floor())
            .collect();
        let mut allocation = self.run_policy(scheduler, &links, &mut histories, &contenders);
        for rerun in 1..=RERUNS {
            let count = contenders.len();
            self.satisfy(
                &mut contenders,
                &allocation.rates,
                &mut links,
                rerun == RERUNS,
            );
            if contenders.len() == count {
                break;
            }
            allocation.rates = self
                .run_policy(scheduler, &links, &mut histories, &contenders)
                .rates;
        }
        for (&at, offer) in contenders.iter().zip(&allocation.rates) {
            self.all[at].rate += offer.0;
        }
        allocation
    }

    /// Takes out of `contenders` those whose offer covers their need or, if this is the last
    /// chance, all that have a demand. What they keep comes out of `links`.
    fn satisfy(
        &mut self,
        contenders: &mut Vec<usize>,
        offers: &[Rate],
        links: &mut Links,
        last_chance: bool,
    ) {
        let mut remaining = 0;
        for (position, offer) in offers.iter().enumerate() {
            let at = contenders[position];
            let claim = &mut self.all[at];
            match claim.need() {
                Some(need) if need < offer.0 || last_chance => {
                    let kept = need.min(offer.0);
                    claim.rate += kept;
                    reserve(links, claim.flow.route, kept);
                }
                _ => {
                    contenders[remaining] = at;
                    remaining += 1;
                }
            }
        }
        contenders.truncate(remaining);
    }

    fn grant_floors(&mut self, links: &mut Links) {
        if !self.all.iter().any(|claim| claim.has_floor) {
            return;
        }
        let topology = links.topology().clone();
        let mut floors = vec![0.0; topology.port_count()];
        for claim in self.all.iter().filter(|claim| claim.has_floor) {
            for port in topology.ports(claim.flow.route) {
                floors[port.index()] += 1.0;
            }
        }
        let whole = links.clone();
        let share_of = |port: PortId| whole[port].0 / floors[port.index()];
        for (position, ceiling) in self.floor_ceilings().into_iter().enumerate() {
            let span = self.span(position);
            for claim in self.all[span].iter_mut().filter(|claim| claim.has_floor) {
                let route = claim.flow.route;
                let shares = topology.ports(route).map(share_of);
                let share = shares.fold(f64::INFINITY, f64::min);
                let least = claim.least.min(LEAST_RATE_SHARE * share);
                claim.rate = FLOOR.0.min(FLOOR_SHARE * share).min(ceiling).max(least);
                reserve(links, route, claim.rate);
            }
        }
    }

    /// For each coflow, the floor at which all its flows together keep to its limit, and all its
    /// tenant's to the cap.
    fn floor_ceilings(&self) -> Vec<f64> {
        let Division {
            tenants, coflows, ..
        } = &self.division;
        let floors_of = |position| {
            self.of(position)
                .iter()
                .filter(|claim| claim.has_floor)
                .count() as f64
        };
        let mut by_tenant = vec![0.0; tenants.len()];
        for (position, standing) in coflows.iter().enumerate() {
            by_tenant[standing.tenant] += floors_of(position);
        }
        let ceiling = |(position, standing): (usize, &Standing)| {
            let by_limit = standing.limit.map(|limit| limit.0 / floors_of(position));
            let by_cap = tenants[standing.tenant]
                .cap
                .map(|cap| cap.0 / by_tenant[standing.tenant]);
            by_limit
                .into_iter()
                .chain(by_cap)
                .fold(f64::INFINITY, f64::min)
        };
        coflows.iter().enumerate().map(ceiling).collect()
    }

    /// What flows have been given so far.
    fn held(&self) -> Vec<Held> {
        let mut held = Vec::new();
        for coflow in 0..self.ends.len() {
            let given = self.of(coflow).iter().filter(|claim| claim.rate > 0.0);
            held.extend(given.map(|claim| Held {
                coflow,
                route: claim.flow.route,
                rate: Rate(claim.rate),
            }));
        }
        held
    }

    fn run_policy(
        &mut self,
        scheduler: &mut Scheduler,
        links: &Links,
        histories: &mut [&mut History],
        contenders: &[usize],
    ) -> Allocation {
        if !self.division.is_plain() {
            self.division.held = self.held();
        }
        let flows: Vec<_> = contenders.iter().map(|&at| self.all[at].flow).collect();
        let mut coflows = Vec::with_capacity(histories.len());
        let mut start = 0;
        for (history, &claims_end) in histories.iter_mut().zip(&self.ends) {
            let end = contenders.partition_point(|&at| at < claims_end);
            coflows.push(Active {
                history,
                flows: &flows[start..end],
            });
            start = end;
        }
        scheduler.allocate_links(links, &self.division, &mut coflows)
    }
}

fn reserve(links: &mut Links, route: Route, rate: f64) {
    for port in links.topology().ports(route) {
        links[port].0 = (links[port].0 - rate).max(LEAST_CAPACITY);
    }
}
