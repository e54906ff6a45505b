//! `convoy record`.

use std::{
    fmt::Write,
    path::PathBuf,
    time::{Duration, SystemTime},
};

use anyhow::{Context, bail};
use convoy_client::Carried;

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
    /// Watch from now for this long, or until Ctrl-C; each burst of a long-lived connection is then a coflow
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration, conflicts_with_all = ["last", "since"])]
    duration: Option<Duration>,
    /// The CSV file to write [default: stdout]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

impl Args {
    pub(super) async fn run(self, connect: &Connect) -> anyhow::Result<()> {
        let client = connect.client().await?;
        let cannot_write = |file: &PathBuf| format!("cannot write {}", file.display());
        let carried = if let Some(duration) = self.duration {
            // A file that cannot be written is better found before the recording than after it.
            if let Some(file) = &self.out {
                std::fs::File::options()
                    .append(true)
                    .create(true)
                    .open(file)
                    .with_context(|| cannot_write(file))?;
            }
            let stop = process::stop_signal()?;
            client
                .record(tokio::time::timeout(duration, stop.cancelled()))
                .await?
        } else {
            let since = self
                .since
                .and_then(|since| SystemTime::now().checked_sub(since));
            let most = self.last.map_or(usize::MAX, |last| last as usize);
            client
                .history(most, since.unwrap_or(SystemTime::UNIX_EPOCH))
                .await?
        };
        let merged = carried
            .iter()
            .filter(|coflow| coflow.merged_bursts > 0)
            .count();
        if merged > 0 {
            tracing::warn!(
                "{merged} coflows each hold several bursts of traffic; --duration records bursts apart"
            );
        }
        let trace = csv(&carried)?;
        match &self.out {
            Some(file) => std::fs::write(file, trace + "\n").with_context(|| cannot_write(file)),
            None => output::line(trace),
        }
    }
}

/// Host names hold nothing that needs quoting, or that a spreadsheet would take for a formula.
fn csv(carried: &[Carried]) -> anyhow::Result<String> {
    let Some(start) = carried
        .iter()
        .map(|coflow| coflow.arrival_ms)
        .reduce(f64::min)
    else {
        bail!("the cluster carried nothing between hosts in that time");
    };
    let mut trace = String::from("coflow,arrival_ms,source,destination,bytes");
    for Carried {
        coflow,
        burst,
        arrival_ms,
        flows,
        ..
    } in carried
    {
        let id = if *burst == 0 {
            coflow.to_string()
        } else {
            format!("{coflow}r{burst}")
        };
        for (source, destination, bytes) in flows {
            write!(
                trace,
                "\n{id},{:.1},{source},{destination},{bytes}",
                arrival_ms - start
            )?;
        }
    }
    Ok(trace)
}
