//! OSTB: Aalo's queues, of which the last is a fair queue with a guaranteed share.

use super::{Allocate, Allocator, Observed, Review, Round, Rule};
use crate::{Alpha, FairQueue};

pub(super) const RULE: Rule = Rule { allocate: Allocate::Blind(allocate), review: Review::AtThresholds };

fn allocate(round: &mut Round, coflows: &mut [Observed], ports: &mut Allocator) {
    coflows.sort_by_key(|coflow| coflow.history.queue());
    let last = round.settings.last_queue();
    let (ranked, fair) = coflows.split_at(coflows.partition_point(|coflow| coflow.history.queue() < last));
    if round.settings.alpha == Alpha::Auto {
        round.alpha = (fair.len() as f64 / coflows.len().max(1) as f64).clamp(0.1, 0.5);
    }
    match round.settings.fair_queue {
        FairQueue::NcDrf => ports.level(fair, round.alpha),
        FairQueue::PsP => ports.split_ports(fair, round.alpha),
        FairQueue::Fair => ports.fill_within(fair, round.alpha),
    }
    ports.fill_each(ranked);
    ports.fill(fair);
}
