//! OSTB: Aalo's queues, of which the last is a fair queue with a guaranteed share.

use super::{Allocate, Allocator, Observed, Review, Round, Rule};
use crate::{Alpha, Bytes, FairQueue};

pub(super) const RULE: Rule = Rule {
    allocate: Allocate::SizeBlind(allocate),
    review: Review::AtThresholds,
};

/// An automatic alpha leaves each side at least a tenth of every port, so that neither starves.
const MIN_AUTO_ALPHA: f64 = 0.1;
const MAX_AUTO_ALPHA: f64 = 0.9;

fn allocate(round: &mut Round, coflows: &mut [Observed], ports: &mut Allocator) {
    coflows.sort_by_key(|coflow| coflow.history.queue());
    let fair_queue = round.settings.last_queue();
    let first_fair = coflows.partition_point(|coflow| coflow.history.queue() < fair_queue);
    let (ranked, fair) = coflows.split_at(first_fair);
    round.equals = fair.len();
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

/// The fair queue's share of the coflows, where one that has sent less counts for more. A wide
/// coflow that is still small is then not held behind narrow ones that have proved large.
fn automatic_alpha(ranked: &[Observed], fair: &[Observed], min_sent: Bytes) -> f64 {
    let claim = |coflow: &Observed| {
        let sent = coflow.history.sent().max(min_sent);
        1.0 / (sent.0 as f64).sqrt()
    };
    let fair_claims: f64 = fair.iter().map(claim).sum();
    let ranked_claims: f64 = ranked.iter().map(claim).sum();
    let share = fair_claims / (fair_claims + ranked_claims);
    if share.is_nan() {
        // There are no coflows.
        return MIN_AUTO_ALPHA;
    }
    share.clamp(MIN_AUTO_ALPHA, MAX_AUTO_ALPHA)
}
