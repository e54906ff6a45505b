//! Apache Storm's Flux YAML.

use serde::{Deserialize, de::IgnoredAny};

use crate::{Error, Grouping, Job, Node, Operator, Stream};

/// MB/s on every stream, since Flux gives no rates.
const ASSUMED_RATE: f64 = 10.0;
/// Storm's own default for `topology.component.cpu.pcore.percent`.
const DEFAULT_CPU_PERCENT: f64 = 10.0;

/// The parts of a Flux file that placement can use. Any list may be null.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Topology {
    name: Option<String>,
    config: Option<Config>,
    includes: Option<Vec<IgnoredAny>>,
    topology_source: Option<IgnoredAny>,
    spouts: Option<Vec<Component>>,
    bolts: Option<Vec<Component>>,
    streams: Option<Vec<Edge>>,
    /// Not part of Flux.
    nodes: Option<Vec<Node>>,
}

#[derive(Default, Deserialize)]
struct Config {
    #[serde(rename = "topology.workers")]
    workers: Option<usize>,
    #[serde(rename = "topology.component.cpu.pcore.percent")]
    cpu_percent: Option<f64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Component {
    id: String,
    /// Executors: the threads that Storm places, and so the tasks here.
    parallelism: Option<usize>,
    /// Percent of a core, for each task.
    cpu_load: Option<f64>,
}

#[derive(Deserialize)]
struct Edge {
    from: String,
    to: String,
    grouping: EdgeGrouping,
}

#[derive(Deserialize)]
struct EdgeGrouping {
    #[serde(rename = "type")]
    kind: Grouping,
}

impl Job {
    /// Reads and validates a Storm Flux topology. Also gives what was assumed, for the user to
    /// read.
    pub fn from_flux(text: &str) -> Result<(Self, Vec<String>), Error> {
        let topology: Topology = serde_saphyr::from_str(text)
            .map_err(|error| Error::invalid(error.without_snippet()))?;
        Ok((topology.job()?, topology.assumptions()))
    }
}

impl Topology {
    fn job(&self) -> Result<Job, Error> {
        let operators: Vec<Operator> = self
            .components()
            .map(|component| component.operator(self.default_cpu_percent()))
            .collect();
        if operators.is_empty() {
            return Err(self.no_components());
        }
        let streams = self.streams.iter().flatten().map(Edge::stream).collect();
        let mut job = Job::new(operators, streams);
        job.name = self.name.clone().unwrap_or_default();
        job.nodes = self.nodes.clone().unwrap_or_default();
        job.validate()?;
        if let Some(workers @ 1..) = self.config.as_ref().and_then(|config| config.workers) {
            job.tasks_per_worker = job.task_count().div_ceil(workers);
        }
        Ok(job)
    }

    fn assumptions(&self) -> Vec<String> {
        let mut notes = vec![format!(
            "Flux gives no rates, so they are assumed even: {ASSUMED_RATE} MB/s a stream"
        )];
        if self
            .components()
            .any(|component| component.cpu_load.is_none())
        {
            notes.push(format!(
                "a task with no cpuLoad is assumed to need {}% of a core",
                self.default_cpu_percent()
            ));
        }
        if self
            .includes
            .as_ref()
            .is_some_and(|files| !files.is_empty())
        {
            notes.push("the files under includes are not read".into());
        }
        notes
    }

    fn components(&self) -> impl Iterator<Item = &Component> {
        self.spouts.iter().chain(&self.bolts).flatten()
    }

    fn default_cpu_percent(&self) -> f64 {
        let configured = self.config.as_ref().and_then(|config| config.cpu_percent);
        configured.unwrap_or(DEFAULT_CPU_PERCENT)
    }

    fn no_components(&self) -> Error {
        Error::invalid(if self.topology_source.is_some() {
            "topologySource builds the topology in Java; list its spouts, bolts and streams"
        } else {
            "found no spouts or bolts; a YAML job must be a Storm Flux topology"
        })
    }
}

impl Component {
    fn operator(&self, default_cpu_percent: f64) -> Operator {
        let cores = self.cpu_load.unwrap_or(default_cpu_percent) / 100.0;
        Operator::new(&self.id, self.parallelism.unwrap_or(1), cores)
    }
}

impl Edge {
    fn stream(&self) -> Stream {
        Stream::new(&self.from, &self.to, self.grouping.kind, ASSUMED_RATE)
    }
}
