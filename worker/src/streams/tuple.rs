//! Tuples. Within a worker they are passed by reference, and between workers serialised.

use std::{collections::VecDeque, iter, sync::Arc};

#[derive(Clone, PartialEq, prost::Message)]
pub(super) struct Tuple {
    #[prost(bytes = "vec", repeated, tag = "1")]
    pub(super) fields: Vec<Vec<u8>>,
    /// Where a word count sends totals, one for each field.
    #[prost(uint64, repeated, tag = "2")]
    pub(super) counts: Vec<u64>,
    /// Present in the last tuple of a word count's lane.
    #[prost(message, repeated, tag = "3")]
    pub(super) ends: Vec<ReaderEnd>,
}

/// Where one of a word count's readers has stopped.
#[derive(Clone, Copy, PartialEq, prost::Message)]
pub(super) struct ReaderEnd {
    #[prost(uint64, tag = "1")]
    pub(super) reader: u64,
    /// How many of its blocks have been read, in all generations.
    #[prost(uint64, tag = "2")]
    pub(super) blocks: u64,
    /// That is all of them.
    #[prost(bool, tag = "3")]
    pub(super) is_finished: bool,
    #[prost(uint64, tag = "4")]
    pub(super) input_bytes: u64,
}

/// A queue of tuples. Repeats of one are held once, since a stream's declared rates may turn each
/// tuple into millions.
#[derive(Debug, Clone, Default)]
pub(super) struct Tuples {
    runs: VecDeque<(Arc<Tuple>, u64)>,
    len: u64,
}

impl Tuples {
    pub(super) fn len(&self) -> u64 {
        self.len
    }

    pub(super) fn push(&mut self, tuple: Arc<Tuple>, copies: u64) {
        self.len = self.len.saturating_add(copies);
        match self.runs.back_mut() {
            _ if copies == 0 => {}
            Some((last, count)) if Arc::ptr_eq(last, &tuple) => *count += copies,
            _ => self.runs.push_back((tuple, copies)),
        }
    }

    pub(super) fn append(&mut self, more: Self) {
        for (tuple, copies) in more.runs {
            self.push(tuple, copies);
        }
    }

    /// Removes the first `count`, or all if there are fewer.
    pub(super) fn take(&mut self, count: u64) -> Self {
        let mut taken = Self::default();
        while taken.len < count
            && let Some((tuple, copies)) = self.runs.pop_front()
        {
            let wanted = copies.min(count - taken.len);
            if wanted < copies {
                self.runs.push_front((tuple.clone(), copies - wanted));
            }
            taken.push(tuple, wanted);
        }
        self.len -= taken.len;
        taken
    }

    /// Each tuple, as often as it is there.
    pub(super) fn iter(&self) -> impl Iterator<Item = &Arc<Tuple>> {
        let runs = self.runs.iter();
        runs.flat_map(|(tuple, copies)| iter::repeat_n(tuple, *copies as usize))
    }

    /// Each run of repeats once.
    pub(super) fn distinct(&self) -> impl Iterator<Item = &Arc<Tuple>> {
        self.runs.iter().map(|(tuple, _)| tuple)
    }
}
