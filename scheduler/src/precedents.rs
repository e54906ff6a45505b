//! The sizes of earlier coflows of each name, from which `informed` guesses the next one's.

use std::{collections::BTreeMap, sync::Arc};

use rustc_hash::FxHashMap;

use crate::{Bytes, History, Route};

/// The newest coflow counts for at least one part in this many.
const MEMORY: f64 = 4.0;
/// A coflow whose flows are this many times longer or shorter than usual shows that the name says
/// little. It is not trusted again until two in a row are closer.
const UNLIKE: f64 = 3.0;
/// A coflow that has sent this many times what was expected is no repeat after all.
const OUTGROWN: f64 = 2.0;
/// A flow is expected to send at least this part of what it has sent, so that it keeps moving.
const LEAST_LEFT: f64 = 0.15;
/// Names and routes together. Past this, the names that have been silent longest are forgotten.
const ENTRIES: usize = 1_000_000;

/// Until a second coflow shows otherwise, runs differ as wholes by a fifth, and their flows by a tenth.
const FIRST_VARIANCE: Variance = Variance {
    of_runs: 0.04,
    of_flows: 0.01,
};

/// Of sizes over what was expected.
#[derive(Debug, Clone, Copy)]
struct Variance {
    /// Of whole coflows.
    of_runs: f64,
    /// Of single flows, once their coflow's size is known.
    of_flows: f64,
}

/// What the coflows of one name have sent.
#[derive(Debug)]
pub struct Precedent {
    /// The bytes of a mean flow.
    mean: f64,
    /// On the routes of the last coflow: a flow's bytes, over the mean.
    by_route: FxHashMap<Route, f64>,
    count: f64,
    variance: Variance,
    is_trusted: bool,
}

impl Precedent {
    /// The bytes that a flow on this route is expected to have.
    pub fn length(&self, route: Route) -> f64 {
        self.mean * self.by_route.get(&route).unwrap_or(&1.0)
    }

    /// How much larger than usual a coflow is, by its pilots that have finished. They count for as
    /// much as flows have varied together before.
    pub fn scale(&self, history: &History) -> f64 {
        let [mut actual, mut usual, mut count] = [0.0; 3];
        for (route, length) in history.pilots.finished() {
            actual += length;
            usual += self.length(route);
            count += 1.0;
        }
        let Variance { of_runs, of_flows } = self.variance;
        let trust = of_runs / (of_runs + of_flows / count);
        let scale = 1.0 + trust * (actual / usual - 1.0);
        if scale.is_normal() { scale } else { 1.0 }
    }

    /// What is left of a flow that was expected to have `length`. It is above zero.
    pub fn remaining(length: f64, sent: f64) -> f64 {
        (length - sent).max(LEAST_LEFT * sent).max(1.0)
    }

    /// Whether it still says anything of a coflow of so many flows, which has `sent` so much.
    pub fn covers(&self, flows: usize, sent: Bytes) -> bool {
        sent.0 as f64 <= OUTGROWN * self.mean * flows as f64
    }

    fn entries(&self) -> usize {
        1 + self.by_route.len()
    }

    fn is_like(&self, mean: f64) -> bool {
        self.mean.max(mean) <= UNLIKE * self.mean.min(mean)
    }

    /// Makes this, which is of one coflow, stand for the earlier ones too.
    fn follow(&mut self, earlier: &Self) {
        self.is_trusted = earlier.is_like(self.mean);
        if !self.is_trusted {
            return;
        }
        self.count = (earlier.count + 1.0).min(MEMORY);
        let blend = |old: f64, new: f64| old + (new - old) / self.count;
        let square = |error: f64| error * error;
        let errors = self
            .by_route
            .iter()
            .map(|(route, part)| square(part - earlier.by_route.get(route).unwrap_or(&1.0)));
        self.variance = Variance {
            of_runs: blend(
                earlier.variance.of_runs,
                square(self.mean / earlier.mean - 1.0),
            ),
            of_flows: blend(
                earlier.variance.of_flows,
                errors.sum::<f64>() / self.by_route.len().max(1) as f64,
            ),
        };
        self.mean = blend(earlier.mean, self.mean);
        for (route, part) in &mut self.by_route {
            *part = blend(*earlier.by_route.get(route).unwrap_or(part), *part);
        }
    }
}

#[derive(Default)]
pub struct Precedents {
    /// Each with its key in `by_age`.
    by_name: FxHashMap<Arc<str>, (u64, Arc<Precedent>)>,
    by_age: BTreeMap<u64, Arc<str>>,
    entries: usize,
}

impl Precedents {
    pub fn get(&self, name: &str) -> Option<Arc<Precedent>> {
        let (_, precedent) = self.by_name.get(name)?;
        precedent.is_trusted.then(|| precedent.clone())
    }

