//! The built-in stream worker: a thread for each task, and one for all links.

mod exchange;
mod program;
mod shared;
mod synthetic;
mod thread;
mod tuple;
mod wire;
mod word_count;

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
    program::Tasks,
    shared::Shared,
};
pub(crate) use self::{synthetic::synthetic, word_count::word_count};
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
    tasks: Tasks,
    daemon: &Daemon,
    orders: Orders,
) -> io::Result<i32> {
    let links = tokio::select! {
        links = link::connect(plan, daemon) => links?,
        () = orders.reach(Order::Stop) => return Ok(0),
    };
    let shared = Arc::new(Shared::new(plan, wiring));
    for (index, program) in tasks.programs.into_iter().enumerate() {
        if let Some(tuples) = program.supply() {
            shared.update(|exchange| exchange.set_supply(index, tuples));
        }
        thread::spawn(shared.clone(), index, program)?;
    }
    // A word count's tuples take what they need.
    let least_bytes = if tasks.counts_words {
        0
    } else {
        wiring.tuple_bytes
    };
    let report = || print_report(&shared, tasks.counts_words);
    print_start(plan)?;

    let overdue = async {
        orders.reach(Order::Stop).await;
        sleep(CLOSE_GRACE).await;
    };
    let outcome = tokio::select! {
        outcome = carry_links(&shared, plan, least_bytes, links, &orders) => outcome,
        Err(error) = tick_and_report(&shared, wiring.report_every, &orders, report) => Err(error),
        error = shared.failure() => Err(error),
        () = overdue => Ok(()),
        () = orders.reach(Order::Die) => Ok(()),
    };
    report()?;
    outcome?;
    Ok(0)
}

/// Ends once the worker has been told to stop, and every link has closed.
async fn carry_links(
    shared: &Shared,
    plan: &Plan,
    least_bytes: usize,
    links: Vec<Link>,
    orders: &Orders,
) -> io::Result<()> {
    let carry = async |(peer, link)| {
        let outcome = wire::carry(shared, peer, link, least_bytes, orders).await;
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
    report: impl Fn() -> io::Result<()>,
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
            report()?;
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

fn print_report(shared: &Shared, counts_words: bool) -> io::Result<()> {
    let whole = shared.report();
    let report = match counts_words {
        true => serde_json::to_string(&whole)?,
        false => serde_json::to_string(&whole.report)?,
    };
    writeln!(io::stdout(), "{REPORT_PREFIX}{report}")
}
