//! A job that counts the words of a file.

use strum::VariantArray;

use crate::{Error, Grouping, Job};

/// Linux's own limit.
const MAX_PATH_BYTES: usize = 4096;

/// The operators of a word count, in the order that words pass through them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::IntoStaticStr, VariantArray)]
#[strum(serialize_all = "lowercase")]
#[doc(hidden)]
pub enum Role {
    Read,
    Split,
    Count,
    Report,
}

impl Role {
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// That of a task, such as `split:3`.
    pub(crate) fn of_task(task: &str) -> Option<Self> {
        let (operator, _) = task.rsplit_once(':')?;
        let mut roles = Self::VARIANTS.iter().copied();
        roles.find(|role| role.name() == operator)
    }
}

impl Job {
    /// Has a job of `wordcount`'s shape count the words of `input`. One task then reports.
    pub fn count_words_of(&mut self, input: impl Into<String>) {
        self.input = Some(input.into());
        for operator in &mut self.operators {
            if operator.name == Role::Report.name() {
                operator.tasks = 1;
            }
        }
    }

    /// Pins the tasks of one of a word count's operators.
    #[doc(hidden)]
    pub fn pin(&mut self, role: Role, host: &str) {
        for operator in &mut self.operators {
            if operator.name == role.name() {
                operator.host.get_or_insert_with(|| host.to_owned());
            }
        }
    }

    /// Nothing unless it counts words.
    #[doc(hidden)]
    pub fn output_path(&self) -> Option<String> {
        let input = self.input.as_ref()?;
        Some(self.output.clone().unwrap_or(format!("{input}.counts")))
    }

    pub(super) fn check_word_count(&self) -> Result<(), Error> {
        let Some(input) = &self.input else {
            return match self.output {
                Some(_) => Err(Error::invalid("the job has an output, but no input")),
                None => Ok(()),
            };
        };
        for path in self.output.iter().chain([input]) {
            if path.is_empty() || path.len() > MAX_PATH_BYTES || path.contains('\0') {
                return Err(Error::Invalid(format!(
                    "an input or output needs a path of 1 to {MAX_PATH_BYTES} bytes, with no NUL"
                )));
            }
        }
        if self.output.as_ref() == Some(input) {
            return Err(Error::invalid("the output would replace the input"));
        }
        if self.command.is_some() {
            return Err(Error::invalid(
                "only the built-in worker reads an input; give a command its files as arguments",
            ));
        }
        if !self.has_shape_of_word_count() {
            return Err(Error::invalid(
                "only a word count takes an input: its operators are read, split, count and report, \
                 with a shuffle from each to the next, and report has one task",
            ));
        }
        Ok(())
    }

    fn has_shape_of_word_count(&self) -> bool {
        let roles = Role::VARIANTS;
        let is_joined = |pair: &[Role]| {
            self.streams.iter().any(|stream| {
                let has_ends = stream.from == pair[0].name() && stream.to == pair[1].name();
                has_ends && stream.grouping == Grouping::Shuffle
            })
        };
        let mut operators = self.operators.iter();
        self.operators.len() == roles.len()
            && self.streams.len() == roles.len() - 1
            && roles.windows(2).all(is_joined)
            && operators.any(|one| one.name == Role::Report.name() && one.tasks == 1)
    }
}
