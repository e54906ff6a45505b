//! Indexes the flows of a live allocation, which come as plain lists.

use std::ops::Range;

use crate::{
    Active, Basis, Links, Rate, Route, Topology,
    coflow::{Lengths, Observed},
    port::{Path, PortId},
    tally::{Load, Tally},
};

/// The flows that can move, coflow after coflow. One on a port with no capacity is left out, so
/// that it cannot hold up its coflow.
#[derive(Debug, Default)]
pub(crate) struct Snapshot {
    topology: Topology,
    /// By port, whether it has capacity.
    usable: Vec<bool>,
    paths: Vec<Path>,
    sent: Vec<f64>,
    /// Empty unless the policy or a deadline needs sizes.
    remaining: Vec<f64>,
    counts: Vec<Load>,
    spans: Vec<Span>,
    tally: Tally,
}

/// One coflow's part of a snapshot's lists.
#[derive(Debug)]
struct Span {
    /// Of `paths`, `sent` and `remaining`.
    flows: Range<usize>,
    counts: Range<usize>,
    basis: Basis,
}

impl Snapshot {
    /// Replaces the contents with these coflows.
    pub(crate) fn refresh(&mut self, links: &Links, coflows: &[Active], with_sizes: bool) {
        self.usable.clear();
        self.paths.clear();
        self.sent.clear();
        self.remaining.clear();
        self.counts.clear();
        self.spans.clear();

        self.topology.clone_from(links.topology());
        let ports = self.topology.all_ports();
        let usable = ports.map(|port| links.usable(port) > 0.0);
        self.usable.extend(usable);
        self.tally.resize(self.topology.port_count());
        for coflow in coflows {
            self.add_coflow(coflow, with_sizes);
        }
    }

    fn add_coflow(&mut self, coflow: &Active, with_sizes: bool) {
        let mut basis = coflow.history.basis;
        let first_flow = self.paths.len();
        let first_count = self.counts.len();
        for flow in coflow.flows {
            if !self.can_move(flow.route) {
                continue;
            }
            let path = Path::from(flow.route);
            self.paths.push(path);
            self.tally.add_flow(path, 1.0, &self.topology);
            self.sent.push(flow.sent.0 as f64);
            if with_sizes {
                self.remaining.push(flow.remaining().0 as f64);
                if flow.size.is_none() {
                    basis = Basis::Unknown;
                }
            }
        }
        self.counts.extend(self.tally.drain());
        self.spans.push(Span {
            flows: first_flow..self.paths.len(),
            counts: first_count..self.counts.len(),
            basis,
        });
    }

    fn can_move(&self, route: Route) -> bool {
        let last_host = route.source.max(route.destination);
        let mut can_move = (last_host.0 as usize) < self.topology.hosts();
        if can_move {
            let check = |port: PortId| can_move &= self.usable[port.index()];
            self.topology.for_ports(route.into(), check);
        }
        can_move
    }

    pub(crate) fn observed<'a>(&'a self, coflows: &'a [Active]) -> Vec<Observed<'a>> {
        coflows
            .iter()
            .zip(&self.spans)
            .enumerate()
            .map(|(index, (coflow, span))| Observed {
                index,
                first_flow: span.flows.start,
                history: coflow.history,
                paths: &self.paths[span.flows.clone()],
                sent: &self.sent[span.flows.clone()],
                counts: &self.counts[span.counts.clone()],
            })
            .collect()
    }

    pub(crate) fn lengths(&self, coflow: usize) -> Lengths<'_> {
        let span = &self.spans[coflow];
        Lengths {
            remaining: &self.remaining[span.flows.clone()],
            basis: span.basis,
        }
    }

    /// The rates of all flows, given those of the flows that can move. The others get zero.
    pub(crate) fn rates_of_all(&self, coflows: &[Active], moving: Vec<Rate>) -> Vec<Rate> {
        let flows: usize = coflows.iter().map(|coflow| coflow.flows.len()).sum();
        if moving.len() == flows {
            return moving;
        }
        let mut moving = moving.into_iter();
        let mut rates = Vec::with_capacity(flows);
        for flow in coflows.iter().flat_map(|coflow| coflow.flows) {
            let rate = if self.can_move(flow.route) {
                moving.next()
            } else {
                None
            };
            rates.push(rate.unwrap_or(Rate(0.0)));
        }
        rates
    }
}
