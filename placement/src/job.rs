//! A job: operators of parallel tasks, and the streams between them.

use std::ops::Range;

use serde::{Deserialize, Deserializer, Serialize, de::Error as _};

use crate::{
    Error, Node,
    error::{check_amount, check_limit, choose, index_names},
    node,
};

/// The most tasks in a job.
pub const MAX_TASKS: usize = 100_000;
const MAX_STREAMS: usize = 200_000;
const MAX_TUPLE_BYTES: usize = 1_000_000;
/// The most task pairs that are held one by one. Those of `shuffle` and `all` streams are not.
pub(crate) const MAX_PAIRS: usize = 2_000_000;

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
    #[serde(default = "default_tasks_per_worker", deserialize_with = "whole")]
    pub tasks_per_worker: usize,
    /// The program and arguments of the user's own worker.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub command: Option<Vec<String>>,
    /// The size of the built-in worker's tuples; 1,000 bytes if absent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tuple_bytes: Option<usize>,
}

fn default_tasks_per_worker() -> usize {
    5
}

/// Scripts write counts such as `2.0`.
fn whole<'de, D: Deserializer<'de>>(deserializer: D) -> Result<usize, D::Error> {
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
    #[serde(deserialize_with = "whole")]
    pub tasks: usize,
    /// Each task's load, in cores.
    pub load: f64,
    /// The load that a built-in stream task really has, where `load` is to be wrong.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub actual_load: Option<f64>,
    /// Millions of terms of π that a batch's built-in task sums; 10 if absent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub work: Option<f64>,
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

/// How a task's output is spread over the next operator's tasks.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase", try_from = "String")]
#[non_exhaustive]
pub enum Grouping {
    /// Evenly over all of them.
    Shuffle,
    /// A copy to each.
    All,
    /// All to the first.
    Global,
    /// Task `i` to task `i` modulo their number.
    Forward,
}

impl Grouping {
    /// Which of the next operator's `tasks` tasks hear from task number `sender`.
    pub fn receivers(self, sender: usize, tasks: usize) -> Range<usize> {
        match self {
            Self::Shuffle | Self::All => 0..tasks,
            Self::Global => 0..tasks.min(1),
            Self::Forward => sender
                .checked_rem(tasks)
                .map_or(0..0, |task| task..task + 1),
        }
    }
}

impl TryFrom<String> for Grouping {
    type Error = Error;

    /// Storm's other groupings depend on the data or on user code, so they count as even.
    fn try_from(name: String) -> Result<Self, Error> {
        let even = [
            "shuffle",
            "fields",
            "partial-key",
            "local-or-shuffle",
            "none",
            "direct",
            "custom",
        ];
        let others = [
            ("all", Self::All),
            ("global", Self::Global),
            ("forward", Self::Forward),
        ];
        choose(
            &name,
            &[&others[..], &even.map(|name| (name, Self::Shuffle))].concat(),
            "grouping",
        )
    }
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
        }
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
        }
    }

    /// Checks names, amounts and limits.
    pub fn validate(&self) -> Result<(), Error> {
        self.stream_ends().map(drop)
    }

    /// Each task's name and operator, in the order of the file.
    pub fn tasks(&self) -> impl Iterator<Item = (String, &Operator)> {
        self.operators.iter().flat_map(|operator| {
            (0..operator.tasks).map(move |index| (format!("{}:{index}", operator.name), operator))
        })
    }

    /// Validates the job, and gives each stream's operators by number.
    pub(crate) fn stream_ends(&self) -> Result<Vec<(usize, usize)>, Error> {
        self.check_sizes()?;
        node::validate(&self.nodes)?;
        if !self.name.is_empty() {
            index_names([self.name.as_str()].into_iter(), "job")?;
        }
        if self
            .command
            .as_ref()
            .is_some_and(|words| words.first().is_none_or(String::is_empty))
        {
            return Err(Error::invalid(
                "command is empty; list the program and its arguments",
            ));
        }
        let numbers = index_names(
            self.operators.iter().map(|operator| operator.name.as_str()),
            "operator",
        )?;
        let mut ends = Vec::new();
        let mut pairs = 0;
        for Stream {
            from,
            to,
            grouping,
            rate,
            actual_rate,
        } in &self.streams
        {
            let number = |name: &str| {
                numbers.get(name).copied().ok_or_else(|| {
                    Error::Invalid(format!(
                        "the stream {from:?} to {to:?} names the unknown operator {name:?}"
                    ))
                })
            };
            let (sender, receiver) = (number(from)?, number(to)?);
            for rate in [*rate, actual_rate.unwrap_or(0.0)] {
                check_amount(
                    rate,
                    format_args!("the rate of the stream {from:?} to {to:?}"),
                )?;
            }
            if matches!(grouping, Grouping::Forward | Grouping::Global) {
                pairs += self.operators[sender].tasks;
            }
            ends.push((sender, receiver));
        }
        check_limit(pairs, MAX_PAIRS, "task pairs in forward and global streams")?;
        Ok(ends)
    }

    fn check_sizes(&self) -> Result<(), Error> {
        let tasks = self
            .operators
            .iter()
            .fold(0, |sum: usize, operator| sum.saturating_add(operator.tasks));
        check_limit(tasks, MAX_TASKS, "tasks")?;
        check_limit(self.streams.len(), MAX_STREAMS, "streams")?;
        if self.operators.is_empty() {
            return Err(Error::invalid("the job has no operators"));
        }
        if self.tasks_per_worker == 0 {
            return Err(Error::invalid("tasks_per_worker must be at least 1"));
        }
        if self
            .tuple_bytes
            .is_some_and(|bytes| !(1..=MAX_TUPLE_BYTES).contains(&bytes))
        {
            return Err(Error::Invalid(format!(
                "tuple_bytes must be from 1 to {MAX_TUPLE_BYTES}"
            )));
        }
        for Operator {
            name,
            tasks,
            load,
            actual_load,
            work,
        } in &self.operators
        {
            for load in [*load, actual_load.unwrap_or(0.0)] {
                check_amount(load, format_args!("the load of operator {name:?}"))?;
            }
            check_amount(
                work.unwrap_or(0.0),
                format_args!("the work of operator {name:?}"),
            )?;
            if *tasks == 0 {
                return Err(Error::Invalid(format!(
                    "operator {name:?} must have at least 1 task"
                )));
            }
        }
        Ok(())
    }
}
