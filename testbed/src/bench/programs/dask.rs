//! Two unmodified Dask clusters on the same four hosts: a small shuffle beside a large one.

use std::path::Path;

use convoy_scheduler::Rate;
use serde::Deserialize;

use super::{Measured, Scheme, Site, need_python};
use crate::{
    Node,
    bench::{Error, Row, Setup, Target, command::run_command},
    process::{Family, Process},
};

const LINK: Rate = Rate::mbit(25.0);
const HOSTS: usize = 4;
/// Each cluster's name, and its scheduler's port.
const CLUSTERS: [(&str, &str); 2] = [("small", "8786"), ("large", "8796")];
const SHUFFLES: &str = include_str!("dask_shuffles.py");

/// Seconds, as the script prints them.
#[derive(Deserialize)]
struct Sample {
    small_alone: f64,
    small: f64,
    large: f64,
}

pub(in crate::bench) async fn run(setup: &Setup) -> Result<Vec<Row>, Error> {
    setup.need_root()?;
    let modules = "dask.dataframe, distributed";
    let python = need_python(setup, modules, "dask[dataframe,distributed]").await?;
    let measured = Measured::by(async |scheme| measure(setup, scheme, &python).await).await?;
    let small = measured.rows("small beside large", "s", |sample| sample.small);
    let large = measured.rows("large beside small", "s", |sample| sample.large);
    let alone = measured.rows("small alone", "s", |sample| sample.small_alone);

    let mut rows = Vec::new();
    for scheduled in &small.scheduled {
        let gain = small.best_plain().against(scheduled);
        rows.push(gain.target(Target::AtLeast(2.5)));
    }
    rows.extend(small.judged(|row| row));
    let plain = large.best_plain();
    rows.extend(large.judged(|row| row.against(&plain).target(Target::AtMost(1.1))));
    rows.extend(alone.judged(|row| row));
    Ok(rows)
}

async fn measure(setup: &Setup, scheme: Scheme, python: &Path) -> Result<Vec<Sample>, Error> {
    let site = Site::start(setup, scheme, scheme.plan(setup, HOSTS, LINK, &[])).await?;
    let mut processes = Vec::new();
    let mut client = site.command(Node::Coordinator, python)?;
    client.args(["-c", SHUFFLES]);
    for (name, port) in CLUSTERS {
        let host = site.network()?.address(Node::Coordinator);
        let scheduler = format!("tcp://{host}:{port}");
        let mut command = site.command(Node::Coordinator, python)?;
        command
            .args(["-m", "dask", "scheduler", "--no-dashboard"])
            .args(["--dashboard-address", ":0", "--host", &scheduler]);
        processes.push(Family(Process::spawn(&mut command)?));

        for host in (0..HOSTS).map(Node::Host) {
            let mut command = site.command(host, "env")?;
            command
                // Eight workers' profilers would take much of a small machine.
                .env("DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED", "False")
                .args(site.launcher(setup, name))
                .arg(python)
                .args(["-m", "dask", "worker", &scheduler])
                .args(["--nthreads", "1", "--no-dashboard", "--local-directory"])
                .arg(site.cluster.folder());
            processes.push(Family(Process::spawn(&mut command)?));
        }
        client.arg(scheduler);
    }
    let megabytes = setup.size(["10", "200"], ["1", "40"]);
    let repeats = setup.repeats.to_string();
    let finished = run_command(client, &[megabytes[0], megabytes[1], &repeats]).await?;
    Ok(serde_json::from_str(&finished.stdout)?)
}
