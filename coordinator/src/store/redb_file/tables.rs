//! The rows as redb tables, each with a key of its own type. redb syncs each transaction before its
//! commit returns.

use std::ops::{Bound, RangeInclusive};

use redb::{
    Database, ReadTransaction, ReadableDatabase, ReadableTable, TableDefinition, TableError,
    WriteTransaction,
};

use crate::store::rows::{Change, Edit, FORMAT, Fallible, Key, Rows, Table, Visit};

/// Its values are numbers and not JSON, and one of them is the file's format.
const COUNTERS: TableDefinition<&str, u64> = TableDefinition::new("counters");
const FORMAT_KEY: &str = "format";

/// Any other is absent until it is first written to.
const IN_EVERY_FILE: [Table; 6] = [
    Table::Settings,
    Table::Hosts,
    Table::Coflows,
    Table::Results,
    Table::Flows,
    Table::Outcomes,
];
/// The first release expects all of these or none, and with none it numbers jobs from 1 again.
const BESIDE_JOBS: [Table; 3] = [Table::Jobs, Table::JobProgress, Table::Workers];

/// A type of key that tables have.
trait KeyType: redb::Key + 'static {
    fn encode(key: &Key) -> Self::SelfType<'_>;
    fn decode(key: Self::SelfType<'_>) -> Key;
}

impl KeyType for () {
    fn encode(_: &Key) {}

    fn decode((): ()) -> Key {
        Key::default()
    }
}

impl KeyType for &'static str {
    fn encode(key: &Key) -> &str {
        &key.name
    }

    fn decode(name: &str) -> Key {
        Key::named(name)
    }
}

impl KeyType for u64 {
    fn encode(key: &Key) -> u64 {
        key.id
    }

    fn decode(id: u64) -> Key {
        Key::of(id)
    }
}

impl KeyType for (u64, u32) {
    fn encode(key: &Key) -> (u64, u32) {
        (key.id, key.index.try_into().unwrap_or(u32::MAX))
    }

    fn decode((id, index): (u64, u32)) -> Key {
        Key::within(id, index)
    }
}

impl KeyType for (u64, u64) {
    fn encode(key: &Key) -> (u64, u64) {
        (key.id, key.index)
    }

    fn decode((id, index): (u64, u64)) -> Key {
        Key::within(id, index)
    }
}

type Read = fn(&ReadTransaction, Table, Option<RangeInclusive<Key>>, Visit) -> Fallible<()>;
type Write = fn(&WriteTransaction, Table, &[Change]) -> Fallible<()>;

/// How to read and write one table.
struct Access {
    read: Read,
    write: Write,
}

impl Access {
    fn to(table: Table) -> Self {
        match table {
            Table::Counters => Self {
                read: read_counters,
                write: write_counters,
            },
            Table::Settings | Table::LaterSettings => Self::by::<()>(),
            Table::Hosts | Table::Racks | Table::Tenants | Table::Keys => Self::by::<&str>(),
            Table::Terms
            | Table::Coflows
            | Table::Results
            | Table::Jobs
            | Table::LaterJobs
            | Table::JobProgress => Self::by::<u64>(),
            Table::Flows | Table::Outcomes | Table::Copies | Table::Relays => {
                Self::by::<(u64, u32)>()
            }
            Table::Workers => Self::by::<(u64, u64)>(),
        }
    }

    fn by<K: KeyType>() -> Self {
        Self {
            read: read::<K>,
            write: write::<K>,
        }
    }
}

/// Writes the format, and the tables that every store has.
pub(super) fn initialize(database: &Database) -> Fallible<()> {
    let transaction = database.begin_write()?;
    create(&transaction, &IN_EVERY_FILE)?;
    transaction
        .open_table(COUNTERS)?
        .insert(FORMAT_KEY, FORMAT)?;
    Ok(transaction.commit()?)
}

/// Nothing for a file with no tables.
pub(super) fn format(database: &Database) -> Fallible<Option<u64>> {
    let transaction = database.begin_read()?;
    if transaction.list_tables()?.next().is_none() {
        return Ok(None);
    }
    let counters = transaction.open_table(COUNTERS)?;
    let format = counters.get(FORMAT_KEY)?;
    Ok(Some(format.ok_or("it has no format version")?.value()))
}

pub(super) fn apply(database: &Database, mut changes: Vec<Change>) -> Fallible<()> {
    // Each table is then opened once. The sort is stable, so its changes keep their order.
    changes.sort_by_key(|change| change.table);
    let transaction = database.begin_write()?;
    for changes in changes.chunk_by(|one, next| one.table == next.table) {
        let table = changes[0].table;
        (Access::to(table).write)(&transaction, table, changes)?;
        if matches!(table, Table::Jobs | Table::LaterJobs) {
            create(&transaction, &BESIDE_JOBS)?;
        }
    }
    Ok(transaction.commit()?)
}

impl Rows for ReadTransaction {
    fn scan(&self, table: Table, keys: Option<RangeInclusive<Key>>, visit: Visit) -> Fallible<()> {
        (Access::to(table).read)(self, table, keys, visit)
    }
}

fn create(transaction: &WriteTransaction, tables: &[Table]) -> Fallible<()> {
    for &table in tables {
        (Access::to(table).write)(transaction, table, &[])?;
    }
    Ok(())
}

