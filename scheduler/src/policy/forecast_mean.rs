//! `forecast` without pilots, kept to measure what they gain: a coflow's length is the mean of
//! what its flows have sent.

use super::{
    Allocate, Allocator, Observed, Review, Round, Rule,
    forecast::{FLOOR, breadth, mean_length},
    rank,
};

pub(super) const RULE: Rule = Rule {
    allocate: Allocate::SizeBlind(allocate),
    review: Review::Always,
};

fn allocate(_: &mut Round, coflows: &mut [Observed], ports: &mut Allocator) {
    rank(coflows, |coflow| {
        mean_length(coflow) * breadth(coflow, ports)
    });
    ports.level(coflows, FLOOR);
    ports.together_each(coflows);
    ports.fill_each(coflows);
}
