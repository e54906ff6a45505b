//! A coflow under way in the simulator.

use convoy_scheduler::{Bytes, History, Layout, Rate, Timestamp, Tracked};

use crate::Coflow;

/// A flow with no more than this many bytes left has ended; the rest is rounding.
const DUST: f64 = 1e-3;

#[derive(Debug)]
pub(crate) struct Transfer {
    /// Its place in the trace.
    pub index: usize,
    /// In seconds on the simulator's clock.
    pub arrival: f64,
    /// How long after one of its flows ends the next allocation may wait, in seconds.
    pub patience: f64,
    pub sent: f64,
    pub history: History,
    layout: Layout,
    sizes: Vec<Bytes>,
    sent_by_flow: Vec<f64>,
    remaining: Vec<f64>,
}

/// What a coflow's present rates lead to.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Outlook {
    /// Seconds until a flow ends.
    pub first_end: f64,
    /// Bytes per second.
    pub rate: f64,
}

impl Transfer {
    /// Starts a coflow. Its empty flows end at once.
    pub(crate) fn new(index: usize, coflow: &Coflow, arrival: f64, patience: f64) -> Self {
        let mut history = History::new(Timestamp(coflow.arrival()));
        for (route, size) in coflow.flows() {
            history.flow_joined(route);
            if size == Bytes(0) {
                history.flow_finished(route, size);
            }
        }
        let flows = || coflow.flows().filter(|&(_, size)| size > Bytes(0));
        let sizes: Vec<Bytes> = flows().map(|(_, size)| size).collect();
        let remaining = sizes.iter().map(|size| size.0 as f64).collect();
        let layout = Layout::new(flows().map(|(route, _)| route));
        Self {
            index,
            arrival,
            patience,
            sent: 0.0,
            history,
            layout,
            sent_by_flow: vec![0.0; sizes.len()],
            sizes,
            remaining,
        }
    }

    pub(crate) fn flows(&self) -> usize {
        self.remaining.len()
    }

    pub(crate) fn tracked(&mut self) -> Tracked<'_> {
        Tracked {
            history: &mut self.history,
            layout: &self.layout,
            sent: &self.sent_by_flow,
            remaining: &self.remaining,
        }
    }

    pub(crate) fn outlook(&self, rates: &[Rate]) -> Outlook {
        // Separate lanes let the compiler use vector instructions.
        const LANES: usize = 8;
        let (mut pace, mut total) = ([0.0; LANES], [0.0; LANES]);
        let mut add = |rates: &[Rate], remaining: &[f64]| {
            for (lane, (rate, left)) in rates.iter().zip(remaining).enumerate() {
                let flow = rate.0 / left;
                pace[lane] = if flow > pace[lane] { flow } else { pace[lane] };
                total[lane] += rate.0;
            }
        };
        let ((rates, last_rates), (left, last_left)) = (
            rates.as_chunks::<LANES>(),
            self.remaining.as_chunks::<LANES>(),
        );
        rates
            .iter()
            .zip(left)
            .for_each(|(rates, left)| add(rates, left));
        add(last_rates, last_left);
        Outlook {
            first_end: 1.0 / pace.into_iter().fold(0.0, f64::max),
            rate: total.into_iter().sum(),
        }
    }

    /// Seconds until the last flow ends of those that end within `limit`, and whether they are all.
    pub(crate) fn last_end_within(&self, rates: &[Rate], limit: f64) -> (f64, bool) {
        let ending = rates
            .iter()
            .zip(&self.remaining)
            .filter(|&(rate, &left)| left <= rate.0 * limit);
        let (last, count) = ending.fold((0.0_f64, 0), |(last, count), (rate, left)| {
            (last.max(left / rate.0), count + 1)
        });
        (last, count == self.flows())
    }

    /// Moves bytes for `seconds`, and removes the flows that end. `ended` is scratch space.
    pub(crate) fn advance(
        &mut self,
        rates: &[Rate],
        outlook: Outlook,
        seconds: f64,
        ended: &mut Vec<usize>,
    ) {
        if outlook.rate == 0.0 {
            return;
        }
        self.sent += outlook.rate * seconds;
        // A hair more than is due, so that rounding cannot leave a sliver of the flow that set the step.
        let seconds = seconds * (1.0 + 1e-12);
        self.sent_by_flow
            .iter_mut()
            .zip(rates)
            .for_each(|(sent, rate)| *sent += rate.0 * seconds);
        ended.clear();
        for (flow, (left, rate)) in self.remaining.iter_mut().zip(rates).enumerate() {
            *left -= rate.0 * seconds;
            if *left <= DUST {
                ended.push(flow);
            }
        }
        if ended.is_empty() {
            return;
        }
        for &flow in ended.iter() {
            self.sent += self.remaining[flow];
            self.history
                .flow_finished(self.layout.route(flow), self.sizes[flow]);
        }
        self.layout.remove(ended);
        Layout::remove_from(&mut self.sizes, ended);
        Layout::remove_from(&mut self.sent_by_flow, ended);
        Layout::remove_from(&mut self.remaining, ended);
    }
}
