//! A user's workflow, in CSV.

use std::{io::Read, ops::RangeInclusive};

use convoy_table::{Row, Table};
use rustc_hash::FxHashMap;

use super::Workflow;
use crate::{Error, MAX_TASKS};

const COLUMNS: [&str; 3] = ["job", "runtime", "after"];
const JOB: usize = 0;
const RUNTIME: usize = 1;
const AFTER: usize = 2;

const MAX_DEPENDENCIES: usize = 1_000_000;
const RUNTIMES: RangeInclusive<f64> = 1e-6..=1e9;
/// How far a spreadsheet's rounded total may be from the true sum, as a share of it.
const TOTAL_TOLERANCE: f64 = 1e-3;

impl Workflow {
    /// Reads `job,runtime,after` rows, where `after` lists the jobs to wait for, parted by spaces.
    pub fn read_csv(csv: impl Read) -> Result<Self, Error> {
        let mut table = Table::open(csv, &COLUMNS)?;
        let mut reader = Reader {
            workflow: Self::empty(),
            jobs_by_name: FxHashMap::default(),
            lines: Vec::new(),
            dependencies: Vec::new(),
        };
        while let Some(row) = table.next_row()? {
            reader.add_row(&row)?;
        }
        reader.finish()
    }
}

struct Reader {
    workflow: Workflow,
    jobs_by_name: FxHashMap<String, usize>,
    /// Each job's line in the file.
    lines: Vec<u64>,
    /// Kept until the end, since a job may wait for one further down.
    dependencies: Vec<Dependency>,
}

struct Dependency {
    parent: String,
    child: usize,
}

impl Reader {
    fn add_row(&mut self, row: &Row) -> Result<(), convoy_table::Error> {
        let name = row.text(JOB)?;
        let runtime = row.number(RUNTIME)?;
        let after = row.get(AFTER);
        if !RUNTIMES.contains(&runtime) {
            return Err(row.invalid(RUNTIME, format_args!("must be within {RUNTIMES:?}")));
        }
        if after.is_none() && self.looks_like_total(name, runtime) {
            let why = "looks like the sum of the rows above; remove or rename it";
            return Err(row.invalid(JOB, why));
        }
        if name.contains(is_separator) || self.jobs_by_name.contains_key(name) {
            let why = "must be unique, with no space, comma, semicolon or bar";
            return Err(row.invalid(JOB, why));
        }

        let job = self.workflow.add_job(runtime);
        self.jobs_by_name.insert(name.to_owned(), job);
        self.lines.push(row.line());
        let parents = after.unwrap_or("").split(is_separator);
        for parent in parents.filter(|parent| !parent.is_empty()) {
            self.dependencies.push(Dependency {
                parent: parent.to_owned(),
                child: job,
            });
        }
        if self.workflow.jobs() > MAX_TASKS || self.dependencies.len() > MAX_DEPENDENCIES {
            return Err(row.error(format_args!(
                "past the limit of {MAX_TASKS} jobs or {MAX_DEPENDENCIES} dependencies"
            )));
        }
        Ok(())
    }

    /// Whether a row is a spreadsheet's total, which would be simulated as one huge job.
    fn looks_like_total(&self, name: &str, runtime: f64) -> bool {
        if !["total", "sum"].contains(&name.to_lowercase().as_str()) {
            return false;
        }
        let sum: f64 = self.workflow.runtimes.iter().sum();
        (sum / runtime - 1.0).abs() < TOTAL_TOLERANCE
    }

    fn finish(mut self) -> Result<Workflow, Error> {
        if self.workflow.jobs() == 0 {
            return Err(Error::invalid("there are no jobs below the header"));
        }
        for Dependency { parent, child } in self.dependencies {
            let Some(&parent) = self.jobs_by_name.get(&parent) else {
                let line = self.lines[child];
                return Err(Error::Invalid(format!(
                    "line {line}: after names the unknown job {parent:?}"
                )));
            };
            self.workflow.add_dependency(parent, child);
        }
        if let Some(job) = self.workflow.stuck_job() {
            let line = self.lines[job];
            return Err(Error::Invalid(format!(
                "line {line}: this job waits on a cycle of jobs"
            )));
        }
        Ok(self.workflow)
    }
}

/// What may part the names in `after`.
fn is_separator(char: char) -> bool {
    char.is_whitespace() || [',', ';', '|'].contains(&char)
}
