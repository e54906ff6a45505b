//! Shortest expected bottleneck first, from flow counts and bytes seen.

use super::{Allocate, Allocator, Observed, Review, Round, Rule, rank};

pub(super) const RULE: Rule = Rule { allocate: Allocate::Blind(allocate), review: Review::Always };

/// The share of every port that all coflows split, so that none starves.
const FLOOR: f64 = 0.05;
const LEAST_LENGTH: f64 = 1e6;

fn allocate(_: &mut Round, coflows: &mut [Observed], ports: &mut Allocator) {
    rank(coflows, |coflow| {
        let length = (coflow.history.sent.0 as f64 / coflow.history.joined.max(1) as f64).max(LEAST_LENGTH);
        length * (coflow.paths.len() as f64 * ports.bottleneck(coflow)).sqrt()
    });
    ports.level(coflows, FLOOR);
    coflows.iter().for_each(|coflow| ports.together(coflow));
    ports.fill_each(coflows);
}
