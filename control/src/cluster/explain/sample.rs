//! Finds every coflow's bottleneck under the grants in force, in one pass over the footprints.
//!
//! A coflow's bottleneck is the port where its unsent bytes would take longest, given what other
//! coflows leave free. Where a size is unknown, each of the coflow's flows counts the same.

use convoy_scheduler::{Owner, PortId, Topology};
use rustc_hash::FxHashMap;

use super::{Port, RACK};
use crate::{
    CoflowId,
    cluster::{coflow::Coflow, footprint::Stake},
    hosts::Registry,
};

/// How many of a port's largest holders a sample names.
const HOLDERS: usize = 4;
/// A port counts as having this share free, so that full ports are told apart by what waits there.
const LEAST_FREE: f64 = 1e-3;
/// Less unscheduled traffic than this share of a port explains nothing.
const NOTABLE_UNSCHEDULED: f64 = 0.05;

/// One coflow at one moment. Shares are of a port's usable rate.
#[derive(Clone)]
pub(super) struct Sample {
    /// Nothing if none of its flows could use more of a port.
    pub(super) bottleneck: Option<Shares>,
    /// Its port with the largest share of unscheduled traffic, if any has some.
    pub(super) shared: Option<(Port, f64)>,
}

/// How a port is shared out.
#[derive(Clone)]
pub(super) struct Shares {
    pub(super) port: Port,
    pub(super) own_share: f64,
    pub(super) others_share: f64,
    pub(super) holders: Vec<(CoflowId, f64)>,
}

/// All coflows' use of one port.
#[derive(Clone, Copy, Default)]
struct PortTotal {
    rate: f64,
    largest: [(CoflowId, f64); HOLDERS],
}

struct Tally<'a> {
    hosts: &'a Registry,
    topology: &'a Topology,
    totals: FxHashMap<PortId, PortTotal>,
}

pub(super) fn of_each(coflows: &[&Coflow], hosts: &Registry, topology: &Topology) -> Vec<Sample> {
    let mut tally = Tally {
        hosts,
        topology,
        totals: FxHashMap::default(),
    };
    for coflow in coflows {
        for stake in stakes(coflow) {
            let total = tally.totals.entry(stake.port).or_default();
            total.add(coflow.header.id, stake.rate);
        }
    }
    let sample = |coflow: &&Coflow| Sample {
        bottleneck: tally.bottleneck(coflow),
        shared: tally.most_shared(coflow),
    };
    coflows.iter().map(sample).collect()
}

fn stakes(coflow: &Coflow) -> impl Iterator<Item = &Stake> {
    let stakes = coflow.footprint.stakes().iter();
    stakes.filter(|stake| stake.flows > 0)
}

impl Tally<'_> {
    fn bottleneck(&self, coflow: &Coflow) -> Option<Shares> {
        let id = coflow.header.id;
        let waiting = |stake: &Stake| match coflow.has_sizes() {
            true => stake.waiting_bytes,
            false => f64::from(stake.waiting_flows),
        };
        let (worst, _) = stakes(coflow)
            .filter(|stake| waiting(stake) > 0.0)
            .map(|stake| (stake, waiting(stake) / self.rate_left(stake)))
            .max_by(|(_, a), (_, b)| a.total_cmp(b))?;
        let usable = self.usable(worst);
        let largest = self.totals[&worst.port].largest.into_iter();
        let holders = largest.filter(|&(holder, rate)| rate > 0.0 && holder != id);
        Some(Shares {
            port: self.port(worst),
            own_share: worst.rate / usable,
            others_share: self.others_share(worst),
            holders: holders
                .map(|(holder, rate)| (holder, rate / usable))
                .collect(),
        })
    }

    fn most_shared(&self, coflow: &Coflow) -> Option<(Port, f64)> {
        let shares = stakes(coflow).map(|stake| (stake, self.unscheduled_share(stake)));
        let (most, share) = shares.max_by(|(_, a), (_, b)| a.total_cmp(b))?;
        (share >= NOTABLE_UNSCHEDULED).then(|| (self.port(most), share))
    }

    fn port(&self, stake: &Stake) -> Port {
        let host = match self.topology.owner(stake.port) {
            Owner::Host(host) => self.hosts[host].name.clone(),
            Owner::Rack(rack) => format!("{RACK}{}", self.hosts.uplinks.keys()[rack]).into(),
        };
        Port {
            host,
            uplink: stake.port.is_uplink(),
        }
    }

    /// Only hosts measure that traffic.
    fn unscheduled_share(&self, stake: &Stake) -> f64 {
        let Owner::Host(host) = self.topology.owner(stake.port) else {
            return 0.0;
        };
        self.hosts[host].unscheduled().of(stake.port).0 / self.usable(stake)
    }

    fn usable(&self, stake: &Stake) -> f64 {
        match self.topology.owner(stake.port) {
            Owner::Host(host) => self.hosts[host].usable.0,
            Owner::Rack(rack) => self.hosts.uplinks[rack].usable.0,
        }
    }

    fn others_share(&self, stake: &Stake) -> f64 {
        let total = self.totals[&stake.port].rate;
        (total - stake.rate).max(0.0) / self.usable(stake)
    }

    /// What others leave of the port.
    fn rate_left(&self, stake: &Stake) -> f64 {
        let taken = self.others_share(stake) + self.unscheduled_share(stake);
        let free_share = (1.0 - taken).max(LEAST_FREE);
        self.usable(stake) * free_share
    }
}

impl PortTotal {
    fn add(&mut self, coflow: CoflowId, rate: f64) {
        self.rate += rate;
        if let Some(place) = self.largest.iter().position(|&(_, held)| held < rate) {
            self.largest[place..].rotate_right(1);
            self.largest[place] = (coflow, rate);
        }
    }
}
