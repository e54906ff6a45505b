//! `place`, `rank` and `stability`.

mod comparison;
pub(crate) mod job_file;
mod kubernetes;
mod placement;
mod rank;
mod stability;
mod workers;

use std::{
    fmt::Display,
    fs::{self, File},
    io::{self, Write},
    path::Path,
};

use anyhow::Context;

use crate::{connect::Connect, exit::bad_input};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    Place(placement::Args),
    Rank(rank::Args),
    Stability(stability::Args),
}

impl Command {
    pub(crate) fn run(self, connect: &Connect) -> anyhow::Result<()> {
        match self {
            Self::Place(args) => args.run(connect),
            Self::Rank(args) => args.run(connect),
            Self::Stability(args) => args.run(),
        }
    }
}

/// Reads a user's file. Any failure is bad input, and names the file.
fn read<T, E: Display>(path: &Path, parse: impl FnOnce(File) -> Result<T, E>) -> anyhow::Result<T> {
    let fault = |cause: &dyn Display| bad_input(format_args!("{}: {cause}", path.display()));
    let file = File::open(path).map_err(|error| fault(&error))?;
    parse(file).map_err(|error| fault(&error))
}

fn write_svg(path: &Path, svg: &str) -> anyhow::Result<()> {
    fs::write(path, svg).with_context(|| format!("cannot write {}", path.display()))
}

/// Tells the user of an assumption, apart from the result.
pub(crate) fn note(text: impl Display) {
    // A closed stderr is no reason to withhold the result.
    let _ = writeln!(io::stderr(), "note: {text}");
}
