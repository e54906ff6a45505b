//! What the workers of a word count are told beside their plans, and what they tell.
//!
//! The one `report` task gathers the totals. When the job is wound down, it saves them on its host
//! with how far each reader had got. A generation whose `report` task is on that host goes on from
//! there, and any other starts again, so no word is counted twice or missed.

use serde::{Deserialize, Serialize};

use super::{Plan, Report};
use crate::{Assignment, Error, Job, Role};

/// All that a worker is sent. A worker of an earlier release reads it as a [`Plan`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Launch {
    #[serde(flatten)]
    pub plan: Plan,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub word_count: Option<WordCount>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct WordCount {
    pub input: String,
    pub output: String,
    /// The tenant in whose folder both are.
    pub tenant: Option<String>,
    /// How many tasks read, split and count.
    pub readers: usize,
    pub splitters: usize,
    pub counters: usize,
    /// What to go on from.
    pub resume: Option<Checkpoint>,
}

/// How much of the input some totals cover.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Checkpoint {
    pub input_bytes: u64,
    /// By reader, how many of its blocks.
    pub blocks: Vec<u64>,
}

/// What the `report` task has written.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Saved {
    Partial(Checkpoint),
    Totals { words: u64, distinct: u64 },
}

/// The report of a word count's worker.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct WordCountReport {
    pub report: Report,
    pub saved: Option<Saved>,
}

impl WordCountReport {
    /// As [`Report::parse`].
    pub fn parse(json: &str, tasks: &[String], assignment: &Assignment) -> Result<Self, Error> {
        let parsed: Self = serde_json::from_str(json).map_err(Error::invalid)?;
        parsed.report.check(tasks, assignment)?;
        Ok(parsed)
    }
}

impl From<Report> for WordCountReport {
    fn from(report: Report) -> Self {
        Self {
            report,
            saved: None,
        }
    }
}

impl WordCount {
    /// Nothing unless the job has an input.
    pub fn of(job: &Job, tenant: Option<&str>, resume: Option<Checkpoint>) -> Option<Self> {
        let tasks = |role: Role| {
            let mut operators = job.operators.iter();
            Some(operators.find(|one| one.name == role.name())?.tasks)
        };
        Some(Self {
            input: job.input.clone()?,
            output: job.output_path()?,
            tenant: tenant.map(String::from),
            readers: tasks(Role::Read)?,
            splitters: tasks(Role::Split)?,
            counters: tasks(Role::Count)?,
            resume,
        })
    }

    /// A task's role, and its number among the tasks that have it.
    pub fn role_of(task: &str) -> Option<(Role, usize)> {
        let (_, number) = task.rsplit_once(':')?;
        Some((Role::of_task(task)?, number.parse().ok()?))
    }
}
