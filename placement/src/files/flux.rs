//! Apache Storm's Flux YAML. Meanings follow Storm's `FluxParser`, `FluxBuilder` and
//! `ServerUtils.getComponentParallelism`.

mod document;
mod properties;
mod strays;

use std::collections::BTreeMap;

use self::{
    document::{Component, Config, Document, Edge, Include},
    properties::Filter,
    strays::Strays,
};
use crate::{Error, Grouping, Job, Operator, Stream, check::check_limit};

/// MB/s on every stream, since Flux gives no rates.
const ASSUMED_RATE: f64 = 10.0;
/// Storm's own default for `topology.component.cpu.pcore.percent`.
const DEFAULT_CPU_PERCENT: f64 = 10.0;
/// Storm's "mb" are Java's, of 2²⁰ bytes.
const MEGABYTES_PER_MEBIBYTE: f64 = 1.048576;
/// The component that sends ticks, of which each of Storm's workers has its own.
const SYSTEM: &str = "__system";
const MAX_INCLUDES: usize = 100;
/// The most keys that one message lists.
const MAX_LISTED: usize = 10;

/// Gives the text of a file under `includes`, or nothing if it is to be left out. It is told whether
/// the file is a resource, on Java's class path.
type ReadInclude<'a> = &'a dyn Fn(&str, bool) -> Result<Option<String>, Error>;

impl Job {
    /// Reads and validates a Storm Flux topology, with no properties and without the files that it
    /// includes. Also gives what was assumed, for the user to read.
    pub fn from_flux(text: &str) -> Result<(Self, Vec<String>), Error> {
        Self::from_flux_with(text, &BTreeMap::new(), &|_, _| Ok(None))
    }

    /// Like [`Self::from_flux`], with values for `${...}`, and a way to read includes.
    #[doc(hidden)]
    pub fn from_flux_with(
        text: &str,
        properties: &BTreeMap<String, String>,
        read_include: ReadInclude,
    ) -> Result<(Self, Vec<String>), Error> {
        let mut reader = Reader {
            filter: Filter::new(properties),
            strays: Strays::default(),
            notes: vec![format!(
                "Flux gives no rates, so they are assumed even: {ASSUMED_RATE} MB/s a stream"
            )],
            has_assumed_load: false,
        };
        let mut document = reader.parse(text)?;
        let includes = document.includes.take().unwrap_or_default();
        check_limit(includes.len(), MAX_INCLUDES, "includes")?;
        for include in includes {
            reader.include(&mut document, &include, read_include)?;
        }
        reader.check_keys()?;
        let job = reader.job(&document)?;
        Ok((job, reader.notes))
    }
}

struct Reader<'a> {
    filter: Filter<'a>,
    strays: Strays,
    notes: Vec<String>,
    has_assumed_load: bool,
}

