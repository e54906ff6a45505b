//! How many tasks of each operator are in each bin.

use rustc_hash::FxHashMap;

/// Past this many pairs of a bin and an operator, which take 16 MiB, only those in use are counted.
const MAX_DENSE_COUNTS: usize = 1 << 22;

/// By [`Layout::cell`](super::Layout::cell).
#[derive(Clone)]
pub(super) enum Counts {
    Dense(Vec<i32>),
    Sparse(FxHashMap<usize, i32>),
}

impl Counts {
    pub(super) fn new(cells: usize) -> Self {
        if cells <= MAX_DENSE_COUNTS {
            Self::Dense(vec![0; cells])
        } else {
            Self::Sparse(FxHashMap::default())
        }
    }

    #[inline]
    pub(super) fn get(&self, cell: usize) -> i32 {
        match self {
            Self::Dense(counts) => counts[cell],
            Self::Sparse(counts) => counts.get(&cell).copied().unwrap_or(0),
        }
    }

    pub(super) fn add(&mut self, cell: usize, change: i32) {
        match self {
            Self::Dense(counts) => counts[cell] += change,
            Self::Sparse(counts) => {
                let before = counts.remove(&cell).unwrap_or(0);
                if before + change != 0 {
                    counts.insert(cell, before + change);
                }
            }
        }
    }
}
