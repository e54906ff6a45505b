//! Measured or simulated runs of a workload.

use std::io::Read;

use convoy_table::Table;

use crate::{Error, MAX_NODES};

/// Bounds the memory that a file or a study can take.
pub(super) const MAX_RUNS: usize = 10_000_000;
/// Keeps sums of squares finite.
const MAX_RUNTIME: f64 = 1e15;

const COLUMNS: [&str; 3] = ["hosts", "complexity", "runtime"];
const HOSTS: usize = 0;
const COMPLEXITY: usize = 1;
const RUNTIME: usize = 2;

/// One run of a workload.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Run {
    /// How many hosts it had.
    pub hosts: usize,
    /// How unlike and unsteady they were, from 0 to 1.
    pub complexity: f64,
    /// In any one unit.
    pub runtime: f64,
}

/// A value of a run that is out of range.
struct Fault {
    column: usize,
    rule: String,
}

impl Run {
    /// Refuses a run with a value out of range. An error calls it by `number`.
    pub(super) fn check(&self, number: usize) -> Result<(), Error> {
        let Some(Fault { column, rule }) = self.fault() else {
            return Ok(());
        };
        let name = COLUMNS[column];
        Err(Error::Invalid(format!("run {number}: {name} {rule}")))
    }

    fn fault(&self) -> Option<Fault> {
        let fault = |column, rule| Some(Fault { column, rule });
        if !(1..=MAX_NODES).contains(&self.hosts) {
            fault(HOSTS, format!("must be from 1 to {MAX_NODES}"))
        } else if !(0.0..=1.0).contains(&self.complexity) {
            fault(COMPLEXITY, "must be from 0 to 1".into())
        } else if !(self.runtime > 0.0 && self.runtime <= MAX_RUNTIME) {
            fault(
                RUNTIME,
                format!("must be above 0 and at most {MAX_RUNTIME:e}"),
            )
        } else {
            None
        }
    }
}

/// Reads `hosts,complexity,runtime` rows.
pub fn read_runs(csv: impl Read) -> Result<Vec<Run>, Error> {
    let mut table = Table::open(csv, &COLUMNS)?;
    let mut runs = Vec::new();
    while let Some(row) = table.next_row()? {
        let run = Run {
            hosts: row.whole(HOSTS)?.try_into().unwrap_or(usize::MAX),
            complexity: row.number(COMPLEXITY)?,
            runtime: row.number(RUNTIME)?,
        };
        if let Some(Fault { column, rule }) = run.fault() {
            return Err(row.invalid(column, rule).into());
        }
        if runs.len() == MAX_RUNS {
            let cause = format!("past the limit of {MAX_RUNS} runs");
            return Err(row.error(cause).into());
        }
        runs.push(run);
    }
    Ok(runs)
}
