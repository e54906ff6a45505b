//! When coflows may start: once those that they wait for have completed.

use std::collections::BTreeSet;

use super::Ending;
use crate::Coflow;

/// Coflows are named by their places in the trace.
pub(super) struct Starts {
    /// For each coflow, those that wait for it.
    followers: Vec<Vec<usize>>,
    /// For each, how many things have yet to happen: its own arrival, and others' completions.
    awaited: Vec<usize>,
    ready: BTreeSet<usize>,
    /// Nothing for one that has not ended.
    pub endings: Vec<Option<Ending>>,
}

impl Starts {
    pub(super) fn new(coflows: &[Coflow]) -> Self {
        let mut followers = vec![Vec::new(); coflows.len()];
        for (index, coflow) in coflows.iter().enumerate() {
            for &earlier in &coflow.terms().after {
                followers[earlier].push(index);
            }
        }
        let awaited = coflows.iter().map(|coflow| 1 + coflow.terms().after.len());
        Self {
            followers,
            awaited: awaited.collect(),
            ready: BTreeSet::new(),
            endings: vec![None; coflows.len()],
        }
    }

    /// Notes that one of the things that a coflow waits for has happened.
    pub(super) fn advance(&mut self, index: usize) {
        self.awaited[index] -= 1;
        if self.awaited[index] == 0 && self.endings[index].is_none() {
            self.ready.insert(index);
        }
    }

    pub(super) fn next_ready(&mut self) -> Option<usize> {
        self.ready.pop_first()
    }

    pub(super) fn complete(&mut self, index: usize, seconds: f64) {
        self.endings[index] = Some(Ending::Completed(seconds));
        for follower in std::mem::take(&mut self.followers[index]) {
            self.advance(follower);
        }
    }

    /// All that wait for it fail, and all that wait for those.
    pub(super) fn refuse(&mut self, index: usize) {
        self.endings[index] = Some(Ending::Refused);
        let mut failed = std::mem::take(&mut self.followers[index]);
        while let Some(follower) = failed.pop() {
            self.endings[follower].get_or_insert(Ending::Failed);
            failed.append(&mut self.followers[follower]);
        }
    }
}
