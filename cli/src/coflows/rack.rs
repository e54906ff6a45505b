//! `convoy rack`.

use convoy_client::Rack;
use convoy_scheduler::Rate;

use super::terms::Ceiling;
use crate::{connect::Connect, output};

/// Tell the coordinator how fast racks' uplinks are
#[derive(clap::Args)]
#[command(after_help = "Example:\n  convoy rack set r1 --uplink 40Gbit")]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Set a rack's uplink; running coflows follow at once
    #[command(after_help = "Example:\n  convoy rack set r1 --uplink 40Gbit")]
    Set {
        /// The name that its daemons are given with --rack
        name: String,
        /// The line rate each way, or `none` to stop limiting the rack
        #[arg(long, value_name = "RATE")]
        uplink: Ceiling,
        /// Print one JSON document
        #[arg(long)]
        json: bool,
    },
}

impl Args {
    pub(super) async fn run(self, connect: &Connect) -> anyhow::Result<()> {
        let Command::Set { name, uplink, json } = self.command;
        let client = connect.client().await?;
        let rack = client.set_uplink(&name, uplink.mbit()).await?;
        if rack.hosts == 0 {
            tracing::warn!("no host is in rack {name}; start its daemons with --rack {name}");
        }
        if json {
            output::json(&rack)
        } else {
            output::line(table(&[rack]))
        }
    }
}

pub(super) fn table(racks: &[Rack]) -> String {
    let mut table = output::table(["rack", "hosts", "uplink", "sending", "receiving"]);
    for rack in racks {
        let mut row = vec![rack.name.clone(), rack.hosts.to_string()];
        match &rack.uplink {
            Some(uplink) => {
                let rates = [uplink.link_mbit, uplink.sending_mbit, uplink.receiving_mbit];
                row.extend(rates.map(|mbit| Rate::mbit(mbit).to_string()));
            }
            None => row.push("not limited".into()),
        }
        table.add_row(row);
    }
    table.trim_fmt()
}
