//! `convoy show`.

use convoy_client::{Coflow, FlowState};
use convoy_scheduler::{Bytes, Rate};

use super::{Target, outcome};
use crate::{connect::Connect, output};

/// Show a coflow
#[derive(clap::Args)]
#[command(after_help = "Example:\n  convoy show 7 --flows")]
pub(crate) struct Args {
    #[command(flatten)]
    target: Target,
    /// List its flows too
    #[arg(long)]
    flows: bool,
}

#[derive(serde::Serialize)]
struct Detailed {
    #[serde(flatten)]
    coflow: Coflow,
    flow_list: Vec<FlowState>,
}

impl Args {
    pub(super) async fn run(self, connect: &Connect) -> anyhow::Result<()> {
        let json = self.target.json;
        let client = connect.client().await?;
        let id = self.target.id(&client).await?;
        let coflow = client.get(id).await?;
        if !self.flows {
            return outcome::print(&coflow, json);
        }
        let flow_list = client.flows(id).await?;
        if json {
            return output::json(&Detailed { coflow, flow_list });
        }
        outcome::print(&coflow, false)?;
        output::line(flow_table(flow_list))
    }
}

fn flow_table(flows: Vec<FlowState>) -> comfy_table::Table {
    let mut table = output::table([
        "flow",
        "source",
        "destination",
        "kind",
        "status",
        "sent",
        "rate",
        "relay",
    ]);
    for flow in flows {
        table.add_row([
            flow.index.to_string(),
            flow.source,
            flow.destination,
            flow.kind.to_string(),
            flow.status.to_string(),
            Bytes(flow.sent_bytes).to_string(),
            Rate::mbit(flow.rate_mbit).to_string(),
            flow.relay.unwrap_or_default(),
        ]);
    }
    table
}
