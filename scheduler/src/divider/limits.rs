//! Keeps coflows to their limits, of which policies know nothing.

use super::Divider;
use crate::{allocator::Allocator, coflow::Observed};

impl Divider<'_> {
    /// Takes back what these coflows were granted beyond their limits. Says whether that was any.
    pub(super) fn keep_to_limits(&mut self, indexes: &[usize]) -> bool {
        let mut has_cut = false;
        for &index in indexes {
            if self.division.coflows[index].limit.is_some() {
                let allowance = |port| self.ledger.allowance(index, port);
                has_cut |= self.ports.cut_back(&self.coflows[index], allowance);
            }
        }
        has_cut
    }

    /// Lets `work` see no more free capacity than the coflow's limit leaves it.
    pub(super) fn within_limit(
        &mut self,
        index: usize,
        work: impl FnOnce(&Observed, &mut Allocator),
    ) {
        let coflow = &self.coflows[index];
        if self.division.coflows[index].limit.is_none() {
            return work(coflow, self.ports);
        }
        let mut hidden = Vec::new();
        for load in self.ports.granted_to(coflow) {
            let room = self.ledger.allowance(index, load.port) - load.weight;
            let free = self.ports.free(load.port);
            self.ports.set_free(load.port, free.min(room));
            hidden.push((load.port, free - self.ports.free(load.port)));
        }
        work(coflow, self.ports);
        for (port, rate) in hidden {
            self.ports.set_free(port, self.ports.free(port) + rate);
        }
    }
}
