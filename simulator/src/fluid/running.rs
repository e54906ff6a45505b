//! A coflow under way in the simulator.

use std::sync::Arc;

use convoy_scheduler::{
    Bytes, History, Layout, Precedent, Rate, Route, Timestamp, Topology, Tracked,
};

use super::guesses::Guesses;
use crate::Coflow;

/// Aiming this share past a mark makes sure that rounding does not stop just short of it.
pub(super) const ROUNDING: f64 = 1e-12;
/// A flow with no more than this many bytes left has ended; the rest is rounding.
const ENDED_BELOW: f64 = 1e-3;

#[derive(Debug)]
pub(super) struct Running {
    /// Its place in the trace.
    pub index: usize,
    /// In seconds on the simulator's clock.
    pub start: f64,
    /// How long after one of its flows ends the next allocation may wait, in seconds.
    pub batch_window: f64,
    /// The true total. The history has what was reported at the last sync.
    pub sent: f64,
    pub history: History,
    /// Its unfinished flows. The lists below have an item for each.
    layout: Layout,
    sizes: Vec<Bytes>,
    sent_by_flow: Vec<f64>,
    remaining: Vec<f64>,
    /// Present if the policy wants sizes, and is not told them.
    guesses: Option<Guesses>,
}

/// A coflow's present rates, and what they lead to.
pub(super) struct Projection<'a> {
    rates: &'a [Rate],
    /// Bytes per second.
    pub total_rate: f64,
    /// Seconds until a flow ends.
    pub first_end: f64,
}

/// The flows of a coflow that end within some time.
pub(super) struct FlowEnds {
    pub flows: usize,
    /// Seconds until the last of them ends.
    pub last_end: f64,
}

impl Running {
    /// Starts a coflow. Its empty flows end at once.
    pub(super) fn new(
        index: usize,
        coflow: &Coflow,
        topology: &Topology,
        start: f64,
        batch_window: f64,
    ) -> Self {
        let mut history = History::new(Timestamp(coflow.arrival()));
        for (route, size) in coflow.flows() {
            history.flow_joined(route);
            if size == Bytes(0) {
                history.flow_finished(route, size);
            }
        }
        let unfinished = || coflow.flows().filter(|&(_, size)| size > Bytes(0));
        let sizes: Vec<Bytes> = unfinished().map(|(_, size)| size).collect();
        Self {
            index,
            start,
            batch_window,
            sent: 0.0,
            history,
            layout: Layout::within(topology, unfinished().map(|(route, _)| route)),
            sent_by_flow: vec![0.0; sizes.len()],
            remaining: sizes.iter().map(|size| size.0 as f64).collect(),
            sizes,
            guesses: None,
        }
    }

    /// How many flows are unfinished.
    pub(super) fn flows(&self) -> usize {
        self.remaining.len()
    }

    /// Keeps its sizes from the policy. It has `width` flows, with those that are empty.
    pub(super) fn hide_sizes(&mut self, precedent: Option<Arc<Precedent>>, width: usize) {
        self.guesses = Some(Guesses::new(precedent, &self.layout, self.flows(), width));
    }

    pub(super) fn hides_sizes(&self) -> bool {
        self.guesses.is_some()
    }

    pub(super) fn remaining(&self) -> impl Iterator<Item = (Route, f64)> {
        let flows = self.remaining.iter().enumerate();
        flows.map(|(flow, &bytes)| (self.layout.route(flow), bytes))
    }

    pub(super) fn tracked(&mut self) -> Tracked<'_> {
        let mut remaining = self.remaining.as_slice();
        if let Some(guesses) = &mut self.guesses {
            let (guessed, basis) = guesses.update(&self.sent_by_flow, &self.history);
            self.history.set_basis(basis);
            remaining = guessed;
        }
        Tracked {
            history: &mut self.history,
            layout: &self.layout,
            sent: &self.sent_by_flow,
            remaining,
        }
    }

    pub(super) fn project<'a>(&self, rates: &'a [Rate]) -> Projection<'a> {
        // Separate lanes let the compiler use vector instructions.
        const LANES: usize = 8;
        let mut totals = [0.0; LANES];
        // A flow's pace is the share of what it has left that it sends in a second.
        let mut top_paces = [0.0; LANES];
        let mut add = |rates: &[Rate], remaining: &[f64]| {
            for (lane, (rate, left)) in rates.iter().zip(remaining).enumerate() {
                let pace = rate.0 / left;
                let top = top_paces[lane];
                top_paces[lane] = if pace > top { pace } else { top };
                totals[lane] += rate.0;
            }
        };
        let (rate_chunks, last_rates) = rates.as_chunks::<LANES>();
        let (remaining_chunks, last_remaining) = self.remaining.as_chunks::<LANES>();
        for (rates, remaining) in rate_chunks.iter().zip(remaining_chunks) {
            add(rates, remaining);
        }
        add(last_rates, last_remaining);
        Projection {
            rates,
            total_rate: totals.into_iter().sum(),
            first_end: 1.0 / top_paces.into_iter().fold(0.0, f64::max),
        }
    }

    pub(super) fn ending_within(&self, projection: &Projection, seconds: f64) -> FlowEnds {
        let mut ending = FlowEnds {
            flows: 0,
            last_end: 0.0,
        };
        for (rate, &left) in projection.rates.iter().zip(&self.remaining) {
            if left <= rate.0 * seconds {
                ending.flows += 1;
                ending.last_end = ending.last_end.max(left / rate.0);
            }
        }
        ending
    }

    /// Moves bytes for `seconds`, and removes the flows that end. `ended` is scratch space.
    pub(super) fn advance(
        &mut self,
        projection: &Projection,
        seconds: f64,
        ended: &mut Vec<usize>,
    ) {
        if projection.total_rate == 0.0 {
            return;
        }
        self.sent += projection.total_rate * seconds;
        // The flow whose end set this step must not be left with a sliver.
        let seconds = seconds * (1.0 + ROUNDING);
        for (sent, rate) in self.sent_by_flow.iter_mut().zip(projection.rates) {
            *sent += rate.0 * seconds;
        }
        ended.clear();
        for (flow, (left, rate)) in self.remaining.iter_mut().zip(projection.rates).enumerate() {
            *left -= rate.0 * seconds;
            if *left <= ENDED_BELOW {
                ended.push(flow);
            }
        }
        if !ended.is_empty() {
            self.finish(ended);
        }
    }

    /// Removes flows, given in ascending order.
    fn finish(&mut self, flows: &[usize]) {
        for &flow in flows {
            // What is left is negative for a flow that ended within the step, so this takes back
            // what it was counted as sending afterwards.
            self.sent += self.remaining[flow];
            let route = self.layout.route(flow);
            self.history.flow_finished(route, self.sizes[flow]);
        }
        self.layout.remove(flows);
        Layout::remove_from(&mut self.sizes, flows);
        Layout::remove_from(&mut self.sent_by_flow, flows);
        Layout::remove_from(&mut self.remaining, flows);
        if let Some(guesses) = &mut self.guesses {
            guesses.remove(flows);
        }
    }
}
