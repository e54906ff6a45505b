//! Sets aside what admitted deadlines need.

use rustc_hash::FxHashMap;

use super::Divider;
use crate::{Guarantee, PortId, Reservation, division::at_most};

/// A coflow that is behind its plan tries to catch up within this many seconds.
const CATCH_UP: f64 = 0.03;
/// One that is behind by less than this part of its bytes is so only by rounding.
const ROUNDING: f64 = 1e-6;

impl Reservation {
    /// The pace that takes no more than was planned, if it has so many bytes left. To take more would
    /// put other coflows behind on all their ports, and they in turn would do that to more.
    fn keeping_up(&self, bytes: f64) -> f64 {
        if self.pace.is_finite() && bytes > self.planned_left {
            self.pace * self.planned_left / bytes
        } else {
            self.pace
        }
    }

    /// The pace to add to its own, if it has so many bytes left.
    fn catching_up(&self, bytes: f64) -> f64 {
        let behind = 1.0 - self.planned_left / bytes;
        if behind > ROUNDING {
            behind / CATCH_UP
        } else {
            0.0
        }
    }
}

impl Divider<'_> {
    /// Returns the paces that there is room for, each with its coflow, which may have two.
    ///
    /// A coflow that has fallen behind catches up in what the plans leave, even between the steps of
    /// its own. It gets that only from its own tenant's guarantee, so it cannot make another tenant late.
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
        let mut planned = Vec::with_capacity(reservations.len());
        let mut extra = Vec::with_capacity(reservations.len());
        for &(index, reservation) in &reservations {
            let bytes = remaining(index).iter().sum();
            planned.push((index, reservation.keeping_up(bytes)));
            extra.push((index, reservation.catching_up(bytes)));
        }
        let mut paces = Vec::with_capacity(reservations.len());
        let wishes = planned.into_iter().chain(extra);
        for (index, mut pace) in wishes.filter(|&(_, pace)| pace > 0.0) {
            let tenant = standings[index].tenant;
            let weights = remaining(index).iter().copied();
            let loads = self.ports.loads(&self.coflows[index], weights);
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
