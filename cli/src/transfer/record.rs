//! `convoy record`.

use std::{
    collections::HashMap,
    fmt::Write,
    fs::{self, File},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use anyhow::{Context, bail};
use convoy_client::{Carried, Client};

use crate::{connect::Connect, output, process};

/// Write what the cluster carried as a trace, for `convoy sim` and `convoy replay`
///
/// By default, every coflow in the coordinator's history and all that are running.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  convoy record --since 1h --out today.csv\n  \
                        convoy sim today.csv --policy fair,aalo,ostb"
)]
pub(crate) struct Args {
    /// Only the newest so many coflows
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u32).range(1..))]
    last: Option<u32>,
    /// Only coflows submitted within this time before now
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    since: Option<Duration>,
    /// Watch from now for this long, or until Ctrl-C; each burst of a long-lived connection is
    /// then a coflow
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    #[arg(conflicts_with_all = ["last", "since"])]
    duration: Option<Duration>,
    /// The CSV file to write [default: stdout]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

impl Args {
    pub(super) async fn run(self, connect: &Connect) -> anyhow::Result<()> {
        let client = connect.client().await?;
        let carried = match self.duration {
            Some(duration) => self.watch(&client, duration).await?,
            None => self.read_history(&client).await?,
        };
        let merged = carried
            .iter()
            .filter(|coflow| coflow.merged_bursts > 0)
            .count();
        if merged > 0 {
            tracing::warn!(
                "{merged} coflows each hold several bursts of traffic; --duration records bursts \
                 apart"
            );
        }
        let trace = csv(&carried)?;
        match &self.out {
            Some(file) => fs::write(file, trace + "\n").with_context(|| cannot_write(file)),
            None => output::line(trace),
        }
    }

    async fn watch(&self, client: &Client, duration: Duration) -> anyhow::Result<Vec<Carried>> {
        // A file that cannot be written is better found before the recording than after it.
        if let Some(file) = &self.out {
            let opened = File::options().append(true).create(true).open(file);
            opened.with_context(|| cannot_write(file))?;
        }
        let stop = process::stop_signal()?;
        let until = tokio::time::timeout(duration, stop.cancelled());
        Ok(client.record(until).await?)
    }

    async fn read_history(&self, client: &Client) -> anyhow::Result<Vec<Carried>> {
        let most = self.last.map_or(usize::MAX, |last| last as usize);
        let since = self
            .since
            .and_then(|age| SystemTime::now().checked_sub(age))
            .unwrap_or(SystemTime::UNIX_EPOCH);
        Ok(client.history(most, since).await?)
    }
}

fn cannot_write(file: &Path) -> String {
    format!("cannot write {}", file.display())
}

/// Host names hold nothing that needs quoting, or that a spreadsheet would take for a formula.
fn csv(carried: &[Carried]) -> anyhow::Result<String> {
    let arrivals = carried.iter().map(|burst| burst.arrival_ms);
    let Some(start_ms) = arrivals.reduce(f64::min) else {
        bail!("the cluster carried nothing between hosts in that time");
    };
    let mut trace = String::from("coflow,arrival_ms,source,destination,bytes");
    // A program goes by the number of its first burst, since its name could need quoting.
    let mut programs = HashMap::new();
    for burst in carried {
        let mut id = match burst.burst {
            0 => burst.coflow.to_string(),
            restart => format!("{}r{restart}", burst.coflow),
        };
        if let Some(program) = &burst.program {
            write!(id, "@{}", programs.entry(program).or_insert(burst.coflow))?;
        }
        let arrival_ms = burst.arrival_ms - start_ms;
        for (source, destination, bytes) in &burst.flows {
            write!(
                trace,
                "\n{id},{arrival_ms:.1},{source},{destination},{bytes}"
            )?;
        }
    }
    Ok(trace)
}
