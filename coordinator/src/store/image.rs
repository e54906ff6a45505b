//! All of a store's rows in memory, and the form in which changes to them go over the network.
//!
//! A leader on etcd keeps an image, and a backup is one. [`Record`] is a part of the stored format.

use std::{collections::BTreeMap, ops::RangeInclusive, sync::Arc};

use prost::Message;
use strum::IntoEnumIterator;

use super::rows::{Change, Edit, Fallible, Key, Rows, Table, Visit};

/// About what a row takes in a [`Record`] beside its name and its value.
const ROW_OVERHEAD: u64 = 16;

/// Changes that are made together.
#[derive(Message)]
pub(super) struct Record {
    #[prost(message, repeated, tag = "1")]
    changes: Vec<PackedChange>,
}

#[derive(Message)]
struct PackedChange {
    #[prost(uint32, tag = "1")]
    table: u32,
    #[prost(string, tag = "2")]
    name: String,
    #[prost(uint64, tag = "3")]
    id: u64,
    #[prost(uint64, tag = "4")]
    index: u64,
    /// The JSON as an LZ4 block, after its length. Without it, the row is removed.
    #[prost(bytes = "vec", optional, tag = "5")]
    value: Option<Vec<u8>>,
    /// Every row that has the id is removed.
    #[prost(bool, tag = "6")]
    removes_all: bool,
}

impl Record {
    pub(super) fn of(changes: Vec<Change>) -> Self {
        let pack = |Change { table, key, edit }| match edit {
            Edit::Put(json) => PackedChange::new(table, key, Some(compress(&json))),
            Edit::Remove => PackedChange::new(table, key, None),
            Edit::RemoveAll => PackedChange {
                removes_all: true,
                ..PackedChange::new(table, key, None)
            },
        };
        Self {
            changes: changes.into_iter().map(pack).collect(),
        }
    }
}

impl PackedChange {
    fn new(table: Table, key: Key, value: Option<Vec<u8>>) -> Self {
        Self {
            table: table as u32,
            name: key.name,
            id: key.id,
            index: key.index,
            value,
            removes_all: false,
        }
    }
}

/// Values stay compressed, and clones share them.
#[derive(Clone, Default)]
pub(crate) struct Image {
    tables: BTreeMap<Table, BTreeMap<Key, Arc<[u8]>>>,
    bytes: u64,
}

impl Image {
    pub(super) fn of(rows: &dyn Rows) -> Fallible<Self> {
        let mut image = Self::default();
        for table in Table::iter() {
            rows.scan(table, None, &mut |key, json| {
                image.put(table, key.clone(), compress(json))
            })?;
        }
        Ok(image)
    }

    pub(super) fn decode(encoded: &[u8]) -> Fallible<Self> {
        let mut image = Self::default();
        image.apply(Record::decode(encoded)?)?;
        Ok(image)
    }

    /// The record that makes this image out of an empty one.
    pub(crate) fn encode(&self) -> Vec<u8> {
        let mut changes = Vec::new();
        for (&table, rows) in &self.tables {
            for (key, value) in rows {
                changes.push(PackedChange::new(table, key.clone(), Some(value.to_vec())));
            }
        }
        Record { changes }.encode_to_vec()
    }

    /// The same as changes, with their values in full.
    pub(super) fn rows(&self) -> Fallible<Vec<Change>> {
        let mut changes = Vec::new();
        for table in Table::iter() {
            self.scan(table, None, &mut |key, json| {
                let key = key.clone();
                let edit = Edit::Put(json.to_vec());
                changes.push(Change { table, key, edit });
                Ok(())
            })?;
        }
        Ok(changes)
    }

    /// About the length of [`Self::encode`].
    pub(super) fn bytes(&self) -> u64 {
        self.bytes
    }

    pub(super) fn is_empty(&self) -> bool {
        self.bytes == 0
    }

    pub(super) fn apply(&mut self, record: Record) -> Fallible<()> {
        for change in record.changes {
            let table = Table::from_repr(change.table).ok_or("a row is of no known table")?;
            let key = Key {
                name: change.name,
                id: change.id,
                index: change.index,
            };
            match change.value {
                Some(value) => self.put(table, key, value)?,
                None if change.removes_all => self.remove(table, Key::all_of(key.id)),
                None => self.remove(table, key.clone()..=key),
            }
        }
        Ok(())
    }

    fn put(&mut self, table: Table, key: Key, value: Vec<u8>) -> Fallible<()> {
        let rows = self.tables.entry(table).or_default();
        if let Some(old) = rows.get(&key) {
            if table == Table::Counters && count_in(old)? >= count_in(&value)? {
                return Ok(());
            }
            self.bytes -= row_bytes(&key, old);
        }
        self.bytes += row_bytes(&key, &value);
        rows.insert(key, value.into());
        Ok(())
    }

    fn remove(&mut self, table: Table, keys: RangeInclusive<Key>) {
        let rows = self.tables.entry(table).or_default();
        for (key, value) in rows.extract_if(keys, |_, _| true) {
            self.bytes -= row_bytes(&key, &value);
        }
    }
}

impl Rows for Image {
    fn scan(&self, table: Table, keys: Option<RangeInclusive<Key>>, visit: Visit) -> Fallible<()> {
        let Some(rows) = self.tables.get(&table) else {
            return Ok(());
        };
        let rows = match keys {
            Some(keys) => rows.range(keys),
            None => rows.range(..),
        };
        for (key, value) in rows {
            visit(key, &decompress(value)?)?;
        }
        Ok(())
    }
}

fn row_bytes(key: &Key, value: &[u8]) -> u64 {
    ROW_OVERHEAD + (key.name.len() + value.len()) as u64
}

fn count_in(value: &[u8]) -> Fallible<u64> {
    Ok(serde_json::from_slice(&decompress(value)?)?)
}

fn compress(json: &[u8]) -> Vec<u8> {
    lz4_flex::block::compress_prepend_size(json)
}

fn decompress(value: &[u8]) -> Fallible<Vec<u8>> {
    Ok(lz4_flex::block::decompress_size_prepended(value)?)
}
