//! `forecast` without pilots, kept to measure what they gain: a coflow's length is the mean of what it has sent.

use super::{
    Allocate, Allocator, Observed, Review, Round, Rule,
    forecast::{FLOOR, mean_length},
    rank,
};

pub(super) const RULE: Rule = Rule {
    allocate: Allocate::Blind(allocate),
    review: Review::Always,
};

fn allocate(_: &mut Round, coflows: &mut [Observed], ports: &mut Allocator) {
    rank(coflows, |coflow| {
        mean_length(coflow) * (coflow.paths.len() as f64 * ports.bottleneck(coflow)).sqrt()
    });
    ports.level(coflows, FLOOR);
    coflows.iter().for_each(|coflow| ports.together(coflow));
    ports.fill_each(coflows);
}
