//! A workload: coflows, when they arrive and what they send.

mod coflow;
mod fit;
mod generate;
mod info;
mod limits;
mod read_csv;
mod read_text;
mod write;

use std::{
    fmt,
    fs::File,
    io::{Cursor, Read},
    path::Path,
    str::FromStr,
    time::Duration,
};

pub use coflow::{Bin, Coflow};
use convoy_scheduler::{Bytes, Rate};
pub use fit::Fit;
pub use generate::Workload;
pub use info::{BinShare, Info};
use serde::Serialize;
use sha2::{Digest, Sha256};

use crate::Error;

/// How a trace is written down.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Format {
    CoflowBenchmark,
    Sincronia,
    Csv,
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        match text.to_ascii_lowercase().as_str() {
            "coflow-benchmark" | "benchmark" => Ok(Self::CoflowBenchmark),
            "sincronia" => Ok(Self::Sincronia),
            "csv" => Ok(Self::Csv),
            _ => Err(Error::Input(format!(
                "{text:?} is not a format; choose from coflow-benchmark, sincronia, csv"
            ))),
        }
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::CoflowBenchmark => "coflow-benchmark",
            Self::Sincronia => "sincronia",
            Self::Csv => "csv",
        })
    }
}

/// At least one coflow, each with at least one flow, in order of arrival and then of row.
#[derive(Debug, Clone)]
pub struct Trace {
    name: String,
    format: Format,
    seed: Option<u64>,
    stretch: f64,
    hosts: Vec<String>,
    coflows: Vec<Coflow>,
}

impl Trace {
    /// Reads a file in any of the formats.
    pub fn read(path: &Path) -> Result<Self, Error> {
        let name = path.display().to_string();
        Self::parse(
            &name,
            File::open(path).map_err(|cause| Error::reading(&name, cause))?,
        )
    }

    /// As [`Trace::read`]. Errors and results call the trace `name`.
    pub fn parse(name: &str, bytes: impl Read) -> Result<Self, Error> {
        let mut text = convoy_table::decode(bytes);
        let mut start = Vec::new();
        text.by_ref()
            .take(1 << 16)
            .read_to_end(&mut start)
            .map_err(|cause| Error::reading(name, cause))?;
        let is_csv = read_csv::has_header(&start);
        let text = Cursor::new(start).chain(text);
        let trace = if is_csv {
            read_csv::read(text)
        } else {
            read_text::read(text)
        };
        Ok(Self {
            name: name.to_owned(),
            ..trace.map_err(|cause| Error::reading(name, cause))?
        })
    }

    fn new(format: Format, hosts: Vec<String>, mut coflows: Vec<Coflow>) -> Self {
        coflows.sort_by_key(Coflow::arrival);
        Self {
            name: String::new(),
            format,
            seed: None,
            stretch: 1.0,
            hosts,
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
        self.coflows.last().map_or(Duration::ZERO, |last| {
            last.arrival - self.coflows[0].arrival
        })
    }

    /// The bytes as a share of what all uplinks carry in the span; `None` if all coflows arrive at once.
    pub fn load(&self, link: Rate) -> Option<f64> {
        let capacity = self.hosts.len() as f64 * link.0 * self.span().as_secs_f64();
        (capacity > 0.0).then(|| self.volume() / capacity)
    }

    /// The bytes, which here cannot saturate.
    fn volume(&self) -> f64 {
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
        let stretched =
            |coflow: &Coflow| limits::arrival(coflow.arrival.as_nanos() as f64 / 1e6 * factor);
        let arrivals: Result<Vec<_>, _> = self.coflows.iter().map(stretched).collect();
        let arrivals = arrivals
            .map_err(|why| Error::Input(format!("stretched by {factor:?}, an arrival {why}")))?;
        self.coflows
            .iter_mut()
            .zip(arrivals)
            .for_each(|(coflow, arrival)| coflow.arrival = arrival);
        self.stretch *= factor;
        Ok(())
    }

    /// The product of all factors given to [`Trace::stretch`].
    pub fn stretched_by(&self) -> f64 {
        self.stretch
    }

    /// The start of a SHA-256 of the host count, ids, arrivals and flows: the same however the file was saved.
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
            let mut flows: Vec<_> = coflow.flows().collect();
            flows.sort_unstable();
            for (route, size) in flows {
                let ends = u64::from(route.source.0) << 32 | u64::from(route.destination.0);
                hasher.update([ends, size.0].map(u64::to_le_bytes).as_flattened());
            }
        }
        hasher.finalize()[..8]
            .iter()
            .map(|byte| format!("{byte:02x}"))
            .collect()
    }
}

fn numbered_hosts(count: usize) -> Vec<String> {
    (0..count).map(|host| host.to_string()).collect()
}
