//! Transfers whose time follows from the link alone.

use convoy_client::Flow;
use convoy_scheduler::Rate;

use super::{Error, Row, Setup, Target, timing::cct_ms};
use crate::{LocalCluster, Net, Plan};

pub(super) async fn run(setup: &Setup) -> Result<Vec<Row>, Error> {
    let plan = Plan::new(&setup.program, Net::Loopback, 3, Rate::mbit(100.0));
    let cluster = LocalCluster::start(plan).await?;
    let size = setup.size(23_000_000, 1_150_000);
    let usable = Rate::mbit(cluster.client().cluster().await?.hosts[0].usable_mbit);
    let mut rows = Vec::new();
    for (what, senders) in [
        ("one flow", &["h1"][..]),
        ("two flows into one host", &["h1", "h2"]),
    ] {
        let mut seconds = Vec::new();
        for _ in 0..setup.repeats {
            let flows = senders
                .iter()
                .map(|sender| Flow::generated(sender, "h0", size));
            seconds.push(cct_ms(cluster.client(), flows).await? / 1e3);
        }
        let ideal_seconds = senders.len() as f64 * size as f64 / usable.0;
        let ideal = Row::new(format!("{what}, in theory"), "s", [ideal_seconds]);
        let measured = Row::new(what, "s", seconds)
            .against(&ideal)
            .target(Target::Between(0.98, 1.02));
        rows.extend([ideal, measured]);
    }
    Ok(rows)
}
