//! Amounts that a file may write as a number or with a unit.

use convoy_scheduler::{Bytes, Rate};
use serde::{Deserialize, Deserializer, de::Error as _};

const BYTES_PER_MEGABYTE: f64 = 1e6;

/// Reads a link's rate in MB/s.
pub(crate) fn link<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<f64>, D::Error> {
    #[derive(Deserialize)]
    #[serde(
        untagged,
        expecting = "a link is a number of MB/s, or a rate such as \"1Gbit\""
    )]
    enum Written {
        Megabytes(f64),
        WithUnit(String),
    }
    match Option::deserialize(deserializer)? {
        None => Ok(None),
        Some(Written::Megabytes(rate)) => Ok(Some(rate)),
        Some(Written::WithUnit(text)) => {
            let Rate(bytes) = text.parse().map_err(D::Error::custom)?;
            Ok(Some(bytes / BYTES_PER_MEGABYTE))
        }
    }
}

/// Reads an amount of memory in MB.
pub(crate) fn memory<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<f64>, D::Error> {
    #[derive(Deserialize)]
    #[serde(
        untagged,
        expecting = "memory is a number of MB, or a size such as \"2GiB\""
    )]
    enum Written {
        Megabytes(f64),
        WithUnit(String),
    }
    match Option::deserialize(deserializer)? {
        None => Ok(None),
        Some(Written::Megabytes(size)) => Ok(Some(size)),
        Some(Written::WithUnit(text)) => {
            // Quotes must not turn megabytes into bytes.
            if let Ok(size) = text.trim().parse() {
                return Ok(Some(size));
            }
            let Bytes(bytes) = text.parse().map_err(D::Error::custom)?;
            Ok(Some(bytes as f64 / BYTES_PER_MEGABYTE))
        }
    }
}
