//! `convoy status`.

use std::cmp::Reverse;

use convoy_client::{Cluster, Coflow, Leadership, Tenant};
use convoy_control::terms::DEFAULT_TENANT;
use convoy_scheduler::{Bytes, Rate};

use super::{order_cell, outcome::outlook, rack, tenant};
use crate::{connect::Connect, output};

/// How many of the newest coflows fit on a screen below the hosts.
const LAST_IN_TABLE: usize = 20;
/// A program can take more, though not the whole history by default.
const LAST_IN_JSON: usize = 1000;

/// Show the hosts, racks and tenants, the running coflows and the latest results
#[derive(clap::Args)]
#[command(after_help = "Example:\n  convoy status --json")]
pub(crate) struct Args {
    /// How many of the newest coflows to show, beside all that are running [default: 20, or 1000
    /// with --json]
    #[arg(long, value_name = "COUNT")]
    last: Option<usize>,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

#[derive(serde::Serialize)]
struct State {
    #[serde(flatten)]
    cluster: Cluster,
    coflows: Vec<Coflow>,
}

impl Args {
    pub(super) async fn run(self, connect: &Connect) -> anyhow::Result<()> {
        let client = connect.client().await?;
        let default_last = if self.json {
            LAST_IN_JSON
        } else {
            LAST_IN_TABLE
        };
        let last = self.last.unwrap_or(default_last);
        let (cluster, mut coflows, running) =
            tokio::try_join!(client.cluster(), client.list(last), client.running())?;
        coflows.extend(running);
        coflows.sort_by_key(|coflow| Reverse(coflow.id));
        coflows.dedup_by_key(|coflow| coflow.id);
        if self.json {
            return output::json(&State { cluster, coflows });
        }

        if let Some(leadership) = &cluster.leadership {
            output::line(leader_line(leadership))?;
        }
        output::line(format_args!(
            "policy {}, sync every {:.0} ms\n",
            cluster.settings.policy, cluster.interval_ms
        ))?;
        if cluster.hosts.is_empty() {
            output::line("no hosts; start one with `convoy daemon --name NAME`")?;
        } else {
            output::line(host_table(&cluster))?;
        }
        if !cluster.racks.is_empty() {
            output::line(format_args!("\n{}", rack::table(&cluster.racks)))?;
        }
        let is_set = |tenant: &Tenant| tenant.name != DEFAULT_TENANT || tenant.cap_mbit.is_some();
        let has_tenants = cluster.tenants.iter().any(is_set);
        if has_tenants {
            output::line(format_args!("\n{}", tenant::table(&cluster.tenants)))?;
        }
        if coflows.is_empty() {
            Ok(())
        } else {
            output::line(format_args!("\n{}", coflow_table(&coflows, has_tenants)))
        }
    }
}

fn leader_line(leadership: &Leadership) -> String {
    let standbys: Vec<&str> = leadership.standbys().map(|one| &*one.address).collect();
    let standbys = match standbys.is_empty() {
        true => "no standby".to_owned(),
        false => format!("standing by: {}", standbys.join(", ")),
    };
    let Leadership { leader, term, .. } = leadership;
    format!("{leader} leads, in term {term}; {standbys}")
}

fn host_table(cluster: &Cluster) -> String {
    let rack_title = if cluster.racks.is_empty() { "" } else { "rack" };
    let mut table = output::table([
        "host",
        "state",
        "address",
        "link",
        "sending",
        "receiving",
        rack_title,
    ]);
    for host in &cluster.hosts {
        table.add_row([
            host.name.clone(),
            host.state.to_string(),
            host.address.clone(),
            Rate::mbit(host.link_mbit).to_string(),
            Rate::mbit(host.sending_mbit).to_string(),
            Rate::mbit(host.receiving_mbit).to_string(),
            host.rack.clone().unwrap_or_default(),
        ]);
    }
    table.trim_fmt()
}

fn coflow_table(coflows: &[Coflow], has_tenants: bool) -> String {
    let if_tenants = |text: &str| {
        if has_tenants {
            text.to_owned()
        } else {
            String::new()
        }
    };
    let mut table = output::table([
        "coflow",
        "name",
        "status",
        "order",
        "flows done",
        "sent",
        "size",
        "CCT",
        &if_tenants("tenant"),
    ]);
    for coflow in coflows {
        table.add_row([
            coflow.id.to_string(),
            coflow.name.clone(),
            coflow.status.to_string(),
            order_cell(coflow.order),
            format!("{}/{}", coflow.finished_flows, coflow.flows),
            Bytes(coflow.sent_bytes).to_string(),
            Bytes(coflow.bytes).to_string(),
            coflow
                .cct_ms
                .map(|cct| format!("{cct:.1} ms"))
                .unwrap_or_else(|| outlook(coflow)),
            if_tenants(&coflow.tenant),
        ]);
    }
    table.trim_fmt()
}
