//! The operations that policies are made of. Each takes from the capacity still free.

mod parts;

use crate::{
    Links, Rate, Topology,
    coflow::{Observed, Weighted},
    max_min::MaxMin,
    port::{Path, PortId},
    tally::{Load, Tally},
};

/// A port with less than this share of its capacity free is full; the rest is rounding.
const FULL_BELOW: f64 = 1e-9;

/// The free capacity and the rates of an allocation in the making.
#[derive(Debug, Default)]
pub(crate) struct Allocator {
    topology: Topology,
    ports: Ports,
    /// The rate of every flow, coflow after coflow.
    rates: Vec<Rate>,
    // The rest is scratch space, kept from one allocation to the next.
    tally: Tally,
    max_min: MaxMin,
    open: OpenFlows,
}

impl Allocator {
    /// Starts an allocation with every rate at zero, reusing the memory of `rates`.
    pub(crate) fn begin(&mut self, links: &Links, coflows: &[Observed], mut rates: Vec<Rate>) {
        self.topology.clone_from(links.topology());
        self.ports.reset(links, coflows);
        self.tally.resize(self.port_count());
        self.max_min.resize(self.port_count());

        let flows = coflows.iter().map(|coflow| coflow.paths.len()).sum();
        self.open.make_room_for(flows);
        rates.clear();
        rates.resize(flows, Rate(0.0));
        self.rates = rates;
    }

    /// Ends the allocation, and gives its rates.
    pub(crate) fn finish(&mut self) -> Vec<Rate> {
        std::mem::take(&mut self.rates)
    }

    pub(crate) fn port_count(&self) -> usize {
        self.ports.capacity.len()
    }

    pub(crate) fn capacity(&self, port: PortId) -> f64 {
        self.ports.capacity[port.index()]
    }

    /// The capacity of the path's slowest port.
    pub(crate) fn path_capacity(&self, path: Path) -> f64 {
        self.topology.min_of(path, &self.ports.capacity)
    }

    /// The least that the policy was given of any of the path's ports.
    pub(crate) fn path_room(&self, path: Path) -> f64 {
        self.topology.min_of(path, &self.ports.room)
    }

    /// The coflow's largest load on any port, over that port's capacity.
    pub(crate) fn bottleneck(&self, coflow: &impl Weighted) -> f64 {
        let mut largest = 0.0;
        for load in coflow.loads() {
            let time = load.weight / self.capacity(load.port);
            if time > largest {
                largest = time;
            }
        }
        largest
    }

    /// Equal progress for all coflows, within `share` of every port. Must come before other
    /// operations.
    pub(crate) fn level<W: Weighted>(&mut self, coflows: &[W], share: f64) {
        // One that can make no progress must not stop the others.
        let has_room = |load: &Load| self.ports.room[load.port.index()] > 0.0;
        let coflows: Vec<&W> = coflows
            .iter()
            .filter(|coflow| coflow.loads().iter().all(has_room))
            .collect();
        let bottlenecks: Vec<f64> = coflows
            .iter()
            .map(|&coflow| self.bottleneck(coflow))
            .collect();
        // What each port would carry if every coflow ran as fast as it could alone.
        for (coflow, bottleneck) in coflows.iter().zip(&bottlenecks) {
            let scale_alone = 1.0 / bottleneck;
            for load in coflow.loads() {
                self.tally.add(load.port, load.weight * scale_alone);
            }
        }
        let mut busiest = 0.0_f64;
        for demand in self.tally.drain() {
            busiest = busiest.max(demand.weight / self.ports.room[demand.port.index()]);
        }
        let progress = share / busiest;
        for (&coflow, bottleneck) in coflows.iter().zip(&bottlenecks) {
            self.grant_scaled(coflow, progress / bottleneck);
        }
    }

    /// Rates in proportion to weight, as high as the coflow's tightest port allows.
    pub(crate) fn together(&mut self, coflow: &impl Weighted) {
        let mut scale = f64::INFINITY;
        for load in coflow.loads() {
            let free = self.ports.free[load.port.index()];
            if free == 0.0 {
                return;
            }
            scale = scale.min(free / load.weight);
        }
        self.grant_scaled(coflow, scale);
    }

    /// [`together`](Self::together) for one coflow after another.
    pub(crate) fn together_each<W: Weighted>(&mut self, coflows: &[W]) {
        for coflow in coflows {
            self.together(coflow);
        }
    }

    /// Splits `share` of each port evenly among coflows, then among their flows. A flow takes the
    /// smallest part on its path. Must come before other operations.
    pub(crate) fn split_ports(&mut self, coflows: &[Observed], share: f64) {
        for count in coflows.iter().flat_map(|coflow| coflow.counts) {
            self.tally.add(count.port, 1.0);
        }
        let mut flow_parts = vec![0.0; self.port_count()];
        for coflow in coflows {
            for count in coflow.counts {
                let room = self.ports.room[count.port.index()];
                let coflow_part = share * room / self.tally.get(count.port);
                flow_parts[count.port.index()] = coflow_part / count.weight;
            }
            for (flow, &path) in coflow.paths.iter().enumerate() {
                self.grant(coflow, flow, self.topology.min_of(path, &flow_parts));
            }
        }
        self.tally.clear();
    }

    /// Max-min rates for all flows of these coflows, on top of what they have.
    pub(crate) fn fill<W: Weighted>(&mut self, coflows: &[W]) {
        self.fill_within(coflows, 1.0);
    }

