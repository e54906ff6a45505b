//! Readers of the files that users write: jobs in JSON, TOML or Flux, and CPU samples in CSV.

mod flux;
mod samples;

use crate::{Error, Job};

impl Job {
    /// Reads and validates a job in JSON.
    pub fn from_json(text: &str) -> Result<Self, Error> {
        let job: Self = serde_json::from_str(text).map_err(Error::invalid)?;
        job.validate()?;
        Ok(job)
    }

    /// Reads and validates a job in TOML.
    pub fn from_toml(text: &str) -> Result<Self, Error> {
        let job: Self = toml::from_str(text).map_err(Error::invalid)?;
        job.validate()?;
        Ok(job)
    }
}

impl From<convoy_table::Error> for Error {
    fn from(error: convoy_table::Error) -> Self {
        Self::invalid(error)
    }
}
