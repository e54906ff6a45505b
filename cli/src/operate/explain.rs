//! `convoy explain`.

use convoy_client::Coflow;
use convoy_operate::explain::{Bottleneck, Explanation, OrderEntry, explain};
use convoy_scheduler::Bytes;

use crate::{
    coflows::{Target, order_cell},
    connect::Connect,
    output,
};

/// A share that would be printed as 0%.
const NEGLIGIBLE: f64 = 0.005;
/// Unused grants below this share of the bytes sent are ordinary, and not mentioned.
const NOTABLE_SHORTFALL: f64 = 0.02;
/// Unscheduled traffic that was there for this share of the time is the likelier cause of them.
const MOSTLY: f64 = 0.5;

/// Show why a coflow is slow: its place in the order, its bottlenecks and who held them
///
/// It may be running, or one of the last 1,000 to end.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  convoy explain 12\n  convoy explain backup")]
pub(crate) struct Args {
    #[command(flatten)]
    target: Target,
}

impl Args {
    pub(super) async fn run(self, connect: &Connect) -> anyhow::Result<()> {
        let client = connect.client().await?;
        let explanation = explain(&client, self.target.id(&client).await?).await?;
        if self.target.json {
            output::json(&explanation)
        } else {
            print(&explanation)
        }
    }
}

fn print(explanation: &Explanation) -> anyhow::Result<()> {
    let coflow = &explanation.coflow;
    output::line(format_args!("{}\n", headline(coflow)))?;
    if explanation.samples == 0 {
        return output::line(
            "There are no samples of it: it ran between two, \
             or ended before the last 1,000 coflows or a restart.",
        );
    }
    if explanation.orders.iter().any(|entry| entry.order.is_some()) {
        output::line(format_args!("{}\n", order_table(&explanation.orders)))?;
    }
    output::line(format_args!("{}\n", bottleneck_table(explanation)))?;
    for shared in &explanation.unscheduled {
        output::line(format_args!(
            "Unscheduled traffic, which belongs to no coflow, took {} of {} {} for {:.1} ms.",
            percent(shared.share),
            shared.host,
            shared.port,
            shared.time_ms
        ))?;
    }
    if let Some(shortfall) = shortfall(explanation) {
        output::line(shortfall)?;
    }
    output::line(format_args!(
        "From {} samples over {:.1} ms.",
        explanation.samples, explanation.observed_ms
    ))
}

fn shortfall(explanation: &Explanation) -> Option<String> {
    let coflow = &explanation.coflow;
    if coflow.shortfall_bytes as f64 <= NOTABLE_SHORTFALL * coflow.sent_bytes as f64 {
        return None;
    }
    let unused = Bytes(coflow.shortfall_bytes);
    let shared = explanation.unscheduled.iter();
    let shared_ms: f64 = shared.map(|shared| shared.time_ms).sum();
    Some(if shared_ms > MOSTLY * explanation.observed_ms {
        format!("Beside that traffic, {unused} of its grants went unused.")
    } else {
        format!("Its senders were too slow to use {unused} of their grants.")
    })
}

fn headline(coflow: &Coflow) -> String {
    let mut line = format!("{} {}", label(coflow.id, &coflow.name), coflow.status);
    if let Some(cct) = coflow.cct_ms {
        line += &format!(" in {cct:.1} ms");
    }
    line += &format!(
        ", {} of {} sent",
        Bytes(coflow.sent_bytes),
        Bytes(coflow.bytes)
    );
    if let Some(reason) = &coflow.reason {
        line += &format!(": {reason}");
    }
    line
}

fn order_table(orders: &[OrderEntry]) -> String {
    let mut table = output::table(["from", "order", "having sent", ""]);
    for entry in orders {
        let why = match entry.queue {
            Some(queue) if entry.wide => format!("in queue {queue}, as too wide for the others"),
            Some(queue) => format!("in queue {queue}"),
            None => String::new(),
        };
        table.add_row([
            format!("{:.1} ms", entry.at_ms),
            order_cell(entry.order),
            Bytes(entry.sent_bytes).to_string(),
            why,
        ]);
    }
    table.trim_fmt()
}

fn bottleneck_table(explanation: &Explanation) -> String {
    let mut table = output::table(["bottleneck", "for", "its share", "held by others"]);
    for port in &explanation.bottlenecks {
        table.add_row([
            format!("{} {}", port.host, port.port),
            format!("{:.1} ms", port.time_ms),
            percent(port.own_share),
            holders(port),
        ]);
    }
    let unhindered_ms = explanation.unhindered_ms;
    if unhindered_ms > 0.0 {
        table.add_row(["no link".into(), format!("{unhindered_ms:.1} ms")]);
    }
    table.trim_fmt()
}

fn holders(port: &Bottleneck) -> String {
    let mut lines = Vec::new();
    let mut rest = port.others_share;
    for holder in &port.holders {
        if holder.share >= NEGLIGIBLE {
            let name = label(holder.id, &holder.name);
            lines.push(format!("{} {name}", percent(holder.share)));
            rest -= holder.share;
        }
    }
    if rest >= NEGLIGIBLE {
        lines.push(format!("{} other coflows", percent(rest)));
    }
    lines.join("\n")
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
