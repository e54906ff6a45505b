//! How records and snapshots lie in etcd's keys. This is a part of the stored format.
//!
//! | Key | Value |
//! |---|---|
//! | `root` | [`Root`], in JSON |
//! | `snapshot/BASE/PART` | The parts of a record that makes the rows as they were before record `BASE` |
//! | `log/NUMBER` | A [`Head`] for each later record |
//! | `parts/NUMBER/PART` | The parts of a record that is too long for its head |
//!
//! A record counts once its head or the root is written, which comes last. So one of any size is all
//! there or not at all, and parts that were left without are ignored.

use std::collections::BTreeMap;

use prost::Message;
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

use crate::{
    etcd::{Keys, Operation, put},
    store::{
        image::{Image, Record},
        rows::{FORMAT, Fallible},
    },
};

pub(super) const SNAPSHOT: &str = "snapshot";
pub(super) const LOG: &str = "log";
pub(super) const PARTS: &str = "parts";

/// Far below the 1.5 MiB that etcd takes in a request: other writes wait for a part, and large
/// values leave gaps in etcd's file, which count against its quota.
const PART_BYTES: usize = 128 << 10;
/// Heads stay small, so that many can be read at a time.
const INLINE_BYTES: usize = 16 << 10;
/// About what etcd spends on a write beside its values: the keys, and a revision of the fence.
const WRITE_OVERHEAD: u64 = 512;

#[derive(Serialize, Deserialize)]
pub(super) struct Root {
    pub(super) format: u64,
    /// The number of the first record after the snapshot.
    pub(super) base: u64,
    parts: u32,
    checksum: u64,
    /// Where the state is now, if it has been moved away.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) moved_to: Option<String>,
}

#[derive(Message)]
struct Head {
    #[prost(fixed64, tag = "1")]
    checksum: u64,
    #[prost(uint32, tag = "2")]
    parts: u32,
    /// The record, if it has no parts.
    #[prost(bytes = "vec", tag = "3")]
    inline: Vec<u8>,
}

impl Root {
    pub(super) fn of(base: u64, snapshot: &[u8]) -> Self {
        Self {
            format: FORMAT,
            base,
            parts: part_count(snapshot),
            checksum: XxHash3_64::oneshot(snapshot),
            moved_to: None,
        }
    }

    pub(super) fn put(&self, keys: &Keys) -> Operation {
        // A struct of text and numbers always serialises.
        put(keys.root(), serde_json::to_vec(self).unwrap_or_default())
    }
}

/// The transactions that add a record to the log, in order.
pub(super) fn appending(keys: &Keys, number: u64, record: &[u8]) -> Vec<Vec<Operation>> {
    let (inline, in_parts) = match record.len() {
        0..=INLINE_BYTES => (record, &[][..]),
        _ => (&[][..], record),
    };
    let head = Head {
        checksum: XxHash3_64::oneshot(record),
        parts: part_count(in_parts),
        inline: inline.to_vec(),
    };
    let head = put(keys.numbered(LOG, number), head.encode_to_vec());
    let parts = parts(keys, PARTS, number, in_parts);
    let mut transactions: Vec<_> = parts.map(|part| vec![part]).collect();
    match transactions.last_mut() {
        Some(last) => last.push(head),
        None => transactions.push(vec![head]),
    }
    transactions
}

pub(super) fn parts(
    keys: &Keys,
    folder: &str,
    number: u64,
    record: &[u8],
) -> impl Iterator<Item = Operation> {
    let numbered = (0..).zip(record.chunks(PART_BYTES));
    numbered.map(move |(index, part)| put(keys.part(folder, number, index), part.to_vec()))
}

/// About how much of etcd's quota a record takes.
pub(super) fn footprint(record: &[u8]) -> u64 {
    record.len() as u64 + WRITE_OVERHEAD
}

fn part_count(record: &[u8]) -> u32 {
    record.len().div_ceil(PART_BYTES) as u32
}

/// What a snapshot and its log come to.
#[derive(Default)]
pub(super) struct Replayed {
    pub(super) image: Image,
    pub(super) next_record: u64,
    pub(super) log_bytes: u64,
}

pub(super) fn replay(
    keys: &Keys,
    root: &Root,
    mut values: BTreeMap<String, Vec<u8>>,
) -> Fallible<Replayed> {
    let snapshot = Head {
        checksum: root.checksum,
        parts: root.parts,
        inline: Vec::new(),
    };
    let snapshot = snapshot.take_record(keys, SNAPSHOT, root.base, &mut values)?;
    let mut replayed = Replayed {
        image: Image::decode(&snapshot)?,
        next_record: root.base,
        log_bytes: 0,
    };
    while let Some(head) = values.remove(&keys.numbered(LOG, replayed.next_record)) {
        let head = Head::decode(&head[..])?;
        let record = head.take_record(keys, PARTS, replayed.next_record, &mut values)?;
        replayed.image.apply(Record::decode(&record[..])?)?;
        replayed.next_record += 1;
        replayed.log_bytes += footprint(&record);
    }
    if values.range(keys.folder(LOG)).next().is_some() {
        let missing = keys.numbered(LOG, replayed.next_record);
        return Err(format!("{missing} is missing").into());
    }
    Ok(replayed)
}

impl Head {
    fn take_record(
        self,
        keys: &Keys,
        folder: &str,
        number: u64,
        values: &mut BTreeMap<String, Vec<u8>>,
    ) -> Fallible<Vec<u8>> {
        let mut record = self.inline;
        for index in 0..self.parts {
            let key = keys.part(folder, number, index);
            record.extend(values.remove(&key).ok_or(format!("{key} is missing"))?);
        }
        if XxHash3_64::oneshot(&record) != self.checksum {
            return Err(format!("the checksum of record {number} is wrong").into());
        }
        Ok(record)
    }
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;
    use crate::store::rows::{Change, Edit, Key, Table};

    /// A record of one row, which no compression shortens.
    fn record(length: usize) -> Vec<u8> {
        let mut value = vec![0; length];
        ChaCha8Rng::seed_from_u64(length as u64).fill_bytes(&mut value);
        let change = Change {
            table: Table::Flows,
            key: Key::of(1),
            edit: Edit::Put(value),
        };
        Record::of(vec![change]).encode_to_vec()
    }

    #[test]
    fn a_record_that_is_cut_short_anywhere_is_absent_and_the_next_takes_its_place() {
        let keys = Keys::under("/test");
        let root = Root::of(0, &[]);
        let write = |values: &mut BTreeMap<_, _>, transactions: Vec<Vec<Operation>>| {
            let puts = transactions.into_iter().flatten();
            values.extend(puts.filter_map(Operation::into_put));
            replay(&keys, &root, values.clone()).unwrap().image.encode()
        };
        let unfinished = appending(&keys, 0, &record(3 * PART_BYTES));
        assert_eq!(unfinished.len(), 4);
        for written in 0..unfinished.len() {
            for length in [1, INLINE_BYTES, PART_BYTES, 5 * PART_BYTES] {
                let mut values = BTreeMap::new();
                assert!(write(&mut values, unfinished[..written].to_vec()).is_empty());
                let next = record(length);
                assert!(write(&mut values, appending(&keys, 0, &next)) == next);
            }
        }
    }
}
