//! What a task does with its tuples.

use std::{io, sync::Arc};

use convoy_placement::running::Saved;
use prost::Message;

use super::{
    exchange::Batch,
    tuple::{Tuple, Tuples},
};

pub(super) trait Program: Send {
    fn process(&mut self, batch: &Batch) -> io::Result<Emitted>;

    /// How many tuples it has to make, if it is a source that comes to an end.
    fn supply(&self) -> Option<u64> {
        None
    }

    /// What it has written, if that is news.
    fn take_saved(&mut self) -> Option<Saved> {
        None
    }
}

/// The programs of a worker's tasks, in order.
pub(crate) struct Tasks {
    pub(super) programs: Vec<Box<dyn Program>>,
    pub(super) counts_words: bool,
}

/// What comes of a batch.
pub(super) enum Emitted {
    /// Each lane gets its share of tuples, which are these in turn.
    Shares(Vec<Arc<Tuple>>),
    /// By lane.
    Routed(Vec<Parcel>),
}

/// Tuples for one lane.
#[derive(Clone, Default)]
pub(super) struct Parcel {
    pub(super) tuples: Tuples,
    /// Their size when serialised.
    pub(super) bytes: u64,
}

impl Parcel {
    pub(super) fn push(&mut self, tuple: Tuple) {
        self.bytes += tuple.encoded_len() as u64;
        self.tuples.push(Arc::new(tuple), 1);
    }
}
