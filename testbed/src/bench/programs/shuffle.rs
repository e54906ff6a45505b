//! An all-to-all on plain sockets, alone and beside a bulk one.

use std::time::Duration;

use convoy_scheduler::Rate;
use tokio::time::sleep;

use super::{
    Measured, Scheme, Site,
    sockets::{Sockets, Transfer, rule},
};
use crate::bench::{
    Error, Row, Setup, Target,
    timing::{ENDLESS_BYTES, ms},
};

const LINK: Rate = Rate::mbit(100.0);
const HOSTS: usize = 4;
const SMALL_PORT: u16 = 5000;
const BULK_PORT: u16 = 5001;
/// Long enough for a pause to end a burst, and for TCP to recover from the last.
const PAUSE: Duration = Duration::from_millis(500);

/// Milliseconds.
#[derive(Default)]
struct Sample {
    alone: f64,
    beside_bulk: f64,
    one_flow: f64,
}

pub(in crate::bench) async fn run(setup: &Setup) -> Result<Vec<Row>, Error> {
    let measured = Measured::by(async |scheme| measure(setup, scheme).await).await?;
    let alone = measured.rows("all-to-all alone", "ms", |sample| sample.alone);
    let beside = measured.rows("all-to-all beside bulk", "ms", |sample| sample.beside_bulk);
    let one_flow = measured.rows("one flow alone", "ms", |sample| sample.one_flow);

    let mut rows = Vec::new();
    for scheduled in &beside.scheduled {
        let gain = beside.best_plain().against(scheduled);
        rows.push(gain.target(Target::AtLeast(2.0)));
    }
    let plain_alone = alone.best_plain();
    rows.extend(beside.judged(|row| row.against(&plain_alone).target(Target::AtMost(1.35))));
    for lone in [alone, one_flow] {
        let plain = lone.best_plain();
        rows.extend(lone.judged(|row| row.against(&plain).target(Target::AtMost(1.1))));
    }
    Ok(rows)
}

async fn measure(setup: &Setup, scheme: Scheme) -> Result<Vec<Sample>, Error> {
    let rules = [SMALL_PORT, BULK_PORT].map(rule);
    let plan = scheme.plan(setup, HOSTS, LINK, &rules);
    let site = Site::start(setup, scheme, plan).await?;
    let sockets = Sockets::listen(&site, SMALL_PORT..BULK_PORT + 1).await?;
    let flow_bytes = setup.size(1_000_000, 200_000);
    let pause = setup.size(PAUSE, PAUSE / 4);
    let one_flow = Transfer {
        from: 0,
        to: 1,
        bytes: 20 * flow_bytes,
    };

    let mut samples = Vec::new();
    for _ in 0..setup.repeats {
        let mut sample = Sample::default();
        sleep(pause).await;
        sample.alone = ms(sockets.time(all_to_all(flow_bytes), SMALL_PORT).await?);
        sleep(pause).await;
        sample.one_flow = ms(sockets.time([one_flow], SMALL_PORT).await?);

        let start = |transfer| sockets.start(transfer, BULK_PORT);
        let bulk: Vec<_> = all_to_all(ENDLESS_BYTES).map(start).collect();
        sleep(pause * 4).await;
        sample.beside_bulk = ms(sockets.time(all_to_all(flow_bytes), SMALL_PORT).await?);
        if bulk.iter().any(|sending| sending.is_finished()) {
            return Err(Error::Failed("a bulk connection broke".into()));
        }
        samples.push(sample);
    }
    Ok(samples)
}

fn all_to_all(bytes: u64) -> impl Iterator<Item = Transfer> {
    let from_one = move |from| (0..HOSTS).map(move |to| Transfer { from, to, bytes });
    let all = (0..HOSTS).flat_map(from_one);
    all.filter(|transfer| transfer.from != transfer.to)
}
