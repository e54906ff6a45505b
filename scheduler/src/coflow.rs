//! Coflows as callers describe them, and as policies see them.

use crate::{Bytes, History, Layout, Route, port::Path, tally::Load};

/// A flow that wants bandwidth.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Flow {
    pub route: Route,
    pub sent: Bytes,
    /// The size that the flow declared, if any.
    pub size: Option<Bytes>,
}

impl Flow {
    /// A flow that declares no size has as much left as it has sent, and at least this.
    const MIN_GUESS: Bytes = Bytes(1_000_000);
    /// What is left of a flow that has reached its declared size and still wants bandwidth.
    const OVERRUN: Bytes = Bytes(65_536);

    /// What a policy that sees sizes takes to be left: never zero, so the flow keeps moving.
    #[doc(hidden)]
    pub fn remaining(&self) -> Bytes {
        match self.size {
            Some(size) if size > self.sent => size - self.sent,
            Some(_) => Self::OVERRUN,
            None => self.sent.max(Self::MIN_GUESS),
        }
    }
}

/// Where the sizes that a policy is given for a coflow come from.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Basis {
    #[default]
    Declared,
    /// From earlier coflows of its name.
    Usual,
    /// Some are guessed from the bytes sent.
    Unknown,
}

/// A coflow and those of its flows that want bandwidth now.
#[derive(Debug)]
pub struct Active<'a> {
    pub history: &'a mut History,
    pub flows: &'a [Flow],
}

/// A coflow whose flows the caller keeps indexed between allocations, as a simulator can.
#[derive(Debug)]
pub struct Tracked<'a> {
    pub history: &'a mut History,
    pub layout: &'a Layout,
    /// Bytes sent by each flow of the layout.
    pub sent: &'a [f64],
    /// Bytes left in each flow of the layout, all above zero.
    pub remaining: &'a [f64],
}

/// What a size-blind policy is told about a coflow.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Observed<'a> {
    /// Position in arrival order.
    pub index: usize,
    /// The index of its first flow among the allocation's rates.
    pub first_flow: usize,
    pub history: &'a History,
    /// The path of each unfinished flow.
    pub paths: &'a [Path],
    /// Bytes sent by each flow.
    pub sent: &'a [f64],
    /// Unfinished flows on each port that has any.
    pub counts: &'a [Load],
}

/// What a policy that sees sizes is told about a coflow.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Known<'a> {
    pub observed: Observed<'a>,
    /// Bytes left in each flow.
    pub remaining: &'a [f64],
    /// Bytes left on each port that has any.
    pub bytes: &'a [Load],
    pub basis: Basis,
}

/// What a policy that sees sizes is told beyond [`Observed`], before it is summed by port.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Lengths<'a> {
    /// Bytes left in each flow.
    pub remaining: &'a [f64],
    pub basis: Basis,
}

/// A coflow with a weight on each flow: 1 when observed, its remaining bytes when known.
pub(crate) trait Weighted {
    fn observed(&self) -> &Observed<'_>;

    /// The summed weight on each port that has any.
    fn loads(&self) -> &[Load];

    /// The weight of each flow.
    fn weights(&self) -> impl Iterator<Item = f64>;
}

impl Weighted for Observed<'_> {
    fn observed(&self) -> &Observed<'_> {
        self
    }

    fn loads(&self) -> &[Load] {
        self.counts
    }

    fn weights(&self) -> impl Iterator<Item = f64> {
        self.paths.iter().map(|_| 1.0)
    }
}

impl Weighted for Known<'_> {
    fn observed(&self) -> &Observed<'_> {
        &self.observed
    }

    fn loads(&self) -> &[Load] {
        self.bytes
    }

    fn weights(&self) -> impl Iterator<Item = f64> {
        self.remaining.iter().copied()
    }
}
