//! Varys (Chowdhury et al., 2014): smallest effective bottleneck first.

use super::{Allocate, Allocator, Known, Review, Round, Rule, rank};

pub(super) const RULE: Rule = Rule {
    allocate: Allocate::SizeAware(allocate),
    review: Review::Never,
};

pub(super) fn allocate(_: &mut Round, coflows: &mut [Known], ports: &mut Allocator) {
    rank(coflows, |coflow| ports.bottleneck(coflow));
    ports.together_each(coflows);
    ports.fill_each(coflows);
}
