//! The baseline that ignores traffic.

use crate::{
    graph::Graph,
    layout::{Bin, Layout},
};

/// Tasks and bins in order, going on after the bin last used. Stops at a task that fits nowhere.
pub(super) fn round_robin<'a>(graph: &'a Graph, bins: &'a [Bin]) -> Layout<'a> {
    let mut layout = Layout::empty(graph, bins);
    let mut next = 0;
    for task in 0..graph.tasks.len() {
        let mut in_turn = (next..bins.len()).chain(0..next);
        let Some(bin) = in_turn.find(|&bin| layout.fits(task, bin)) else {
            break;
        };
        layout.put(task, bin);
        next = bin + 1;
    }
    layout
}
