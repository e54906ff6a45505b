//! Telling a misspelt key from one that placement has no use for.

use serde_ignored::Path;

/// The keys of one kind of mapping: those that placement reads, and the rest of Flux's.
struct Keys {
    read: &'static [&'static str],
    unread: &'static [&'static str],
}

const DOCUMENT_KEYS: Keys = Keys {
    read: &["config", "includes", "spouts", "bolts", "streams", "nodes"],
    unread: &["components", "workerHooks"],
};
const COMPONENT_KEYS: Keys = Keys {
    read: &[
        "parallelism",
        "numTasks",
        "cpuLoad",
        "onHeapMemoryLoad",
        "offHeapMemoryLoad",
        "config",
    ],
    unread: &[
        "className",
        "constructorArgs",
        "properties",
        "configMethods",
        "factory",
        "factoryArgs",
    ],
};
/// A key is taken for a misspelling of one that placement reads if it has at most one slip for so
/// many letters.
const LETTERS_PER_SLIP: usize = 4;
/// Longer than any key that could be a misspelling, and as much as a message quotes.
const LONGEST_KEY: usize = 40;

/// Keys that Flux does not have, each with where it is.
#[derive(Default)]
pub(super) struct Strays {
    /// Each also with what was probably meant.
    pub(super) misspelt: Vec<String>,
    pub(super) foreign: Vec<String>,
}

impl Strays {
    /// Notes a key that was not read. Those of settings and streams are not judged.
    pub(super) fn add(&mut self, path: &Path) {
        let Path::Map { parent, key } = path else {
            return;
        };
        let (keys, place) = match parent {
            Path::Root => (DOCUMENT_KEYS, String::new()),
            Path::Seq { parent, index } => match list_name(parent) {
                Some("spouts") => (COMPONENT_KEYS, format!(" in spout {}", index + 1)),
                Some("bolts") => (COMPONENT_KEYS, format!(" in bolt {}", index + 1)),
                _ => return,
            },
            _ => return,
        };
        if keys.unread.contains(&key.as_str()) {
            return;
        }
        let key: String = key.chars().take(LONGEST_KEY).collect();
        let is_meant = |known: &&&str| {
            let slips = strsim::osa_distance(&key.to_lowercase(), &known.to_lowercase());
            slips <= known.len() / LETTERS_PER_SLIP
        };
        match keys.read.iter().find(is_meant) {
            Some(meant) => self
                .misspelt
                .push(format!("{key:?}{place} (write {meant})")),
            None => self.foreign.push(format!("{key:?}{place}")),
        }
    }
}

fn list_name<'a>(path: &'a Path) -> Option<&'a str> {
    match path {
        Path::Some { parent } => list_name(parent),
        Path::Map { key, .. } => Some(key),
        _ => None,
    }
}
