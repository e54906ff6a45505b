//! The folder that keeps results: `run.json` for the conditions, and `cct.csv` for the rows.

use std::{
    fmt::Display,
    fs::{self, File},
    ops::Range,
    path::Path,
};

use convoy_scheduler::Bytes;
use convoy_table::{Row, Table, guard};
use serde::de::{DeserializeOwned, IntoDeserializer};

use crate::{Error, Outcome, Results, Run, Status, trace::DEFAULT_TENANT};

const RUN_FILE: &str = "run.json";
const ROWS_FILE: &str = "cct.csv";
const MAX_RUN_BYTES: u64 = 1 << 24;
/// The times that can be read. Their sums and squares are finite.
const TIMES_MS: Range<f64> = 0.0..1e30;

/// In the order of [`Outcome`]'s fields.
const COLUMNS: [&str; 10] = [
    "policy",
    "coflow",
    "arrival_ms",
    "cct_ms",
    "bytes",
    "flows",
    "status",
    "repeat",
    "bin",
    "drf_cct_ms",
];
const POLICY: usize = 0;
const COFLOW: usize = 1;
const ARRIVAL_MS: usize = 2;
const CCT_MS: usize = 3;
const BYTES: usize = 4;
const FLOWS: usize = 5;
const STATUS: usize = 6;
const REPEAT: usize = 7;
const BIN: usize = 8;
const DRF_CCT_MS: usize = 9;
/// These follow the others, if any row has either.
const OPTIONAL: [&str; 2] = ["tenant", "deadline_ms"];
const TENANT: usize = 10;
const DEADLINE_MS: usize = 11;

impl Results {
    /// Writes `cct.csv` and `run.json` into a folder, which is made if need be.
    pub fn write(&self, folder: &Path) -> Result<(), Error> {
        fs::create_dir_all(folder).map_err(|cause| Error::writing(folder, cause))?;
        let path = folder.join(ROWS_FILE);
        write_rows(&path, &self.rows).map_err(|cause| Error::writing(&path, cause))?;
        let path = folder.join(RUN_FILE);
        write_run(&path, &self.run).map_err(|cause| Error::writing(&path, cause))
    }

    /// Reads what [`Results::write`] wrote.
    pub fn read(folder: &Path) -> Result<Self, Error> {
        let run = read_run(&folder.join(RUN_FILE))?;
        let path = folder.join(ROWS_FILE);
        let rows = read_rows(&path).map_err(|cause| Error::reading(path.display(), cause))?;
        Ok(Self { run, rows })
    }
}

fn write_run(path: &Path, run: &Run) -> std::io::Result<()> {
    fs::write(path, serde_json::to_string_pretty(run)? + "\n")
}

fn read_run(path: &Path) -> Result<Run, Error> {
    let unreadable = |cause: &dyn Display| {
        Error::Input(format!(
            "{}: {cause}; give a folder that sim or replay wrote with --out",
            path.display()
        ))
    };
    let file = File::open(path).map_err(|cause| unreadable(&cause))?;
    let json = convoy_table::read_text(file, MAX_RUN_BYTES).map_err(|cause| unreadable(&cause))?;
    serde_json::from_str(&json).map_err(|cause| unreadable(&cause))
}

fn write_rows(path: &Path, rows: &[Outcome]) -> csv::Result<()> {
    // The writer would take the header from the first row, and there may be none.
    let mut file = csv::WriterBuilder::new()
        .has_headers(false)
        .from_path(path)?;
    let has_optional = rows
        .iter()
        .any(|row| row.tenant.is_some() || row.deadline_ms.is_some());
    file.write_record(
        COLUMNS
            .iter()
            .chain(OPTIONAL.iter().filter(|_| has_optional)),
    )?;
    for row in rows {
        let required = Outcome {
            coflow: guard(&row.coflow).into_owned(),
            ..row.clone()
        };
        if has_optional {
            let tenant = guard(row.tenant.as_deref().unwrap_or(DEFAULT_TENANT));
            file.serialize((required, tenant, row.deadline_ms))?;
        } else {
            file.serialize(required)?;
        }
    }
    Ok(file.flush()?)
}

fn read_rows(path: &Path) -> Result<Vec<Outcome>, convoy_table::Error> {
    let mut table = Table::with_optional(File::open(path)?, &COLUMNS, &OPTIONAL)?;
    let mut rows = Vec::new();
    while let Some(row) = table.next_row()? {
        rows.push(read_row(&row)?);
    }
    Ok(rows)
}

fn read_row(row: &Row) -> Result<Outcome, convoy_table::Error> {
    let status = variant(row, &row.text(STATUS)?.to_lowercase())?;
    Ok(Outcome {
        policy: variant(row, &row.text(POLICY)?.to_lowercase())?,
        coflow: row.text(COFLOW)?.to_owned(),
        arrival_ms: time(row, ARRIVAL_MS)?,
        cct_ms: match status {
            Status::Completed => Some(time(row, CCT_MS)?),
            Status::Failed | Status::Cancelled | Status::Refused => None,
        },
        bytes: Bytes(row.whole(BYTES)?),
        flows: row.whole(FLOWS)?,
        status,
        repeat: row.whole(REPEAT)?,
        bin: variant(row, &row.text(BIN)?.to_uppercase())?,
        drf_cct_ms: optional_time(row, DRF_CCT_MS)?,
        tenant: row
            .get(TENANT)
            .filter(|&name| name != DEFAULT_TENANT)
            .map(String::from),
        deadline_ms: optional_time(row, DEADLINE_MS)?,
    })
}

fn optional_time(row: &Row, column: usize) -> Result<Option<f64>, convoy_table::Error> {
    row.get(column).map(|_| time(row, column)).transpose()
}

fn time(row: &Row, column: usize) -> Result<f64, convoy_table::Error> {
    let ms = row.number(column)?;
    if !TIMES_MS.contains(&ms) {
        return Err(row.invalid(column, "is out of range"));
    }
    Ok(ms)
}

/// The variant of an enum that is written as `name`.
fn variant<T: DeserializeOwned>(row: &Row, name: &str) -> Result<T, convoy_table::Error> {
    T::deserialize(name.into_deserializer()).map_err(|why: serde::de::value::Error| row.error(why))
}
