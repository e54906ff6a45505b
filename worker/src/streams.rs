//! The built-in stream worker: a thread for each task, and one for all links.

mod exchange;
mod shared;
mod thread;
mod wire;

use std::{
    convert::Infallible,
    io::{self, Write},
    sync::Arc,
    time::{Duration, Instant},
};

use convoy_placement::running::{Plan, REPORT_PREFIX, Wiring};
use futures_util::future::try_join_all;
use tokio::time::sleep;

use self::{
    exchange::{Exchange, TICK},
    shared::Shared,
};
use crate::{
    Daemon,
    link::{self, Link},
    orders::{Order, Orders},
};

/// How long links have to close after the order to stop.
const CLOSE_GRACE: Duration = Duration::from_secs(2);
/// Reports are this many times as frequent during a drain, which ends only when they show that it
/// has.
const DRAIN_REPORT_FACTOR: u32 = 10;

pub(crate) async fn run(
    plan: &Plan,
    wiring: &Wiring,
    daemon: &Daemon,
    orders: Orders,
) -> io::Result<i32> {
    let links = tokio::select! {
        links = link::connect(plan, daemon) => links?,
        () = orders.reach(Order::Stop) => return Ok(0),
    };
    let shared = Arc::new(Shared::new(plan, wiring));
    for (index, task) in wiring.tasks.iter().enumerate() {
        thread::spawn(shared.clone(), index, task.cpu)?;
    }
    print_start(plan)?;

    let overdue = async {
        orders.reach(Order::Stop).await;
        sleep(CLOSE_GRACE).await;
    };
    let outcome = tokio::select! {
        outcome = carry_links(&shared, plan, wiring, links, &orders) => outcome,
        Err(error) = tick_and_report(&shared, wiring.report_every, &orders) => Err(error),
        () = overdue => Ok(()),
        () = orders.reach(Order::Die) => Ok(()),
    };
    print_report(&shared)?;
    outcome?;
    Ok(0)
}

/// Ends once the worker has been told to stop, and every link has closed.
async fn carry_links(
    shared: &Shared,
    plan: &Plan,
    wiring: &Wiring,
    links: Vec<Link>,
    orders: &Orders,
) -> io::Result<()> {
    let carry = async |(peer, link)| {
        let outcome = wire::carry(shared, peer, link, wiring.tuple_bytes, orders).await;
        outcome.map_err(|error| link::name_peer(&plan.peers[peer], error))
    };
    try_join_all(links.into_iter().enumerate().map(carry)).await?;
    orders.reach(Order::Stop).await;
    Ok(())
}

async fn tick_and_report(
    shared: &Shared,
    mut report_every: Duration,
    orders: &Orders,
) -> io::Result<Infallible> {
    let mut reported = Instant::now();
    let mut is_draining = false;
    loop {
        tokio::select! {
            () = sleep(TICK) => shared.update(Exchange::tick),
            () = orders.reach(Order::Drain), if !is_draining => {
                shared.update(Exchange::drain);
                is_draining = true;
                report_every /= DRAIN_REPORT_FACTOR;
            }
        }
        if reported.elapsed() >= report_every {
            reported = Instant::now();
            print_report(shared)?;
        }
    }
}

fn print_start(plan: &Plan) -> io::Result<()> {
    let tasks = plan.tasks.join(" ");
    let remote = plan
        .peers
        .iter()
        .filter(|peer| peer.flows.is_some())
        .count();
    let local = plan.peers.len() - remote;
    writeln!(
        io::stdout(),
        "running {tasks}, with {local} peers on this host and {remote} on others"
    )
}

fn print_report(shared: &Shared) -> io::Result<()> {
    let report = serde_json::to_string(&shared.report())?;
    writeln!(io::stdout(), "{REPORT_PREFIX}{report}")
}
