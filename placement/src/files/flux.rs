//! Apache Storm's Flux YAML.

use serde::{Deserialize, de::IgnoredAny};

use crate::{Error, Grouping, Job, Node, Operator, Stream};

const ASSUMED_RATE: f64 = 10.0;
/// Storm's own default for `topology.component.cpu.pcore.percent`.
const DEFAULT_CPU_PERCENT: f64 = 10.0;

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
    /// Reads and validates a Storm Flux topology. Also gives what was assumed, for the user to read.
    pub fn from_flux(text: &str) -> Result<(Self, Vec<String>), Error> {
        let topology: Topology =
            serde_saphyr::from_str(text).map_err(|e| Error::invalid(e.without_snippet()))?;
        let components: Vec<Component> = [topology.spouts, topology.bolts]
            .into_iter()
            .flatten()
            .flatten()
            .collect();
        if components.is_empty() {
            return Err(Error::invalid(match topology.topology_source {
                Some(_) => {
                    "topologySource builds the topology in Java; list its spouts, bolts and streams"
                }
                None => "found no spouts or bolts; a YAML job must be a Storm Flux topology",
            }));
        }
        let config = topology.config.unwrap_or_default();
        let cpu_percent = config.cpu_percent.unwrap_or(DEFAULT_CPU_PERCENT);
        let mut notes = vec![format!(
            "Flux gives no rates, so they are assumed even: {ASSUMED_RATE} MB/s a stream"
        )];
        if components
            .iter()
            .any(|component| component.cpu_load.is_none())
        {
            notes.push(format!(
                "a task with no cpuLoad is assumed to need {cpu_percent}% of a core"
            ));
        }
        if topology.includes.is_some_and(|files| !files.is_empty()) {
            notes.push("the files under includes are not read".into());
        }
        let operators = components.into_iter().map(
            |Component {
                 id,
                 parallelism,
                 cpu_load,
             }| {
                Operator::new(
                    id,
                    parallelism.unwrap_or(1),
                    cpu_load.unwrap_or(cpu_percent) / 100.0,
                )
            },
        );
        let edges = topology.streams.into_iter().flatten();
        let streams =
            edges.map(|edge| Stream::new(edge.from, edge.to, edge.grouping.kind, ASSUMED_RATE));
        let mut job = Self::new(operators.collect(), streams.collect());
        job.name = topology.name.unwrap_or_default();
        job.nodes = topology.nodes.unwrap_or_default();
        job.validate()?;
        if let Some(workers @ 1..) = config.workers {
            let tasks: usize = job.operators.iter().map(|operator| operator.tasks).sum();
            job.tasks_per_worker = tasks.div_ceil(workers);
        }
        Ok((job, notes))
    }
}
