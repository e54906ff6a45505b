//! `convoy top`.

use std::{
    io::{self, IsTerminal},
    time::Duration,
};

use convoy_client::{Client, Cluster, Coflow, Host, HostState, Rack, Uplink};
use convoy_control::terms::DEFAULT_TENANT;
use convoy_scheduler::{Bytes, Rate};
use terminal_size::{Height, terminal_size};

use crate::{coflows::order_cell, connect::Connect, output};

/// The width of a full bar.
const BAR: usize = 10;
/// Frames are no more frequent than this, since each costs the coordinator a listing.
const SHORTEST_INTERVAL: Duration = Duration::from_millis(100);
/// The height of a terminal that does not say.
const DEFAULT_LINES: usize = 24;
/// Lines of a frame that are not rows of its tables, with one for the cursor.
const OTHER_LINES: usize = 6;

const CURSOR_HOME: &str = "\x1b[H";
const WRAP_OFF: &str = "\x1b[?7l";
const WRAP_ON: &str = "\x1b[?7h";
const CLEAR_REST_OF_LINE: &str = "\x1b[K";
const CLEAR_REST_OF_SCREEN: &str = "\x1b[J";

/// Watch the busiest links and the running coflows, until interrupted
#[derive(clap::Args)]
#[command(after_help = "Example:\n  convoy top --every 500ms")]
pub(crate) struct Args {
    /// The time between frames
    #[arg(long, default_value = "1s", value_name = "TIME")]
    #[arg(value_parser = humantime::parse_duration)]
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
        let default_frames = if terminal { u64::MAX } else { 1 };
        for number in 0..self.frames.unwrap_or(default_frames) {
            if number > 0 {
                tokio::time::sleep(self.every.max(SHORTEST_INTERVAL)).await;
            }
            if terminal {
                redraw(&client).await?;
            } else {
                output::line(frame(&client, usize::MAX).await?)?;
            }
        }
        Ok(())
    }
}

/// Draws a frame, or why there is none, over the last one.
async fn redraw(client: &Client) -> anyhow::Result<()> {
    let lines = terminal_size().map_or(DEFAULT_LINES, |(_, Height(lines))| lines.into());
    let frame = frame(client, lines.saturating_sub(OTHER_LINES)).await;
    let text = frame.unwrap_or_else(|error| error.to_string());
    let text = text.replace('\n', &format!("{CLEAR_REST_OF_LINE}\n"));
    // No mode outlasts this write, so an interrupt leaves the terminal as it was.
    output::line(format_args!(
        "{CURSOR_HOME}{WRAP_OFF}{text}{WRAP_ON}{CLEAR_REST_OF_SCREEN}"
    ))
}

/// The tables share `rows`. Racks may take a quarter, and coflows half of the rest and whatever
/// hosts leave.
async fn frame(client: &Client, rows: usize) -> anyhow::Result<String> {
    let (cluster, mut coflows) = tokio::try_join!(client.cluster(), client.running())?;
    let summary = summary(&cluster, coflows.len());
    let racks = busiest_racks(&cluster.racks, rows / 4);
    let rows = rows - racks.len();
    let mut hosts = cluster.hosts;
    hosts.sort_by(|a, b| busyness(b).total_cmp(&busyness(a)));
    hosts.truncate(rows - coflows.len().min(rows / 2));
    coflows.sort_by_key(|coflow| (coflow.order.unwrap_or(u32::MAX), coflow.id));
    coflows.truncate(rows - hosts.len());
    let parts = [summary, port_table(&racks, &hosts), coflow_table(&coflows)];
    Ok(parts.join("\n\n"))
}

fn summary(cluster: &Cluster, running: usize) -> String {
    let hosts = &cluster.hosts;
    let up = hosts.iter().filter(|host| host.state == HostState::Up);
    // `sum` would give an empty cluster a rate of -0.
    let granted = hosts.iter().fold(0.0, |sum, host| sum + host.sending_mbit);
    format!(
        "policy {}, sync every {:.0} ms; {} of {} hosts up; {running} running; {} granted",
        cluster.settings.policy,
        cluster.interval_ms,
        up.count(),
        hosts.len(),
        Rate::mbit(granted),
    )
}

