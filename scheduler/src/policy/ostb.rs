//! OSTB: Aalo's queues, of which the last is a fair queue with a guaranteed share.

use super::{Allocate, Allocator, Observed, Review, Round, Rule};
use crate::{Alpha, Bytes, FairQueue};

pub(super) const RULE: Rule = Rule {
    allocate: Allocate::Blind(allocate),
    review: Review::AtThresholds,
};

fn allocate(round: &mut Round, coflows: &mut [Observed], ports: &mut Allocator) {
    coflows.sort_by_key(|coflow| coflow.history.queue());
    let last = round.settings.last_queue();
    let (ranked, fair) =
        coflows.split_at(coflows.partition_point(|coflow| coflow.history.queue() < last));
    if round.settings.alpha == Alpha::Auto {
        round.alpha = automatic_alpha(ranked, fair, round.settings.first_threshold);
    }
    match round.settings.fair_queue {
        FairQueue::NcDrf => ports.level(fair, round.alpha),
        FairQueue::PsP => ports.split_ports(fair, round.alpha),
        FairQueue::Fair => ports.fill_within(fair, round.alpha),
    }
    ports.fill_each(ranked);
    ports.fill(fair);
}

/// The fair queue's share of the coflows, where one that has sent less counts for more. A wide coflow that
/// is still small is then not held behind narrow ones that have proved large.
fn automatic_alpha(ranked: &[Observed], fair: &[Observed], least: Bytes) -> f64 {
    let claim = |coflows: &[Observed]| -> f64 {
        coflows
            .iter()
            .map(|coflow| (coflow.history.sent().max(least).0 as f64).sqrt().recip())
            .sum()
    };
    let share = claim(fair) / (claim(fair) + claim(ranked));
    if share.is_nan() {
        0.1
    } else {
        share.clamp(0.1, 0.9)
    }
}
