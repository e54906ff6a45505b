//! One coordinator and a thousand daemons.

mod fleet;
mod load;
mod sockets;

use std::time::Duration;

use self::{
    fleet::Cores,
    load::{Load, Window},
};
use super::{Error, Row, Setup, Target, timing::quantile};

/// Some of the hosts are busy.
pub(super) async fn run(setup: &Setup) -> Result<Vec<Row>, Error> {
    let mut load = Load::start(setup, setup.size(1000, 20), Cores::AllButOne).await?;
    let second = Duration::from_millis(setup.size(1000, 50));
    load.watch(2 * second).await?;
    let idle = load.watch(3 * second).await?;
    load.occupy(setup.size(150, 10)).await?;
    load.watch(second).await?;
    let windows = watch(&load, setup.repeats, 6 * second).await?;
    let row = |what, unit, pick: fn(&Window) -> f64| Row::new(what, unit, windows.iter().map(pick));
    Ok(vec![
        Row::new("coordinator's CPU, all idle", "cores", [idle.cores]),
        row("coordinator's CPU", "cores", |window| window.cores).target(Target::AtMost(1.0)),
        row("coordinator's peak memory", "MB", |window| {
            window.usage.peak_mb
        })
        .target(Target::AtMost(200.0)),
        row("reports", "a second", |window| {
            window.reports_per_second.round()
        }),
        row("sync interval", "ms", |window| window.interval_ms),
        row("arrival to senders, median", "ms", |window| {
            quantile(&window.delays_ms, 0.5)
        }),
        row("arrival to senders, p99", "ms", |window| {
            quantile(&window.delays_ms, 0.99)
        })
        .target(Target::AtMost(10.0)),
    ])
}

/// Every host is busy. A queue that grows steadily would be about twice as long in the second half as in the first.
pub(super) async fn overload(setup: &Setup) -> Result<Vec<Row>, Error> {
    let hosts = setup.size(1000, 20);
    let mut load = Load::start(setup, hosts, Cores::All).await?;
    let second = Duration::from_millis(setup.size(1000, 50));
    load.occupy(hosts).await?;
    load.watch(4 * second).await?;
    let windows = watch(&load, 4 * setup.repeats, 2 * second).await?;
    let row = |what, unit, pick: fn(&Window) -> f64| Row::new(what, unit, windows.iter().map(pick));
    let mut rows = vec![
        row("sync interval", "ms", |window| window.interval_ms).target(Target::AtLeast(11.0)),
        row("reports", "a second", |window| {
            window.reports_per_second.round()
        }),
        row("coordinator's CPU", "cores", |window| window.cores),
        row("hosts taken for silent", "hosts", |window| {
            window.hosts_not_up
        })
        .target(Target::AtMost(0.0)),
    ];
    let mut trend = |what, unit, most, pick: fn(&Window) -> f64| {
        let (early, late) = windows.split_at(windows.len() / 2);
        let early = Row::new(format!("{what}, first half"), unit, early.iter().map(pick));
        let late = Row::new(format!("{what}, second half"), unit, late.iter().map(pick));
        rows.extend([
            early.clone(),
            late.against(&early).target(Target::AtMost(most)),
        ]);
    };
    trend("coordinator's memory", "MB", 1.1, |window| {
        window.usage.resident_mb
    });
    trend("arrival to senders", "ms", 1.5, |window| {
        quantile(&window.delays_ms, 0.5)
    });
    rows.push(
        row("in socket buffers", "kB", |window| window.queued_kb)
            .target(Target::AtMost(hosts as f64)),
    );
    Ok(rows)
}

async fn watch(load: &Load, count: usize, length: Duration) -> Result<Vec<Window>, Error> {
    let mut windows = Vec::new();
    for _ in 0..count {
        windows.push(load.watch(length).await?);
    }
    Ok(windows)
}
