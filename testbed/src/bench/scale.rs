//! One coordinator and thousands of hosts.

mod events;
mod fleet;
mod scenario;
mod sockets;

use std::time::Duration;

use convoy_scheduler::Policy;
use tokio::time::sleep;

pub(super) use self::scenario::Addresses;
use self::{
    fleet::{Cores, Size},
    scenario::{Restart, Scenario, Window},
};
use super::{
    Error, Row, Setup, Target,
    timing::{median, quantile},
};

/// A policy under which senders must report in every interval.
const DEMANDING: Policy = Policy::Forecast;

/// Some of the hosts are busy.
pub(super) async fn run(setup: &Setup) -> Result<Vec<Row>, Error> {
    let size = daemons(setup);
    let mut scenario = Scenario::start(setup, size, Cores::AllButOne, Addresses::One).await?;
    warm_up(&scenario, seconds(setup, 2)).await?;
    let idle = scenario.watch(seconds(setup, 3)).await?;
    scenario.occupy(setup.size(150, 10)).await?;
    warm_up(&scenario, seconds(setup, 1)).await?;
    let windows = watch(&scenario, setup.repeats, seconds(setup, 6)).await?;
    let demanding = watch_under(DEMANDING, &scenario, setup).await?;

    let row = |what, unit, pick: fn(&Window) -> f64| Row::of(what, unit, &windows, pick);
    let mut rows = vec![
        Row::new("coordinator's CPU, all idle", "cores", [idle.cores]),
        row("coordinator's CPU", "cores", |one| one.cores).target(Target::AtMost(1.0)),
        row("coordinator's peak memory", "MB", |one| one.usage.peak_mb)
            .target(Target::AtMost(200.0)),
        row("reports", "a second", |one| one.reports_per_second.round()),
        row("sync interval", "ms", |one| one.interval_ms),
        row("arrival to senders, median", "ms", median_delay),
        row("arrival to senders, p99", "ms", p99_delay).target(Target::AtMost(10.0)),
        row("inside the coordinator, p99 at most", "ms", p99_inside).target(Target::AtMost(10.0)),
    ];
    rows.extend(demanding);
    Ok(rows)
}

/// Ten times the hosts, of which the idle ones are stand-ins.
pub(super) async fn hosts(setup: &Setup, addresses: Addresses) -> Result<Vec<Row>, Error> {
    let daemons = setup.size(150, 10);
    let size = Size {
        daemons,
        stand_ins: setup.size(10_000, 40) - daemons,
    };
    let mut scenario = Scenario::start(setup, size, Cores::AllButOne, addresses).await?;
    scenario.occupy(daemons).await?;
    warm_up(&scenario, seconds(setup, 6)).await?;
    let windows = watch(&scenario, setup.repeats, seconds(setup, 6)).await?;
    let demanding = watch_under(DEMANDING, &scenario, setup).await?;
    scenario.set_policy(Policy::Ostb).await?;
    let mut restarts = Vec::new();
    for _ in 0..setup.repeats {
        restarts.push(scenario.restart(seconds(setup, 1)).await?);
        sleep(seconds(setup, 2)).await;
    }

    let row = |what, unit, pick: fn(&Window) -> f64| Row::of(what, unit, &windows, pick);
    let restart = |what, unit, pick: fn(&Restart) -> f64| Row::of(what, unit, &restarts, pick);
    let mut rows = vec![
        row("coordinator's CPU", "cores", |one| one.cores).target(Target::AtMost(1.0)),
        row("coordinator's peak memory", "MB", |one| one.usage.peak_mb)
            .target(Target::AtMost(1000.0)),
        row("hosts that are not up", "hosts", |one| one.hosts_not_up).target(Target::AtMost(0.0)),
        row("reports", "a second", |one| one.reports_per_second.round()),
        row("arrival to senders, median", "ms", median_delay),
        row("arrival to senders, p99", "ms", p99_delay),
        row("inside the coordinator, p99 at most", "ms", p99_inside),
    ];
    rows.extend(demanding);
    rows.extend([
        restart("restart: busy hosts back", "s", |one| one.busy_seconds),
        restart("restart: all hosts back", "s", |one| one.all_seconds).target(Target::AtMost(10.0)),
        restart("restart: coordinator's CPU", "cores", |one| {
            one.usage.cpu_seconds / one.all_seconds
        }),
        restart("restart: peak memory", "MB", |one| one.usage.peak_mb)
            .target(Target::AtMost(1000.0)),
    ]);
    Ok(rows)
}

