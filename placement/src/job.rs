//! A job: operators of parallel tasks, and the streams between them.

mod apart;
mod built_in;
mod grouping;
mod validate;
mod word_count;

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize, de::Error as _};

pub(crate) use self::validate::{MAX_PAIRS, StreamEnds};
pub use self::{
    apart::{Apart, Home},
    grouping::Grouping,
    validate::MAX_STREAMS,
    word_count::Role,
};
use crate::{Node, units};

/// The most tasks in a job.
pub const MAX_TASKS: usize = 100_000;

/// What to place. Task `i` of operator `split` is named `split:i`, from 0.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Job {
    /// May be empty.
    #[serde(default)]
    pub name: String,
    /// A note for readers of the file.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub description: String,
    /// If empty, the caller supplies the nodes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub nodes: Vec<Node>,
    /// At least one.
    pub operators: Vec<Operator>,
    /// If empty, the job is a batch of independent tasks.
    #[serde(default)]
    pub streams: Vec<Stream>,
    /// The most tasks in one worker process.
    #[serde(default = "default_tasks_per_worker", deserialize_with = "whole_count")]
    pub tasks_per_worker: usize,
    /// The program and arguments of the user's own worker.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub command: Option<Vec<String>>,
    /// The size of the built-in worker's tuples; 1,000 bytes if absent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tuple_bytes: Option<usize>,
    /// A text under the daemons' roots, whose words a job of `wordcount`'s shape then counts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub input: Option<String>,
    /// Where under its daemon's root that job writes the totals; the input's path with `.counts`
    /// added if absent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<String>,
}

fn default_tasks_per_worker() -> usize {
    5
}

/// Reads a count that may be written as `2.0`, as scripts do.
fn whole_count<'de, D: Deserializer<'de>>(deserializer: D) -> Result<usize, D::Error> {
    match f64::deserialize(deserializer)? {
        count if count >= 0.0 && count.fract() == 0.0 => Ok(count as usize),
        other => Err(D::Error::custom(format_args!(
            "a count of tasks must be a whole number above 0, not {other}"
        ))),
    }
}

/// One step of a job, run as parallel tasks.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Operator {
    /// Unique in the job.
    pub name: String,
    /// How many tasks run it.
    #[serde(deserialize_with = "whole_count")]
    pub tasks: usize,
    /// Each task's load, in cores.
    pub load: f64,
    /// The load that a built-in stream task really has, where `load` is to be wrong.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub actual_load: Option<f64>,
    /// Millions of terms of π that a batch's built-in task sums; 10 if absent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub work: Option<f64>,
    /// Each task's memory, in MB. A file may write `"2GiB"`.
    #[serde(
        default,
        deserialize_with = "units::memory",
        skip_serializing_if = "Option::is_none"
    )]
    pub memory: Option<f64>,
    /// How much each task takes of each named resource, such as `gpu`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub resources: BTreeMap<String, f64>,
    /// The node that all of its tasks must run on.
    #[serde(default, alias = "node", skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    /// The rack that all of its tasks must run in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rack: Option<String>,
    /// What no two of its tasks may share.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub apart: Option<Apart>,
    /// Operators with whose tasks its own share no host.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub apart_from: Vec<String>,
}

/// Tuples from one operator to another, or to itself.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Stream {
    /// The sending operator.
    pub from: String,
    /// The receiving operator.
    pub to: String,
    /// Which tasks receive.
    pub grouping: Grouping,
    /// What the sending tasks emit together, in MB/s.
    pub rate: f64,
    /// What built-in tasks really emit, where `rate` is to be wrong.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub actual_rate: Option<f64>,
}

impl Operator {
    /// An operator of `tasks` tasks that each need `load` cores.
    pub fn new(name: impl Into<String>, tasks: usize, load: f64) -> Self {
        Self {
            name: name.into(),
            tasks,
            load,
            actual_load: None,
            work: None,
            memory: None,
            resources: BTreeMap::new(),
            host: None,
            rack: None,
            apart: None,
            apart_from: Vec::new(),
        }
    }

    /// Whether the node is one that its tasks are pinned to, as any is if they are not.
    #[doc(hidden)]
    pub fn may_run_on(&self, node: &Node) -> bool {
        let is_its_host = self.host.as_ref().is_none_or(|host| *host == node.name);
        is_its_host && (self.rack.is_none() || self.rack == node.rack)
    }
}

impl Stream {
    /// A stream of `rate` MB/s in all.
    pub fn new(
        from: impl Into<String>,
        to: impl Into<String>,
        grouping: Grouping,
        rate: f64,
    ) -> Self {
        Self {
            from: from.into(),
            to: to.into(),
            grouping,
            rate,
            actual_rate: None,
        }
    }
}

impl Job {
    /// An unnamed job with no nodes and five tasks to a worker.
    pub fn new(operators: Vec<Operator>, streams: Vec<Stream>) -> Self {
        Self {
            name: String::new(),
            description: String::new(),
            nodes: Vec::new(),
            operators,
            streams,
            tasks_per_worker: default_tasks_per_worker(),
            command: None,
            tuple_bytes: None,
            input: None,
            output: None,
        }
    }

    /// Each task's name and operator, in the order of the file.
    pub fn tasks(&self) -> impl Iterator<Item = (String, &Operator)> {
        self.operators.iter().flat_map(|operator| {
            (0..operator.tasks).map(move |index| (format!("{}:{index}", operator.name), operator))
        })
    }

    /// Whether it has only the keys that the first release knows.
    #[doc(hidden)]
    pub fn suits_first_release(&self) -> bool {
        let is_plain = |operator: &Operator| {
            let plain = Operator {
                actual_load: operator.actual_load,
                work: operator.work,
                ..Operator::new(&operator.name, operator.tasks, operator.load)
            };
            *operator == plain
        };
        let is_plain_node = |node: &Node| {
            let has_supplies = node.memory.is_some() || !node.resources.is_empty();
            !has_supplies && node.rack.is_none() && node.busy.is_idle()
        };
        self.input.is_none()
            && self.operators.iter().all(is_plain)
            && self.nodes.iter().all(is_plain_node)
    }

    pub(crate) fn task_names(&self) -> Vec<String> {
        self.tasks().map(|(name, _)| name).collect()
    }

    /// The sum saturates, so it can be taken of a job that is not yet known to be valid.
    pub(crate) fn task_count(&self) -> usize {
        let counts = self.operators.iter().map(|operator| operator.tasks);
        counts.fold(0, usize::saturating_add)
    }
}
