//! A set of indices that is emptied in constant time, as a search does at every step.

pub(super) struct Marks {
    generation: u64,
    /// An index is in the set if its item here is the present generation.
    marked_in: Vec<u64>,
}

impl Marks {
    /// An empty set, for indices below `bound`.
    pub(super) fn new(bound: usize) -> Self {
        Self {
            generation: 1,
            marked_in: vec![0; bound],
        }
    }

    pub(super) fn clear(&mut self) {
        self.generation += 1;
    }

    pub(super) fn insert(&mut self, index: usize) {
        self.marked_in[index] = self.generation;
    }

    pub(super) fn contains(&self, index: usize) -> bool {
        self.marked_in[index] == self.generation
    }
}
