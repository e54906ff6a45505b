//! FairCloud's PS-P (Popa et al., 2012): every coflow on a port gets the same part of it.

use super::{Allocate, Allocator, Observed, Review, Round, Rule};

pub(super) const RULE: Rule = Rule {
    allocate: Allocate::SizeBlind(allocate),
    review: Review::Never,
};

fn allocate(round: &mut Round, coflows: &mut [Observed], ports: &mut Allocator) {
    round.equals = coflows.len();
    ports.split_ports(coflows, 1.0);
    ports.fill(coflows);
}
