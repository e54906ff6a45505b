//! The operations that policies are made of. Each takes from the capacity still free.

use crate::{
    Fabric, Rate,
    coflow::{Observed, Weighted},
    fabric::{Path, Port, is_uplink},
    layout::Tally,
    max_min::MaxMin,
};

/// A port with less than this share of its capacity free is full; the rest is rounding.
const FULL: f64 = 1e-9;

/// The free capacity and the rates of an allocation in the making.
#[derive(Debug, Default)]
pub(crate) struct Allocator {
    capacity: Vec<f64>,
    free: Vec<f64>,
    rates: Vec<Rate>,
    tally: Tally,
    max_min: MaxMin,
    /// The flows of a filling that have room on both ports, and their places among the rates.
    open_paths: Vec<Path>,
    open_places: Vec<u32>,
}

impl Allocator {
    /// Starts an allocation with every rate at zero, reusing the memory of `rates`.
    pub(crate) fn begin(&mut self, fabric: &Fabric, coflows: &[Observed], mut rates: Vec<Rate>) {
        let ports = fabric.port_slots();
        self.capacity.resize(ports, 0.0);
        self.free.resize(ports, 0.0);
        self.tally.cover(ports);
        self.max_min.cover(ports);
        let mut open = |port: Port| {
            self.capacity[port as usize] = fabric.capacity(port);
            self.free[port as usize] = self.capacity[port as usize];
        };
        if coflows
            .iter()
            .map(|coflow| coflow.counts.len())
            .sum::<usize>()
            > ports
        {
            (0..ports as Port).for_each(open);
        } else {
            coflows
                .iter()
                .flat_map(|coflow| coflow.counts)
                .for_each(|load| open(load.port));
        }
        let flows = coflows.iter().map(|coflow| coflow.paths.len()).sum();
        rates.clear();
        rates.resize(flows, Rate(0.0));
        self.rates = rates;
        if self.open_paths.len() < flows {
            self.open_paths.resize(flows, Path::default());
            self.open_places.resize(flows, 0);
        }
    }

    pub(crate) fn finish(&mut self) -> Vec<Rate> {
        std::mem::take(&mut self.rates)
    }

    /// How many ports there are.
    pub(crate) fn count(&self) -> usize {
        self.capacity.len()
    }

    pub(crate) fn capacity(&self, port: Port) -> f64 {
        self.capacity[port as usize]
    }

    /// The largest load on any port, over that port's capacity.
    pub(crate) fn bottleneck(&self, coflow: &impl Weighted) -> f64 {
        let loads = coflow
            .loads()
            .iter()
            .map(|load| load.weight / self.capacity(load.port));
        loads.fold(0.0, |most, load| if load > most { load } else { most })
    }

    /// Equal progress for all coflows, within `share` of every port. Must come before other operations.
    pub(crate) fn level<W: Weighted>(&mut self, coflows: &[W], share: f64) {
        let bottlenecks: Vec<f64> = coflows
            .iter()
            .map(|coflow| self.bottleneck(coflow))
            .collect();
        for (coflow, bottleneck) in coflows.iter().zip(&bottlenecks) {
            let pace = 1.0 / bottleneck;
            coflow
                .loads()
                .iter()
                .for_each(|load| self.tally.add(load.port, load.weight * pace));
        }
        let capacity = &self.capacity;
        let busiest = self
            .tally
            .drain()
            .map(|sum| sum.weight / capacity[sum.port as usize])
            .fold(0.0, f64::max);
        for (coflow, bottleneck) in coflows.iter().zip(&bottlenecks) {
            self.grant_scaled(coflow, share / busiest / bottleneck);
        }
    }

    /// Rates in proportion to weight, as high as the coflow's tightest port allows.
    pub(crate) fn together(&mut self, coflow: &impl Weighted) {
        let mut scale = f64::INFINITY;
        for load in coflow.loads() {
            let free = self.free[load.port as usize];
            if free == 0.0 {
                return;
            }
            scale = scale.min(free / load.weight);
        }
        self.grant_scaled(coflow, scale);
    }