/// The use of a host's busier port, in whole percent so that full ports keep their order from frame
/// to frame. A host that is not up comes before all others.
fn busyness(host: &Host) -> f64 {
    if host.state != HostState::Up {
        return f64::INFINITY;
    }
    let granted = host.sending_mbit.max(host.receiving_mbit);
    (100.0 * granted / host.usable_mbit).round()
}

fn busiest_racks(racks: &[Rack], most: usize) -> Vec<(&str, &Uplink)> {
    let mut limited: Vec<_> = racks
        .iter()
        .filter_map(|rack| Some((rack.name.as_str(), rack.uplink.as_ref()?)))
        .collect();
    let busyness = |uplink: &Uplink| {
        let granted = uplink.sending_mbit.max(uplink.receiving_mbit);
        (100.0 * granted / uplink.usable_mbit).round()
    };
    limited.sort_by(|(_, a), (_, b)| busyness(b).total_cmp(&busyness(a)));
    limited.truncate(most);
    limited
}

fn port_table(racks: &[(&str, &Uplink)], hosts: &[Host]) -> String {
    let any_shapes = hosts.iter().any(|host| host.shaped.is_some());
    let unscheduled_title = if any_shapes {
        "unscheduled up, down"
    } else {
        ""
    };
    let titles = [
        "host",
        "state",
        "link",
        "uplink",
        "downlink",
        unscheduled_title,
    ];
    let mut table = output::table(titles);
    for (name, uplink) in racks {
        table.add_row([
            format!("rack {name}"),
            String::new(),
            Rate::mbit(uplink.link_mbit).to_string(),
            port(uplink.sending_mbit, uplink.usable_mbit),
            port(uplink.receiving_mbit, uplink.usable_mbit),
        ]);
    }
    for host in hosts {
        let link = Rate::mbit(host.link_mbit).to_string();
        table.add_row([
            host.name.clone(),
            host.state.to_string(),
            link,
            port(host.sending_mbit, host.usable_mbit),
            port(host.receiving_mbit, host.usable_mbit),
            unscheduled(host).unwrap_or_default(),
        ]);
    }
    table.trim_fmt()
}

fn port(granted_mbit: f64, usable_mbit: f64) -> String {
    let bar = bar(granted_mbit / usable_mbit);
    format!("{bar} {:>10}", Rate::mbit(granted_mbit))
}

/// Only a host that shapes an interface measures it.
fn unscheduled(host: &Host) -> Option<String> {
    let up = Rate::mbit(host.unscheduled_sending_mbit);
    let down = Rate::mbit(host.unscheduled_receiving_mbit);
    host.shaped.as_ref().map(|_| format!("{up}, {down}"))
}

fn coflow_table(coflows: &[Coflow]) -> String {
    let has_tenants = coflows.iter().any(|coflow| coflow.tenant != DEFAULT_TENANT);
    let if_tenants = |text| if has_tenants { text } else { "" };
    let tenant_title = if_tenants("tenant");
    let titles = [
        "coflow",
        "order",
        "flows",
        "granted",
        "sent",
        "name",
        tenant_title,
    ];
    let mut table = output::table(titles);
    for coflow in coflows {
        table.add_row([
            coflow.id.to_string(),
            order_cell(coflow.order),
            format!("{}/{}", coflow.finished_flows, coflow.flows),
            Rate::mbit(coflow.rate_mbit).to_string(),
            format!("{} {}", progress(coflow), Bytes(coflow.sent_bytes)),
            coflow.name.clone(),
            if_tenants(&coflow.tenant).to_owned(),
        ]);
    }
    table.trim_fmt()
}

/// The size of a stream is only what it has sent so far, which would make a full bar.
fn progress(coflow: &Coflow) -> String {
    if coflow.open || coflow.direct || coflow.sent_bytes >= coflow.bytes {
        return format!(" {:BAR$} ", "so far");
    }
    bar(coflow.sent_bytes as f64 / coflow.bytes as f64)
}

fn bar(share: f64) -> String {
    let full = ((share * BAR as f64).round() as usize).min(BAR);
    format!("[{:BAR$}]", "#".repeat(full))
}
