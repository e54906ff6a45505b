//! Uses sizes where they are declared or can be guessed from earlier coflows, and forecasts the rest.
//!
//! With every size it is `sebf`, and with none `forecast`.

use rustc_hash::FxHashMap;

use super::{
    Allocate, Allocator, Known, Observed, Review, Round, Rule,
    forecast::{FLOOR, Order, breadth, mean_length},
    rank, sebf,
};
use crate::Basis;

pub(super) const RULE: Rule = Rule {
    allocate: Allocate::SizeAware(allocate),
    review: Review::Always,
};

/// A forecast starts from the least that a coflow is likely to be, so a size that is known counts for
/// this much of one.
const KNOWN_DISCOUNT: f64 = 0.6;
/// A run of a job has its pilot go first as soon as it could turn out to be the smallest, which is
/// about this much of its usual size.
const SMALLEST_RUN: f64 = 0.7;

fn allocate(round: &mut Round, coflows: &mut [Known], ports: &mut Allocator) {
    if coflows.iter().all(|coflow| coflow.basis == Basis::Declared) {
        return sebf::allocate(round, coflows, ports);
    }
    let unknown: Vec<Observed> = coflows
        .iter()
        .filter(|coflow| coflow.basis == Basis::Unknown)
        .map(|coflow| coflow.observed)
        .collect();
    let mut order = order(coflows, !unknown.is_empty(), ports);

    // Only by sending do these show how large they are.
    ports.level(
        &unknown,
        FLOOR * (unknown.len() as f64 / coflows.len() as f64),
    );
    for turn in order.take_turns() {
        let coflow = &coflows[turn.coflow];
        match coflow.basis {
            Basis::Unknown => order.serve(&turn, &coflow.observed, ports),
            Basis::Usual | Basis::Declared => order.serve(&turn, coflow, ports),
        }
    }
    rank(coflows, |coflow| order.cost_of(&coflow.observed));
}

fn order(coflows: &[Known], has_forecasts: bool, ports: &Allocator) -> Order {
    let mut order = Order::new(coflows.len(), ports);
    // By job, the forecast of a whole run, from the first that is under way.
    let mut first_runs = FxHashMap::default();
    for coflow in coflows {
        let observed = &coflow.observed;
        let job = observed.history.job;
        if coflow.basis != Basis::Unknown {
            let cost = cost(coflow, has_forecasts, ports);
            if coflow.basis == Basis::Usual {
                order.add_one_pilot(coflow, SMALLEST_RUN * cost);
            }
            order.add(observed.index, cost);
        } else if let Some(&cost) = job.and_then(|job| first_runs.get(&job)) {
            order.add(observed.index, cost);
        } else {
            order.forecast(observed, ports);
            let spent = mean_length(observed) * breadth(observed, ports);
            first_runs.extend(job.map(|job| (job, spent + order.cost_of(observed))));
        }
    }
    order
}

/// That of `sebf` or, beside forecasts, what `forecast`'s comes to when the lengths are known.
fn cost(coflow: &Known, has_forecasts: bool, ports: &Allocator) -> f64 {
    let bottleneck = ports.bottleneck(coflow);
    if !has_forecasts {
        return bottleneck;
    }
    let bytes: f64 = coflow.remaining.iter().sum();
    KNOWN_DISCOUNT * (bytes * bottleneck).sqrt()
}
