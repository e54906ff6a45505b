//! One coflow of a trace.

use std::{fmt, time::Duration};

use convoy_scheduler::{Bytes, HostId, Rate, Route};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone)]
pub struct Coflow {
    pub(super) id: String,
    pub(super) arrival: Duration,
    pub(super) flows: Flows,
}

#[derive(Debug, Clone)]
pub(super) enum Flows {
    /// Each reducer's bytes come evenly from the mappers. Kept so, a trace takes no more memory than its file.
    Shuffle {
        mappers: Vec<HostId>,
        reducers: Vec<(HostId, Bytes)>,
    },
    List(Vec<(Route, Bytes)>),
}

impl Coflow {
    /// The id that the trace gives it.
    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn arrival(&self) -> Duration {
        self.arrival
    }

    /// The number of flows.
    pub fn width(&self) -> usize {
        match &self.flows {
            Flows::Shuffle { mappers, reducers } => mappers.len() * reducers.len(),
            Flows::List(flows) => flows.len(),
        }
    }

    /// Every flow. Sizes may be zero, routes may repeat, and a route may lead from a host to itself.
    pub fn flows(&self) -> impl Iterator<Item = (Route, Bytes)> + '_ {
        let (mappers, reducers, list) = match &self.flows {
            Flows::Shuffle { mappers, reducers } => (&mappers[..], &reducers[..], &[][..]),
            Flows::List(flows) => (&[][..], &[][..], &flows[..]),
        };
        let shuffled = reducers
            .iter()
            .flat_map(move |&(destination, Bytes(total))| {
                let (each, spare) = (total / mappers.len() as u64, total % mappers.len() as u64);
                let flow = move |(&source, nth)| {
                    (
                        Route {
                            source,
                            destination,
                        },
                        Bytes(each + u64::from(nth < spare)),
                    )
                };
                mappers.iter().zip(0_u64..).map(flow)
            });
        shuffled.chain(list.iter().copied())
    }

    pub fn bytes(&self) -> Bytes {
        match &self.flows {
            Flows::Shuffle { reducers, .. } => reducers.iter().map(|&(_, size)| size).sum(),
            Flows::List(flows) => flows.iter().map(|&(_, size)| size).sum(),
        }
    }

    pub fn bin(&self) -> Bin {
        let is_short = self.flows().all(|(_, size)| size <= Bytes(5_000_000));
        match (is_short, self.width() <= 50) {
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

    /// The bytes on each port that it occupies, keyed by twice the host, plus one for a downlink.
    pub(super) fn port_bytes(&self) -> FxHashMap<usize, f64> {
        let mut ports = FxHashMap::default();
        self.flows().for_each(|(route, size)| {
            for port in [2 * route.source.0, 2 * route.destination.0 + 1] {
                *ports.entry(port as usize).or_default() += size.0 as f64;
            }
        });
        ports
    }
}

/// A coflow is short if no flow is above 5 MB, and narrow if it has at most 50 flows.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Bin {
    #[serde(rename = "SN")]
    ShortNarrow,
    #[serde(rename = "LN")]
    LongNarrow,
    #[serde(rename = "SW")]
    ShortWide,
    #[serde(rename = "LW")]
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

impl fmt::Display for Bin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(["SN", "LN", "SW", "LW"][*self as usize])
    }
}
