//! Why a job was not placed, and the checks that all inputs share.

use std::fmt::Display;

use rustc_hash::FxHashMap;

/// Keeps sums and powers of loads and rates finite.
const MAX_AMOUNT: f64 = 1e12;
const MAX_NAME_BYTES: usize = 253;

/// Why an input was refused.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The input is malformed or past a limit.
    #[error("{0}")]
    Invalid(String),
    /// The job is sound, but these nodes cannot hold it.
    #[error("{0}")]
    NoRoom(String),
}

impl Error {
    pub(crate) fn invalid(cause: impl Display) -> Self {
        Self::Invalid(cause.to_string())
    }

    pub(crate) fn no_gaps(method: impl Display) -> Self {
        Self::NoRoom(format!(
            "the nodes have enough capacity in all, but {method} found no way to fit the tasks into it; \
             add capacity, or split the heaviest tasks"
        ))
    }
}

pub(crate) fn check_amount(value: f64, what: impl Display) -> Result<(), Error> {
    if (0.0..=MAX_AMOUNT).contains(&value) {
        return Ok(());
    }
    let fault = if value < 0.0 {
        "negative"
    } else {
        "out of range"
    };
    Err(Error::Invalid(format!(
        "{what} is {fault} ({value:?}); expected 0 to {MAX_AMOUNT:e}"
    )))
}

pub(crate) fn check_limit(count: usize, limit: usize, what: &str) -> Result<(), Error> {
    if count > limit {
        return Err(Error::Invalid(format!(
            "{count} {what} are past the limit of {limit}"
        )));
    }
    Ok(())
}

/// Numbers the names, which must be printable and distinct.
pub(crate) fn index_names<'a>(
    names: impl Iterator<Item = &'a str>,
    kind: &str,
) -> Result<FxHashMap<&'a str, usize>, Error> {
    let mut numbers = FxHashMap::default();
    for (number, name) in names.enumerate() {
        if name.trim().is_empty() || name.len() > MAX_NAME_BYTES || name.contains(char::is_control)
        {
            return Err(Error::Invalid(format!(
                "{kind} {} needs a name of 1 to {MAX_NAME_BYTES} bytes with no control characters",
                number + 1
            )));
        }
        if numbers.insert(name, number).is_some() {
            return Err(Error::Invalid(format!(
                "duplicate {kind} name {name:?}; give each its own"
            )));
        }
    }
    Ok(numbers)
}

/// The choice that `text` names, whatever its case and whether it has `-` or `_`.
pub(crate) fn choose<T: Copy>(text: &str, choices: &[(&str, T)], kind: &str) -> Result<T, Error> {
    let wanted = text.trim().to_lowercase().replace('_', "-");
    choices
        .iter()
        .find(|(name, _)| *name == wanted)
        .map(|&(_, choice)| choice)
        .ok_or_else(|| {
            let names: Vec<&str> = choices.iter().map(|&(name, _)| name).collect();
            Error::Invalid(format!(
                "unknown {kind} {text:?}; expected one of {}",
                names.join(", ")
            ))
        })
}

/// An amount for a message, without the noise of binary fractions.
pub(crate) fn rounded(amount: f64) -> f64 {
    (amount * 1e6).round() / 1e6 + 0.0
}
