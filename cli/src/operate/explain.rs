//! `convoy explain`.

use convoy_client::Coflow;
use convoy_operate::explain::{Bottleneck, Explanation, explain};
use convoy_scheduler::Bytes;

use crate::{connect::Connect, output};

/// A share that would be printed as 0%.
const NEGLIGIBLE: f64 = 0.005;

/// Show why a coflow takes as long as it does: its queues over time, its bottleneck ports and who held them
#[derive(clap::Args)]
#[command(after_help = "Example:\n  convoy explain 12")]
pub(crate) struct Args {
    /// A running coflow, or one of the last 1,000 to end
    id: u64,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

impl Args {
    pub(super) async fn run(self, connect: &Connect) -> anyhow::Result<()> {
        let explanation = explain(&connect.client().await?, self.id).await?;
        if self.json {
            output::json(&explanation)
        } else {
            print(&explanation)
        }
    }
}

fn print(explanation: &Explanation) -> anyhow::Result<()> {
    let Explanation {
        coflow,
        samples,
        observed_ms,
        unhindered_ms,
        queues,
        bottlenecks,
        ..
    } = explanation;
    let Coflow {
        status,
        sent_bytes,
        bytes,
        cct_ms,
        reason,
        shortfall_bytes,
        ..
    } = coflow;
    let cct = cct_ms
        .map(|cct| format!(" in {cct:.1} ms"))
        .unwrap_or_default();
    let reason = reason
        .as_ref()
        .map(|reason| format!(": {reason}"))
        .unwrap_or_default();
    let (name, sent, size) = (
        label(coflow.id, &coflow.name),
        Bytes(*sent_bytes),
        Bytes(*bytes),
    );
    output::line(format_args!(
        "{name} {status}{cct}, {sent} of {size} sent{reason}\n"
    ))?;
    if *samples == 0 {
        return output::line(
            "There are no samples of it: it ran between two, or ended before the last 1,000 coflows or a restart.",
        );
    }

    let mut table = output::table(["from", "queue", "having sent", ""]);
    for entry in queues {
        let why = if entry.wide {
            "too wide for the ranked queues"
        } else {
            ""
        };
        table.add_row([
            format!("{:.1} ms", entry.at_ms),
            entry.queue.to_string(),
            Bytes(entry.sent_bytes).to_string(),
            why.into(),
        ]);
    }
    output::line(format_args!("{}\n", table.trim_fmt()))?;

    let mut table = output::table(["bottleneck", "for", "its share", "held by others"]);
    for port in bottlenecks {
        let (name, time) = (
            format!("{} {}", port.host, port.port),
            format!("{:.1} ms", port.time_ms),
        );
        table.add_row([name, time, percent(port.own_share), holders(port)]);
    }
    if *unhindered_ms > 0.0 {
        table.add_row(["no port".into(), format!("{unhindered_ms:.1} ms")]);
    }
    output::line(format_args!("{}\n", table.trim_fmt()))?;
    if *shortfall_bytes as f64 > 0.02 * *sent_bytes as f64 {
        output::line(format_args!(
            "Its senders were too slow to use {} of their grants.",
            Bytes(*shortfall_bytes)
        ))?;
    }
    output::line(format_args!(
        "From {samples} samples over {observed_ms:.1} ms."
    ))
}

fn holders(port: &Bottleneck) -> String {
    let named = || {
        port.holders
            .iter()
            .filter(|holder| holder.share >= NEGLIGIBLE)
    };
    let rest = port.others_share - named().map(|holder| holder.share).sum::<f64>();
    let lines = named().map(|holder| {
        format!(
            "{} {}",
            percent(holder.share),
            label(holder.id, &holder.name)
        )
    });
    lines
        .chain((rest >= NEGLIGIBLE).then(|| format!("{} other coflows", percent(rest))))
        .collect::<Vec<_>>()
        .join("\n")
}

fn label(id: u64, name: &str) -> String {
    if name.is_empty() {
        format!("coflow {id}")
    } else {
        format!("coflow {id} ({name})")
    }
}

fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}