    /// [`fill`](Self::fill) for one coflow after another.
    pub(crate) fn fill_each<W: Weighted>(&mut self, coflows: &[W]) {
        for coflow in coflows {
            self.fill(std::slice::from_ref(coflow));
        }
    }

    /// As [`fill`](Self::fill), using no more than `share` of what is free on each port.
    pub(crate) fn fill_within<W: Weighted>(&mut self, coflows: &[W], share: f64) {
        self.open.clear();
        for coflow in coflows.iter().map(W::observed) {
            if self.ports.may_have_room_for(coflow) {
                self.open.add(coflow, &self.ports.free, &self.topology);
            }
        }
        let paths = self.open.paths();
        if paths.is_empty() {
            return;
        }
        self.max_min
            .solve(paths, &self.topology, share, &mut self.ports.free);
        for (&path, &flow) in paths.iter().zip(&self.open.flows) {
            self.rates[flow as usize].0 += self.max_min.rate(path, &self.topology);
        }
        for port in self.max_min.ports() {
            self.ports.set_free(port, self.ports.free[port.index()]);
        }
    }

    /// Gives one flow up to `wanted` more, and returns what it got.
    pub(crate) fn grant(&mut self, coflow: &Observed, flow: usize, wanted: f64) -> f64 {
        let path = coflow.paths[flow];
        let rate = wanted.min(self.topology.min_of(path, &self.ports.free));
        self.rates[coflow.first_flow + flow].0 += rate;
        self.topology
            .for_ports(path, |port| self.ports.take(port, rate));
        rate
    }

    /// Gives each flow its weight times `scale`, which the caller has found room for.
    fn grant_scaled(&mut self, coflow: &impl Weighted, scale: f64) {
        let rates = &mut self.rates[coflow.observed().first_flow..];
        for (rate, weight) in rates.iter_mut().zip(coflow.weights()) {
            rate.0 += weight * scale;
        }
        for load in coflow.loads() {
            self.ports.take(load.port, load.weight * scale);
        }
    }
}

/// Each port's capacity, and how much of it is free, in bytes per second.
#[derive(Debug, Default)]
struct Ports {
    capacity: Vec<f64>,
    /// What was free when the policy began.
    room: Vec<f64>,
    free: Vec<f64>,
}

impl Ports {
    /// Frees the ports that the coflows use. The others may keep stale values, so that a few flows
    /// on a large fabric cost little.
    fn reset(&mut self, links: &Links, coflows: &[Observed]) {
        let topology = links.topology();
        self.capacity.resize(topology.port_count(), 0.0);
        self.room.resize(topology.port_count(), 0.0);
        self.free.resize(topology.port_count(), 0.0);
        let uses: usize = coflows.iter().map(|coflow| coflow.counts.len()).sum();
        if uses > topology.port_count() {
            for port in topology.all_ports() {
                self.reset_port(links, port);
            }
        } else {
            for count in coflows.iter().flat_map(|coflow| coflow.counts) {
                self.reset_port(links, count.port);
            }
        }
    }

    fn reset_port(&mut self, links: &Links, port: PortId) {
        let capacity = links.usable(port);
        self.capacity[port.index()] = capacity;
        self.room[port.index()] = capacity;
        self.free[port.index()] = capacity;
    }

    fn take(&mut self, port: PortId, rate: f64) {
        self.set_free(port, self.free[port.index()] - rate);
    }

    /// Rounds a sliver down to zero, so that a full port is exactly full.
    fn set_free(&mut self, port: PortId, free: f64) {
        let sliver = self.capacity[port.index()] * FULL_BELOW;
        self.free[port.index()] = if free > sliver { free } else { 0.0 };
    }

    /// False if all of the coflow's uplinks are full, or all of its downlinks. That is much
    /// cheaper to see than that each of its flows is blocked.
    fn may_have_room_for(&self, coflow: &Observed) -> bool {
        let mut can_send = false;
        let mut can_receive = false;
        for count in coflow.counts {
            let has_room = self.free[count.port.index()] > 0.0;
            can_send |= has_room & count.port.is_uplink();
            can_receive |= has_room & !count.port.is_uplink();
            if can_send && can_receive {
                return true;
            }
        }
        false
    }
}

/// The flows of one filling that have room on all of their ports.
#[derive(Debug, Default)]
struct OpenFlows {
    /// How many items of the lists are in use.
    len: usize,
    paths: Vec<Path>,
    /// Each flow's index among the rates.
    flows: Vec<u32>,
}

impl OpenFlows {
    fn make_room_for(&mut self, flows: usize) {
        if self.paths.len() < flows {
            self.paths.resize(flows, Path::default());
            self.flows.resize(flows, 0);
        }
    }

    fn clear(&mut self) {
        self.len = 0;
    }

    /// Adds those of the coflow's flows that have room.
    fn add(&mut self, coflow: &Observed, free: &[f64], topology: &Topology) {
        let paths = self.paths.as_mut_slice();
        let flows = self.flows.as_mut_slice();
        let mut len = self.len;
        // Writing every flow, and advancing only past an open one, avoids an unpredictable branch.
        for (&path, flow) in coflow.paths.iter().zip(coflow.first_flow as u32..) {
            paths[len] = path;
            flows[len] = flow;
            len += usize::from(topology.min_of(path, free) > 0.0);
        }
        self.len = len;
    }

    fn paths(&self) -> &[Path] {
        &self.paths[..self.len]
    }
}