    /// Notes a coflow that has completed, by the length of each of its flows.
    pub fn note(&mut self, name: &str, flows: impl Iterator<Item = (Route, Bytes)>) {
        let mut sums = FxHashMap::<Route, (f64, f64)>::default();
        for (route, Bytes(length)) in flows {
            let (bytes, count) = sums.entry(route).or_default();
            *bytes += length as f64;
            *count += 1.0;
        }
        let bytes: f64 = sums.values().map(|(bytes, _)| bytes).sum();
        let count: f64 = sums.values().map(|(_, count)| count).sum();
        let mean = bytes / count;
        // One huge coflow must not push out all other names.
        let routes = sums.into_iter().take(ENTRIES / 10);
        let parts = routes.map(|(route, (bytes, count))| (route, bytes / count / mean));
        self.insert(name, mean, parts.collect());
    }

    /// Notes a coflow of which only the totals are known.
    pub fn note_totals(&mut self, name: &str, sent: Bytes, flows: usize) {
        self.insert(name, sent.0 as f64 / flows as f64, FxHashMap::default());
    }

    fn insert(&mut self, name: &str, mean: f64, by_route: FxHashMap<Route, f64>) {
        if !mean.is_normal() {
            return;
        }
        let mut precedent = Precedent {
            mean,
            by_route,
            count: 1.0,
            variance: FIRST_VARIANCE,
            is_trusted: true,
        };
        let age = self.by_age.last_key_value().map_or(0, |(age, _)| age + 1);
        if let Some(earlier) = self.remove(name) {
            precedent.follow(&earlier);
        }
        self.entries += precedent.entries();
        let name: Arc<str> = name.into();
        self.by_age.insert(age, name.clone());
        self.by_name.insert(name, (age, Arc::new(precedent)));
        while self.entries > ENTRIES
            && let Some((_, oldest)) = self.by_age.pop_first()
        {
            self.remove(&oldest);
        }
    }

    fn remove(&mut self, name: &str) -> Option<Arc<Precedent>> {
        let (age, precedent) = self.by_name.remove(name)?;
        self.by_age.remove(&age);
        self.entries -= precedent.entries();
        Some(precedent)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::HostId;

    fn to(host: u32) -> Route {
        Route {
            source: HostId(0),
            destination: HostId(host),
        }
    }

    fn after(coflows: &[[u64; 2]]) -> Option<[f64; 3]> {
        let mut precedents = Precedents::default();
        for &[one, other] in coflows {
            let flows = [(to(1), Bytes(one)), (to(2), Bytes(other))];
            precedents.note("job", flows.into_iter());
        }
        let precedent = precedents.get("job")?;
        Some([1, 2, 3].map(|host| precedent.length(to(host))))
    }

    #[test]
    fn a_known_route_has_its_own_length_and_a_new_one_the_mean() {
        assert_eq!(after(&[[100, 300]]), Some([100.0, 300.0, 200.0]));
        assert_eq!(
            after(&[[100, 300], [200, 600]]),
            Some([150.0, 450.0, 300.0])
        );
    }

    #[test]
    fn a_pilot_counts_only_if_flows_have_grown_and_shrunk_together() {
        for (runs, expected) in [
            ([[100, 100], [150, 150]], 1.9..2.0),
            ([[150, 100], [100, 150]], 1.0..1.1),
        ] {
            let mut precedents = Precedents::default();
            for [one, other] in runs.repeat(8) {
                precedents.note(
                    "job",
                    [(to(1), Bytes(one)), (to(2), Bytes(other))].into_iter(),
                );
            }
            let precedent = precedents.get("job").unwrap();
            let mut history = History::new(Default::default());
            history.flow_joined(to(1));
            assert_eq!(precedent.scale(&history), 1.0);
            history.flow_finished(to(1), Bytes(2 * precedent.length(to(1)) as u64));
            assert!(expected.contains(&precedent.scale(&history)), "{runs:?}");
        }
    }

    #[test]
    fn a_name_whose_sizes_jump_says_nothing_until_they_settle() {
        assert_eq!(after(&[[0, 0]]), None);
        assert_eq!(after(&[[10, 10], [500, 500]]), None);
        assert_eq!(after(&[[10, 10], [500, 500], [300, 300]]), Some([400.0; 3]));
    }

    #[test]
    fn the_names_that_have_been_silent_longest_make_room() {
        let mut precedents = Precedents::default();
        let wide = || (1..ENTRIES as u32 / 10).map(|host| (to(host), Bytes(1)));
        for name in [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 0, 10] {
            precedents.note(&name.to_string(), wide());
        }
        let is_kept = ["0", "1", "2", "10"].map(|name| precedents.get(name).is_some());
        assert_eq!(is_kept, [true, false, true, true]);
    }
}
