//! A mean completion time that no schedule can beat.
//!
//! A coflow cannot complete before any one of its ports has carried its bytes. So assign each coflow
//! to one of its ports, and let each port carry only the coflows that are assigned to it. On one
//! port, serving the least remaining first gives the least sum of completion times (Schrage, 1968).
//! Every assignment gives a bound, and the highest of a few is taken.

use std::{cmp::Reverse, collections::BinaryHeap};

use convoy_scheduler::{PortId, Rate};
use rustc_hash::FxHashMap;

use crate::Trace;

/// A coflow is assigned to the busiest port among those on which it needs at least this share of its
/// time alone. Coflows that are gathered on one port wait for each other, which raises the bound.
const SHARES: [f64; 6] = [1.0, 0.95, 0.85, 0.7, 0.5, 0.25];

/// One coflow on one port. Times are seconds.
struct Visit {
    arrival: f64,
    length: f64,
}

impl Trace {
    /// A proven lower bound on the mean completion time of all its coflows, in ms.
    pub fn lower_bound_ms(&self, link: Rate) -> f64 {
        let links = self.links(link);
        let mut busy = FxHashMap::<PortId, f64>::default();
        let mut lengths = Vec::new();
        for coflow in self.coflows() {
            let loads = coflow.loads(links.topology()).into_iter();
            let seconds = Vec::from_iter(loads.map(|(port, bytes)| (port, bytes / links[port].0)));
            for &(port, length) in &seconds {
                *busy.entry(port).or_default() += length;
            }
            lengths.push(seconds);
        }
        let sums = SHARES.map(|share| self.least_sum(&lengths, &busy, share));
        1e3 * sums.into_iter().fold(0.0, f64::max) / self.coflows().len() as f64
    }

    /// `lengths` has the seconds that each coflow needs on each of its ports.
    fn least_sum(
        &self,
        lengths: &[Vec<(PortId, f64)>],
        busy: &FxHashMap<PortId, f64>,
        share: f64,
    ) -> f64 {
        let first_arrival = self.coflows()[0].arrival();
        let mut by_port = FxHashMap::<PortId, Vec<Visit>>::default();
        for (coflow, lengths) in self.coflows().iter().zip(lengths) {
            let alone = lengths
                .iter()
                .map(|&(_, length)| length)
                .fold(0.0, f64::max);
            let candidates = lengths
                .iter()
                .filter(|&&(_, length)| length >= share * alone);
            let busiest = candidates.max_by_key(|(port, _)| (busy[port].to_bits(), *port));
            if let Some(&(port, length)) = busiest {
                let arrival = (coflow.arrival() - first_arrival).as_secs_f64();
                by_port
                    .entry(port)
                    .or_default()
                    .push(Visit { arrival, length });
            }
        }
        by_port
            .values()
            .map(|visits| least_remaining_first(visits))
            .sum()
    }
}

/// The sum of the completion times of visits that are given in order of arrival.
fn least_remaining_first(visits: &[Visit]) -> f64 {
    // The bits of floats that are not negative sort as the floats do.
    let mut waiting = BinaryHeap::<Reverse<u64>>::new();
    let mut sum = 0.0;
    for (index, visit) in visits.iter().enumerate() {
        waiting.push(Reverse(visit.length.to_bits()));
        let next_arrival = visits
            .get(index + 1)
            .map_or(f64::INFINITY, |next| next.arrival);
        let mut time = next_arrival - visit.arrival;
        while time > 0.0
            && let Some(Reverse(bits)) = waiting.pop()
        {
            let left = f64::from_bits(bits);
            let served = left.min(time);
            sum += served * (waiting.len() + 1) as f64;
            time -= served;
            if served < left {
                waiting.push(Reverse((left - served).to_bits()));
            }
        }
    }
    sum
}
