//! What a policy is told of a coflow that declares no sizes.

use std::sync::Arc;

use convoy_scheduler::{Basis, Bytes, Flow, History, Layout, Precedent};

/// The lists have an item for each unfinished flow.
#[derive(Debug)]
pub(super) struct Guesses {
    precedent: Option<Arc<Precedent>>,
    /// How many flows the coflow began with.
    width: usize,
    /// By the precedent. Empty without one.
    usual_lengths: Vec<f64>,
    remaining: Vec<f64>,
}

impl Guesses {
    pub(super) fn new(
        precedent: Option<Arc<Precedent>>,
        layout: &Layout,
        flows: usize,
        width: usize,
    ) -> Self {
        let lengths = |precedent: &Arc<Precedent>| {
            Vec::from_iter((0..flows).map(|flow| precedent.length(layout.route(flow))))
        };
        Self {
            usual_lengths: precedent.as_ref().map(lengths).unwrap_or_default(),
            precedent,
            width,
            remaining: Vec::new(),
        }
    }

    /// The bytes taken to be left in each flow, from what each has `sent`.
    pub(super) fn update(&mut self, sent: &[f64], history: &History) -> (&[f64], Basis) {
        self.remaining.clear();
        if let Some(precedent) = &self.precedent
            && precedent.covers(self.width, history.sent())
        {
            let scale = precedent.scale(history);
            let flows = self.usual_lengths.iter().zip(sent);
            self.remaining
                .extend(flows.map(|(&length, &sent)| Precedent::remaining(length * scale, sent)));
            return (&self.remaining, Basis::Usual);
        }
        let undeclared = |&sent: &f64| Flow {
            route: Default::default(),
            sent: Bytes(sent as u64),
            size: None,
        };
        let flows = sent.iter().map(undeclared);
        self.remaining
            .extend(flows.map(|flow| flow.remaining().0 as f64));
        (&self.remaining, Basis::Unknown)
    }

    pub(super) fn remove(&mut self, flows: &[usize]) {
        if self.precedent.is_some() {
            Layout::remove_from(&mut self.usual_lengths, flows);
        }
    }
}
