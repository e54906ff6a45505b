//! Jobs that wait for one another.

use std::io::Read;

use convoy_table::Table;
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};
use rustc_hash::FxHashMap;

use crate::{Error, MAX_TASKS};

const MAX_DEPENDENCIES: usize = 1_000_000;
const RUNTIMES: std::ops::RangeInclusive<f64> = 1e-6..=1e9;

/// An acyclic graph of jobs.
#[derive(Debug, Clone, PartialEq)]
pub struct Workflow {
    /// Each job's runtime on a host of speed 1.
    pub(super) runtimes: Vec<f64>,
    pub(super) children: Vec<Vec<usize>>,
    /// How many jobs each waits for.
    pub(super) parents: Vec<usize>,
}

impl Workflow {
    /// 1,000 jobs in the shape of a Montage mosaic: 166 images are projected, 662 overlaps compared and
    /// fitted, the images corrected, and the result joined. Runtimes are made up, in seconds.
    pub fn montage() -> Self {
        let (images, overlaps) = (166, 662);
        let mut workflow = Self::empty();
        let mut dice = Xoshiro256PlusPlus::seed_from_u64(0);
        let mut add = |runtime: f64, parents: &[usize]| {
            let job = workflow.add(runtime * dice.random_range(0.9..1.1));
            parents
                .iter()
                .for_each(|&parent| workflow.connect(parent, job));
            job
        };
        let projected: Vec<usize> = (0..images).map(|_| add(14.0, &[])).collect();
        let overlap = |n: usize| {
            [
                projected[n % images],
                projected[(n + 1 + n / images) % images],
            ]
        };
        let compared: Vec<usize> = (0..overlaps).map(|n| add(11.0, &overlap(n))).collect();
        let fitted = add(50.0, &compared);
        let model = add(90.0, &[fitted]);
        let corrected: Vec<usize> = projected
            .iter()
            .map(|&image| add(11.0, &[image, model]))
            .collect();
        let listed = add(65.0, &corrected);
        [100.0, 20.0, 3.0]
            .into_iter()
            .fold(listed, |before, runtime| add(runtime, &[before]));
        workflow
    }

    /// Reads `job,runtime,after` rows, where `after` lists the jobs to wait for, parted by spaces.
    pub fn read_csv(csv: impl Read) -> Result<Self, Error> {
        let parts = |letter: char| letter.is_whitespace() || [',', ';', '|'].contains(&letter);
        let mut table = Table::open(csv, &["job", "runtime", "after"])?;
        let mut workflow = Self::empty();
        let (mut numbers, mut lines, mut waits) = (FxHashMap::default(), Vec::new(), Vec::new());
        while let Some(row) = table.next_row()? {
            let (name, runtime) = (row.text(0)?, row.number(1)?);
            if !RUNTIMES.contains(&runtime) {
                return Err(row
                    .invalid(1, format_args!("must be within {RUNTIMES:?}"))
                    .into());
            }
            let is_sum = || (workflow.runtimes.iter().sum::<f64>() / runtime - 1.0).abs() < 1e-3;
            if ["total", "sum"].contains(&name.to_lowercase().as_str())
                && row.get(2).is_none()
                && is_sum()
            {
                return Err(row
                    .invalid(
                        0,
                        "looks like the sum of the rows above; remove or rename it",
                    )
                    .into());
            }
            let job = workflow.add(runtime);
            if name.contains(parts) || numbers.insert(name.to_owned(), job).is_some() {
                return Err(row
                    .invalid(0, "must be unique, with no space, comma, semicolon or bar")
                    .into());
            }
            lines.push(row.line());
            let after = row
                .get(2)
                .unwrap_or("")
                .split(parts)
                .filter(|parent| !parent.is_empty());
            waits.extend(after.map(|parent| (parent.to_owned(), job)));
            if job == MAX_TASKS || waits.len() > MAX_DEPENDENCIES {
                let limits = format!(
                    "past the limit of {MAX_TASKS} jobs or {MAX_DEPENDENCIES} dependencies"
                );
                return Err(row.error(limits).into());
            }
        }
        for (parent, job) in waits {
            let unknown = || {
                Error::Invalid(format!(
                    "line {}: after names the unknown job {parent:?}",
                    lines[job]
                ))
            };
            workflow.connect(*numbers.get(&parent).ok_or_else(unknown)?, job);
        }
        match workflow.stuck_job() {
            Some(job) => Err(Error::Invalid(format!(
                "line {}: this job waits on a cycle of jobs",
                lines[job]
            ))),
            None if lines.is_empty() => Err(Error::invalid("there are no jobs below the header")),
            None => Ok(workflow),
        }
    }

    /// How many jobs it has.
    pub fn jobs(&self) -> usize {
        self.runtimes.len()
    }

    fn empty() -> Self {
        Self {
            runtimes: Vec::new(),
            children: Vec::new(),
            parents: Vec::new(),
        }
    }

    fn add(&mut self, runtime: f64) -> usize {
        self.runtimes.push(runtime);
        self.children.push(Vec::new());
        self.parents.push(0);
        self.jobs() - 1
    }

    fn connect(&mut self, parent: usize, child: usize) {
        self.children[parent].push(child);
        self.parents[child] += 1;
    }

    pub(super) fn roots(&self) -> Vec<usize> {
        (0..self.jobs())
            .filter(|&job| self.parents[job] == 0)
            .collect()
    }

    /// Ends a job: counts down its children's `waiting`, and adds those that can now start to `ready`.
    pub(super) fn release(&self, job: usize, waiting: &mut [usize], ready: &mut Vec<usize>) {
        for &child in &self.children[job] {
            waiting[child] -= 1;
            if waiting[child] == 0 {
                ready.push(child);
            }
        }
    }

    fn stuck_job(&self) -> Option<usize> {
        let (mut waiting, mut ready) = (self.parents.clone(), self.roots());
        while let Some(job) = ready.pop() {
            self.release(job, &mut waiting, &mut ready);
        }
        waiting.iter().position(|&parents| parents > 0)
    }
}
