//! Indexes the flows of a live allocation, which come as plain lists.

use std::ops::Range;

use crate::{
    Active, Fabric, Flow, Rate,
    coflow::Observed,
    fabric::Path,
    layout::{Load, Tally},
};

/// The flows that can move. One on a port with no capacity is left out, so it cannot hold up its coflow.
#[derive(Debug, Default)]
pub(crate) struct Snapshot {
    usable: Vec<bool>,
    paths: Vec<Path>,
    counts: Vec<Load>,
    sent: Vec<f64>,
    remaining: Vec<f64>,
    /// Each coflow's part of `paths` and of `counts`.
    spans: Vec<(Range<usize>, Range<usize>)>,
    tally: Tally,
}

impl Snapshot {
    pub(crate) fn take(&mut self, fabric: &Fabric, coflows: &[Active], with_sizes: bool) {
        self.usable.clear();
        self.usable
            .extend((0..fabric.port_slots() as u32).map(|port| fabric.capacity(port) > 0.0));
        self.tally.cover(fabric.port_slots());
        self.paths.clear();
        self.counts.clear();
        self.sent.clear();
        self.remaining.clear();
        self.spans.clear();
        for coflow in coflows {
            let (first_path, first_count) = (self.paths.len(), self.counts.len());
            for flow in coflow
                .flows
                .iter()
                .filter(|flow| can_move(&self.usable, flow))
            {
                self.paths.push(flow.route.into());
                self.tally.add_flow(flow.route.into(), 1.0);
                self.sent.push(flow.sent.0 as f64);
                if with_sizes {
                    self.remaining.push(flow.remaining().0 as f64);
                }
            }
            self.counts.extend(self.tally.drain());
            self.spans
                .push((first_path..self.paths.len(), first_count..self.counts.len()));
        }
    }

    pub(crate) fn observed<'a>(&'a self, coflows: &'a [Active]) -> Vec<Observed<'a>> {
        let spans = self.spans.iter().cloned().zip(coflows).enumerate();
        spans
            .map(|(index, ((paths, counts), coflow))| Observed {
                index,
                first: paths.start,
                history: coflow.history,
                paths: &self.paths[paths.clone()],
                sent: &self.sent[paths],
                counts: &self.counts[counts],
            })
            .collect()
    }

    pub(crate) fn remaining(&self, coflow: usize) -> &[f64] {
        &self.remaining[self.spans[coflow].0.clone()]
    }

    /// Puts a zero among the rates for each flow that was left out.
    pub(crate) fn restore(&self, coflows: &[Active], rates: &mut Vec<Rate>) {
        if rates.len()
            == coflows
                .iter()
                .map(|coflow| coflow.flows.len())
                .sum::<usize>()
        {
            return;
        }
        let mut moving = std::mem::take(rates).into_iter();
        let flows = coflows.iter().flat_map(|coflow| coflow.flows);
        rates.extend(flows.map(|flow| {
            can_move(&self.usable, flow)
                .then(|| moving.next())
                .flatten()
                .unwrap_or_default()
        }));
    }
}

fn can_move(usable: &[bool], flow: &Flow) -> bool {
    let path = Path::from(flow.route);
    usable.get(path.up as usize) == Some(&true) && usable.get(path.down as usize) == Some(&true)
}
