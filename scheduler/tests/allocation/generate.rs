//! Random networks and coflows.

use convoy_scheduler::*;
use proptest::{prelude::*, test_runner::RngSeed};

use crate::support::*;

const HOSTS: usize = 6;

pub(crate) fn fabrics() -> impl Strategy<Value = Fabric> {
    let link = prop_oneof![1 => Just(0.0), 6 => Just(125e6), 4 => 1e3..1e10].prop_map(Rate);
    let links = prop::collection::vec(link, HOSTS);
    (links.clone(), links).prop_map(|(uplinks, downlinks)| Fabric { uplinks, downlinks })
}

/// A fabric, perhaps with racks.
#[derive(Debug, Clone)]
pub(crate) struct Network {
    fabric: Fabric,
    rack_of: Vec<Option<usize>>,
    uplinks: Vec<Rate>,
}

impl Network {
    pub(crate) fn links(&self) -> Links {
        let flat = Links::from(&self.fabric);
        let rack_of = |host| self.rack_of(host);
        let topology = Topology::new(HOSTS, self.uplinks.len(), rack_of);
        Links::new(topology, |owner, port| match owner {
            Owner::Host(_) => flat[port],
            Owner::Rack(rack) => self.uplinks[rack],
        })
    }

    fn rack_of(&self, host: HostId) -> Option<usize> {
        let rack = *self.rack_of.get(host.0 as usize)?;
        rack.filter(|&rack| rack < self.uplinks.len())
    }
}

pub(crate) fn networks() -> impl Strategy<Value = Network> {
    let racks = prop::collection::vec(prop::option::weighted(0.9, 0..3_usize), HOSTS);
    let uplink = prop_oneof![Just(125e6), 1e3..1e9].prop_map(Rate);
    let uplinks = prop::collection::vec(uplink, 0..4);
    (fabrics(), racks, uplinks).prop_map(|(fabric, rack_of, uplinks)| Network {
        fabric,
        rack_of,
        uplinks,
    })
}

/// Some flows name a host beyond the fabric.
pub(crate) fn coflows() -> impl Strategy<Value = Vec<Vec<Flow>>> {
    let bytes = || {
        prop_oneof![4 => Just(0), 4 => Just(MB), 8 => 0..500 * MB, 1 => any::<u64>()]
            .prop_map(Bytes)
    };
    let flows = (
        0..=HOSTS as u32,
        0..HOSTS as u32,
        bytes(),
        prop::option::of(bytes()),
    )
        .prop_map(|(source, destination, sent, size)| Flow {
            sent,
            size,
            ..flow(source, destination, 0)
        });
    prop::collection::vec(prop::collection::vec(flows, 0..14), 0..7)
}

pub(crate) fn settings() -> impl Strategy<Value = Settings> {
    let alpha = prop_oneof![
        Just(Alpha::Auto),
        Just(Alpha::Fixed(0.0)),
        (0.0..=1.0).prop_map(Alpha::Fixed)
    ];
    let rules = prop::sample::select(&[FairQueue::NcDrf, FairQueue::PsP, FairQueue::Fair][..]);
    (alpha, 0.0..=1.0, rules, 1..12_u8).prop_map(|(alpha, beta, fair_queue, queues)| Settings {
        alpha,
        beta,
        fair_queue,
        queues,
        ..Settings::default()
    })
}

/// For each of a route's ports: the capacity, and the rates of all flows there.
pub(crate) fn ports_of(
    network: &Network,
    flows: &[Flow],
    rates: &[Rate],
    route: Route,
) -> Vec<(f64, Vec<f64>)> {
    let rates_where = |crosses: &dyn Fn(Route) -> bool| {
        let sharing = flows
            .iter()
            .zip(rates)
            .filter(|(flow, _)| crosses(flow.route));
        sharing.map(|(_, rate)| rate.0).collect()
    };
    let is_between_racks =
        |route: Route| network.rack_of(route.source) != network.rack_of(route.destination);
    let source: fn(Route) -> HostId = |route| route.source;
    let destination: fn(Route) -> HostId = |route| route.destination;

    let mut ports = Vec::new();
    for (links, end) in [
        (&network.fabric.uplinks, source),
        (&network.fabric.downlinks, destination),
    ] {
        let capacity = links.get(end(route).0 as usize).map_or(0.0, |link| link.0);
        ports.push((capacity, rates_where(&|other| end(other) == end(route))));
        if let Some(rack) = network
            .rack_of(end(route))
            .filter(|_| is_between_racks(route))
        {
            let crosses =
                |other| is_between_racks(other) && network.rack_of(end(other)) == Some(rack);
            ports.push((network.uplinks[rack].0, rates_where(&crosses)));
        }
    }
    ports
}

pub(crate) fn is_full((capacity, rates): &(f64, Vec<f64>)) -> bool {
    rates.iter().sum::<f64>() >= capacity * (1.0 - 1e-6)
}

pub(crate) fn seeded() -> ProptestConfig {
    ProptestConfig {
        cases: 512,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}
