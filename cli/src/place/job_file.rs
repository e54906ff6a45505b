//! Reads a job in the format that its file's name gives.

use std::{fs::File, path::Path};

use convoy_placement::{Error, Job};

/// A file is read whole, so this bounds the memory that it takes.
const MAX_BYTES: u64 = 32_000_000;

/// TOML for `.toml`, Flux for `.yaml`, `.yml` and `.flux`, and JSON otherwise. Where there is no
/// such file, the path may name a built-in job.
pub(crate) fn read(path: &Path) -> anyhow::Result<Job> {
    if !path.is_file()
        && let Some(job) = path.to_str().and_then(Job::built_in)
    {
        return Ok(job);
    }
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    let mut job = super::read(path, |file| parse(file, extension.to_str()))?;
    if job.name.is_empty() {
        job.name = "job".into();
    }
    Ok(job)
}

fn parse(file: File, extension: Option<&str>) -> Result<Job, Error> {
    let text = convoy_table::read_text(file, MAX_BYTES)?;
    match extension {
        Some("toml") => Job::from_toml(&text),
        Some("yaml" | "yml" | "flux") => {
            let (job, assumptions) = Job::from_flux(&text)?;
            for assumption in assumptions {
                super::note(assumption);
            }
            Ok(job)
        }
        _ => Job::from_json(&text),
    }
}
