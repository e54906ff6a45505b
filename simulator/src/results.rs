//! What came of a simulation or a live replay, and the folder that keeps it.

use std::{
    collections::{BTreeMap, HashMap},
    fmt,
    fs::{self, File},
    path::Path,
};

use convoy_scheduler::{Bytes, Policy, Rate, Settings};
use convoy_table::{Row, Table, guard};
use serde::{Deserialize, Serialize, de::IntoDeserializer};

use crate::{Bin, Coflow, Error, Simulation, Trace};

const COLUMNS: [&str; 10] = [
    "policy",
    "coflow",
    "arrival_ms",
    "cct_ms",
    "bytes",
    "flows",
    "status",
    "repeat",
    "bin",
    "drf_cct_ms",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    Simulated,
    Live,
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(if *self == Self::Live {
            "live"
        } else {
            "simulated"
        })
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Status {
    Completed,
    Failed,
    Cancelled,
}

/// What is needed to run an experiment again.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Run {
    pub source: Source,
    pub version: String,
    pub trace: String,
    /// Of the trace as it was run, so after stretching.
    pub trace_hash: String,
    pub seed: Option<u64>,
    pub hosts: usize,
    pub stretch: f64,
    /// The rate handed out on each port, in bytes per second.
    pub link: Rate,
    pub sync_ms: f64,
    /// Its `policy` is not used: each row has its own.
    pub settings: Settings,
    /// Settings that only this kind of run has, such as the network of a replay.
    pub details: BTreeMap<String, String>,
    /// What a reader must know, such as that the CPU was the limit.
    pub notes: Vec<String>,
}

impl Run {
    /// For a live run, `conditions` gives the settings, the sync interval and the rate handed out.
    pub fn new(source: Source, trace: &Trace, conditions: &Simulation) -> Self {
        let batch = (source == Source::Simulated)
            .then(|| ("batch".to_owned(), conditions.batch.to_string()));
        Self {
            source,
            version: env!("CARGO_PKG_VERSION").to_owned(),
            trace: trace.name().to_owned(),
            trace_hash: trace.hash(),
            seed: trace.seed(),
            hosts: trace.hosts().len(),
            stretch: trace.stretched_by(),
            link: conditions.link,
            sync_ms: conditions.sync.as_nanos() as f64 / 1e6,
            settings: conditions.settings.clone(),
            details: batch.into_iter().collect(),
            notes: Vec::new(),
        }
    }

    /// Its settings, as pairs of a name and a value.
    pub(crate) fn conditions(&self) -> Vec<(&str, String)> {
        let Settings {
            alpha,
            beta,
            fair_queue,
            queues,
            first_threshold,
            threshold_factor,
            ..
        } = self.settings;
        let seed = self
            .seed
            .map_or(String::new(), |seed| format!(", seed {seed}"));
        let trace = format!(
            "{}{seed}, hash {}, {} hosts, stretch {}",
            self.trace, self.trace_hash, self.hosts, self.stretch
        );
        let scheduler = format!(
            "alpha {alpha}, beta {beta}, fair queue {fair_queue}, {queues} queues from {first_threshold} \
             by factors of {threshold_factor}, sync {} ms",
            self.sync_ms
        );
        let mut pairs = vec![
            (
                "source",
                format!("{} by convoy {}", self.source, self.version),
            ),
            ("trace", trace),
            ("rate per port", self.link.to_string()),
            ("scheduler", scheduler),
        ];
        pairs.extend(
            self.details
                .iter()
                .map(|(name, value)| (name.as_str(), value.clone())),
        );
        pairs.extend(self.notes.iter().map(|note| ("note", note.clone())));
        pairs
    }
}

/// One coflow under one policy in one repeat: a row of `cct.csv`.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Outcome {
    pub policy: Policy,
    pub coflow: String,
    pub arrival_ms: f64,
    /// `None` unless it completed.
    pub cct_ms: Option<f64>,
    pub bytes: Bytes,
    pub flows: u64,
    pub status: Status,
    /// Counted from 1.
    pub repeat: u64,
    pub bin: Bin,
    /// The coflow's time under a simulated `drf`.
    pub drf_cct_ms: Option<f64>,
}

impl Outcome {
    pub fn completed(policy: Policy, repeat: u64, coflow: &Coflow, cct_ms: f64) -> Self {
        Self {
            cct_ms: Some(cct_ms),
            ..Self::unfinished(policy, repeat, coflow, Status::Completed)
        }
    }

    /// A coflow that failed or was cancelled.
    pub fn unfinished(policy: Policy, repeat: u64, coflow: &Coflow, status: Status) -> Self {
        Self {
            policy,
            coflow: coflow.id().to_owned(),
            arrival_ms: coflow.arrival().as_nanos() as f64 / 1e6,
            cct_ms: None,
            bytes: coflow.bytes(),
            flows: coflow.width() as u64,
            status,
            repeat,
            bin: coflow.bin(),
            drf_cct_ms: None,
        }
    }

