//! Samples of hosts' CPU use, in CSV.

use std::{collections::BTreeMap, io::Read};

use convoy_table::{Row, Table};
use unicode_normalization::UnicodeNormalization;

use crate::{
    Error, MAX_NODES, Window,
    rank::{MAX_CORES, MAX_GHZ},
};

const COLUMNS: [&str; 4] = ["host", "cores", "ghz", "utilization"];
const HOST: usize = 0;
const CORES: usize = 1;
const GHZ: usize = 2;
const UTILIZATION: usize = 3;

/// Bounds the memory that one file can take.
const MAX_ROWS: usize = 10_000_000;

impl Window {
    /// Reads `host,cores,ghz,utilization` rows in time order. A host's last cores and GHz count.
    pub fn read_csv(csv: impl Read) -> Result<BTreeMap<String, Self>, Error> {
        let mut table = Table::open(csv, &COLUMNS)?;
        let mut windows = BTreeMap::<String, Self>::new();
        let mut spellings = Spellings::default();
        let mut rows = 0;
        while let Some(row) = table.next_row()? {
            let host = row.text(HOST)?;
            if !windows.contains_key(host) {
                spellings.add(host, &row)?;
            }
            windows.entry(host.to_owned()).or_default().add_row(&row)?;
            rows += 1;
            if windows.len() > MAX_NODES || rows > MAX_ROWS {
                let cause = format!("past the limit of {MAX_NODES} hosts or {MAX_ROWS} rows");
                return Err(row.error(cause).into());
            }
        }
        if windows.is_empty() {
            return Err(Error::invalid("there are no samples below the header"));
        }
        Ok(windows)
    }

    fn add_row(&mut self, row: &Row) -> Result<(), convoy_table::Error> {
        if row.text(HOST)?.contains(char::is_control) {
            return Err(row.invalid(HOST, "has a control character"));
        }
        self.cores = positive(row, CORES, MAX_CORES)?;
        if row.get(GHZ).is_some() {
            self.ghz = Some(positive(row, GHZ, MAX_GHZ)?);
        }
        let percent = row.percent(UTILIZATION)?;
        if !(0.0..=100.0).contains(&percent) {
            return Err(row.invalid(UTILIZATION, "must be a percentage from 0 to 100"));
        }
        self.samples.push(percent);
        Ok(())
    }
}

fn positive(row: &Row, column: usize, max: f64) -> Result<f64, convoy_table::Error> {
    let value = row.number(column)?;
    if value > 0.0 && value <= max {
        Ok(value)
    } else {
        Err(row.invalid(column, format_args!("must be above 0 and at most {max}")))
    }
}

/// How each host's name was first written. Names that differ only in case, a final dot or how their
/// accents are encoded are one host, whose samples would be split between two windows.
#[derive(Default)]
struct Spellings(BTreeMap<String, String>);

impl Spellings {
    fn add(&mut self, host: &str, row: &Row) -> Result<(), convoy_table::Error> {
        let canonical = host.trim_end_matches('.').to_lowercase().nfc().collect();
        if let Some(other) = self.0.get(&canonical) {
            let cause = format!("is also written {other:?}; spell it one way");
            return Err(row.invalid(HOST, cause));
        }
        self.0.insert(canonical, host.to_owned());
        Ok(())
    }
}
