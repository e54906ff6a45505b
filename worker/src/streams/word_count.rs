//! The tasks of a job that counts the words of a file.
//!
//! `read` sends blocks of text, `split` sends each word to the task that counts it, and `count`
//! sends its totals to `report` once nothing more can come. That is known from the last tuple of
//! each lane, which says where the readers stopped.

mod read;
mod report;

use std::{collections::HashMap, hash::BuildHasher, io, mem::take, path::Path, sync::Arc};

use convoy_files::Root;
use convoy_placement::{
    Role,
    running::{Plan, Wiring, WordCount},
};
use rustc_hash::FxBuildHasher;

use self::{read::Read, report::Report};
use super::{
    exchange::Batch,
    program::{Emitted, Parcel, Program, Tasks},
    tuple::{ReaderEnd, Tuple, Tuples},
};

/// Totals are sent in tuples of about this many bytes of words.
const TOTALS_BYTES: usize = 32 << 10;

type Totals = HashMap<Vec<u8>, u64>;

/// Opens the files that the plan's tasks need.
pub(crate) fn word_count(
    plan: &Plan,
    wiring: &Wiring,
    job: &WordCount,
    root: Option<&Path>,
) -> io::Result<Tasks> {
    let root = root.ok_or_else(|| io::Error::other("the daemon was started without --root"))?;
    let mut root = Root::open(root).map_err(io::Error::other)?;
    if let Some(tenant) = &job.tenant {
        root = root.of_tenant(tenant).map_err(io::Error::other)?;
    }
    let mut programs = Vec::<Box<dyn Program>>::new();
    for (name, task) in plan.tasks.iter().zip(&wiring.tasks) {
        let lanes = task.lanes.len().max(1);
        let unknown = || io::Error::other(format!("a word count has no task {name:?}"));
        programs.push(match WordCount::role_of(name).ok_or_else(unknown)? {
            (Role::Read, number) => Box::new(Read::open(&root, job, number, lanes)?),
            (Role::Split, _) => Box::new(Split {
                lanes,
                ends: Ends::from(job.readers),
            }),
            (Role::Count, _) => Box::new(Count {
                totals: Totals::new(),
                ends: Ends::from(job.splitters),
            }),
            (Role::Report, _) => Box::new(Report::open(&root, job, plan.job)?),
        });
    }
    Ok(Tasks {
        programs,
        counts_words: true,
    })
}

/// As C's `isspace`, which unlike Rust's own test takes in the vertical tab.
fn is_space(byte: &u8) -> bool {
    byte.is_ascii_whitespace() || *byte == b'\x0b'
}

fn tuples_of(batch: &Batch) -> impl Iterator<Item = &Arc<Tuple>> {
    batch.inputs().flat_map(Tuples::iter)
}

/// Adds a tuple's words. One with no count of its own counts once.
fn add_words(totals: &mut Totals, tuple: &Tuple) {
    for (index, word) in tuple.fields.iter().enumerate() {
        let count = tuple.counts.get(index).copied().unwrap_or(1);
        match totals.get_mut(word) {
            Some(total) => *total += count,
            None => drop(totals.insert(word.clone(), count)),
        }
    }
}

/// Ends each lane with a tuple that says where the readers stopped.
fn end_lanes(parcels: &mut [Parcel], ends: &[ReaderEnd]) {
    for parcel in parcels {
        parcel.push(Tuple {
            ends: ends.to_vec(),
            ..Tuple::default()
        });
    }
}

/// The last tuples of a task's incoming lanes.
struct Ends {
    open_lanes: usize,
    readers: Vec<ReaderEnd>,
}

impl From<usize> for Ends {
    fn from(open_lanes: usize) -> Self {
        Self {
            open_lanes,
            readers: Vec::new(),
        }
    }
}

impl Ends {
    /// Where each reader stopped, in order, if this tuple ends the last lane that was open.
    fn note(&mut self, tuple: &Tuple) -> Option<Vec<ReaderEnd>> {
        if tuple.ends.is_empty() {
            return None;
        }
        self.readers.extend(&tuple.ends);
        self.readers.sort_by_key(|end| end.reader);
        self.readers.dedup();
        self.open_lanes = self.open_lanes.checked_sub(1)?;
        (self.open_lanes == 0).then(|| take(&mut self.readers))
    }
}

struct Split {
    lanes: usize,
    ends: Ends,
}

impl Program for Split {
    fn process(&mut self, batch: &Batch) -> io::Result<Emitted> {
        let mut parcels = vec![Parcel::default(); self.lanes];
        for tuple in tuples_of(batch) {
            let mut by_lane = vec![Tuple::default(); self.lanes];
            let words = tuple.fields.iter().flat_map(|text| text.split(is_space));
            for word in words.filter(|word| !word.is_empty()) {
                let lane = FxBuildHasher.hash_one(word) % self.lanes as u64;
                by_lane[lane as usize].fields.push(word.to_vec());
            }
            for (parcel, words) in parcels.iter_mut().zip(by_lane) {
                if !words.fields.is_empty() {
                    parcel.push(words);
                }
            }
            if let Some(ends) = self.ends.note(tuple) {
                end_lanes(&mut parcels, &ends);
            }
        }
        Ok(Emitted::Routed(parcels))
    }
}

struct Count {
    totals: Totals,
    ends: Ends,
}

impl Program for Count {
    fn process(&mut self, batch: &Batch) -> io::Result<Emitted> {
        let mut parcels = Vec::new();
        for tuple in tuples_of(batch) {
            add_words(&mut self.totals, tuple);
            if let Some(ends) = self.ends.note(tuple) {
                parcels.push(parcel_of(take(&mut self.totals)));
                end_lanes(&mut parcels, &ends);
            }
        }
        Ok(Emitted::Routed(parcels))
    }
}

fn parcel_of(totals: Totals) -> Parcel {
    let mut parcel = Parcel::default();
    let mut tuple = Tuple::default();
    let mut bytes = 0;
    for (word, count) in totals {
        bytes += word.len();
        tuple.fields.push(word);
        tuple.counts.push(count);
        if bytes >= TOTALS_BYTES {
            parcel.push(take(&mut tuple));
            bytes = 0;
        }
    }
    parcel.push(tuple);
    parcel
}
