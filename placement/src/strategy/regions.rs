//! Layouts that keep to one part of the network, for a search to start from. A task at a time, it
//! would seldom get a whole job into one rack, or off all busy links.

use std::{cmp::Reverse, collections::BTreeMap};

use super::{round_robin::round_robin, t3::t3};
use crate::{
    float_key::FloatKey,
    layout::{Bin, Layout},
    load::Load,
};

/// How many racks are tried on their own.
const RACKS_TRIED: usize = 3;
/// A link counts as free if it has this share of what the freest has.
const FREE_SHARE: f64 = 0.5;

/// Each is complete, and in the bins and racks of `layout`.
pub(super) fn regional_layouts<'a>(layout: &Layout<'a>) -> Vec<Layout<'a>> {
    let mut layouts = Vec::new();
    for region in regions(layout) {
        let bins: Vec<Bin> = region.iter().map(|&bin| layout.bins[bin]).collect();
        for found in [t3(layout.graph, &bins), round_robin(layout.graph, &bins)] {
            if found.is_complete() {
                let bin_of: Vec<usize> = found.bin_of.iter().map(|&bin| region[bin]).collect();
                layouts.push(layout.rearranged(&bin_of));
            }
        }
    }
    layouts
}

/// Lists of bins that have the capacity for the job, each in the order to fill them in.
fn regions(layout: &Layout) -> Vec<Vec<usize>> {
    let free = |bin: &usize| layout.bins[*bin].link.free();
    let load = layout.graph.total_load();
    let holds_job = |region: &[usize]| {
        let capacities = region.iter().map(|&bin| layout.bins[bin].capacity);
        capacities.sum::<Load>() >= load
    };
    let mut by_rack = BTreeMap::<usize, Vec<usize>>::new();
    for (index, bin) in layout.bins.iter().enumerate() {
        by_rack.entry(bin.rack).or_default().push(index);
    }
    let mut racks: Vec<Vec<usize>> = by_rack.into_values().collect();
    racks.sort_by_cached_key(|rack| {
        let all_links = FloatKey::new(rack.iter().map(free).sum());
        Reverse((holds_job(rack), all_links))
    });

    let mut regions = vec![racks.concat()];
    if racks.len() > 1 {
        regions.extend(racks.into_iter().take(RACKS_TRIED));
    }
    for mut region in regions.clone() {
        let freest = region.iter().map(free).fold(0.0, f64::max);
        let count = region.len();
        region.retain(|bin| free(bin) >= freest * FREE_SHARE);
        if region.len() < count {
            regions.push(region);
        }
    }
    regions.retain(|region| holds_job(region));
    regions
}
