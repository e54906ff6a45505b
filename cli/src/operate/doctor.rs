//! `convoy doctor`.

use std::time::Duration;

use anyhow::ensure;
use convoy_operate::doctor::{Finding, Level, Options, examine};

use crate::{connect::Connect, output};

/// Room for a transfer that is long enough to measure.
const SHORTEST_TIMEOUT: Duration = Duration::from_secs(2);

/// Check that the cluster is set up right
///
/// It checks versions, file limits, every pair of hosts, each link's and uplink's rate, and the sync
/// round trip. Each link is filled for a few seconds, unless its host is carrying coflows. Exits 1 if there is
/// a problem; warnings do not count.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  convoy doctor --host w1,w2,w3")]
pub(crate) struct Args {
    /// Send only between these hosts [default: all pairs of up to 64 hosts, and the links of up to
    /// 16]
    #[arg(long, value_delimiter = ',', value_name = "NAME[,NAME...]")]
    host: Vec<String>,
    /// Do not measure links
    #[arg(long)]
    no_rates: bool,
    /// How long to wait for each test coflow
    #[arg(long, default_value = "15s", value_name = "TIME", value_parser = timeout)]
    timeout: Duration,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

fn timeout(text: &str) -> anyhow::Result<Duration> {
    let timeout = humantime::parse_duration(text)?;
    ensure!(
        timeout >= SHORTEST_TIMEOUT,
        "a measurement needs at least {SHORTEST_TIMEOUT:?}"
    );
    Ok(timeout)
}

impl Args {
    pub(super) async fn run(self, connect: &Connect) -> anyhow::Result<()> {
        let options = Options {
            hosts: self.host,
            rates: !self.no_rates,
            timeout: self.timeout,
        };
        let mut findings = Vec::new();
        let mut report = |finding| {
            if !self.json {
                // The exit code must tell of problems even if nobody reads about them.
                let _ = print(&finding);
            }
            findings.push(finding);
        };
        examine(&connect.client().await?, &options, &mut report).await?;
        let problems = findings
            .iter()
            .filter(|finding| finding.level == Level::Problem)
            .count();
        if self.json {
            output::json(&serde_json::json!({ "problems": problems, "findings": findings }))?;
        }
        let plural = if problems == 1 { "" } else { "s" };
        ensure!(problems == 0, "found {problems} problem{plural}");
        Ok(())
    }
}

fn print(finding: &Finding) -> anyhow::Result<()> {
    let level = match finding.level {
        Level::Ok => "ok",
        Level::Skipped => "skipped",
        Level::Warning => "warning",
        Level::Problem => "PROBLEM",
    };
    let mut line = format!("{level:8} {:8} {}", finding.check, finding.detail);
    if let Some(remedy) = &finding.remedy {
        line += &format!("; {remedy}");
    }
    output::line(line)
}
