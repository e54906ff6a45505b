//! NC-DRF (Wang and Wang, 2018): equal progress, with flow counts standing in for sizes.

use super::{Allocate, Allocator, Observed, Review, Round, Rule};

pub(super) const RULE: Rule = Rule {
    allocate: Allocate::SizeBlind(allocate),
    review: Review::Never,
};

fn allocate(round: &mut Round, coflows: &mut [Observed], ports: &mut Allocator) {
    round.equals = coflows.len();
    ports.level(coflows, 1.0);
    ports.fill(coflows);
}
