//! What came of a simulation or a live replay.

mod files;

use std::collections::{BTreeMap, HashMap};

use convoy_scheduler::{Bytes, Policy, Rate, Settings};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::{Bin, Coflow, Error, Simulation, Trace, units::to_ms};

/// Where a run's times come from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Source {
    Simulated,
    Live,
}

/// How a coflow ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Status {
    Completed,
    Failed,
    Cancelled,
    /// Its deadline could not be promised.
    Refused,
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
    /// No schedule on these links has a lower mean CCT. Only a simulation in which every coflow
    /// completed has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lower_bound_ms: Option<f64>,
}

impl Run {
    /// For a live run, `conditions` gives the settings, the sync interval and the rate handed out.
    pub fn new(source: Source, trace: &Trace, conditions: &Simulation) -> Self {
        let mut details = BTreeMap::new();
        if source == Source::Simulated {
            details.insert("batch".to_owned(), conditions.batch.to_string());
        }
        if let [first, ..] = trace.racks() {
            details.insert("racks".to_owned(), trace.racks().len().to_string());
            let oversubscription = first.oversubscription.to_string();
            details.insert("oversubscription".to_owned(), oversubscription);
        }
        details.extend(trace.term_details());
        Self {
            source,
            version: env!("CARGO_PKG_VERSION").to_owned(),
            trace: trace.name().to_owned(),
            trace_hash: trace.hash(),
            seed: trace.seed(),
            hosts: trace.hosts().len(),
            stretch: trace.stretched_by(),
            link: conditions.link,
            sync_ms: to_ms(conditions.sync),
            settings: conditions.settings.clone(),
            details,
            notes: Vec::new(),
            lower_bound_ms: None,
        }
    }

    /// Whether no link lay between its hosts, be they its own or a running cluster's.
    pub(crate) fn is_on_loopback(&self) -> bool {
        let details = ["net", "addresses"].map(|name| self.details.get(name));
        details.iter().flatten().any(|value| *value == "loopback")
    }

    /// Its settings, as pairs of a name and a value.
    pub(crate) fn conditions(&self) -> Vec<(&str, String)> {
        let source = format!("{} by convoy {}", self.source, self.version);
        let mut conditions = vec![
            ("source", source),
            ("trace", self.describe_trace()),
            ("rate per link", self.link.to_string()),
            ("scheduler", self.describe_scheduler()),
        ];
        for (name, value) in &self.details {
            conditions.push((name, value.clone()));
        }
        for note in &self.notes {
            conditions.push(("note", note.clone()));
        }
        conditions
    }

    fn describe_trace(&self) -> String {
        let seed = match self.seed {
            Some(seed) => format!(", seed {seed}"),
            None => String::new(),
        };
        format!(
            "{}{seed}, hash {}, {} hosts, stretch {}",
            self.trace, self.trace_hash, self.hosts, self.stretch
        )
    }

    fn describe_scheduler(&self) -> String {
        let Settings {
            policy: _,
            alpha,
            beta,
            fair_queue,
            queues,
            first_threshold,
            threshold_factor,
        } = self.settings;
        format!(
            "alpha {alpha}, beta {beta}, fair queue {fair_queue}, {queues} queues from \
             {first_threshold} by factors of {threshold_factor}, sync {} ms",
            self.sync_ms
        )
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
    /// `None` for the default one.
    #[serde(skip)]
    pub tenant: Option<String>,
    /// From its arrival.
    #[serde(skip)]
    pub deadline_ms: Option<f64>,
}

impl Outcome {
    pub fn completed(policy: Policy, repeat: u64, coflow: &Coflow, cct_ms: f64) -> Self {
        Self {
            cct_ms: Some(cct_ms),
            ..Self::unfinished(policy, repeat, coflow, Status::Completed)
        }
    }

    /// A coflow that did not complete.
    pub fn unfinished(policy: Policy, repeat: u64, coflow: &Coflow, status: Status) -> Self {
        Self {
            policy,
            coflow: coflow.id().to_owned(),
            arrival_ms: to_ms(coflow.arrival()),
            cct_ms: None,
            bytes: coflow.bytes(),
            flows: coflow.width() as u64,
            status,
            repeat,
            bin: coflow.bin(),
            drf_cct_ms: None,
            tenant: coflow.terms().tenant.clone(),
            deadline_ms: coflow.terms().deadline.map(to_ms),
        }
    }

    /// The CCT over the CCT under `drf`, where both are known and `drf` took any time.
    pub fn normalized(&self) -> Option<f64> {
        let ratio = self.cct_ms? / self.drf_cct_ms?;
        ratio.is_finite().then_some(ratio)
    }
}

/// The conditions of a run, and a row for each coflow, policy and repeat.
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
        let times = simulation.baseline(trace)?;
        self.set_baseline(trace, &times);
        Ok(())
    }

    /// Gives each row its coflow's time under `drf`, from those times in the trace's order.
    pub(crate) fn set_baseline(&mut self, trace: &Trace, times: &[f64]) {
        let ids = trace.coflows().iter().map(Coflow::id);
        let by_id: HashMap<&str, f64> = ids.zip(times.iter().copied()).collect();
        for row in &mut self.rows {
            row.drf_cct_ms = by_id.get(row.coflow.as_str()).copied();
        }
    }

    /// Each policy's rows, in the order in which the policies first appear.
    pub(crate) fn by_policy(&self) -> IndexMap<Policy, Vec<&Outcome>> {
        let mut groups = IndexMap::<Policy, Vec<&Outcome>>::new();
        for row in &self.rows {
            groups.entry(row.policy).or_default().push(row);
        }
        groups
    }
}