async fn watch_under(
    policy: Policy,
    scenario: &Scenario,
    setup: &Setup,
) -> Result<Vec<Row>, Error> {
    scenario.set_policy(policy).await?;
    warm_up(scenario, seconds(setup, 1)).await?;
    let windows = watch(scenario, setup.repeats, seconds(setup, 6)).await?;
    let row = |what, unit, pick: fn(&Window) -> f64| {
        Row::of(format!("{policy}: {what}"), unit, &windows, pick)
    };
    Ok(vec![
        row("coordinator's CPU", "cores", |one| one.cores),
        row("reports", "a second", |one| one.reports_per_second.round()),
        row("arrival to senders, median", "ms", median_delay),
        row("arrival to senders, p99", "ms", p99_delay),
        row("inside the coordinator, p99 at most", "ms", p99_inside),
    ])
}

/// Every host is busy. A queue that grows steadily would be about twice as long in the second half
/// as in the first.
pub(super) async fn overload(setup: &Setup) -> Result<Vec<Row>, Error> {
    let size = daemons(setup);
    let hosts = size.daemons;
    let mut scenario = Scenario::start(setup, size, Cores::All, Addresses::One).await?;
    scenario.set_policy(DEMANDING).await?;
    scenario.occupy(hosts).await?;
    warm_up(&scenario, seconds(setup, 4)).await?;
    let windows = watch(&scenario, 4 * setup.repeats, seconds(setup, 2)).await?;

    let row = |what, unit, pick: fn(&Window) -> f64| Row::of(what, unit, &windows, pick);
    let trend = |what, unit, max_growth, pick: fn(&Window) -> f64| {
        let (early, late) = windows.split_at(windows.len() / 2);
        let early = Row::of(format!("{what}, first half"), unit, early, pick);
        let late = Row::of(format!("{what}, second half"), unit, late, pick)
            .against(&early)
            .target(Target::AtMost(max_growth));
        [early, late]
    };
    let mut rows = vec![
        row("sync interval", "ms", |one| one.interval_ms).target(Target::AtLeast(11.0)),
        row("reports", "a second", |one| one.reports_per_second.round()),
        row("coordinator's CPU", "cores", |one| one.cores),
        row("hosts taken for silent", "hosts", |one| one.hosts_not_up).target(Target::AtMost(0.0)),
    ];
    rows.extend(trend("coordinator's memory", "MB", 1.1, |one| {
        one.usage.resident_mb
    }));
    rows.extend(trend("arrival to senders", "ms", 1.5, median_delay));
    let queued = row("in socket buffers", "kB", |one| one.queued_kb);
    rows.push(queued.target(Target::AtMost(hosts as f64)));
    Ok(rows)
}

fn daemons(setup: &Setup) -> Size {
    Size {
        daemons: setup.size(1000, 20),
        stand_ins: 0,
    }
}

/// So many seconds, or a twentieth of that in a quick run.
fn seconds(setup: &Setup, count: u32) -> Duration {
    count * Duration::from_millis(setup.size(1000, 50))
}

/// A window that is not counted.
async fn warm_up(scenario: &Scenario, length: Duration) -> Result<(), Error> {
    scenario.watch(length).await?;
    Ok(())
}

async fn watch(scenario: &Scenario, count: usize, length: Duration) -> Result<Vec<Window>, Error> {
    let mut windows = Vec::new();
    for _ in 0..count {
        windows.push(scenario.watch(length).await?);
    }
    Ok(windows)
}

fn median_delay(window: &Window) -> f64 {
    median(&window.delays_ms)
}

fn p99_delay(window: &Window) -> f64 {
    quantile(&window.delays_ms, 0.99)
}

fn p99_inside(window: &Window) -> f64 {
    window.delays_inside.bound_ms(0.99)
}
