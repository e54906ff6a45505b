//! Shortest expected bottleneck first, from flow counts and bytes seen.
//!
//! A coflow's cost is its length times its breadth. Its length is the bytes that a typical flow has
//! yet to send, and its breadth grows with the number of flows. To learn the length early, a few
//! flows, its pilots, may take an earlier turn than the rest. A coflow that repeats earlier ones
//! needs no pilots.

use std::ops::Range;

use super::{Allocate, Allocator, Observed, Review, Round, Rule, rank};
use crate::pilots::PilotFinder;

pub(super) const RULE: Rule = Rule {
    allocate: Allocate::SizeBlind(allocate),
    review: Review::Always,
};

/// The share of every port that all coflows split, so that none starves.
pub(super) const FLOOR: f64 = 0.05;
/// The share of its ports that a pilot gets. Leaving some lets other coflows' flows move together.
const PILOT_SHARE: f64 = 0.5;
/// Pilots that are more than half of their coflow are no sample, and get no turn of their own.
const MIN_FLOWS_PER_PILOT: usize = 2;
/// The bytes that a flow is expected to send while nothing suggests more.
const MIN_LENGTH: f64 = 1e6;
/// A coflow whose flows have sent this many times their usual length is no repeat after all.
const OVERRUN: f64 = 1.25;

/// A place in the order.
struct Turn {
    coflow: usize,
    flows: Flows,
    cost: f64,
}

/// Which of a coflow's flows a turn is for.
enum Flows {
    All,
    /// A part of [`Order::pilots`].
    Pilots(Range<usize>),
}

/// The turns of one allocation.
#[derive(Default)]
struct Order {
    /// Cheapest first.
    turns: Vec<Turn>,
    /// Each coflow's cost, in arrival order.
    costs: Vec<f64>,
    /// Each unfinished pilot's index within its coflow, coflow after coflow.
    pilots: Vec<usize>,
}

fn allocate(_: &mut Round, coflows: &mut [Observed], ports: &mut Allocator) {
    let order = Order::new(coflows, ports);
    ports.level(coflows, FLOOR);
    for turn in order.turns {
        let coflow = &coflows[turn.coflow];
        match turn.flows {
            Flows::All => {
                ports.together(coflow);
                ports.fill(&[*coflow]);
            }
            Flows::Pilots(span) => {
                for &pilot in &order.pilots[span] {
                    let rate = PILOT_SHARE * ports.path_capacity(coflow.paths[pilot]);
                    ports.grant(coflow, pilot, rate);
                }
            }
        }
    }
    rank(coflows, |coflow| order.costs[coflow.index]);
}

impl Order {
    fn new(coflows: &[Observed], ports: &Allocator) -> Self {
        let mut order = Self::default();
        let mut finder = PilotFinder::new(ports.port_count());
        let is_contended = coflows.len() > 1;
        for coflow in coflows {
            let first_pilot = order.pilots.len();
            finder.find(&coflow.history.pilots, coflow.paths, &mut order.pilots);
            let pilots = &order.pilots[first_pilot..];

            let breadth = breadth(coflow, ports);
            let usual = remaining_as_usual(coflow);
            let cost = usual.unwrap_or_else(|| expected_remaining(coflow, pilots)) * breadth;
            if is_contended && usual.is_none() && is_sample(coflow, pilots) {
                let pilot_cost = pilot_cost(coflow, pilots, breadth, ports);
                if pilot_cost < cost {
                    order.turns.push(Turn {
                        coflow: coflow.index,
                        flows: Flows::Pilots(first_pilot..order.pilots.len()),
                        cost: pilot_cost,
                    });
                }
            }
            order.turns.push(Turn {
                coflow: coflow.index,
                flows: Flows::All,
                cost,
            });
            order.costs.push(cost);
        }
        rank(&mut order.turns, |turn| turn.cost);
        order
    }
}

/// √(n × m) for n unfinished flows, where m is the most on one port over that port's capacity.
pub(super) fn breadth(coflow: &Observed, ports: &Allocator) -> f64 {
    (coflow.paths.len() as f64 * ports.bottleneck(coflow)).sqrt()
}

