//! `convoy stability`.

use std::{ops::RangeInclusive, path::PathBuf};

use convoy_placement::stability::{Report, State, Study, Workflow, analyse, read_runs};

use super::{read, write_svg};
use crate::{exit::bad_input, output};

/// Find the host counts at which a workload runs predictably
#[derive(clap::Args)]
#[command(after_help = "Example:\n  convoy stability --hosts 4-12 --svg stability.svg")]
pub(crate) struct Args {
    /// Measured rows of hosts,complexity,runtime; without it, the runs are simulated
    #[arg(
        value_name = "RUNS.csv",
        conflicts_with_all = ["workflow", "hosts", "complexity", "runs", "seed"]
    )]
    measured: Option<PathBuf>,
    /// Simulate these rows of job,runtime,after instead of the built-in Montage shape
    #[arg(long, value_name = "FILE.csv")]
    workflow: Option<PathBuf>,
    /// The host counts to simulate
    #[arg(long, value_name = "FROM-TO", default_value = "5-15", value_parser = parse_range)]
    hosts: RangeInclusive<usize>,
    /// How much hosts differ, drift and are misjudged
    #[arg(long, value_delimiter = ',', default_values_t = Study::default().complexities)]
    complexity: Vec<f64>,
    /// Runs for each host count and complexity
    #[arg(long, default_value_t = Study::default().runs)]
    runs: usize,
    /// The same seed gives the same runs
    #[arg(long, default_value_t = Study::default().seed)]
    seed: u64,
    /// Also plot the result
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

fn parse_range(text: &str) -> Result<RangeInclusive<usize>, &'static str> {
    const EXPECTED: &str = "expected FROM-TO, such as 5-15";
    let count = |text: &str| text.trim().parse().or(Err(EXPECTED));
    let (from, to) = text.split_once('-').ok_or(EXPECTED)?;
    Ok(count(from)?..=count(to)?)
}

impl Args {
    pub(super) fn run(self) -> anyhow::Result<()> {
        let report = match &self.measured {
            Some(path) => read(path, |file| analyse(&read_runs(file)?))?,
            None => self.simulate()?,
        };
        if let Some(path) = &self.svg {
            write_svg(path, &report.plot())?;
        }
        if self.json {
            output::json(&report)
        } else {
            print(&report)
        }
    }

    fn simulate(&self) -> anyhow::Result<Report> {
        let workflow = match &self.workflow {
            Some(path) => read(path, Workflow::read_csv)?,
            None => Workflow::montage(),
        };
        let mut study = Study::default();
        study.hosts = self.hosts.clone();
        study.complexities = self.complexity.clone();
        study.runs = self.runs;
        study.seed = self.seed;
        let runs = study.simulate(&workflow).map_err(bad_input)?;
        analyse(&runs).map_err(bad_input)
    }
}

fn print(report: &Report) -> anyhow::Result<()> {
    let number = |value: Option<f64>| value.map_or("-".into(), |value| format!("{value:.3}"));
    let mut table = output::table(["hosts", "runtime", "σ avg", "σ std", "state"]);
    for count in &report.counts {
        let state = match count.state {
            State::Order => "Order",
            State::Chaos => "Chaos",
            State::Unknown => "-",
        };
        table.add_row([
            count.hosts.to_string(),
            number(Some(count.runtime)),
            number(count.sigma_avg),
            number(count.sigma_std),
            state.into(),
        ]);
    }
    table.add_row([
        "mean".into(),
        String::new(),
        number(report.mean_sigma_avg),
        number(report.mean_sigma_std),
    ]);
    let counts: Vec<String> = report.recommended.iter().map(usize::to_string).collect();
    let counts = if counts.is_empty() {
        "none; try a wider range".into()
    } else {
        counts.join(", ")
    };
    output::line(format_args!(
        "{}\n\nRecommended host counts: {counts}\n\
         Chaos means a σ above its mean, so it compares these counts only with one another.",
        table.trim_fmt()
    ))
}
