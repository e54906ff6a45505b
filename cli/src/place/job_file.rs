//! Reads a job in the format that its file's name gives.

use std::{
    collections::BTreeMap,
    env,
    fs::File,
    iter,
    path::{self, Path, PathBuf},
};

use convoy_placement::{Error, Job};
use java_properties::PropertiesIter;

/// A file is read whole, so this bounds the memory that it takes.
const MAX_BYTES: u64 = 32_000_000;
/// What Flux puts before the name of a variable of the environment.
const ENV_PREFIX: &str = "ENV-";

type Properties = BTreeMap<String, String>;

#[derive(clap::Args)]
pub(crate) struct JobFile {
    /// A .json, .toml or Storm Flux .yaml file, or one of linear, diamond, star and wordcount
    job: PathBuf,
    /// A value for ${KEY} in a Flux file; repeat for each
    #[arg(long = "property", value_name = "KEY=VALUE", value_parser = parse_property)]
    given: Vec<(String, String)>,
    /// More such values, from a Java properties file; --property wins
    #[arg(long, visible_alias = "filter", value_name = "FILE")]
    properties: Option<PathBuf>,
    /// Take ${ENV-NAME} in a Flux file from the environment
    #[arg(long)]
    env_filter: bool,
}

fn parse_property(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("expected KEY=VALUE")?;
    Ok((key.trim().into(), value.into()))
}

impl JobFile {
    /// TOML for `.toml`, Flux for `.yaml`, `.yml` and `.flux`, and JSON otherwise. Where there is no
    /// such file, the path may name a built-in job.
    pub(crate) fn read(&self) -> anyhow::Result<Job> {
        let path = &self.job;
        if !path.is_file()
            && let Some(job) = path.to_str().and_then(Job::built_in)
        {
            return Ok(job);
        }
        let properties = self.properties()?;
        let mut job = super::read(path, |file| parse(file, path, &properties))?;
        if job.name.is_empty() {
            job.name = "job".into();
        }
        Ok(job)
    }

    fn properties(&self) -> anyhow::Result<Properties> {
        let mut properties = match &self.properties {
            Some(path) => super::read(path, read_properties)?,
            None => Properties::new(),
        };
        for (name, value) in env::vars_os().filter(|_| self.env_filter) {
            let key = format!("{ENV_PREFIX}{}", name.display());
            properties.insert(key, value.display().to_string());
        }
        properties.extend(self.given.iter().cloned());
        Ok(properties)
    }
}

fn read_properties(file: File) -> anyhow::Result<Properties> {
    let text = convoy_table::read_text(file, MAX_BYTES)?;
    let mut properties = Properties::new();
    let mut lines = PropertiesIter::new_with_encoding(text.as_bytes(), encoding_rs::UTF_8);
    lines.read_into(|key, value| drop(properties.insert(key, value)))?;
    Ok(properties)
}

fn parse(file: File, path: &Path, properties: &Properties) -> Result<Job, Error> {
    let text = convoy_table::read_text(file, MAX_BYTES)?;
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    match extension.to_str() {
        Some("toml") => Job::from_toml(&text),
        Some("yaml" | "yml" | "flux") => {
            let read = |name: &str, is_resource| read_include(path, name, is_resource);
            let (job, assumptions) = Job::from_flux_with(&text, properties, &read)?;
            for assumption in assumptions {
                super::note(assumption);
            }
            Ok(job)
        }
        _ => Job::from_json(&text),
    }
}

/// Storm looks for a file from the working directory, and for a resource in the topology's jar,
/// whose root was a folder above the including file. A resource may be only in that jar.
fn read_include(including: &Path, name: &str, is_resource: bool) -> Result<Option<String>, Error> {
    let fault =
        |cause: &dyn std::fmt::Display| Error::Invalid(format!("the included {name}: {cause}"));
    let including = path::absolute(including).map_err(|error| fault(&error))?;
    let folders = including.ancestors().skip(1);
    let found = if is_resource {
        let mut places = folders.map(|folder| folder.join(name.trim_start_matches('/')));
        places.find(|place| place.is_file())
    } else {
        let folders = iter::once(Path::new("")).chain(folders.take(1));
        let mut places = folders.map(|folder| folder.join(name));
        let found = places.find(|place| place.is_file());
        let missing = || fault(&"it is neither in the working directory nor beside this file");
        Some(found.ok_or_else(missing)?)
    };
    let Some(path) = found else {
        return Ok(None);
    };
    let file = File::open(path).map_err(|error| fault(&error))?;
    let text = convoy_table::read_text(file, MAX_BYTES).map_err(|error| fault(&error))?;
    Ok(Some(text))
}
