//! Every combination of some lists of settings.

use std::{collections::BTreeSet, fmt::Debug};

use indexmap::IndexMap;
use serde_json::Value;

use super::Setting;
use crate::Error;

const MAX_POINTS: usize = 10_000;

pub(super) struct Grid {
    /// Each holds the values of one setting, and at least one.
    lists: Vec<Vec<Setting>>,
    /// The columns of those that have several values.
    varied: BTreeSet<String>,
}

impl Grid {
    pub(super) fn new(mut lists: Vec<Vec<Setting>>) -> Result<Self, Error> {
        lists.retain(|values| !values.is_empty());
        if lists.iter().map(Vec::len).fold(1, usize::saturating_mul) > MAX_POINTS {
            return Err(Error::input(
                "the sweep is past the limit of 10,000 combinations",
            ));
        }
        let columns = lists.iter().filter_map(|values| values.get(1)?.column());
        let varied = columns.map(|(name, _)| name).collect();
        Ok(Self { lists, varied })
    }

    /// Those of the chosen settings. If none is chosen there is one, which is empty.
    pub(super) fn combinations(&self, is_chosen: fn(&Setting) -> bool) -> Vec<Vec<&Setting>> {
        let mut combinations = vec![Vec::new()];
        for values in self.lists.iter().filter(|values| is_chosen(&values[0])) {
            let mut longer = Vec::new();
            for start in &combinations {
                longer.extend(values.iter().map(|value| [start, &[value][..]].concat()));
            }
            combinations = longer;
        }
        combinations
    }

    /// Nothing for a setting that is the same at every point.
    pub(super) fn column(&self, setting: &Setting) -> Option<(String, Value)> {
        setting
            .column()
            .filter(|(name, _)| self.varied.contains(name))
    }
}

/// The items that differ, and the place among them of each item.
pub(super) fn distinct<T: Debug>(items: &[T]) -> (Vec<&T>, Vec<usize>) {
    // Floats have no hash, but they are printed exactly.
    let mut by_text = IndexMap::new();
    let place_of = |item| by_text.insert_full(format!("{item:?}"), item).0;
    let places = items.iter().map(place_of).collect();
    (by_text.into_values().collect(), places)
}
