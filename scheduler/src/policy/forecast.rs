//! Shortest expected bottleneck first, from flow counts and bytes seen.
//!
//! A coflow's cost is its length times its breadth. Its length is the bytes that a typical flow has
//! yet to send, and its breadth grows with the number of flows. To learn the length early, a few
//! flows, its pilots, may take an earlier turn than the rest. A coflow that repeats earlier ones
//! needs no pilots. The pilots resemble the sampling of Philae (Jajoo, Hu and Lin, USENIX ATC 2019).

use std::ops::Range;

use super::{Allocate, Allocator, Known, Observed, Review, Round, Rule, rank};
use crate::{coflow::Weighted, pilots::PilotFinder};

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
pub(super) struct Turn {
    pub coflow: usize,
    flows: Flows,
    cost: f64,
}

/// Which of a coflow's flows a turn is for.
enum Flows {
    All,
    /// A part of [`Order::pilots`].
    Pilots(Range<usize>),
}

/// The turns of one allocation. Coflows must be added in arrival order.
pub(super) struct Order {
    turns: Vec<Turn>,
    /// Each coflow's cost.
    costs: Vec<f64>,
    /// Each unfinished pilot's index within its coflow, coflow after coflow.
    pilots: Vec<usize>,
    finder: PilotFinder,
    is_contended: bool,
}

fn allocate(_: &mut Round, coflows: &mut [Observed], ports: &mut Allocator) {
    let mut order = Order::new(coflows.len(), ports);
    for coflow in coflows.iter() {
        order.forecast(coflow, ports);
    }
    ports.level(coflows, FLOOR);
    for turn in order.take_turns() {
        order.serve(&turn, &coflows[turn.coflow], ports);
    }
    rank(coflows, |coflow| order.cost_of(coflow));
}

impl Order {
    pub(super) fn new(coflows: usize, ports: &Allocator) -> Self {
        Self {
            turns: Vec::new(),
            costs: Vec::new(),
            pilots: Vec::new(),
            finder: PilotFinder::new(ports.port_count()),
            is_contended: coflows > 1,
        }
    }

    /// Adds a coflow at its expected cost, and its pilots if they deserve a turn of their own.
    pub(super) fn forecast(&mut self, coflow: &Observed, ports: &Allocator) {
        let first_pilot = self.pilots.len();
        self.finder
            .find(&coflow.history.pilots, coflow.paths, &mut self.pilots);
        let pilots = &self.pilots[first_pilot..];

        let breadth = breadth(coflow, ports);
        let usual = remaining_as_usual(coflow);
        let cost = usual.unwrap_or_else(|| expected_remaining(coflow, pilots)) * breadth;
        if self.is_contended && usual.is_none() && is_sample(coflow, pilots) {
            let pilot_cost = pilot_cost(coflow, pilots, breadth, ports);
            if pilot_cost < cost {
                self.turns.push(Turn {
                    coflow: coflow.index,
                    flows: Flows::Pilots(first_pilot..self.pilots.len()),
                    cost: pilot_cost,
                });
            }
        }
        self.add(coflow.index, cost);
    }

    /// Gives a turn to the pilot of a coflow that has the least left, unless one has finished.
    pub(super) fn add_one_pilot(&mut self, coflow: &Known, cost: f64) {
        let Known {
            observed,
            remaining,
            ..
        } = coflow;
        let pilots = &observed.history.pilots;
        let can_learn = pilots.lengths().is_empty() && observed.paths.len() >= MIN_FLOWS_PER_PILOT;
        if !(self.is_contended && can_learn) {
            return;
        }
        let mut found = Vec::new();
        self.finder.find(pilots, observed.paths, &mut found);
        let first = self.pilots.len();
        let by_remaining =
            |&one: &usize, &other: &usize| remaining[one].total_cmp(&remaining[other]);
        self.pilots.extend(found.into_iter().min_by(by_remaining));
        self.turns.push(Turn {
            coflow: observed.index,
            flows: Flows::Pilots(first..self.pilots.len()),
            cost,
        });
    }

    pub(super) fn add(&mut self, coflow: usize, cost: f64) {
        self.turns.push(Turn {
            coflow,
            flows: Flows::All,
            cost,
        });
        self.costs.push(cost);
    }

    /// Cheapest first.
    pub(super) fn take_turns(&mut self) -> Vec<Turn> {
        rank(&mut self.turns, |turn| turn.cost);
        std::mem::take(&mut self.turns)
    }

    pub(super) fn serve(&self, turn: &Turn, coflow: &impl Weighted, ports: &mut Allocator) {
        let observed = coflow.observed();
        match &turn.flows {
            Flows::All => {
                ports.together(coflow);
                ports.fill(&[*observed]);
            }
            Flows::Pilots(span) => {
                for &pilot in &self.pilots[span.clone()] {
                    let rate = PILOT_SHARE * ports.path_room(observed.paths[pilot]);
                    ports.grant(observed, pilot, rate);
                }
            }
        }
    }

    pub(super) fn cost_of(&self, coflow: &Observed) -> f64 {
        self.costs[coflow.index]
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
