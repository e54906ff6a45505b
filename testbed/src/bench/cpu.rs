//! What a byte costs: one fast flow on loopback, beside iperf3.

mod iperf;

use std::{io, path::Path, process::Command};

use convoy_client::Flow;
use convoy_scheduler::Rate;

use super::{Error, Row, Setup, Target, command::run_command, timing::cct_ms, usage::Usage};
use crate::{LocalCluster, Net, Node, Plan};

/// The share of this link that is handed out is just over 10 Gbit/s.
const LINK: Rate = Rate::mbit(11_000.0);
/// No CPU can fill this.
const IMPOSSIBLE_LINK: Rate = Rate::mbit(2e6);

#[derive(Clone, Copy)]
struct Cost {
    /// CPU seconds, of all processes together.
    cpu_per_gb: f64,
    gbit: f64,
}

pub(super) async fn run(setup: &Setup) -> Result<Vec<Row>, Error> {
    let iperf3 = setup.need_program("iperf3")?;
    let bytes = setup.size(3_000_000_000, 200_000_000);
    let certs = tempfile::tempdir()?;
    let mut issue = Command::new(&setup.program);
    issue.arg("certs").arg("--out").arg(certs.path());
    run_command(issue, &["--host", "h0,h1"]).await?;

    let mut iperf = Vec::new();
    let mut iperf_paced = Vec::new();
    let mut convoy = Vec::new();
    let mut convoy_tls = Vec::new();
    for _ in 0..setup.repeats {
        iperf.push(iperf::measure(&iperf3, bytes, iperf::UNPACED).await?);
        iperf_paced.push(iperf::measure(&iperf3, bytes, "10G").await?);
        convoy.push(measure(setup, bytes, None).await?);
        convoy_tls.push(measure(setup, bytes, Some(certs.path())).await?);
    }

    let cpu = |what, costs: &[Cost]| Row::of(what, "CPU s/GB", costs, |cost| cost.cpu_per_gb);
    let rate = |what, costs: &[Cost]| Row::of(what, "Gbit/s", costs, |cost| cost.gbit);
    let iperf_cpu = cpu("iperf3", &iperf);
    let convoy_cpu = cpu("Convoy", &convoy).against(&iperf_cpu);
    Ok(vec![
        iperf_cpu.clone(),
        cpu("iperf3 paced to 10 Gbit/s", &iperf_paced).against(&iperf_cpu),
        convoy_cpu.clone().target(Target::AtMost(1.2)),
        cpu("Convoy with TLS", &convoy_tls).against(&convoy_cpu),
        rate("rate of iperf3, unpaced", &iperf),
        rate("rate of Convoy on 11Gbit links", &convoy).target(Target::AtLeast(10.0)),
        rate("the same with TLS", &convoy_tls),
    ])
}

async fn measure(setup: &Setup, bytes: u64, tls: Option<&Path>) -> Result<Cost, Error> {
    let mut plan = Plan::new(&setup.program, Net::Loopback, 2, LINK);
    plan.tls = tls.map(Path::to_owned);
    let cluster = LocalCluster::start(plan).await?;
    let cpu_before = cpu_seconds(&cluster)?;
    let seconds = cct_ms(cluster.client(), [Flow::generated("h0", "h1", bytes)]).await? / 1e3;
    let cpu = cpu_seconds(&cluster)? - cpu_before;
    let gigabytes = bytes as f64 / 1e9;
    Ok(Cost {
        cpu_per_gb: cpu / gigabytes,
        gbit: 8.0 * gigabytes / seconds,
    })
}

/// Of both daemons and the coordinator.
pub(super) fn cpu_seconds(cluster: &LocalCluster) -> io::Result<f64> {
    let mut total = 0.0;
    for node in [Node::Host(0), Node::Host(1), Node::Coordinator] {
        total += Usage::of(cluster, node)?.cpu_seconds;
    }
    Ok(total)
}

/// On a link that no CPU can fill, `convoy submit` must say that the flow fell short of its grant.
pub(super) async fn ceiling(setup: &Setup) -> Result<Vec<Row>, Error> {
    let plan = Plan::new(&setup.program, Net::Loopback, 2, IMPOSSIBLE_LINK);
    let cluster = LocalCluster::start(plan).await?;
    let bytes = setup.size(3e9, 1e9);
    let flow = format!("h0,h1,{bytes}B");
    let mut rates = Vec::new();
    let mut warnings = 0.0;
    for _ in 0..setup.repeats {
        let mut submit = cluster.command(Node::Coordinator);
        // The cluster's own commands log only errors, and what is looked for is a warning.
        submit.env_remove("CONVOY_LOG");
        let submitted = run_command(submit, &["submit", "--flow", &flow]).await?;
        if submitted.stderr.contains("bound by the CPU") {
            warnings += 1.0;
        }
        let newest = cluster.client().list(1).await?;
        if let Some(ms) = newest.first().and_then(|coflow| coflow.cct_ms) {
            rates.push(8.0 * bytes / 1e6 / ms);
        }
    }
    let percent_warned = 100.0 * warnings / setup.repeats as f64;
    Ok(vec![
        Row::new("rate on 2Tbit links", "Gbit/s", rates),
        Row::new("runs reported as bound by the CPU", "%", [percent_warned])
            .target(Target::AtLeast(100.0)),
    ])
}