fn is_sample(coflow: &Observed, pilots: &[usize]) -> bool {
    !pilots.is_empty() && coflow.paths.len() >= MIN_FLOWS_PER_PILOT * pilots.len()
}

/// The cost of a turn for the pilots alone, each of which is expected to send as much again.
fn pilot_cost(coflow: &Observed, pilots: &[usize], breadth: f64, ports: &Allocator) -> f64 {
    let count = pilots.len() as f64;
    let length = (sent_by(coflow, pilots).sum::<f64>() / count).max(MIN_LENGTH);
    let slowest_port = pilots
        .iter()
        .map(|&pilot| ports.path_capacity(coflow.paths[pilot]))
        .fold(f64::INFINITY, f64::min);
    let pilot_breadth = (count / slowest_port).sqrt();
    // Ranked by their own breadth, pilots would hold up many coflows that are nearly done. So they
    // get only the fourth root of the discount that it would give them.
    let discount = (pilot_breadth / breadth).sqrt().sqrt();
    length * breadth * discount
}

/// The most that a typical flow has yet to send, if the coflow is like those that it repeats.
///
/// Other estimates grow with the bytes sent, so equal coflows would overtake each other and all end
/// late. This one shrinks, so they take turns.
fn remaining_as_usual(coflow: &Observed) -> Option<f64> {
    let longest = OVERRUN * coflow.history.usual_length?.0 as f64;
    let remaining = longest - typical_sent(coflow, &[]);
    (remaining > 0.0).then_some(remaining)
}

/// The bytes that a typical unfinished flow has yet to send.
fn expected_remaining(coflow: &Observed, pilots: &[usize]) -> f64 {
    let by_pilots = remaining_by_pilots(coflow, pilots);
    let by_mean = mean_length(coflow);
    // Few pilots mislead when senders are skewed, so the mean of all flows counts as one more pilot
    // in a geometric mean.
    let all_pilots = pilots.len() + coflow.history.pilots.lengths().len();
    let weight_of_mean = 1.0 / (1 + all_pilots.max(1)) as f64;
    by_pilots * (by_mean / by_pilots).powf(weight_of_mean)
}

/// The mean of how much longer the pilots are than what a typical flow has sent. Shorter pilots
/// say nothing about such a flow's future.
fn remaining_by_pilots(coflow: &Observed, pilots: &[usize]) -> f64 {
    let typical = typical_sent(coflow, pilots);
    let finished = coflow.history.pilots.lengths().iter().copied();
    // An unfinished pilot counts as half done.
    let unfinished = sent_by(coflow, pilots).map(|sent| sent + sent.max(MIN_LENGTH));

    // One guess stands in for the flows that outlast every pilot.
    let mut sum = (typical / 2.0).max(MIN_LENGTH);
    let mut count = 1.0;
    for length in finished.chain(unfinished) {
        if length > typical {
            sum = sum + length - typical;
            count += 1.0;
        }
    }
    sum / count
}

/// The mean bytes sent by the unfinished flows that are not pilots, or by the pilots if all are.
fn typical_sent(coflow: &Observed, pilots: &[usize]) -> f64 {
    let by_all: f64 = coflow.sent.iter().sum();
    let others = coflow.sent.len() - pilots.len();
    if others == 0 {
        return by_all / pilots.len().max(1) as f64;
    }
    let by_pilots: f64 = sent_by(coflow, pilots).sum();
    (by_all - by_pilots).max(0.0) / others as f64
}

fn sent_by(coflow: &Observed, flows: &[usize]) -> impl Iterator<Item = f64> {
    flows.iter().map(|&flow| coflow.sent[flow])
}

/// The mean bytes sent by all flows that ever joined.
pub(super) fn mean_length(coflow: &Observed) -> f64 {
    let sent = coflow.history.sent().0 as f64;
    let flows = coflow.history.flows_joined.max(1) as f64;
    (sent / flows).max(MIN_LENGTH)
}
