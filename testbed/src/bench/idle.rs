//! What a daemon costs while it has nothing to do.

use std::time::{Duration, Instant};

use convoy_scheduler::Rate;
use tokio::time::sleep;

use super::{
    Error, Row, Setup, Target,
    usage::{Usage, total_cpu_seconds},
};
use crate::{LocalCluster, Net, Plan};

/// The kernel shows CPU time in coarse steps, so it is averaged over several daemons.
const DAEMONS: usize = 10;

pub(super) async fn run(setup: &Setup) -> Result<Vec<Row>, Error> {
    let plan = Plan::new(&setup.program, Net::Loopback, DAEMONS, Rate::mbit(1000.0));
    let cluster = LocalCluster::start(plan).await?;
    let mut percents = Vec::new();
    let mut memory = Vec::new();
    for _ in 0..setup.repeats {
        let before = Usage::of_daemons(&cluster, DAEMONS)?;
        let began = Instant::now();
        sleep(Duration::from_millis(setup.size(10_000, 300))).await;
        let after = Usage::of_daemons(&cluster, DAEMONS)?;
        let cpu_seconds = (total_cpu_seconds(&after) - total_cpu_seconds(&before)) / DAEMONS as f64;
        percents.push(100.0 * cpu_seconds / began.elapsed().as_secs_f64());
        let resident = after.iter().map(|daemon| daemon.resident_mb);
        memory.push(resident.fold(0.0, f64::max));
    }
    Ok(vec![
        Row::new("CPU", "% of a core", percents).target(Target::AtMost(0.5)),
        Row::new("resident memory", "MB", memory).target(Target::AtMost(20.0)),
    ])
}
