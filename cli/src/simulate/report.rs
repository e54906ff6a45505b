//! `convoy report`.

use std::{fs, path::PathBuf};

use anyhow::Context;
use convoy_simulator::{Report, Results};

use super::failure;
use crate::output;

/// Compare the results of sim and replay
#[derive(clap::Args)]
#[command(after_help = "Example:\n  convoy report live simulated --html report.html")]
pub(crate) struct Args {
    /// Folders that sim or replay wrote with --out
    #[arg(required = true, value_name = "DIR")]
    folders: Vec<PathBuf>,
    /// Also write one self-contained page, with CDFs and a timeline
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

impl Args {
    pub(super) fn run(self) -> anyhow::Result<()> {
        let mut runs = Vec::new();
        for folder in &self.folders {
            let results = Results::read(folder).map_err(failure)?;
            runs.push((folder.display().to_string(), results));
        }
        let report = Report::new(runs);
        if let Some(path) = &self.html {
            fs::write(path, report.html()?)
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        if self.json {
            output::json(&report)
        } else {
            output::line(report.text())
        }
    }
}
