//! The CPU time that shaping one fast flow takes, in the daemons and on the whole machine.

use std::time::{Duration, Instant};

use convoy_scheduler::Rate;
use procfs::{CurrentSI, KernelStats};
use tokio::time::sleep;

use super::{
    Scheme, Site,
    sockets::{Sockets, Transfer, rule},
};
use crate::{
    Node,
    bench::{Error, Row, Setup, Target, timing::ENDLESS_BYTES, usage::Usage},
};

const PORT: u16 = 5000;
const FLOW: Rate = Rate::mbit(5000.0);
/// The share of a link that a flow gets: under Convoy, and under plain TCP.
const HANDED_OUT: f64 = 0.92;
const PAYLOAD: f64 = 1448.0 / 1514.0;

struct Sample {
    gbit: f64,
    daemon_cores: f64,
    /// Those of the coordinator and the receiving daemon, which a real sender does not run.
    others_cores: f64,
    machine_cores: f64,
}

impl Sample {
    /// Of all but the coordinator and the receiving daemon.
    fn cores_per_gbit(&self) -> f64 {
        (self.machine_cores - self.others_cores) / self.gbit
    }
}

pub(in crate::bench) async fn run(setup: &Setup) -> Result<Vec<Row>, Error> {
    let mut rows = Vec::new();
    for (scheduled, plain) in Scheme::SCHEDULED.into_iter().zip(Scheme::PLAIN) {
        let mut pairs = Vec::new();
        for _ in 0..setup.repeats {
            let with = measure(setup, scheduled).await?;
            pairs.push([with, measure(setup, plain).await?]);
        }
        let what = format!("the sending daemon, {scheduled}");
        let daemon = Row::of(what, "cores", &pairs, |[with, _]| with.daemon_cores);
        let what = format!("that daemon and the kernel, {scheduled} less {plain}");
        let added = Row::of(what, "cores", &pairs, |[with, without]| {
            (with.cores_per_gbit() - without.cores_per_gbit()) * with.gbit
        });
        rows.extend([daemon, added].map(|row| row.target(Target::AtMost(0.1))));
        let what = format!("the coordinator and the receiving daemon, {scheduled}");
        rows.push(Row::of(what, "cores", &pairs, |[with, _]| {
            with.others_cores
        }));
        for (side, scheme) in [scheduled, plain].into_iter().enumerate() {
            let what = format!("the whole machine, {scheme}");
            rows.push(Row::of(what, "cores", &pairs, |pair| {
                pair[side].machine_cores
            }));
            let what = format!("the flow, {scheme}");
            rows.push(Row::of(what, "Gbit/s", &pairs, |pair| pair[side].gbit));
        }
    }
    Ok(rows)
}

/// Each scheme has the link on which it sends at the same rate.
async fn measure(setup: &Setup, scheme: Scheme) -> Result<Sample, Error> {
    let share = if scheme.is_scheduled {
        HANDED_OUT
    } else {
        PAYLOAD
    };
    let plan = scheme.plan(setup, 2, Rate(FLOW.0 / share), &[rule(PORT)]);
    let site = Site::start(setup, scheme, plan).await?;
    let sockets = Sockets::listen(&site, PORT..PORT + 1).await?;
    let transfer = Transfer {
        from: 0,
        to: 1,
        bytes: ENDLESS_BYTES,
    };
    let _sending = sockets.start(transfer, PORT);
    let length = Duration::from_millis(setup.size(5000, 300));
    sleep(length / 10).await;

    let totals = || -> Result<[f64; 4], Error> {
        let usage = |node| Usage::of(&site.cluster, node);
        Ok([
            sockets.received(1) as f64,
            usage(Node::Host(0))?.cpu_seconds,
            usage(Node::Host(1))?.cpu_seconds + usage(Node::Coordinator)?.cpu_seconds,
            busy_seconds()?,
        ])
    };
    let began = Instant::now();
    let before = totals()?;
    sleep(length).await;
    let after = totals()?;
    let per_second = |index: usize| (after[index] - before[index]) / began.elapsed().as_secs_f64();
    Ok(Sample {
        gbit: Rate(per_second(0)).as_mbit() / 1e3,
        daemon_cores: per_second(1),
        others_cores: per_second(2),
        machine_cores: per_second(3),
    })
}

/// The time for which all CPUs together have not been idle, from some start. Idle time is measured
/// exactly, where the time in interrupts, which run the queues, is only sampled.
fn busy_seconds() -> Result<f64, Error> {
    let stats = KernelStats::current()?;
    let ticks = stats.total.idle + stats.total.iowait.unwrap_or(0);
    let now = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
    let all = Duration::try_from(now)?.as_secs_f64() * stats.cpu_time.len() as f64;
    Ok(all - ticks as f64 / procfs::ticks_per_second() as f64)
}
