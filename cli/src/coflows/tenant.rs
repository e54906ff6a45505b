//! `convoy tenant`.

use convoy_client::{Tenant, TenantChange};
use convoy_control::terms::unknown_tenant;
use convoy_scheduler::{Bytes, Rate};

use super::terms::Ceiling;
use crate::{connect::Connect, exit::bad_input, output};

/// Share the cluster between teams
#[derive(clap::Args)]
#[command(after_help = "Example:\n  convoy tenant set research --weight 3")]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Make a tenant, or change one; running coflows follow at once
    #[command(after_help = "Example:\n  convoy tenant set research --weight 3 --cap 5Gbit")]
    Set {
        name: String,
        /// Its part of each link that others want too [default: as it is, or 1 for a new tenant]
        #[arg(long, value_name = "W", allow_negative_numbers = true)]
        weight: Option<f64>,
        /// The most that it gets of any one link, or `none` [default: as it is]
        #[arg(long, value_name = "RATE")]
        cap: Option<Ceiling>,
        /// Print one JSON document
        #[arg(long)]
        json: bool,
    },
    /// Remove a tenant that has nothing running; its files stay
    #[command(after_help = "Example:\n  convoy tenant remove research")]
    Remove { name: String },
}

impl Args {
    pub(super) async fn run(self, connect: &Connect) -> anyhow::Result<()> {
        let client = connect.client().await?;
        match self.command {
            Command::Set {
                name,
                weight,
                cap,
                json,
            } => {
                let mut change = TenantChange::default();
                change.weight = weight;
                change.cap_mbit = cap.map(Ceiling::mbit);
                let tenant = client.set_tenant(&name, change).await?;
                if json {
                    output::json(&tenant)
                } else {
                    output::line(table(&[tenant]))
                }
            }
            Command::Remove { name } => {
                let tenants = client.cluster().await?.tenants;
                client.remove_tenant(&name).await?;
                match tenants.iter().any(|tenant| tenant.name == name) {
                    true => Ok(()),
                    false => Err(bad_input(unknown_tenant(&name))),
                }
            }
        }
    }
}

pub(super) fn table(tenants: &[Tenant]) -> String {
    let mut table = output::table(["tenant", "weight", "cap", "running", "granted", "sent"]);
    for tenant in tenants {
        table.add_row([
            tenant.name.clone(),
            tenant.weight.to_string(),
            tenant
                .cap_mbit
                .map_or("none".into(), |cap| Rate::mbit(cap).to_string()),
            tenant.running_coflows.to_string(),
            Rate::mbit(tenant.rate_mbit).to_string(),
            Bytes(tenant.sent_bytes).to_string(),
        ]);
    }
    table.trim_fmt()
}
