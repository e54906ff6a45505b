//! A task that behaves as its job's file declares: it burns the CPU time that its tuples are due,
//! and passes them on.

use std::{io, sync::Arc};

use convoy_placement::running::{TaskPlan, Wiring};

use super::{
    exchange::Batch,
    program::{Emitted, Program, Tasks},
    thread::cpu_seconds,
    tuple::Tuple,
};

/// Spins between readings of the CPU clock, so that the time is not all spent in the kernel.
const SPINS: usize = 1000;
/// A tuple is a row of fields, each about as long as a word.
const FIELD_BYTES: usize = 8;
/// What serialising adds to each field: its tag and its length.
const FIELD_OVERHEAD: usize = 2;

pub(crate) fn synthetic(wiring: &Wiring) -> Tasks {
    let program = |task: &TaskPlan| {
        Box::new(Synthetic::new(task.cpu, wiring.tuple_bytes)) as Box<dyn Program>
    };
    Tasks {
        programs: wiring.tasks.iter().map(program).collect(),
        counts_words: false,
    }
}

pub(super) struct Synthetic {
    cpu_per_tuple: f64,
    /// The CPU time that its thread should have used by now. Bookkeeping counts toward that.
    due: f64,
    tuple_bytes: usize,
    /// What it sends if it is a source.
    own_tuple: Option<Arc<Tuple>>,
}

impl Synthetic {
    pub(super) fn new(cpu_per_tuple: f64, tuple_bytes: usize) -> Self {
        Self {
            cpu_per_tuple,
            due: 0.0,
            tuple_bytes,
            own_tuple: None,
        }
    }
}

impl Program for Synthetic {
    fn process(&mut self, batch: &Batch) -> io::Result<Emitted> {
        self.due += batch.len() as f64 * self.cpu_per_tuple;
        while cpu_seconds() < self.due {
            for spin in 0..SPINS {
                std::hint::black_box(spin);
            }
        }
        let arrived = batch.inputs().flat_map(|tuples| tuples.distinct());
        let mut tuples: Vec<Arc<Tuple>> = arrived.cloned().collect();
        if batch.made > 0 {
            let make = || Arc::new(tuple_of(self.tuple_bytes));
            tuples.push(self.own_tuple.get_or_insert_with(make).clone());
        }
        Ok(Emitted::Shares(tuples))
    }
}

/// The largest tuple that takes no more than this on a link.
pub(super) fn tuple_of(bytes: usize) -> Tuple {
    let room = bytes.saturating_sub(prost::length_delimiter_len(bytes));
    let fields = 0..room / (FIELD_BYTES + FIELD_OVERHEAD);
    let field = |number| format!("{number:0FIELD_BYTES$}").into_bytes();
    Tuple {
        fields: fields.map(field).collect(),
        ..Tuple::default()
    }
}
