//! Max-min fairness among flows, whatever coflow they belong to.

use super::{Allocate, Allocator, Observed, Review, Round, Rule};

pub(super) const RULE: Rule = Rule {
    allocate: Allocate::SizeBlind(allocate),
    review: Review::Never,
};

fn allocate(round: &mut Round, coflows: &mut [Observed], ports: &mut Allocator) {
    round.equals = coflows.len();
    ports.fill(coflows);
}
