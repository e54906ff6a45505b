//! Shares the links among tenants, and runs the policy within each one's share.
//!
//! 1. Admitted deadlines take what they need (`reserving.rs`).
//! 2. Each tenant is offered its weight's part of every port that it has flows on. The policy
//!    shares that out, to one priority after another.
//! 3. What is left is lent, by weight again, to the tenants that can use it.

mod ledger;
mod limits;
mod reserving;

use std::collections::BTreeMap;

use self::ledger::Ledger;
use crate::{
    Division, PortId, Priority, Share, allocator::Allocator, coflow::Observed, division::at_most,
};

/// The part of what a tenant is offered that goes to its background coflows first.
const BACKGROUND_FLOOR: f64 = 0.02;
/// How often what is left is offered by weight. The little that remains after that goes to whichever
/// tenant can use it first.
const LENDING_ROUNDS: usize = 8;

/// The order in which a policy has left some coflows.
pub(crate) struct Ranking {
    /// Their indexes, most urgent first.
    pub order: Vec<usize>,
    /// How many of the last are equals, and share evenly whatever they are lent.
    pub equals: usize,
}

struct Tenant {
    share: Share,
    classes: BTreeMap<Priority, Ranking>,
    /// One for each port that it has flows on.
    stakes: Vec<Stake>,
}

struct Stake {
    port: PortId,
    used: f64,
    /// Some flow here could go faster.
    wants_more: bool,
    offer: f64,
}

impl Tenant {
    fn coflows(&self) -> impl Iterator<Item = usize> {
        self.classes
            .values()
            .flat_map(|class| &class.order)
            .copied()
    }
}

pub(crate) struct Divider<'a> {
    division: &'a Division,
    coflows: &'a [Observed<'a>],
    ports: &'a mut Allocator,
    ledger: Ledger<'a>,
    /// By port, what nobody has yet.
    spare: Vec<f64>,
}

