//! Finds every coflow's bottleneck under the grants in force, in one pass over the flows.
//!
//! A coflow's bottleneck is the port where its unsent bytes would take longest, given what other coflows leave
//! free. Where a size is unknown, each of the coflow's flows counts the same.

use std::ops::Range;

use super::Port;
use crate::{
    CoflowId,
    cluster::{coflow::Coflow, host::Host},
};

/// How many of a port's largest holders a sample names.
const HOLDERS: usize = 4;
/// A port counts as having this much free, so that full ports are told apart by what waits at them.
const LEAST_FREE: f64 = 1e-3;

/// How a coflow's bottleneck is shared out.
#[derive(Clone)]
pub(super) struct Hold {
    pub(super) port: Port,
    pub(super) own: f64,
    pub(super) others: f64,
    pub(super) holders: Vec<(CoflowId, f64)>,
}

#[derive(Clone, Copy, Default)]
struct Use {
    /// Twice the host's index, plus one for the downlink.
    port: usize,
    rate: f64,
    waiting: f64,
}

#[derive(Clone, Copy, Default)]
struct Total {
    rate: f64,
    largest: [(CoflowId, f64); HOLDERS],
    /// Where the port was last listed among the uses.
    listed: Option<usize>,
}

/// For each coflow in turn: nothing if none of its flows could use more of a port.
pub(super) fn holds(coflows: &[&Coflow], hosts: &[Host]) -> Vec<Option<Hold>> {
    let mut totals = vec![Total::default(); 2 * hosts.len()];
    let mut uses = Vec::new();
    let spans: Vec<_> = coflows
        .iter()
        .map(|coflow| tally(coflow, hosts, &mut totals, &mut uses))
        .collect();
    let holds = coflows.iter().zip(spans).map(|(coflow, span)| {
        let usable = |at: &Use| hosts[at.port / 2].usable.0;
        let others = |at: &Use| (totals[at.port].rate - at.rate).max(0.0) / usable(at);
        let time = |at: &Use| at.waiting / (usable(at) * (1.0 - others(at)).max(LEAST_FREE));
        let waited_for = uses[span].iter().filter(|at| at.waiting > 0.0);
        let worst = waited_for.max_by(|a, b| time(a).total_cmp(&time(b)))?;
        let holders = totals[worst.port].largest.into_iter();
        Some(Hold {
            port: Port {
                host: hosts[worst.port / 2].name.clone(),
                uplink: worst.port % 2 == 0,
            },
            own: worst.rate / usable(worst),
            others: others(worst),
            holders: (holders.filter(|&(id, rate)| rate > 0.0 && id != coflow.header.id))
                .map(|(id, rate)| (id, rate / usable(worst)))
                .collect(),
        })
    });
    holds.collect()
}

/// Lists a coflow's use of each of its ports, adds that to the totals, and says where in `uses` it is.
fn tally(
    coflow: &Coflow,
    hosts: &[Host],
    totals: &mut [Total],
    uses: &mut Vec<Use>,
) -> Range<usize> {
    let flows = || {
        let live = coflow
            .live
            .iter()
            .map(|&index| &coflow.flows[index as usize]);
        live.filter(|flow| flow.is_running() && flow.route.source != flow.route.destination)
    };
    let (first, sized) = (uses.len(), flows().all(|flow| flow.size.is_some()));
    for flow in flows() {
        let ends = [flow.route.source, flow.route.destination].map(|host| host.0 as usize);
        let wanting = !flow.drained
            && flow.demand.is_none()
            && ends.iter().all(|&end| hosts[end].is_responsive());
        let unsent = flow
            .size
            .filter(|_| sized)
            .map_or(1.0, |size| (size - flow.sent).0 as f64);
        for port in [2 * ends[0], 2 * ends[1] + 1] {
            let at = totals[port]
                .listed
                .filter(|&at| at >= first)
                .unwrap_or_else(|| {
                    uses.push(Use {
                        port,
                        ..Use::default()
                    });
                    uses.len() - 1
                });
            totals[port].listed = Some(at);
            uses[at].rate += flow.rate().0;
            uses[at].waiting += if wanting { unsent } else { 0.0 };
        }
    }
    for &Use { port, rate, .. } in &uses[first..] {
        let total = &mut totals[port];
        total.rate += rate;
        if let Some(place) = total.largest.iter().position(|&(_, held)| held < rate) {
            total.largest[place..].rotate_right(1);
            total.largest[place] = (coflow.header.id, rate);
        }
    }
    first..uses.len()
}
