//! What a byte costs: one fast flow on loopback, beside iperf3.

mod iperf;

use std::{io, path::Path, process};

use convoy_client::Flow;
use convoy_scheduler::Rate;
use tokio::process::Command;

use super::{Error, Row, Setup, Target, timing::cct_ms, usage::Usage};
use crate::{LocalCluster, Net, Node, Plan};

/// The share of this link that is handed out is just over 10 Gbit/s.
const LINK_MBIT: f64 = 11_000.0;
const IMPOSSIBLE_LINK_MBIT: f64 = 2e6;

#[derive(Clone, Copy)]
struct Cost {
    cpu_per_gb: f64,
    gbit: f64,
}

pub(super) async fn run(setup: &Setup) -> Result<Vec<Row>, Error> {
    let iperf3 = setup.need_program("iperf3")?;
    let bytes = setup.size(3_000_000_000, 200_000_000);
    let certs = tempfile::tempdir()?;
    let mut issue = process::Command::new(&setup.program);
    issue
        .args(["certs", "--host", "h0,h1", "--out"])
        .arg(certs.path());
    stderr_of(issue).await?;

    let [mut theirs, mut paced, mut plain, mut tls] = [const { Vec::new() }; 4];
    for _ in 0..setup.repeats {
        theirs.push(iperf::measure(&iperf3, bytes, "0").await?);
        paced.push(iperf::measure(&iperf3, bytes, "10G").await?);
        plain.push(measure(setup, bytes, None).await?);
        tls.push(measure(setup, bytes, Some(certs.path())).await?);
    }
    let cpu =
        |what, costs: &[Cost]| Row::new(what, "CPU s/GB", costs.iter().map(|cost| cost.cpu_per_gb));
    let rate = |what, costs: &[Cost]| Row::new(what, "Gbit/s", costs.iter().map(|cost| cost.gbit));
    let (baseline, unencrypted) = (cpu("iperf3", &theirs), cpu("Convoy", &plain));
    Ok(vec![
        baseline.clone(),
        cpu("iperf3 paced to 10 Gbit/s", &paced).against(&baseline),
        unencrypted
            .clone()
            .against(&baseline)
            .target(Target::AtMost(1.2)),
        cpu("Convoy with TLS", &tls).against(&unencrypted),
        rate("rate of iperf3, unpaced", &theirs),
        rate("rate of Convoy on 11Gbit links", &plain).target(Target::AtLeast(10.0)),
        rate("the same with TLS", &tls),
    ])
}

async fn measure(setup: &Setup, bytes: u64, tls: Option<&Path>) -> Result<Cost, Error> {
    let mut plan = Plan::new(&setup.program, Net::Loopback, 2, Rate::mbit(LINK_MBIT));
    plan.tls = tls.map(Path::to_owned);
    let cluster = LocalCluster::start(plan).await?;
    let nodes = [Node::Host(0), Node::Host(1), Node::Coordinator];
    let cpu = || {
        nodes
            .iter()
            .map(|&node| Ok(Usage::of(&cluster, node)?.cpu_seconds))
            .sum::<io::Result<f64>>()
    };
    let before = cpu()?;
    let seconds = cct_ms(cluster.client(), [Flow::generated("h0", "h1", bytes)]).await? / 1e3;
    let gigabytes = bytes as f64 / 1e9;
    Ok(Cost {
        cpu_per_gb: (cpu()? - before) / gigabytes,
        gbit: 8.0 * gigabytes / seconds,
    })
}

/// On a link that no CPU can fill, `convoy submit` must say that the flow fell short of its grant.
pub(super) async fn ceiling(setup: &Setup) -> Result<Vec<Row>, Error> {
    let plan = Plan::new(
        &setup.program,
        Net::Loopback,
        2,
        Rate::mbit(IMPOSSIBLE_LINK_MBIT),
    );
    let cluster = LocalCluster::start(plan).await?;
    let bytes = setup.size(3e9, 1e9);
    let (mut rates, mut warnings) = (Vec::new(), 0.0);
    for _ in 0..setup.repeats {
        let mut submit = cluster.command(Node::Coordinator);
        submit
            .env_remove("CONVOY_LOG")
            .args(["submit", "--flow", &format!("h0,h1,{bytes}B")]);
        warnings += f64::from(stderr_of(submit).await?.contains("bound by the CPU"));
        let newest = cluster.client().list(1).await?;
        rates.extend(
            newest
                .iter()
                .filter_map(|coflow| Some(8.0 * bytes / 1e6 / coflow.cct_ms?)),
        );
    }
    Ok(vec![
        Row::new("rate on 2Tbit links", "Gbit/s", rates),
        Row::new(
            "runs reported as bound by the CPU",
            "%",
            [100.0 * warnings / setup.repeats as f64],
        )
        .target(Target::AtLeast(100.0)),
    ])
}

async fn stderr_of(command: process::Command) -> Result<String, Error> {
    let output = Command::from(command).kill_on_drop(true).output().await?;
    let stderr = String::from_utf8_lossy(&output.stderr).into_owned();
    if output.status.success() {
        Ok(stderr)
    } else {
        Err(Error::Failed(stderr))
    }
}
