//! `convoy bench`.

use anyhow::{bail, ensure};
use convoy_testbed::bench::{ALL, Benchmark, Hardware, Outcome, Row, Setup};
use serde::Serialize;

use crate::{exit, output, process};

/// Measure Convoy on this machine, beside baselines
///
/// Starts its own clusters. Exits with 1 if a benchmark could not finish; a missed target or a skipped
/// benchmark is only reported.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  convoy bench cpu latency --repeats 5")]
pub(crate) struct Bench {
    /// The benchmarks to run [default: all]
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

impl Bench {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        let chosen: Vec<_> = if self.names.is_empty() {
            ALL.iter().collect()
        } else {
            self.names
                .iter()
                .map(|name| named(name))
                .collect::<Result<_, _>>()?
        };
        if self.list {
            self.print_list(&chosen)
        } else {
            process::block_on(self.measure(&chosen))
        }
    }

    fn print_list(&self, chosen: &[&Benchmark]) -> anyhow::Result<()> {
        if self.json {
            let entries = chosen
                .iter()
                .map(|one| serde_json::json!({"name": one.name, "about": one.about}));
            return output::json(&entries.collect::<Vec<_>>());
        }
        let mut table = output::table(["NAME", "MEASURES"]);
        output::line(
            table
                .add_rows(chosen.iter().map(|one| [one.name, one.about]))
                .trim_fmt(),
        )
    }

    async fn measure(&self, chosen: &[&Benchmark]) -> anyhow::Result<()> {
        let stop = process::stop_signal()?;
        let repeats = self
            .repeats
            .unwrap_or(if self.quick { 1 } else { 3 })
            .into();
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
        let failed = report
            .benchmarks
            .iter()
            .filter_map(|finished| match &finished.outcome {
                Outcome::Failed { reason } => Some(format!("{} failed: {reason}", finished.name)),
                _ => None,
            });
        let failed: Vec<_> = failed.collect();
        ensure!(failed.is_empty(), failed.join("; "));
        Ok(())
    }
}

fn named(name: &str) -> anyhow::Result<&'static Benchmark> {
    ALL.iter()
        .find(|benchmark| benchmark.name.eq_ignore_ascii_case(name))
        .ok_or_else(|| {
            let names: Vec<_> = ALL.iter().map(|benchmark| benchmark.name).collect();
            exit::bad_input(format!(
                "no benchmark is named {name:?}; the benchmarks are {}",
                names.join(", ")
            ))
        })
}

fn print(outcome: &Outcome) -> anyhow::Result<()> {
    match outcome {
        Outcome::Measured { rows } => {
            let mut table =
                output::table(["WHAT", "MEDIAN", "RANGE", "SAMPLES", "RATIO", "TARGET"]);
            output::line(table.add_rows(rows.iter().map(cells)).trim_fmt())
        }
        Outcome::Skipped { reason } => output::line(format_args!(" skipped: {reason}")),
        Outcome::Failed { reason } => output::line(format_args!(" failed: {reason}")),
    }
}

fn cells(row: &Row) -> [String; 6] {
    let ratio = row.ratio.zip(row.baseline.as_ref());
    let times = if ratio.is_some() { "×" } else { "" };
    let verdict = if row.met == Some(true) {
        "met"
    } else {
        "MISSED"
    };
    [
        row.what.clone(),
        format!("{} {}", rounded(row.median), row.unit),
        format!("{} to {}", rounded(row.min), rounded(row.max)),
        row.samples.len().to_string(),
        ratio
            .map(|(ratio, baseline)| format!("{}× {baseline}", rounded(ratio)))
            .unwrap_or_default(),
        row.target
            .map(|target| format!("{target}{times}: {verdict}"))
            .unwrap_or_default(),
    ]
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
