//! `convoy top`.

use std::{
    io::{self, IsTerminal},
    time::Duration,
};

use convoy_client::{Client, Coflow, Host, HostState};
use convoy_scheduler::{Bytes, Rate};
use terminal_size::{Height, terminal_size};

use crate::{connect::Connect, output};

const BAR: usize = 10;
/// Lines of a frame that are not rows of its tables, with one for the cursor.
const OTHER_LINES: usize = 6;

/// Watch the busiest ports and the running coflows, until interrupted
#[derive(clap::Args)]
#[command(after_help = "Example:\n  convoy top --every 500ms")]
pub(crate) struct Args {
    /// The time between frames
    #[arg(long, default_value = "1s", value_name = "TIME", value_parser = humantime::parse_duration)]
    every: Duration,
    /// Stop after this many frames [default: 1 if stdout is not a terminal]
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u64).range(1..))]
    frames: Option<u64>,
}

impl Args {
    pub(super) async fn run(self, connect: &Connect) -> anyhow::Result<()> {
        let terminal = io::stdout().is_terminal();
        let mut options = connect.options();
        options.patience = Duration::ZERO;
        let client = Client::connect_with(&connect.coordinator, &options).await?;
        for number in 0..self.frames.unwrap_or(if terminal { u64::MAX } else { 1 }) {
            if number > 0 {
                tokio::time::sleep(self.every.max(Duration::from_millis(100))).await;
            }
            if !terminal {
                output::line(frame(&client, usize::MAX).await?)?;
                continue;
            }
            let lines = terminal_size().map_or(24, |(_, Height(lines))| lines.into());
            let frame = frame(&client, usize::saturating_sub(lines, OTHER_LINES)).await;
            let text = frame
                .unwrap_or_else(|error| error.to_string())
                .replace('\n', "\x1b[K\n");
            // From the top, with long lines cut, clearing what is left of the last frame. No mode outlasts
            // this write, so an interrupt leaves the terminal as it was.
            output::line(format_args!("\x1b[H\x1b[?7l{text}\x1b[?7h\x1b[J"))?;
        }
        Ok(())
    }
}

async fn frame(client: &Client, rows: usize) -> anyhow::Result<String> {
    let (cluster, mut coflows) = tokio::try_join!(client.cluster(), client.running())?;
    let mut hosts = cluster.hosts;
    let summary = format!(
        "policy {}, sync every {:.0} ms; {} of {} hosts up; {} running; {} granted",
        cluster.settings.policy,
        cluster.interval_ms,
        hosts
            .iter()
            .filter(|host| host.state == HostState::Up)
            .count(),
        hosts.len(),
        coflows.len(),
        Rate::mbit(hosts.iter().fold(0.0, |sum, host| sum + host.sending_mbit)),
    );
    let load = |host: &Host| match host.state {
        // In whole percent, so that full ports keep their order from frame to frame.
        HostState::Up => {
            (100.0 * host.sending_mbit.max(host.receiving_mbit) / host.usable_mbit).round()
        }
        _ => f64::INFINITY,
    };
    hosts.sort_by(|a, b| load(b).total_cmp(&load(a)));
    hosts.truncate(rows - coflows.len().min(rows / 2));
    coflows.sort_by_key(|coflow| (coflow.queue, coflow.id));
    coflows.truncate(rows - hosts.len());
    Ok(format!(
        "{summary}\n\n{}\n\n{}",
        host_table(&hosts),
        coflow_table(&coflows)
    ))
}

fn host_table(hosts: &[Host]) -> String {
    let mut table = output::table(["host", "state", "link", "uplink", "downlink"]);
    for host in hosts {
        let port = |mbit: f64| format!("{} {:>10}", bar(mbit / host.usable_mbit), Rate::mbit(mbit));
        let link = Rate::mbit(host.link_mbit).to_string();
        table.add_row([
            host.name.clone(),
            host.state.to_string(),
            link,
            port(host.sending_mbit),
            port(host.receiving_mbit),
        ]);
    }
    table.trim_fmt()
}

fn coflow_table(coflows: &[Coflow]) -> String {
    let mut table = output::table(["coflow", "queue", "flows", "granted", "sent", "name"]);
    for coflow in coflows {
        table.add_row([
            coflow.id.to_string(),
            coflow.queue.to_string(),
            format!("{}/{}", coflow.finished_flows, coflow.flows),
            Rate::mbit(coflow.rate_mbit).to_string(),
            format!(
                "{} {}",
                bar(coflow.sent_bytes as f64 / coflow.bytes as f64),
                Bytes(coflow.sent_bytes)
            ),
            coflow.name.clone(),
        ]);
    }
    table.trim_fmt()
}

fn bar(share: f64) -> String {
    let full = ((share * BAR as f64).round() as usize).min(BAR);
    format!("[{:BAR$}]", "#".repeat(full))
}
