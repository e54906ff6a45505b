//! Varys (Chowdhury et al., 2014): smallest effective bottleneck first.

use super::{Allocate, Allocator, Known, Review, Round, Rule, rank};

pub(super) const RULE: Rule = Rule {
    allocate: Allocate::Sighted(allocate),
    review: Review::Never,
};

fn allocate(_: &mut Round, coflows: &mut [Known], ports: &mut Allocator) {
    rank(coflows, |coflow| ports.bottleneck(coflow));
    coflows.iter().for_each(|coflow| ports.together(coflow));
    ports.fill_each(coflows);
}
