//! What a daemon costs while it has nothing to do.

use std::time::{Duration, Instant};

use convoy_scheduler::Rate;
use tokio::time::sleep;

use super::{Error, Row, Setup, Target, usage::Usage};
use crate::{LocalCluster, Net, Node, Plan};

/// The kernel shows CPU time in coarse steps, so it is averaged over several daemons.
const DAEMONS: usize = 10;

pub(super) async fn run(setup: &Setup) -> Result<Vec<Row>, Error> {
    let plan = Plan::new(&setup.program, Net::Loopback, DAEMONS, Rate::mbit(1000.0));
    let cluster = LocalCluster::start(plan).await?;
    let look = || {
        (0..DAEMONS)
            .map(|host| Usage::of(&cluster, Node::Host(host)))
            .collect::<Result<Vec<_>, _>>()
    };
    let cpu = |daemons: &[Usage]| {
        daemons.iter().map(|usage| usage.cpu_seconds).sum::<f64>() / DAEMONS as f64
    };
    let (mut percents, mut memory) = (Vec::new(), Vec::new());
    for _ in 0..setup.repeats {
        let (before, began) = (look()?, Instant::now());
        sleep(Duration::from_millis(setup.size(10_000, 300))).await;
        let after = look()?;
        percents.push(100.0 * (cpu(&after) - cpu(&before)) / began.elapsed().as_secs_f64());
        memory.push(
            after
                .iter()
                .map(|usage| usage.resident_mb)
                .fold(0.0, f64::max),
        );
    }
    Ok(vec![
        Row::new("CPU", "% of a core", percents).target(Target::AtMost(0.5)),
        Row::new("resident memory", "MB", memory).target(Target::AtMost(20.0)),
    ])
}
