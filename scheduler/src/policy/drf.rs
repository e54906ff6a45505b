//! Dominant resource fairness: the yardstick for isolation. It leaves spare capacity unused.

use super::{Allocate, Allocator, Known, Review, Round, Rule};

pub(super) const RULE: Rule = Rule {
    allocate: Allocate::SizeAware(allocate),
    review: Review::Never,
};

fn allocate(round: &mut Round, coflows: &mut [Known], ports: &mut Allocator) {
    round.equals = coflows.len();
    ports.level(coflows, 1.0);
}
