//! Aalo (Chowdhury and Stoica, 2015), with strict priority between queues.

use super::{Allocate, Allocator, Observed, Review, Round, Rule};

pub(super) const RULE: Rule = Rule {
    allocate: Allocate::SizeBlind(allocate),
    review: Review::AtThresholds,
};

fn allocate(_: &mut Round, coflows: &mut [Observed], ports: &mut Allocator) {
    coflows.sort_by_key(|coflow| coflow.history.queue());
    ports.fill_each(coflows);
}