impl Reader<'_> {
    fn parse(&mut self, text: &str) -> Result<Document, Error> {
        let parsed = Document::parse(&self.filter.fill(text)?, &mut self.strays);
        parsed.map_err(|error| Error::Invalid(self.filter.as_written(&error.to_string())))
    }

    fn include(
        &mut self,
        document: &mut Document,
        include: &Include,
        read_include: ReadInclude,
    ) -> Result<(), Error> {
        let file = self.filter.as_written(&include.file);
        let read = read_include(&file, include.resource);
        if read.is_err() {
            self.filter
                .check_set(&include.file, "a file under includes")?;
        }
        let Some(text) = read? else {
            self.notes
                .push(format!("{file:?} under includes is not read"));
            return Ok(());
        };
        let included = self.parse(&text);
        let included = included.map_err(|error| Error::Invalid(format!("in {file}: {error}")))?;
        if included
            .includes
            .as_ref()
            .is_some_and(|more| !more.is_empty())
        {
            let note = format!("as in Storm, the files that {file:?} includes are not read");
            self.notes.push(note);
        }
        document.include(included, include.overrides);
        Ok(())
    }

    /// A misspelt key would change the placement unremarked. Other keys may be a fork's own.
    fn check_keys(&mut self) -> Result<(), Error> {
        let listed = |keys: &[String]| keys[..keys.len().min(MAX_LISTED)].join(", ");
        let Strays { misspelt, foreign } = &self.strays;
        if !misspelt.is_empty() {
            let keys = listed(misspelt);
            return Err(Error::Invalid(format!("Flux has no key {keys}")));
        }
        if !foreign.is_empty() {
            let keys = listed(foreign);
            self.notes
                .push(format!("keys that Flux does not have are ignored: {keys}"));
        }
        Ok(())
    }

    fn job(&mut self, document: &Document) -> Result<Job, Error> {
        let config = document.config.clone().unwrap_or_default();
        let operators = document
            .components()
            .map(|component| self.operator(component, &config));
        let operators: Vec<Operator> = operators.collect::<Result<_, _>>()?;
        if operators.is_empty() {
            return Err(Error::invalid(match document.topology_source {
                Some(_) => {
                    "topologySource builds the topology in Java; list its spouts, bolts and streams"
                }
                None => "found no spouts or bolts; a YAML job must be a Storm Flux topology",
            }));
        }
        let edges = document.streams.iter().flatten();
        let streams = edges
            .filter(|edge| edge.from != SYSTEM)
            .map(|edge| self.stream(edge));
        let mut job = Job::new(operators, streams.collect::<Result<_, _>>()?);
        job.name = self
            .filter
            .as_written(document.name.as_deref().unwrap_or_default());
        job.nodes = document.nodes.clone().unwrap_or_default();
        job.validate()?;
        if let Some(workers @ 1..) = self.count(&config.workers, "topology.workers")? {
            job.tasks_per_worker = job.task_count().div_ceil(workers);
        }
        if self.has_assumed_load {
            self.notes.push(format!(
                "a task with no cpuLoad is assumed to need {DEFAULT_CPU_PERCENT}% of a core"
            ));
        }
        Ok(job)
    }

    /// A component's `config` comes before its own keys, and those before the topology's `config`.
    fn operator(&mut self, component: &Component, topology: &Config) -> Result<Operator, Error> {
        let id = self.filter.as_written(&component.id);
        let own = component.config.clone().unwrap_or_default();
        let of = |key: &str| format!("{key} of {id:?}");

        let executors = self.count(&component.parallelism, &of("parallelism"))?;
        let tasks = [&own.tasks, &component.num_tasks, &topology.tasks];
        let tasks = self.count(first_set(tasks), &of("numTasks"))?;
        let most = first_set([&own.most_tasks, &topology.most_tasks]);
        let most = self.count(most, &of("topology.max.task.parallelism"))?;
        // Storm starts no executor that would have no task.
        let caps = tasks.into_iter().chain(most);
        let executors = caps.fold(executors.unwrap_or(1), usize::min);

        let percent = [&own.cpu_percent, &component.cpu_load, &topology.cpu_percent];
        let percent = self.number(first_set(percent), &of("cpuLoad"))?;
        self.has_assumed_load |= percent.is_none();
        let cores = percent.unwrap_or(DEFAULT_CPU_PERCENT) / 100.0;
        let mut operator = Operator::new(&id, executors, cores);

        let on_heap = [
            &own.on_heap,
            &component.on_heap_memory_load,
            &topology.on_heap,
        ];
        let on_heap = self.number(first_set(on_heap), &of("onHeapMemoryLoad"))?;
        // Flux passes on an off-heap load only beside an on-heap one.
        let off_heap = match first_set([&component.on_heap_memory_load]) {
            Some(_) => &component.off_heap_memory_load,
            None => &None,
        };
        let off_heap = [&own.off_heap, off_heap, &topology.off_heap];
        let off_heap = self.number(first_set(off_heap), &of("offHeapMemoryLoad"))?;
        let stated = on_heap.into_iter().chain(off_heap);
        let megabytes = stated.map(|mebibytes| mebibytes * MEGABYTES_PER_MEBIBYTE);
        operator.memory = megabytes.reduce(|sum, more| sum + more);
        Ok(operator)
    }

    fn stream(&self, edge: &Edge) -> Result<Stream, Error> {
        let [from, to] = [&edge.from, &edge.to].map(|id| self.filter.as_written(id));
        let kind = &edge.grouping.kind;
        let what = format!("the grouping from {from:?} to {to:?}");
        self.filter.check_set(kind, &what)?;
        let grouping = Grouping::try_from(kind.clone());
        let grouping = grouping.map_err(|error| Error::Invalid(format!("{what}: {error}")))?;
        Ok(Stream::new(from, to, grouping, ASSUMED_RATE))
    }

    fn number(&self, written: &Option<String>, what: &str) -> Result<Option<f64>, Error> {
        let Some(text) = written else {
            return Ok(None);
        };
        self.filter.check_set(text, what)?;
        let not_a_number =
            |_| Error::Invalid(format!("{what} is \"{text:.40}\", which is not a number"));
        text.trim().parse().map(Some).map_err(not_a_number)
    }

    fn count(&self, written: &Option<String>, what: &str) -> Result<Option<usize>, Error> {
        match self.number(written, what)? {
            Some(count) if count < 0.0 || count.fract() != 0.0 => Err(Error::Invalid(format!(
                "{what} must be a whole number above 0, not {count}"
            ))),
            count => Ok(count.map(|count| count as usize)),
        }
    }
}

/// Flux writes -1 for a number that is not set.
fn first_set<const N: usize>(choices: [&Option<String>; N]) -> &Option<String> {
    let is_set = |text: &String| text.trim().parse() != Ok(-1.0);
    let mut choices = choices.into_iter();
    let first = choices.find(|choice| choice.as_ref().is_some_and(is_set));
    first.unwrap_or(&None)
}
