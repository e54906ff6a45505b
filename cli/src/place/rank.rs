//! `convoy rank`.

use std::{collections::BTreeMap, path::PathBuf};

use convoy_placement::{Formula, Rank, Window};
use serde::Serialize;
use serde_json::json;

use crate::{connect::Connect, output, process};

/// Rank hosts by how much steady CPU they have to spare
#[derive(clap::Args)]
#[command(after_help = "Example:\n  convoy rank\n  convoy rank samples.csv --formula paper")]
pub(crate) struct Args {
    /// Rows of host,cores,ghz,utilization (percent), in time order [default: the live hosts]
    #[arg(value_name = "SAMPLES.csv")]
    samples: Option<PathBuf>,
    /// scaled or paper
    #[arg(long, default_value_t)]
    formula: Formula,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Host {
    name: String,
    #[serde(flatten)]
    factors: Rank,
}

async fn live_windows(connect: &Connect) -> anyhow::Result<BTreeMap<String, Window>> {
    let mut windows = BTreeMap::new();
    for load in connect.client().await?.loads().await? {
        let window = Window {
            cores: load.cores,
            ghz: load.ghz,
            samples: load.utilization,
        };
        windows.insert(load.name, window);
    }
    Ok(windows)
}

impl Args {
    pub(super) fn run(self, connect: &Connect) -> anyhow::Result<()> {
        let windows = match &self.samples {
            Some(path) => super::read(path, Window::read_csv)?,
            None => process::block_on(live_windows(connect))?,
        };
        let ranked = windows.into_iter().map(|(name, window)| Host {
            name,
            factors: window.rank(self.formula),
        });
        let mut hosts: Vec<Host> = ranked.collect();
        hosts.sort_by(|a, b| b.factors.rank.total_cmp(&a.factors.rank));
        if self.json {
            output::json(&json!({ "formula": self.formula, "hosts": hosts }))
        } else if hosts.is_empty() {
            output::line("no host is up; start one with `convoy daemon`")
        } else {
            print(hosts)
        }
    }
}

fn print(hosts: Vec<Host>) -> anyhow::Result<()> {
    let mut table = output::table([
        "host", "rank", "cores", "GHz", "in use", "entropy", "swing", "samples", "",
    ]);
    for Host { name, factors } in hosts {
        table.add_row([
            name,
            format!("{:.3}", factors.rank),
            format!("{:.2}", factors.cores),
            format!("{:.2}", factors.ghz),
            format!("{:.1}%", 100.0 * factors.utilization),
            format!("{:.3}", factors.entropy),
            format!("{:.3}", factors.swing),
            factors.samples.to_string(),
            remarks(&factors),
        ]);
    }
    output::line(format_args!(
        "{}\n\nrank = cores × GHz × (1 − in use) × (1 − entropy × swing)",
        table.trim_fmt()
    ))
}

fn remarks(rank: &Rank) -> String {
    let mut remarks = Vec::new();
    if rank.erratic {
        remarks.push("erratic");
    }
    if rank.ghz_assumed {
        remarks.push("GHz assumed");
    }
    if rank.entropy_assumed {
        remarks.push("too few samples");
    }
    remarks.join(", ")
}