impl<'a> Divider<'a> {
    /// `ports` must have just begun an allocation for `coflows`.
    pub(crate) fn new(
        division: &'a Division,
        coflows: &'a [Observed<'a>],
        ports: &'a mut Allocator,
    ) -> Self {
        let mut spare = vec![0.0; ports.port_count()];
        for count in coflows.iter().flat_map(|coflow| coflow.counts) {
            spare[count.port.index()] = ports.capacity(count.port);
        }
        Self {
            ledger: Ledger::new(division, ports.topology()),
            division,
            coflows,
            ports,
            spare,
        }
    }

    /// Grants every rate, and returns all coflows' indexes, tenant after tenant. `policy` shares
    /// what is free among the coflows at some indexes.
    pub(crate) fn divide<'r>(
        mut self,
        remaining: impl Fn(usize) -> &'r [f64],
        mut policy: impl FnMut(&[usize], &mut Allocator) -> Ranking,
    ) -> Vec<usize> {
        let reserved = self.reserve(&remaining);
        let mut tenants = self.tenants();
        self.offer_shares(&mut tenants);
        for tenant in &mut tenants {
            self.take_offers(tenant, |this, class| {
                *class = policy(&class.order, this.ports);
                let has_cut = this.keep_to_limits(&class.order);
                if has_cut {
                    this.lend(class);
                }
            });
        }
        self.lend_spare(&mut tenants);

        // Added last, so that no limit is kept by cutting into a reservation.
        for (coflow, pace) in reserved {
            self.ports
                .add_rates(&self.coflows[coflow], remaining(coflow), pace);
        }
        tenants.iter().flat_map(Tenant::coflows).collect()
    }

    /// Those that have coflows.
    fn tenants(&mut self) -> Vec<Tenant> {
        let mut by_tenant = BTreeMap::<usize, BTreeMap<Priority, Ranking>>::new();
        for (index, standing) in self.division.coflows.iter().enumerate() {
            let classes = by_tenant.entry(standing.tenant).or_default();
            let class = classes.entry(standing.priority).or_insert(Ranking {
                order: Vec::new(),
                equals: 0,
            });
            class.order.push(index);
        }
        let mut tenants = Vec::with_capacity(by_tenant.len());
        for (index, classes) in by_tenant {
            let members = classes.values().flat_map(|class| &class.order);
            let ports = self.ports.ports_of(members.map(|&at| &self.coflows[at]));
            let stake = |port| Stake {
                port,
                used: self.ledger.of_tenant(index, port),
                wants_more: true,
                offer: 0.0,
            };
            tenants.push(Tenant {
                share: self.division.tenants[index],
                stakes: ports.into_iter().map(stake).collect(),
                classes,
            });
        }
        tenants
    }

    /// Offers each tenant what it lacks of its weight's part of each port. If a tenant's deadlines
    /// hold more than its part, the others' offers shrink in proportion.
    fn offer_shares(&self, tenants: &mut [Tenant]) {
        let weights = self.sum_by_port(tenants, |share, _| share.weight);
        let used = self.sum_by_port(tenants, |_, stake| stake.used);
        self.offer_by(tenants, |share, stake| {
            let port = stake.port.index();
            let part = (self.spare[port] + used[port]) * share.weight / weights[port];
            (part - stake.used).max(0.0)
        });
    }

    /// Splits what is spare of each port in proportion to the tenants' claims on it.
    fn offer_by(&self, tenants: &mut [Tenant], claim: impl Fn(Share, &Stake) -> f64) {
        let claims = self.sum_by_port(tenants, &claim);
        for tenant in tenants {
            for stake in &mut tenant.stakes {
                let port = stake.port.index();
                let own = claim(tenant.share, stake);
                stake.offer = if own > 0.0 {
                    self.spare[port] * own / claims[port]
                } else {
                    0.0
                };
            }
        }
    }

    fn sum_by_port(&self, tenants: &[Tenant], value: impl Fn(Share, &Stake) -> f64) -> Vec<f64> {
        let mut sums = vec![0.0; self.spare.len()];
        for tenant in tenants {
            for stake in &tenant.stakes {
                sums[stake.port.index()] += value(tenant.share, stake);
            }
        }
        sums
    }

    /// Has `serve` grant a tenant's offers to one class after another.
    fn take_offers(&mut self, tenant: &mut Tenant, mut serve: impl FnMut(&mut Self, &mut Ranking)) {
        self.free_offers(tenant);
        if let Some(background) = tenant.classes.get(&Priority::Background) {
            self.grant_floor(&background.order);
        }
        for class in tenant.classes.values_mut() {
            for stake in &tenant.stakes {
                self.ports.set_room(stake.port, self.ports.free(stake.port));
            }
            serve(self, class);
        }
        if self.has_limited_background(tenant) {
            // Its floor may have been cut back since the others were served.
            for class in tenant.classes.values() {
                self.lend(class);
            }
        }
        for stake in &mut tenant.stakes {
            let taken = stake.offer - self.ports.free(stake.port);
            stake.used += taken;
            self.spare[stake.port.index()] -= taken;
        }
    }

    /// A coflow with a limit has its floor only once: to cut it back again would slow all its flows.
    fn grant_floor(&mut self, background: &[usize]) {
        let mut takers = background.to_vec();
        takers.retain(|&index| {
            let is_limited = self.division.coflows[index].limit.is_some();
            !is_limited || !self.ports.has_granted_to(&self.coflows[index])
        });
        self.ports
            .fill_within(&self.pick(&takers), BACKGROUND_FLOOR);
        self.keep_to_limits(&takers);
    }

    fn has_limited_background(&self, tenant: &Tenant) -> bool {
        let is_limited = |&index: &usize| self.division.coflows[index].limit.is_some();
        let background = tenant.classes.get(&Priority::Background);
        background.is_some_and(|class| class.order.iter().any(is_limited))
    }

    /// Frees each port for the tenant, as far as its offer and its cap go.
    fn free_offers(&mut self, tenant: &mut Tenant) {
        let cap = at_most(tenant.share.cap);
        for stake in &mut tenant.stakes {
            self.ports
                .set_room(stake.port, stake.offer.min(cap - stake.used));
            stake.offer = self.ports.free(stake.port);
        }
    }

    fn offer_all_spare(&self, tenant: &mut Tenant) {
        for stake in &mut tenant.stakes {
            stake.offer = self.spare[stake.port.index()];
        }
    }

    fn lend_spare(&mut self, tenants: &mut [Tenant]) {
        for _ in 0..LENDING_ROUNDS {
            let mut is_wanted = false;
            for tenant in tenants.iter_mut() {
                is_wanted |= self.note_wants(tenant);
            }
            if !is_wanted {
                return;
            }
            self.offer_by(tenants, |share, stake| match stake.wants_more {
                true => share.weight,
                false => 0.0,
            });
            for tenant in tenants.iter_mut() {
                self.take_offers(tenant, |this, class| this.lend(class));
            }
        }
        for tenant in tenants {
            self.offer_all_spare(tenant);
            self.take_offers(tenant, |this, class| this.lend(class));
        }
    }

    /// Marks the ports of the tenant's flows that have room. Says whether there are any.
    fn note_wants(&mut self, tenant: &mut Tenant) -> bool {
        self.offer_all_spare(tenant);
        self.free_offers(tenant);
        let mut wanted = Vec::new();
        for index in tenant.coflows() {
            self.within_limit(index, |coflow, ports| {
                wanted.extend(ports.ports_with_open_flows(coflow));
            });
        }
        wanted.sort_unstable();
        for stake in &mut tenant.stakes {
            stake.wants_more = wanted.binary_search(&stake.port).is_ok();
        }
        !wanted.is_empty()
    }

    /// Gives what is free to a class, in the order in which the policy left it.
    fn lend(&mut self, class: &Ranking) {
        let (ranked, equals) = class.order.split_at(class.order.len() - class.equals);
        let (limited, unlimited): (Vec<usize>, Vec<usize>) = equals
            .iter()
            .partition(|&&index| self.division.coflows[index].limit.is_some());
        self.fill_each(ranked);
        self.ports.fill(&self.pick(&unlimited));
        self.fill_each(&limited);
    }

    fn fill_each(&mut self, indexes: &[usize]) {
        for &index in indexes {
            self.within_limit(index, |coflow, ports| ports.fill(&[*coflow]));
        }
    }

    fn pick(&self, indexes: &[usize]) -> Vec<Observed<'a>> {
        indexes.iter().map(|&index| self.coflows[index]).collect()
    }
}
