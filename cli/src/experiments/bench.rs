//! `convoy bench`.

use anyhow::{bail, ensure};
use convoy_testbed::bench::{ALL, Benchmark, Hardware, Outcome, Row, Setup};
use serde::Serialize;
use serde_json::json;

use crate::{exit, output, process};

/// Measure Convoy on this machine, beside baselines
///
/// Starts its own clusters. Exits with 1 if a benchmark could not finish; a missed target or a
/// skipped benchmark is only reported.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  convoy bench cpu latency --repeats 5")]
pub(crate) struct Args {
    /// The benchmarks to run, or a group such as `programs` [default: all]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// How often to repeat each measurement [default: 3, or 1 with --quick]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1000))]
    repeats: Option<u16>,
    /// Shrink the sizes, to check only that the benchmarks run
    #[arg(long)]
    quick: bool,
    /// Print one JSON document, with every sample
    #[arg(long)]
    json: bool,
    /// List the benchmarks and run none
    #[arg(long)]
    list: bool,
}

#[derive(Serialize)]
struct Report {
    hardware: Hardware,
    debug_build: bool,
    quick: bool,
    repeats: usize,
    benchmarks: Vec<Finished>,
}

#[derive(Serialize)]
struct Finished {
    name: &'static str,
    #[serde(flatten)]
    outcome: Outcome,
}

impl Args {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        let chosen = self.chosen()?;
        if self.list {
            self.print_list(&chosen)
        } else {
            process::block_on(self.measure(&chosen))
        }
    }

    fn chosen(&self) -> anyhow::Result<Vec<&'static Benchmark>> {
        if self.names.is_empty() {
            return Ok(ALL.iter().collect());
        }
        let mut chosen = Vec::new();
        for name in &self.names {
            chosen.extend(named(name)?);
        }
        Ok(chosen)
    }

    fn print_list(&self, chosen: &[&Benchmark]) -> anyhow::Result<()> {
        if self.json {
            let entry = |one: &&Benchmark| json!({ "name": one.name, "about": one.about });
            return output::json(&chosen.iter().map(entry).collect::<Vec<_>>());
        }
        let mut table = output::table(["NAME", "MEASURES"]);
        table.add_rows(chosen.iter().map(|one| [one.name, one.about]));
        output::line(table.trim_fmt())
    }

    async fn measure(&self, chosen: &[&Benchmark]) -> anyhow::Result<()> {
        let stop = process::stop_signal()?;
        let default_repeats = if self.quick { 1 } else { 3 };
        let repeats = usize::from(self.repeats.unwrap_or(default_repeats));
        let setup = Setup::new(std::env::current_exe()?, repeats, self.quick);
        let mut report = Report {
            hardware: Hardware::of_this_machine()?,
            debug_build: cfg!(debug_assertions),
            quick: self.quick,
            repeats,
            benchmarks: Vec::new(),
        };
        if !self.json {
            output::line(format_args!("Hardware: {}", report.hardware))?;
            if report.quick || report.debug_build {
                output::line("A quick run or a debug build says nothing about the targets.")?;
            }
        }
        for benchmark in chosen {
            if !self.json {
                output::line(format_args!("\n{}: {}", benchmark.name, benchmark.about))?;
            }
            let Some(outcome) = stop.run_until_cancelled(benchmark.run(&setup)).await else {
                bail!("interrupted during {}", benchmark.name);
            };
            if !self.json {
                print(&outcome)?;
            }
            report.benchmarks.push(Finished {
                name: benchmark.name,
                outcome,
            });
        }
        if self.json {
            output::json(&report)?;
        }
        report.check()
    }
}

impl Report {
    /// Fails if any benchmark did.
    fn check(&self) -> anyhow::Result<()> {
        let mut failures = Vec::new();
        for Finished { name, outcome } in &self.benchmarks {
            if let Outcome::Failed { reason } = outcome {
                failures.push(format!("{name} failed: {reason}"));
            }
        }
        ensure!(failures.is_empty(), failures.join("; "));
        Ok(())
    }
}

/// The benchmark of that name or, if there is none, all whose names start with it and a hyphen.
fn named(name: &str) -> anyhow::Result<Vec<&'static Benchmark>> {
    if let Some(found) = ALL.iter().find(|one| one.name.eq_ignore_ascii_case(name)) {
        return Ok(vec![found]);
    }
    let prefix = format!("{}-", name.to_lowercase());
    let group = ALL.iter().filter(|one| one.name.starts_with(&prefix));
    let group: Vec<_> = group.collect();
    if !group.is_empty() {
        return Ok(group);
    }
    let names: Vec<_> = ALL.iter().map(|one| one.name).collect();
    Err(exit::bad_input(format!(
        "no benchmark is named {name:?}; the benchmarks are {}",
        names.join(", ")
    )))
}

fn print(outcome: &Outcome) -> anyhow::Result<()> {
    match outcome {
        Outcome::Measured { rows } => {
            let mut table =
                output::table(["WHAT", "MEDIAN", "RANGE", "SAMPLES", "RATIO", "TARGET"]);
            table.add_rows(rows.iter().map(cells));
            output::line(table.trim_fmt())
        }
        Outcome::Skipped { reason } => output::line(format_args!(" skipped: {reason}")),
        Outcome::Failed { reason } => output::line(format_args!(" failed: {reason}")),
    }
}

fn cells(row: &Row) -> [String; 6] {
    [
        row.what.clone(),
        format!("{} {}", rounded(row.median), row.unit),
        format!("{} to {}", rounded(row.min), rounded(row.max)),
        row.samples.len().to_string(),
        ratio_cell(row).unwrap_or_default(),
        target_cell(row).unwrap_or_default(),
    ]
}

fn ratio_cell(row: &Row) -> Option<String> {
    let baseline = row.baseline.as_ref()?;
    Some(format!("{}× {baseline}", rounded(row.ratio?)))
}

fn target_cell(row: &Row) -> Option<String> {
    let times = if row.ratio.is_some() { "×" } else { "" };
    let verdict = if row.met? { "met" } else { "MISSED" };
    Some(format!("{}{times}: {verdict}", row.target?))
}

/// Four significant digits, and no decimals on a whole number.
fn rounded(value: f64) -> String {
    let decimals = if value.fract() == 0.0 {
        0.0
    } else {
        3.0 - value.abs().log10().floor()
    };
    format!("{value:.*}", decimals.clamp(0.0, 6.0) as usize)
}
