//! Shortest expected bottleneck first, from flow counts and bytes seen.
//!
//! A few of each coflow's flows, its pilots, run ahead of it so that its length is known early.

use std::ops::Range;

use super::{Allocate, Allocator, Observed, Review, Round, Rule, rank};

pub(super) const RULE: Rule = Rule {
    allocate: Allocate::Blind(allocate),
    review: Review::Always,
};

/// The share of every port that all coflows split, so that none starves.
pub(super) const FLOOR: f64 = 0.05;
/// The share of its ports that a pilot gets. Leaving some lets other coflows' flows move together.
const PILOT_SHARE: f64 = 0.5;
/// The bytes that a flow is expected to send while nothing suggests more.
const LEAST_LENGTH: f64 = 1e6;

/// A place in the order, for a coflow or for its pilots alone.
struct Turn {
    coflow: usize,
    pilots: Option<Range<usize>>,
    cost: f64,
}

fn allocate(_: &mut Round, coflows: &mut [Observed], ports: &mut Allocator) {
    let (mut turns, mut pilots) = (Vec::new(), Vec::new());
    let mut peers = vec![0; ports.count()];
    let mut costs = Vec::new();
    for coflow in coflows.iter() {
        let first = pilots.len();
        coflow
            .history
            .pilots
            .find(coflow.paths, &mut peers, &mut pilots);
        let own = &pilots[first..];
        let (flows, count) = (coflow.paths.len() as f64, own.len() as f64);
        let bottleneck = ports.bottleneck(coflow);
        let breadth = (flows * bottleneck).sqrt();
        let cost = expected_remaining(coflow, own) * breadth;
        if coflows.len() > 1 && !own.is_empty() && flows >= 2.0 * count {
            let ups_and_downs = own
                .iter()
                .flat_map(|&pilot| [coflow.paths[pilot].up, coflow.paths[pilot].down]);
            let slowest = ups_and_downs
                .map(|port| ports.capacity(port))
                .fold(f64::INFINITY, f64::min);
            let length = (own.iter().map(|&pilot| coflow.sent[pilot]).sum::<f64>() / count)
                .max(LEAST_LENGTH);
            // Ranked by their own breadth alone, pilots would hold up many coflows that are nearly done.
            let pilot_cost = length * breadth * ((count / slowest).sqrt() / breadth).sqrt().sqrt();
            if pilot_cost < cost {
                turns.push(Turn {
                    coflow: coflow.index,
                    pilots: Some(first..pilots.len()),
                    cost: pilot_cost,
                });
            }
        }
        turns.push(Turn {
            coflow: coflow.index,
            pilots: None,
            cost,
        });
        costs.push(cost);
    }
    rank(&mut turns, |turn| turn.cost);

    ports.level(coflows, FLOOR);
    for turn in turns {
        let coflow = &coflows[turn.coflow];
        let Some(own) = turn.pilots else {
            ports.together(coflow);
            ports.fill(&[*coflow]);
            continue;
        };
        for &pilot in &pilots[own] {
            let path = coflow.paths[pilot];
            ports.grant(
                coflow,
                pilot,
                PILOT_SHARE * ports.capacity(path.up).min(ports.capacity(path.down)),
            );
        }
    }
    rank(coflows, |coflow| costs[coflow.index]);
}

/// The bytes that a typical unfinished flow has yet to send.
fn expected_remaining(coflow: &Observed, pilots: &[usize]) -> f64 {
    let history = coflow.history;
    let pilots_sent = || pilots.iter().map(|&pilot| coflow.sent[pilot]);
    let all_sent: f64 = coflow.sent.iter().sum();
    let typical = match coflow.sent.len() - pilots.len() {
        0 => all_sent / pilots.len().max(1) as f64,
        others => (all_sent - pilots_sent().sum::<f64>()).max(0.0) / others as f64,
    };

    // Only pilots longer than what a typical flow has sent say anything about its future. One that is
    // unfinished counts as half done, and one guess stands in for flows that outlast them all.
    let lengths = (history.pilots.lengths().iter().copied())
        .chain(pilots_sent().map(|sent| sent + sent.max(LEAST_LENGTH)));
    let (sum, count) = (lengths.filter(|&length| length > typical)).fold(
        ((typical / 2.0).max(LEAST_LENGTH), 1.0),
        |(sum, count), length| (sum + length - typical, count + 1.0),
    );
    let by_pilots = sum / count;

    // Few pilots mislead when senders are skewed, so the mean of all flows gets a say.
    let by_mean = mean_length(coflow);
    let doubt = 1.0 / (1 + (pilots.len() + history.pilots.lengths().len()).max(1)) as f64;
    by_pilots * (by_mean / by_pilots).powf(doubt)
}

pub(super) fn mean_length(coflow: &Observed) -> f64 {
    (coflow.history.sent().0 as f64 / coflow.history.joined.max(1) as f64).max(LEAST_LENGTH)
}
