//! The built-in stream worker: a thread for each task, and one for all links.

mod exchange;
mod wire;

use std::{
    convert::Infallible,
    io::{self, Write},
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use convoy_placement::running::{Plan, REPORT_PREFIX, Wiring};
use futures_util::future::try_join_all;
use parking_lot::{Condvar, Mutex};
use rustix::time::{ClockId, clock_gettime};
use tokio::{sync::Notify, time::sleep};

use self::exchange::{Exchange, TICK};
use crate::{
    Daemon, link,
    orders::{Order, Orders},
};

/// How long a task rests after a short batch, so that tuples are handled many to a wake-up.
const REST: Duration = Duration::from_millis(4);
/// How long links have to close.
const FAREWELL: Duration = Duration::from_secs(2);

struct Shared {
    exchange: Mutex<Exchange>,
    /// One for each task.
    work: Vec<Condvar>,
    /// One for each peer.
    mail: Vec<Notify>,
    started: Instant,
}

impl Shared {
    /// Uses the exchange, then wakes whichever tasks and links that concerns.
    fn update<R>(&self, change: impl FnOnce(&mut Exchange) -> R) -> R {
        let mut exchange = self.exchange.lock();
        let outcome = change(&mut exchange);
        for task in exchange.take_woken() {
            self.work[task].notify_one();
        }
        exchange
            .peers_with_mail()
            .for_each(|peer| self.mail[peer].notify_one());
        outcome
    }

    fn report(&self) -> io::Result<()> {
        let report = self.exchange.lock().report(self.started.elapsed());
        writeln!(
            io::stdout(),
            "{REPORT_PREFIX}{}",
            serde_json::to_string(&report)?
        )
    }
}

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
    let shared = Arc::new(Shared {
        exchange: Mutex::new(Exchange::new(plan, wiring)),
        work: wiring.tasks.iter().map(|_| Condvar::new()).collect(),
        mail: plan.peers.iter().map(|_| Notify::new()).collect(),
        started: Instant::now(),
    });
    for (task, cpu) in wiring.tasks.iter().map(|task| task.cpu).enumerate() {
        let shared = shared.clone();
        thread::Builder::new().spawn(move || work(&shared, task, cpu))?;
    }
    let remote = plan
        .peers
        .iter()
        .filter(|peer| peer.flows.is_some())
        .count();
    let (tasks, local) = (plan.tasks.join(" "), plan.peers.len() - remote);
    writeln!(
        io::stdout(),
        "running {tasks}, with {local} peers on this host and {remote} on others"
    )?;

    let carried = plan
        .peers
        .iter()
        .zip(links)
        .enumerate()
        .map(async |(number, (peer, link))| {
            wire::carry(&shared, number, link, wiring.tuple_bytes, &orders)
                .await
                .map_err(link::blame(peer))
        });
    let close = async {
        try_join_all(carried).await?;
        orders.reach(Order::Stop).await;
        Ok(())
    };
    let outcome = tokio::select! {
        outcome = close => outcome,
        outcome = keep_time(&shared, wiring.report_every, &orders) => outcome.map(drop),
        () = async { orders.reach(Order::Stop).await; sleep(FAREWELL).await } => Ok(()),
        () = orders.reach(Order::Die) => Ok(()),
    };
    shared.report()?;
    outcome.map(|()| 0)
}

async fn keep_time(
    shared: &Shared,
    report_every: Duration,
    orders: &Orders,
) -> io::Result<Infallible> {
    let (mut every, mut reported) = (report_every, Instant::now());
    loop {
        tokio::select! {
            () = sleep(TICK) => shared.update(Exchange::tick),
            () = orders.reach(Order::Drain), if every == report_every => {
                shared.update(Exchange::drain);
                every /= 10;
            }
        }
        if reported.elapsed() >= every {
            reported = Instant::now();
            shared.report()?;
        }
    }
}

fn thread_cpu() -> f64 {
    let time = clock_gettime(ClockId::ThreadCPUTime);
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}

/// One task, until the process ends. Its bookkeeping counts toward the CPU time that its tuples are due.
fn work(shared: &Shared, task: usize, cpu_per_tuple: f64) {
    let mut due = thread_cpu();
    loop {
        let mut exchange = shared.exchange.lock();
        let batch = loop {
            match exchange.begin(task, shared.started.elapsed()) {
                Ok(batch) => break batch,
                Err(Some(pause)) => {
                    shared.work[task].wait_for(&mut exchange, pause.max(REST));
                }
                Err(None) => shared.work[task].wait(&mut exchange),
            }
        };
        drop(exchange);
        due += batch.tuples as f64 * cpu_per_tuple;
        let used = loop {
            let used = thread_cpu();
            if used >= due {
                break used;
            }
            for step in 0..1000 {
                std::hint::black_box(step);
            }
        };
        let rest = !batch.full;
        shared.update(|exchange| exchange.finish(task, batch, used));
        if rest {
            thread::sleep(REST);
        }
    }
}
