//! What a client asks to have run.

use std::{sync::Arc, time::Duration};

use convoy_placement::{Chooser, Error, Job, Strategy, running::check_runnable};
use serde::{Deserialize, Serialize};

use crate::{Refusal, limits, terms::Owner};

/// The strategy that measures best on running jobs; see docs/benchmarks/placement.md.
const DEFAULT_STRATEGY: Strategy = Strategy::Balanced;
const DEFAULT_REVIEW: Duration = Duration::from_secs(10);
/// More often, a job would be judged on too few of its workers' reports.
const SHORTEST_REVIEW: Duration = Duration::from_secs(1);
const DEFAULT_THRESHOLD: f64 = 0.1;
/// Each worker is sent its own copy of the command.
pub const MAX_COMMAND_BYTES: usize = 64 << 10;

/// A job, and how to run it. The serde form is part of the stored format.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct JobSpec {
    pub job: Job,
    /// Places a stream job.
    pub strategy: Strategy,
    /// Places a batch's tasks.
    pub chooser: Chooser,
    /// How often a stream job is placed again from its measurements, if at all.
    pub review: Option<Duration>,
    /// It moves only for a gain above this share.
    pub threshold: f64,
    /// Built-in sources emit as fast as the job can take it.
    pub flat_out: bool,
    /// The idempotency key, or empty for none.
    pub key: String,
    #[serde(default, skip_serializing_if = "Owner::is_default")]
    pub owner: Owner,
}

/// What a job needs a host to allow.
#[derive(Debug, Clone, PartialEq)]
pub enum Exec {
    /// Its workers are Convoy's own.
    Nothing,
    /// They are, and count the words of a file under its root.
    WordCount,
    Commands,
    /// Commands that came with this tenant's certificate.
    CommandsOf(Arc<str>),
}

impl Exec {
    pub fn new(has_command: bool, has_input: bool, owner: &Owner) -> Self {
        match owner.confined_to() {
            _ if has_input => Self::WordCount,
            _ if !has_command => Self::Nothing,
            Some(tenant) => Self::CommandsOf(tenant),
            None => Self::Commands,
        }
    }
}

impl JobSpec {
    pub fn new(job: Job) -> Self {
        Self {
            job,
            strategy: DEFAULT_STRATEGY,
            chooser: Chooser::default(),
            review: Some(DEFAULT_REVIEW),
            threshold: DEFAULT_THRESHOLD,
            flat_out: false,
            key: String::new(),
            owner: Owner::default(),
        }
    }

    /// Refuses what could not be run on any cluster.
    pub fn check(&self) -> Result<(), Refusal> {
        check_runnable(&self.job)?;
        let words = self.job.command.as_deref().unwrap_or_default();
        let command_bytes: usize = words.iter().map(|word| word.len() + 1).sum();
        let problem = if !(0.0..=1.0).contains(&self.threshold) {
            format!(
                "the threshold must be a share from 0 to 1, not {}",
                self.threshold
            )
        } else if self.review.is_some_and(|review| review < SHORTEST_REVIEW) {
            format!("the time between reviews must be at least {SHORTEST_REVIEW:?}, or 0 for none")
        } else if self.key.len() > limits::NAME {
            format!(
                "the idempotency key is past the limit of {} bytes",
                limits::NAME
            )
        } else if command_bytes > MAX_COMMAND_BYTES {
            format!("the command is past the limit of {MAX_COMMAND_BYTES} bytes")
        } else if words.iter().any(|word| word.contains('\0')) {
            "the command holds a NUL character".to_owned()
        } else {
            return Ok(());
        };
        Err(Refusal::Invalid(problem))
    }

    pub fn suits_first_release(&self) -> bool {
        self.job.suits_first_release() && self.chooser != Chooser::Soonest
    }

    pub fn is_batch(&self) -> bool {
        self.job.streams.is_empty()
    }

    /// Whether its workers run the user's own command.
    pub fn needs_exec(&self) -> bool {
        self.job.command.is_some()
    }

    pub fn exec(&self) -> Exec {
        Exec::new(self.needs_exec(), self.job.input.is_some(), &self.owner)
    }

    /// Its key, within its tenant. Nothing if it has none.
    pub(super) fn scoped_key(&self) -> Option<(String, String)> {
        (!self.key.is_empty()).then(|| (self.owner.tenant().to_owned(), self.key.clone()))
    }

    pub fn task_count(&self) -> usize {
        self.job
            .operators
            .iter()
            .map(|operator| operator.tasks)
            .sum()
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        match error {
            Error::NoRoom(why) => Self::Conflict(why),
            other => Self::Invalid(other.to_string()),
        }
    }
}
