//! A workload: coflows, when they arrive and what they send.

mod coflow;
mod fit;
mod format;
mod generate;
mod info;
mod limits;
mod lines;
mod racks;
mod read_csv;
mod read_terms;
mod read_text;
mod terms;
mod write;

use std::{
    collections::BTreeMap,
    fs::File,
    io::{Cursor, Read},
    path::Path,
    time::Duration,
};

use convoy_scheduler::{Bytes, Rate, Share};
use sha2::{Digest, Sha256};

pub(crate) use self::terms::DEFAULT_TENANT;
pub use self::{
    coflow::{Bin, Coflow},
    fit::Fit,
    format::Format,
    generate::Workload,
    info::{BinShare, Info},
    racks::Rack,
    terms::Terms,
};
use crate::{Error, units::to_ms};

/// How much of a file is searched for a CSV header.
const START_BYTES: u64 = 1 << 16;
/// How much of a SHA-256 names a trace.
const HASH_BYTES: usize = 8;

/// At least one coflow, each with at least one flow, in order of arrival and then of row.
#[derive(Debug, Clone)]
pub struct Trace {
    name: String,
    format: Format,
    seed: Option<u64>,
    stretch: f64,
    hosts: Vec<String>,
    racks: Vec<Rack>,
    /// Of the tenants whose weight or cap has been set.
    shares: BTreeMap<String, Share>,
    admits_deadlines: bool,
    coflows: Vec<Coflow>,
}

impl Trace {
    /// Reads a file in any of the formats.
    pub fn read(path: &Path) -> Result<Self, Error> {
        let name = path.display().to_string();
        let file = File::open(path).map_err(|cause| Error::reading(&name, cause))?;
        Self::parse(&name, file)
    }

    /// As [`Trace::read`]. Errors and results call the trace `name`.
    pub fn parse(name: &str, bytes: impl Read) -> Result<Self, Error> {
        let mut trace =
            Self::parse_any_format(bytes).map_err(|cause| Error::reading(name, cause))?;
        trace.name = name.to_owned();
        Ok(trace)
    }

    fn parse_any_format(bytes: impl Read) -> Result<Self, convoy_table::Error> {
        let mut rest = convoy_table::decode(bytes);
        let mut start = Vec::new();
        rest.by_ref().take(START_BYTES).read_to_end(&mut start)?;
        let is_csv = read_csv::has_header(&start);
        let text = Cursor::new(start).chain(rest);
        if is_csv {
            read_csv::read(text)
        } else {
            read_text::read(text)
        }
    }

    fn new(format: Format, hosts: Vec<String>, mut coflows: Vec<Coflow>) -> Self {
        coflows.sort_by_key(Coflow::arrival);
        Self {
            name: String::new(),
            format,
            seed: None,
            stretch: 1.0,
            hosts,
            racks: Vec::new(),
            shares: BTreeMap::new(),
            admits_deadlines: true,
            coflows,
        }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// The format that it was read from; for a made trace, the shortest one that can hold it.
    pub fn format(&self) -> Format {
        self.format
    }

    /// The seed, if the trace was generated rather than read.
    pub fn seed(&self) -> Option<u64> {
        self.seed
    }

    /// Host names, indexed by `HostId`. Numbered ports are named `0`, `1` and so on.
    pub fn hosts(&self) -> &[String] {
        &self.hosts
    }

    pub fn coflows(&self) -> &[Coflow] {
        &self.coflows
    }

    pub fn bytes(&self) -> Bytes {
        self.coflows.iter().map(Coflow::bytes).sum()
    }

    /// The time from the first arrival to the last.
    pub fn span(&self) -> Duration {
        match self.coflows.as_slice() {
            [first, .., last] => last.arrival - first.arrival,
            _ => Duration::ZERO,
        }
    }

    /// The bytes as a share of what all uplinks carry in the span; `None` if all coflows arrive at
    /// once.
    pub fn load(&self, link: Rate) -> Option<f64> {
        let capacity = self.hosts.len() as f64 * link.0 * self.span().as_secs_f64();
        (capacity > 0.0).then(|| self.volume() / capacity)
    }

    /// The bytes as a float, whose sum cannot saturate.
    #[doc(hidden)]
    pub fn volume(&self) -> f64 {
        self.coflows
            .iter()
            .map(|coflow| coflow.bytes().0 as f64)
            .sum()
    }

    /// Multiplies every arrival time. A factor of 0 makes all coflows arrive at once.
    pub fn stretch(&mut self, factor: f64) -> Result<(), Error> {
        if !(factor >= 0.0 && factor.is_finite()) {
            return Err(Error::Input(format!(
                "stretch is {factor}; it must be a number from 0 up"
            )));
        }
        // No arrival changes unless all can.
        let arrivals: Vec<Duration> = self
            .coflows
            .iter()
            .map(|coflow| limits::arrival(to_ms(coflow.arrival) * factor))
            .collect::<Result<_, _>>()
            .map_err(|why| Error::Input(format!("stretched by {factor:?}, an arrival {why}")))?;
        for (coflow, arrival) in self.coflows.iter_mut().zip(arrivals) {
            coflow.arrival = arrival;
        }
        self.stretch *= factor;
        Ok(())
    }

    /// The product of all factors given to [`Trace::stretch`].
    pub fn stretched_by(&self) -> f64 {
        self.stretch
    }

    /// The start of a SHA-256 of the host count, ids, arrivals, terms and flows: the same however the file
    /// was saved.
    pub fn hash(&self) -> String {
        let mut hasher = Sha256::new();
        hasher.update((self.hosts.len() as u64).to_le_bytes());
        for coflow in &self.coflows {
            let header = [
                coflow.id().len() as u64,
                coflow.arrival.as_nanos() as u64,
                coflow.width() as u64,
            ];
            hasher.update(header.map(u64::to_le_bytes).as_flattened());
            hasher.update(coflow.id());
            if *coflow.terms() != Terms::default() {
                hasher.update(self.term_cells(coflow).join("\0"));
            }
            let mut flows: Vec<_> = coflow.flows().collect();
            flows.sort_unstable();
            for (route, size) in flows {
                let ends = u64::from(route.source.0) << u32::BITS | u64::from(route.destination.0);
                hasher.update([ends, size.0].map(u64::to_le_bytes).as_flattened());
            }
        }
        hasher.finalize()[..HASH_BYTES]
            .iter()
            .map(|byte| format!("{byte:02x}"))
            .collect()
    }
}

fn numbered_hosts(count: usize) -> Vec<String> {
    (0..count).map(|host| host.to_string()).collect()
}
