//! `${...}`, which Flux replaces in a file's text before it reads that as YAML.

use std::collections::BTreeMap;

use crate::Error;

/// The most that a file may grow to.
const MAX_BYTES: usize = 32_000_000;
/// An unset property becomes its number between these two. Unlike `${name}`, that can stand anywhere
/// in YAML, even unquoted in a list. They are private-use characters, which no file has.
const MARKS: [char; 2] = ['\u{e000}', '\u{e001}'];

/// Fills in properties, and remembers those that had no value.
pub(super) struct Filter<'a> {
    values: &'a BTreeMap<String, String>,
    unset: Vec<String>,
}

impl<'a> Filter<'a> {
    pub(super) fn new(values: &'a BTreeMap<String, String>) -> Self {
        let unset = Vec::new();
        Self { values, unset }
    }

    pub(super) fn fill(&mut self, text: &str) -> Result<String, Error> {
        let mut filled = String::with_capacity(text.len());
        let mut pieces = text.split("${");
        filled.extend(pieces.next());
        for piece in pieces {
            let closed = piece.split_once('}');
            let Some((name, rest)) = closed.filter(|(name, _)| !name.contains('\n')) else {
                filled.extend(["${", piece]);
                continue;
            };
            // Left empty, a count would silently take its default.
            let is_whole_value = filled.ends_with(": ") && rest.starts_with(['\r', '\n', ',', '}']);
            let value = self.value_of(name);
            match value.filter(|value| !(is_whole_value && value.is_empty())) {
                Some(value) => filled += value,
                None => {
                    filled += &format!("{}{}{}", MARKS[0], self.unset.len(), MARKS[1]);
                    self.unset.push(name.to_owned());
                }
            }
            filled += rest;
            if filled.len() > MAX_BYTES {
                let cause =
                    format!("with its properties, it is past the limit of {MAX_BYTES} bytes");
                return Err(Error::Invalid(cause));
            }
        }
        Ok(filled)
    }

    /// `name[1]` is the second item of a value such as `["a", "b"]`.
    fn value_of(&self, name: &str) -> Option<&'a str> {
        if let Some(value) = self.values.get(name) {
            return Some(value);
        }
        let (list, index) = name.strip_suffix(']')?.rsplit_once('[')?;
        let items = self.values.get(list)?.trim().trim_matches(['[', ']']);
        let item = items.split(',').nth(index.parse().ok()?)?;
        Some(item.trim().trim_matches('"'))
    }

    /// The text with its unset properties as they were written.
    pub(super) fn as_written(&self, text: &str) -> String {
        let mut written = String::new();
        // Between the marks, every second piece is a number.
        for (nth, piece) in text.split(MARKS).enumerate() {
            match self.unset_name(piece).filter(|_| nth % 2 == 1) {
                Some(name) => written += &format!("${{{name}}}"),
                None => written += piece,
            }
        }
        written
    }

    /// Refuses a value that placement needs, if it has an unset property.
    pub(super) fn check_set(&self, text: &str, what: &str) -> Result<(), Error> {
        let number = text.split(MARKS).nth(1);
        match number.and_then(|number| self.unset_name(number)) {
            Some(name) => Err(Error::Invalid(format!(
                "{what} is ${{{name}}}, which is not set; pass --property {name}=VALUE or \
                 --properties FILE"
            ))),
            None => Ok(()),
        }
    }

    fn unset_name(&self, number: &str) -> Option<&String> {
        self.unset.get(number.parse::<usize>().ok()?)
    }
}