    /// The CCT over the CCT under `drf`, where both are known and `drf` took any time.
    pub fn normalized(&self) -> Option<f64> {
        Some(self.cct_ms? / self.drf_cct_ms?).filter(|ratio| ratio.is_finite())
    }

    fn read(row: &Row) -> Result<Self, convoy_table::Error> {
        let time = |column| match row.number(column)? {
            ms @ 0.0..1e30 => Ok(ms),
            _ => Err(row.invalid(column, "is out of range")),
        };
        let status = named(row, 6, str::to_lowercase)?;
        Ok(Self {
            policy: named(row, 0, str::to_lowercase)?,
            coflow: row.text(1)?.to_owned(),
            arrival_ms: time(2)?,
            cct_ms: (status == Status::Completed).then(|| time(3)).transpose()?,
            bytes: Bytes(row.whole(4)?),
            flows: row.whole(5)?,
            status,
            repeat: row.whole(7)?,
            bin: named(row, 8, str::to_uppercase)?,
            drf_cct_ms: row.get(9).map(|_| time(9)).transpose()?,
        })
    }
}

fn named<T: for<'de> Deserialize<'de>>(
    row: &Row,
    column: usize,
    recase: fn(&str) -> String,
) -> Result<T, convoy_table::Error> {
    T::deserialize(recase(row.text(column)?).into_deserializer())
        .map_err(|why: serde::de::value::Error| row.error(why))
}

#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Results {
    pub run: Run,
    pub rows: Vec<Outcome>,
}

impl Results {
    pub fn new(run: Run) -> Self {
        Self {
            run,
            rows: Vec::new(),
        }
    }

    /// Simulates `drf` on this run's links, so that the rows so far can be normalized to it.
    pub fn normalize(&mut self, trace: &Trace) -> Result<(), Error> {
        let simulation = Simulation {
            link: self.run.link,
            ..Simulation::default()
        };
        self.set_baseline(trace, &simulation.completion_times(trace, Policy::Drf)?);
        Ok(())
    }

    pub(crate) fn set_baseline(&mut self, trace: &Trace, times: &[f64]) {
        let by_id: HashMap<&str, f64> = trace
            .coflows()
            .iter()
            .map(Coflow::id)
            .zip(times.iter().copied())
            .collect();
        self.rows
            .iter_mut()
            .for_each(|row| row.drf_cct_ms = by_id.get(row.coflow.as_str()).copied());
    }

    /// Writes `cct.csv` and `run.json` into a folder, which is made if need be.
    pub fn write(&self, folder: &Path) -> Result<(), Error> {
        fs::create_dir_all(folder).map_err(|cause| Error::writing(folder, cause))?;
        let path = folder.join("cct.csv");
        self.write_rows(&path)
            .map_err(|cause| Error::writing(&path, cause))?;
        let path = folder.join("run.json");
        let json = serde_json::to_string_pretty(&self.run)
            .map_err(|cause| Error::writing(&path, cause))?;
        fs::write(&path, json + "\n").map_err(|cause| Error::writing(&path, cause))
    }

    fn write_rows(&self, path: &Path) -> csv::Result<()> {
        let mut file = csv::WriterBuilder::new()
            .has_headers(false)
            .from_path(path)?;
        file.write_record(COLUMNS)?;
        for row in &self.rows {
            file.serialize(Outcome {
                coflow: guard(&row.coflow).into_owned(),
                ..row.clone()
            })?;
        }
        Ok(file.flush()?)
    }

    /// Reads what [`Results::write`] wrote.
    pub fn read(folder: &Path) -> Result<Self, Error> {
        let path = folder.join("run.json");
        let unreadable = |cause: &dyn fmt::Display| {
            Error::Input(format!(
                "{}: {cause}; give a folder that sim or replay wrote with --out",
                path.display()
            ))
        };
        let file = File::open(&path).map_err(|cause| unreadable(&cause))?;
        let json = convoy_table::read_text(file, 1 << 24).map_err(|cause| unreadable(&cause))?;
        let run = serde_json::from_str(&json).map_err(|cause| unreadable(&cause))?;
        let path = folder.join("cct.csv");
        Ok(Self {
            run,
            rows: read_rows(&path).map_err(|cause| Error::reading(path.display(), cause))?,
        })
    }
}

fn read_rows(path: &Path) -> Result<Vec<Outcome>, convoy_table::Error> {
    let mut table = Table::open(File::open(path)?, &COLUMNS)?;
    let mut rows = Vec::new();
    while let Some(row) = table.next_row()? {
        rows.push(Outcome::read(&row)?);
    }
    Ok(rows)
}