fn definition<K: KeyType>(table: Table) -> TableDefinition<'static, K, &'static [u8]> {
    TableDefinition::new(table.into())
}

fn read<K: KeyType>(
    transaction: &ReadTransaction,
    table: Table,
    keys: Option<RangeInclusive<Key>>,
    visit: Visit,
) -> Fallible<()> {
    let opened = match transaction.open_table(definition::<K>(table)) {
        Err(TableError::TableDoesNotExist(_)) if !IN_EVERY_FILE.contains(&table) => return Ok(()),
        opened => opened?,
    };
    let bound = |key| Bound::Included(K::encode(key));
    let rows = match &keys {
        Some(keys) => opened.range((bound(keys.start()), bound(keys.end())))?,
        None => opened.iter()?,
    };
    for row in rows {
        let (key, value) = row?;
        visit(&K::decode(key.value()), value.value())?;
    }
    Ok(())
}

fn write<K: KeyType>(
    transaction: &WriteTransaction,
    table: Table,
    changes: &[Change],
) -> Fallible<()> {
    let mut opened = transaction.open_table(definition::<K>(table))?;
    for Change { key, edit, .. } in changes {
        match edit {
            Edit::Put(json) => drop(opened.insert(K::encode(key), &json[..])?),
            Edit::Remove => drop(opened.remove(K::encode(key))?),
            Edit::RemoveAll => {
                let keys = Key::all_of(key.id);
                let keys = K::encode(keys.start())..=K::encode(keys.end());
                opened.retain_in(keys, |_, _| false)?;
            }
        }
    }
    Ok(())
}

fn read_counters(
    transaction: &ReadTransaction,
    _: Table,
    keys: Option<RangeInclusive<Key>>,
    visit: Visit,
) -> Fallible<()> {
    for row in transaction.open_table(COUNTERS)?.iter()? {
        let (name, count) = row?;
        let key = Key::named(name.value());
        if key.name != FORMAT_KEY && keys.as_ref().is_none_or(|keys| keys.contains(&key)) {
            visit(&key, &serde_json::to_vec(&count.value())?)?;
        }
    }
    Ok(())
}

fn write_counters(transaction: &WriteTransaction, _: Table, changes: &[Change]) -> Fallible<()> {
    let mut counters = transaction.open_table(COUNTERS)?;
    for Change { key, edit, .. } in changes {
        let Edit::Put(json) = edit else {
            return Err("a counter cannot be removed".into());
        };
        let count: u64 = serde_json::from_slice(json)?;
        let before = counters.get(&*key.name)?.map(|before| before.value());
        if before.is_none_or(|before| before < count) {
            counters.insert(&*key.name, count)?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use prost::Message;
    use rand::{RngExt, SeedableRng, seq::IteratorRandom};
    use rand_chacha::ChaCha8Rng;
    use redb::backends::InMemoryBackend;
    use strum::IntoEnumIterator;

    use super::*;
    use crate::store::image::{Image, Record};

    /// There are few keys, so that changes often meet.
    fn random_change(rng: &mut ChaCha8Rng) -> Change {
        let table = Table::iter().choose(rng).unwrap();
        let id = rng.random_range(0..3);
        let put = Edit::Put(rng.random_range(0..100_u64).to_string().into());
        let (key, removal) = match table {
            Table::Counters => (Key::named(&id.to_string()), None),
            Table::Settings | Table::LaterSettings => (Key::default(), Some(Edit::Remove)),
            Table::Hosts | Table::Racks | Table::Tenants | Table::Keys => {
                (Key::named(&id.to_string()), Some(Edit::Remove))
            }
            Table::Terms
            | Table::Coflows
            | Table::Results
            | Table::Jobs
            | Table::LaterJobs
            | Table::JobProgress => (Key::of(id), Some(Edit::RemoveAll)),
            Table::Flows | Table::Outcomes | Table::Copies | Table::Relays | Table::Workers => {
                let index = [0, 1, u32::MAX].into_iter().choose(rng).unwrap();
                let removal = [Edit::Remove, Edit::RemoveAll].into_iter().choose(rng);
                (Key::within(id, index), removal)
            }
        };
        let edit = removal.filter(|_| rng.random_bool(0.3)).unwrap_or(put);
        Change { table, key, edit }
    }

    #[test]
    fn the_same_changes_leave_the_same_rows_in_a_file_and_in_an_image() {
        let database = Database::builder().create_with_backend(InMemoryBackend::new());
        let database = database.unwrap();
        initialize(&database).unwrap();
        let mut image = Image::default();
        for seed in 0..50 {
            let changes = || {
                let mut rng = ChaCha8Rng::seed_from_u64(seed);
                (0..30).map(|_| random_change(&mut rng)).collect()
            };
            apply(&database, changes()).unwrap();
            let sent = Record::of(changes()).encode_to_vec();
            image.apply(Record::decode(&sent[..]).unwrap()).unwrap();

            let in_file = Image::of(&database.begin_read().unwrap()).unwrap();
            assert_eq!(in_file.encode(), image.encode(), "seed {seed}");
            assert_eq!(in_file.bytes(), image.bytes(), "seed {seed}");
        }
    }
}
