//! What makes a job valid.

use std::collections::BTreeSet;

use crate::{
    Error, Grouping, Job, MAX_TASKS, Operator, Stream,
    check::{check_amount, check_limit, check_name, index_names},
    node,
    resources::{self, MAX_RESOURCES},
};

/// The most streams in a job.
pub const MAX_STREAMS: usize = 200_000;
/// The most operators that one is kept apart from.
const MAX_APART_FROM: usize = 100;
const MAX_TUPLE_BYTES: usize = 1_000_000;
/// The most task pairs that are held one by one. Those of `shuffle` and `all` streams are not.
pub(crate) const MAX_PAIRS: usize = 2_000_000;

/// A stream's operators, by their indices in the job.
#[derive(Debug, Clone, Copy)]
pub(crate) struct StreamEnds {
    pub(crate) from: usize,
    pub(crate) to: usize,
}

impl Job {
    /// Checks names, amounts and limits.
    pub fn validate(&self) -> Result<(), Error> {
        self.stream_ends()?;
        Ok(())
    }

    /// Validates the job, and gives the ends of each stream.
    pub(crate) fn stream_ends(&self) -> Result<Vec<StreamEnds>, Error> {
        self.check_sizes()?;
        for operator in &self.operators {
            operator.check()?;
        }
        node::validate(&self.nodes)?;
        if !self.name.is_empty() {
            index_names([self.name.as_str()], "job")?;
        }
        if let Some(command) = &self.command
            && command.first().is_none_or(String::is_empty)
        {
            return Err(Error::invalid(
                "command is empty; list the program and its arguments",
            ));
        }
        self.check_rules()?;
        self.check_word_count()?;
        self.check_streams()
    }

    fn check_rules(&self) -> Result<(), Error> {
        let operators = || self.operators.iter();
        let resources = operators().flat_map(|operator| operator.resources.keys());
        let resources: BTreeSet<&String> = resources.collect();
        check_limit(resources.len(), MAX_RESOURCES, "named resources")?;
        if operators().all(|operator| operator.apart_from.is_empty()) {
            return Ok(());
        }
        let known: BTreeSet<&String> = operators().map(|operator| &operator.name).collect();
        for Operator {
            name, apart_from, ..
        } in operators()
        {
            if let Some(other) = apart_from.iter().find(|other| !known.contains(other)) {
                return Err(Error::Invalid(format!(
                    "operator {name:?} is kept apart from the unknown operator {other:?}"
                )));
            }
            if apart_from.contains(name) {
                return Err(Error::Invalid(format!(
                    "operator {name:?} is kept apart from itself; write apart = \"hosts\""
                )));
            }
        }
        Ok(())
    }

    fn check_sizes(&self) -> Result<(), Error> {
        check_limit(self.task_count(), MAX_TASKS, "tasks")?;
        check_limit(self.streams.len(), MAX_STREAMS, "streams")?;
        if self.operators.is_empty() {
            return Err(Error::invalid("the job has no operators"));
        }
        if self.tasks_per_worker == 0 {
            return Err(Error::invalid("tasks_per_worker must be at least 1"));
        }
        if let Some(bytes) = self.tuple_bytes
            && !(1..=MAX_TUPLE_BYTES).contains(&bytes)
        {
            return Err(Error::Invalid(format!(
                "tuple_bytes must be from 1 to {MAX_TUPLE_BYTES}"
            )));
        }
        Ok(())
    }

    fn check_streams(&self) -> Result<Vec<StreamEnds>, Error> {
        let names = self.operators.iter().map(|operator| operator.name.as_str());
        let indices = index_names(names, "operator")?;
        let mut all_ends = Vec::new();
        let mut pairs = 0;
        for stream in &self.streams {
            let index_of = |name: &str| match indices.get(name) {
                Some(&index) => Ok(index),
                None => Err(stream.unknown_operator(name)),
            };
            let from = index_of(&stream.from)?;
            let to = index_of(&stream.to)?;
            stream.check_rates()?;
            if matches!(stream.grouping, Grouping::Forward | Grouping::Global) {
                pairs += self.operators[from].tasks;
            }
            all_ends.push(StreamEnds { from, to });
        }
        check_limit(pairs, MAX_PAIRS, "task pairs in forward and global streams")?;
        Ok(all_ends)
    }
}

impl Operator {
    fn check(&self) -> Result<(), Error> {
        let name = &self.name;
        for load in [self.load, self.actual_load.unwrap_or(0.0)] {
            check_amount(load, format_args!("the load of operator {name:?}"))?;
        }
        if let Some(work) = self.work {
            check_amount(work, format_args!("the work of operator {name:?}"))?;
        }
        let whose = format_args!("operator {name:?}");
        resources::check(self.memory, &self.resources, &whose)?;
        for (pin, what) in [(&self.host, "host"), (&self.rack, "rack")] {
            if let Some(pin) = pin {
                check_name(pin, format_args!("the {what} of {whose}"))?;
            }
        }
        check_limit(self.apart_from.len(), MAX_APART_FROM, "names in apart_from")?;
        if self.tasks == 0 {
            return Err(Error::Invalid(format!(
                "operator {name:?} must have at least 1 task"
            )));
        }
        Ok(())
    }
}

impl Stream {
    fn check_rates(&self) -> Result<(), Error> {
        let Self { from, to, .. } = self;
        for rate in [self.rate, self.actual_rate.unwrap_or(0.0)] {
            check_amount(
                rate,
                format_args!("the rate of the stream {from:?} to {to:?}"),
            )?;
        }
        Ok(())
    }

    fn unknown_operator(&self, name: &str) -> Error {
        let Self { from, to, .. } = self;
        Error::Invalid(format!(
            "the stream {from:?} to {to:?} names the unknown operator {name:?}"
        ))
    }
}
