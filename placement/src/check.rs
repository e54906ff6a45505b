//! The checks that all inputs share.

use std::fmt::Display;

use rustc_hash::FxHashMap;
use strum::VariantArray;

use crate::Error;

/// Keeps sums and powers of loads and rates finite.
const MAX_AMOUNT: f64 = 1e12;
/// As long as a host's name in DNS can be.
const MAX_NAME_BYTES: usize = 253;

/// Refuses a load, rate or other amount that is negative, huge or not a number.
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

/// Gives each name its index. The names must be printable and distinct.
pub(crate) fn index_names<'a>(
    names: impl IntoIterator<Item = &'a str>,
    kind: &str,
) -> Result<FxHashMap<&'a str, usize>, Error> {
    let mut indices = FxHashMap::default();
    for (index, name) in names.into_iter().enumerate() {
        check_name(name, format_args!("{kind} {}", index + 1))?;
        let earlier = indices.insert(name, index);
        if earlier.is_some() {
            return Err(Error::Invalid(format!(
                "duplicate {kind} name {name:?}; give each its own"
            )));
        }
    }
    Ok(indices)
}

pub(crate) fn check_name(name: &str, what: impl Display) -> Result<(), Error> {
    if name.trim().is_empty() || name.len() > MAX_NAME_BYTES || name.contains(char::is_control) {
        return Err(Error::Invalid(format!(
            "{what} needs a name of 1 to {MAX_NAME_BYTES} bytes with no control characters"
        )));
    }
    Ok(())
}

/// The choice that `text` names, whatever its case and whether it has `-` or `_`. An error calls it
/// a `kind`.
pub(crate) fn parse_choice<T: Copy>(
    text: &str,
    choices: &[(&str, T)],
    kind: &str,
) -> Result<T, Error> {
    let wanted = text.trim().to_lowercase().replace('_', "-");
    if let Some(&(_, choice)) = choices.iter().find(|(name, _)| *name == wanted) {
        return Ok(choice);
    }
    let names: Vec<&str> = choices.iter().map(|&(name, _)| name).collect();
    Err(Error::Invalid(format!(
        "unknown {kind} {text:?}; expected one of {}",
        names.join(", ")
    )))
}

/// [`parse_choice`] among the variants of an enum.
pub(crate) fn parse_variant<T>(text: &str, kind: &str) -> Result<T, Error>
where
    T: VariantArray + Copy + Into<&'static str>,
{
    let choices: Vec<(&str, T)> = T::VARIANTS
        .iter()
        .map(|&variant| (variant.into(), variant))
        .collect();
    parse_choice(text, &choices, kind)
}
