//! Sets aside what admitted deadlines need.

use rustc_hash::FxHashMap;

use super::Divider;
use crate::{Guarantee, PortId, Reservation, division::at_most};

impl Divider<'_> {
    /// Returns each coflow that has a reservation, with the pace that there is room for.
    ///
    /// A coflow that has fallen behind asks for more than was planned. It gets that only from its
    /// own tenant's guarantee, so it cannot make another tenant late.
    pub(super) fn reserve<'r>(
        &mut self,
        remaining: impl Fn(usize) -> &'r [f64],
    ) -> Vec<(usize, f64)> {
        let standings = &self.division.coflows;
        let mut reservations: Vec<(usize, Reservation)> = (0..)
            .zip(standings)
            .filter_map(|(index, standing)| Some((index, standing.reservation?)))
            .collect();
        reservations.sort_by(|(_, one), (_, other)| one.deadline.total_cmp(&other.deadline));
        let guarantees = self.widest_guarantees(&reservations);

        let mut by_tenant = FxHashMap::<(usize, PortId), f64>::default();
        let mut paces = Vec::with_capacity(reservations.len());
        for (index, reservation) in reservations {
            let tenant = standings[index].tenant;
            let weights = remaining(index).iter().copied();
            let loads = self.ports.loads(&self.coflows[index], weights);
            let mut pace = reservation.pace;
            for load in &loads {
                let whole = self.ports.capacity(load.port) + self.ledger.held(load.port);
                let taken = by_tenant.get(&(tenant, load.port)).unwrap_or(&0.0);
                let room = (guarantees[&tenant].of(whole) - taken)
                    .min(self.spare[load.port.index()])
                    .min(self.ledger.allowance(index, load.port));
                pace = pace.min(room.max(0.0) / load.weight);
            }
            for load in &loads {
                let rate = pace * load.weight;
                *by_tenant.entry((tenant, load.port)).or_default() += rate;
                self.spare[load.port.index()] -= rate;
                self.ledger.add(index, load.port, rate);
            }
            paces.push((index, pace));
        }
        paces
    }

    /// By tenant. Its deadlines were admitted at different times, and together fit the widest.
    fn widest_guarantees(
        &self,
        reservations: &[(usize, Reservation)],
    ) -> FxHashMap<usize, Guarantee> {
        let mut guarantees = FxHashMap::default();
        for &(index, Reservation { guarantee, .. }) in reservations {
            let tenant = self.division.coflows[index].tenant;
            let widest = guarantees.entry(tenant).or_insert(guarantee);
            widest.part = widest.part.max(guarantee.part);
            if at_most(guarantee.cap) > at_most(widest.cap) {
                widest.cap = guarantee.cap;
            }
        }
        guarantees
    }
}