    /// Splits `share` of each port evenly among coflows, then among their flows; a flow takes the smaller
    /// of its two parts. Must come before other operations.
    pub(crate) fn split_ports(&mut self, coflows: &[Observed], share: f64) {
        let mut sharers = std::mem::take(&mut self.tally);
        coflows
            .iter()
            .flat_map(|coflow| coflow.counts)
            .for_each(|load| sharers.add(load.port, 1.0));
        let mut parts = vec![0.0; self.capacity.len()];
        for coflow in coflows {
            for load in coflow.counts {
                parts[load.port as usize] =
                    share * self.capacity(load.port) / sharers.get(load.port) / load.weight;
            }
            for (flow, path) in coflow.paths.iter().enumerate() {
                self.grant(
                    coflow,
                    flow,
                    parts[path.up as usize].min(parts[path.down as usize]),
                );
            }
        }
        sharers.clear();
        self.tally = sharers;
    }

    /// Max-min rates for all flows of these coflows, on top of what they have.
    pub(crate) fn fill<W: Weighted>(&mut self, coflows: &[W]) {
        self.fill_within(coflows, 1.0);
    }

    /// Fills one coflow after another.
    pub(crate) fn fill_each<W: Weighted>(&mut self, coflows: &[W]) {
        coflows.chunks(1).for_each(|coflow| self.fill(coflow));
    }

    /// As [`fill`](Self::fill), using no more than `share` of what is free on each port.
    pub(crate) fn fill_within<W: Weighted>(&mut self, coflows: &[W], share: f64) {
        let mut open = 0;
        for coflow in coflows.iter().map(W::observed) {
            if self.is_shut_out(coflow) {
                continue;
            }
            let (free, paths, places) = (
                &self.free[..],
                &mut self.open_paths[..],
                &mut self.open_places[..],
            );
            // Writing every flow and advancing only past the open ones avoids an unpredictable branch.
            for (&path, place) in coflow.paths.iter().zip(coflow.first as u32..) {
                (paths[open], places[open]) = (path, place);
                open +=
                    usize::from((free[path.up as usize] > 0.0) & (free[path.down as usize] > 0.0));
            }
        }
        if open == 0 {
            return;
        }
        let paths = &self.open_paths[..open];
        self.max_min.solve(paths, share, &mut self.free);
        for (&path, &place) in paths.iter().zip(&self.open_places) {
            self.rates[place as usize].0 += self.max_min.rate(path);
        }
        for port in self.max_min.ports() {
            take(
                &mut self.free[port as usize],
                self.capacity[port as usize],
                0.0,
            );
        }
    }

    /// Gives one flow up to `wanted` more, and returns what it got.
    pub(crate) fn grant(&mut self, coflow: &Observed, flow: usize, wanted: f64) -> f64 {
        let ports = [
            coflow.paths[flow].up as usize,
            coflow.paths[flow].down as usize,
        ];
        let rate = wanted.min(self.free[ports[0]]).min(self.free[ports[1]]);
        self.rates[coflow.first + flow].0 += rate;
        for port in ports {
            take(&mut self.free[port], self.capacity[port], rate);
        }
        rate
    }

    fn grant_scaled(&mut self, coflow: &impl Weighted, scale: f64) {
        for (rate, weight) in self.rates[coflow.observed().first..]
            .iter_mut()
            .zip(coflow.weights())
        {
            rate.0 += weight * scale;
        }
        for load in coflow.loads() {
            let port = load.port as usize;
            take(
                &mut self.free[port],
                self.capacity[port],
                load.weight * scale,
            );
        }
    }

    /// Whether all of the coflow's uplinks are full, or all of its downlinks.
    fn is_shut_out(&self, coflow: &Observed) -> bool {
        let mut open = [false; 2];
        !coflow.counts.iter().any(|load| {
            open[usize::from(is_uplink(load.port))] |= self.free[load.port as usize] > 0.0;
            open == [true; 2]
        })
    }
}

fn take(free: &mut f64, capacity: f64, rate: f64) {
    let left = *free - rate;
    *free = if left > capacity * FULL { left } else { 0.0 };
}
