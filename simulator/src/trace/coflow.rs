//! One coflow of a trace.

use std::time::Duration;

use convoy_scheduler::{Bytes, HostId, PortId, Rate, Route, Topology};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::Terms;

/// The bounds of the [`Bin`]s, as the OSTB paper has them.
const MAX_SHORT_FLOW: Bytes = Bytes(5_000_000);
pub(super) const MAX_NARROW_FLOWS: usize = 50;

/// Flows that arrive together, and count as done when the last of them is.
#[derive(Debug, Clone)]
pub struct Coflow {
    pub(super) id: String,
    pub(super) arrival: Duration,
    pub(super) flows: Flows,
    /// Boxed, since most coflows have none.
    pub(super) terms: Option<Box<Terms>>,
    pub(super) hides_sizes: bool,
}

#[derive(Debug, Clone)]
pub(super) enum Flows {
    /// Kept in this form, a trace takes no more memory than its file.
    Shuffle(Shuffle),
    List(Vec<(Route, Bytes)>),
}

/// A flow from every mapper to every reducer. Each reducer's bytes come evenly from the mappers.
#[derive(Debug, Clone)]
pub(super) struct Shuffle {
    pub(super) mappers: Vec<HostId>,
    pub(super) reducers: Vec<(HostId, Bytes)>,
}

impl Shuffle {
    /// Reducer after reducer. Bytes that do not divide evenly come from the first mappers.
    pub(super) fn flows(&self) -> impl Iterator<Item = (Route, Bytes)> + '_ {
        let mappers = self.mappers.len() as u64;
        self.reducers.iter().flat_map(move |&(destination, total)| {
            let each = total.0 / mappers;
            let spare = total.0 % mappers;
            (0..).zip(&self.mappers).map(move |(nth, &source)| {
                let route = Route {
                    source,
                    destination,
                };
                let size = if nth < spare { each + 1 } else { each };
                (route, Bytes(size))
            })
        })
    }

    /// The shuffle that has these flows, if every receiver gets equal parts, to the byte, from the
    /// same senders.
    fn of_flows(flows: &[(Route, Bytes)]) -> Option<Self> {
        let mut flows = flows.to_vec();
        flows.sort_unstable_by_key(|(route, _)| (route.destination, route.source));
        let by_reducer = || flows.chunk_by(|(a, _), (b, _)| a.destination == b.destination);
        let source = |(route, _): &(Route, Bytes)| route.source;

        let mappers: Vec<HostId> = by_reducer().next()?.iter().map(source).collect();
        let mut reducers = Vec::new();
        for incoming in by_reducer() {
            let sizes = || incoming.iter().map(|&(_, size)| size);
            let is_even = sizes().max()? - sizes().min()? <= Bytes(1);
            let is_from_mappers = incoming.iter().map(source).eq(mappers.iter().copied());
            if !(is_even && is_from_mappers) {
                return None;
            }
            let (route, _) = incoming[0];
            reducers.push((route.destination, sizes().sum()));
        }
        Some(Self { mappers, reducers })
    }
}

impl Coflow {
    pub(super) fn new(id: String, arrival: Duration, flows: Flows) -> Self {
        Self {
            id,
            arrival,
            flows,
            terms: None,
            hides_sizes: false,
        }
    }

    /// The id that the trace gives it.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// What follows the `@` in its id. Coflows that agree in it are bursts of one program.
    pub(crate) fn program(&self) -> Option<&str> {
        let (_, program) = self.id.rsplit_once('@')?;
        Some(program)
    }

    pub fn arrival(&self) -> Duration {
        self.arrival
    }

    /// The number of flows.
    pub fn width(&self) -> usize {
        match &self.flows {
            Flows::Shuffle(shuffle) => shuffle.mappers.len() * shuffle.reducers.len(),
            Flows::List(flows) => flows.len(),
        }
    }

    /// Every flow. Sizes may be zero, routes may repeat, and a route may lead from a host to
    /// itself.
    pub fn flows(&self) -> impl Iterator<Item = (Route, Bytes)> + '_ {
        // One of the two is empty. Chaining them gives both forms one type of iterator.
        let (shuffle, list) = match &self.flows {
            Flows::Shuffle(shuffle) => (Some(shuffle), [].as_slice()),
            Flows::List(flows) => (None, flows.as_slice()),
        };
        let shuffled = shuffle.into_iter().flat_map(Shuffle::flows);
        shuffled.chain(list.iter().copied())
    }

    pub fn bytes(&self) -> Bytes {
        match &self.flows {
            Flows::Shuffle(shuffle) => shuffle.reducers.iter().map(|&(_, size)| size).sum(),
            Flows::List(flows) => flows.iter().map(|&(_, size)| size).sum(),
        }
    }

    pub fn bin(&self) -> Bin {
        let is_short = self.flows().all(|(_, size)| size <= MAX_SHORT_FLOW);
        let is_narrow = self.width() <= MAX_NARROW_FLOWS;
        match (is_short, is_narrow) {
            (true, true) => Bin::ShortNarrow,
            (false, true) => Bin::LongNarrow,
            (true, false) => Bin::ShortWide,
            (false, false) => Bin::LongWide,
        }
    }

    /// The seconds that it would take with the fabric to itself.
    pub fn seconds_alone(&self, link: Rate) -> f64 {
        self.port_bytes().into_values().fold(0.0, f64::max) / link.0
    }

    /// The bytes on each port that it occupies.
    pub(super) fn port_bytes(&self) -> FxHashMap<PortId, f64> {
        self.loads(&Topology::default())
    }

    /// Likewise, with racks' ports.
    pub(crate) fn loads(&self, topology: &Topology) -> FxHashMap<PortId, f64> {
        let mut ports = FxHashMap::default();
        for (route, size) in self.flows() {
            for port in topology.ports(route) {
                *ports.entry(port).or_default() += size.0 as f64;
            }
        }
        ports
    }

    /// Its flows as a shuffle, if they are one.
    pub(super) fn to_shuffle(&self) -> Option<Shuffle> {
        match &self.flows {
            Flows::Shuffle(shuffle) => Some(shuffle.clone()),
            Flows::List(flows) => Shuffle::of_flows(flows),
        }
    }
}

/// A coflow is short if no flow is above 5 MB, and narrow if it has at most 50 flows.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display,
)]
pub enum Bin {
    #[serde(rename = "SN")]
    #[strum(to_string = "SN")]
    ShortNarrow,
    #[serde(rename = "LN")]
    #[strum(to_string = "LN")]
    LongNarrow,
    #[serde(rename = "SW")]
    #[strum(to_string = "SW")]
    ShortWide,
    #[serde(rename = "LW")]
    #[strum(to_string = "LW")]
    LongWide,
}

impl Bin {
    pub const ALL: [Self; 4] = [
        Self::ShortNarrow,
        Self::LongNarrow,
        Self::ShortWide,
        Self::LongWide,
    ];
}
