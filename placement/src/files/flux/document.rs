//! One Flux file as it is written, and how others are included in it.
//!
//! Numbers are held as text, since they may be quoted or be unset properties. Any list may be null.

use rustc_hash::FxHashMap;
use serde::{Deserialize, de::IgnoredAny};
use serde_saphyr::options::DuplicateKeyPolicy;

use super::strays::Strays;
use crate::{Error, Node};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Document {
    pub(super) name: Option<String>,
    pub(super) config: Option<Config>,
    pub(super) includes: Option<Vec<Include>>,
    pub(super) topology_source: Option<IgnoredAny>,
    spouts: Option<Vec<Component>>,
    bolts: Option<Vec<Component>>,
    pub(super) streams: Option<Vec<Edge>>,
    /// Not part of Flux.
    pub(super) nodes: Option<Vec<Node>>,
}

#[derive(Default, Clone, Deserialize)]
pub(super) struct Config {
    #[serde(rename = "topology.workers")]
    pub(super) workers: Option<String>,
    #[serde(rename = "topology.component.cpu.pcore.percent")]
    pub(super) cpu_percent: Option<String>,
    #[serde(rename = "topology.component.resources.onheap.memory.mb")]
    pub(super) on_heap: Option<String>,
    #[serde(rename = "topology.component.resources.offheap.memory.mb")]
    pub(super) off_heap: Option<String>,
    #[serde(rename = "topology.tasks")]
    pub(super) tasks: Option<String>,
    #[serde(rename = "topology.max.task.parallelism")]
    pub(super) most_tasks: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct Include {
    pub(super) file: String,
    /// It is on Java's class path.
    #[serde(default)]
    pub(super) resource: bool,
    #[serde(default, rename = "override")]
    pub(super) overrides: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Component {
    pub(super) id: String,
    /// Executors: the threads that Storm places, and so the tasks here.
    pub(super) parallelism: Option<String>,
    pub(super) num_tasks: Option<String>,
    /// Percent of a core, for each executor.
    pub(super) cpu_load: Option<String>,
    /// MiB, for each executor.
    pub(super) on_heap_memory_load: Option<String>,
    pub(super) off_heap_memory_load: Option<String>,
    pub(super) config: Option<Config>,
}

#[derive(Deserialize)]
pub(super) struct Edge {
    pub(super) from: String,
    pub(super) to: String,
    pub(super) grouping: EdgeGrouping,
}

#[derive(Deserialize)]
pub(super) struct EdgeGrouping {
    #[serde(rename = "type")]
    pub(super) kind: String,
}

impl Document {
    /// Of a key that is repeated, the last counts, as in Storm.
    pub(super) fn parse(text: &str, strays: &mut Strays) -> Result<Self, Error> {
        let options = serde_saphyr::options! { duplicate_keys: DuplicateKeyPolicy::LastWins };
        let parsed = serde_saphyr::with_deserializer_from_str_with_options(text, options, |yaml| {
            serde_ignored::deserialize(yaml, |path| strays.add(&path))
        });
        parsed.map_err(|error| Error::invalid(error.without_snippet()))
    }

    pub(super) fn components(&self) -> impl Iterator<Item = &Component> {
        self.spouts.iter().chain(&self.bolts).flatten()
    }

    /// Where both have a name, a setting or a component, `overrides` says which stays. Streams are
    /// only ever added.
    pub(super) fn include(&mut self, other: Self, overrides: bool) {
        merge_value(&mut self.name, other.name, overrides);
        merge_value(&mut self.nodes, other.nodes, overrides);
        let own = self.config.get_or_insert_default();
        let config = other.config.unwrap_or_default();
        merge_value(&mut own.workers, config.workers, overrides);
        merge_value(&mut own.cpu_percent, config.cpu_percent, overrides);
        merge_value(&mut own.on_heap, config.on_heap, overrides);
        merge_value(&mut own.off_heap, config.off_heap, overrides);
        merge_value(&mut own.tasks, config.tasks, overrides);
        merge_value(&mut own.most_tasks, config.most_tasks, overrides);
        merge_components(self.spouts.get_or_insert_default(), other.spouts, overrides);
        merge_components(self.bolts.get_or_insert_default(), other.bolts, overrides);
        let streams = self.streams.get_or_insert_default();
        streams.extend(other.streams.into_iter().flatten());
    }
}

fn merge_value<T>(own: &mut Option<T>, other: Option<T>, overrides: bool) {
    if other.is_some() && (overrides || own.is_none()) {
        *own = other;
    }
}

fn merge_components(own: &mut Vec<Component>, others: Option<Vec<Component>>, overrides: bool) {
    let ids = own.iter().map(|component| component.id.clone());
    let positions: FxHashMap<String, usize> = ids.zip(0..).collect();
    for other in others.into_iter().flatten() {
        match positions.get(&other.id) {
            Some(&position) if overrides => own[position] = other,
            Some(_) => {}
            None => own.push(other),
        }
    }
}
