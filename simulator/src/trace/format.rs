//! The formats of a trace's file.

use std::str::FromStr;

use serde::Serialize;
use strum::VariantArray;

use crate::Error;

/// How a trace is written down.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, strum::Display, VariantArray)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Format {
    /// A line for each coflow, with its mappers and its reducers' sizes.
    CoflowBenchmark,
    /// A line for each coflow, with all of its flows.
    Sincronia,
    /// A row for each flow, with names for hosts.
    Csv,
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        if text.eq_ignore_ascii_case("benchmark") {
            return Ok(Self::CoflowBenchmark);
        }
        let names: Vec<String> = Self::VARIANTS.iter().map(Self::to_string).collect();
        match names
            .iter()
            .position(|name| name.eq_ignore_ascii_case(text))
        {
            Some(index) => Ok(Self::VARIANTS[index]),
            None => Err(Error::Input(format!(
                "{text:?} is not a format; choose from {}",
                names.join(", ")
            ))),
        }
    }
}
