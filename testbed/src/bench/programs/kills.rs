//! How soon a connection that is being held runs free, when its daemon or the coordinator dies.

use std::time::{Duration, Instant};

use convoy_client::{Flow, Submission};
use convoy_scheduler::Rate;
use rustix::process::{Signal, kill_process};
use tokio::time::sleep;

use super::{
    Scheme, Site,
    sockets::{Sending, Sockets, Transfer, rule},
};
use crate::{
    Node,
    bench::{Error, Row, Setup, Target, timing::ENDLESS_BYTES},
    process::to_pid,
};

/// Offloaded packets are queued whole on such a link, which makes its queues the slowest to empty.
const LINK: Rate = Rate::mbit(250.0);
const PORT: u16 = 5000;
const SENDER: Node = Node::Host(0);
const RECEIVER: usize = 1;
/// A connection counts as held below the first share of its link, and as free above the second.
const HELD: f64 = 0.05;
const FREE: f64 = 0.8;
/// Its rate is measured over this long, and the whole of that counts toward its time to run free.
const WINDOW: Duration = Duration::from_millis(100);
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Fault {
    KillDaemon,
    FreezeDaemon,
    KillCoordinator,
}

/// One connection, which lasts through every fault.
struct Trial {
    sending: Sending,
    sockets: Sockets,
    site: Site,
}

pub(in crate::bench) async fn run(setup: &Setup) -> Result<Vec<Row>, Error> {
    let faults = [
        (Fault::KillDaemon, "killed", setup.size(100, 2)),
        (Fault::FreezeDaemon, "frozen", setup.repeats),
        (Fault::KillCoordinator, "left alone", setup.repeats),
    ];
    let mut rows = Vec::new();
    for scheme in Scheme::SCHEDULED {
        let mut trial = Trial::start(setup, scheme).await?;
        for (fault, state, count) in faults {
            let mut times = Vec::new();
            for _ in 0..count {
                times.push(trial.time_to_run_free(fault).await?.as_secs_f64());
            }
            let all = Row::new(format!("daemon {state}, {scheme}"), "s", times);
            let longest = Row::new(format!("{}, longest", all.what), "s", [all.max]);
            rows.extend([all, longest.target(Target::AtMost(3.0))]);
        }
    }
    Ok(rows)
}

impl Trial {
    /// Under `fifo`, an older coflow to the same receiver holds the connection as still as any can.
    async fn start(setup: &Setup, scheme: Scheme) -> Result<Self, Error> {
        let mut plan = scheme.plan(setup, 3, LINK, &[rule(PORT)]);
        plan.coordinator_flags = vec!["--policy=fifo".into()];
        // The receiver's real link has room for both, so that TCP's own pace is the sender's link.
        plan.hosts[RECEIVER].shaped = Some(Rate(3.0 * LINK.0));
        let site = Site::start(setup, scheme, plan).await?;
        let cluster = &site.cluster;
        let rival = Flow::generated(cluster.name(2), cluster.name(RECEIVER), ENDLESS_BYTES);
        cluster.client().submit(Submission::new([rival])).await?;

        let sockets = Sockets::listen(&site, PORT..PORT + 1).await?;
        let transfer = Transfer {
            from: 0,
            to: RECEIVER,
            bytes: ENDLESS_BYTES,
        };
        Ok(Self {
            sending: sockets.start(transfer, PORT),
            sockets,
            site,
        })
    }

    async fn time_to_run_free(&mut self, fault: Fault) -> Result<Duration, Error> {
        self.await_share("held", |share| share < HELD).await?;
        // Long enough for TCP to have queued all that it will.
        sleep(3 * WINDOW).await;
        let began = Instant::now();
        match fault {
            Fault::KillDaemon => self.site.cluster.kill(SENDER),
            Fault::FreezeDaemon => self.signal_daemon(Signal::STOP)?,
            Fault::KillCoordinator => self.site.cluster.kill(Node::Coordinator),
        }
        self.await_share("free", |share| share > FREE).await?;
        let time = began.elapsed();
        match fault {
            Fault::KillDaemon => self.site.cluster.restart(SENDER)?,
            Fault::FreezeDaemon => self.signal_daemon(Signal::CONT)?,
            Fault::KillCoordinator => self.site.cluster.restart(Node::Coordinator)?,
        }
        Ok(time)
    }

    fn signal_daemon(&self, signal: Signal) -> Result<(), Error> {
        let pid = self.site.cluster.pid(SENDER).unwrap_or_default();
        Ok(kill_process(to_pid(pid)?, signal)?)
    }

    /// Waits until the connection's share of its link is as wanted.
    async fn await_share(&self, state: &str, is_wanted: fn(f64) -> bool) -> Result<(), Error> {
        let began = Instant::now();
        while began.elapsed() < PATIENCE {
            let window = Instant::now();
            let before = self.sockets.received(RECEIVER);
            sleep(WINDOW).await;
            let received = self.sockets.received(RECEIVER) - before;
            if self.sending.is_finished() {
                return Err(Error::Failed("the connection broke".into()));
            }
            if is_wanted(received as f64 / window.elapsed().as_secs_f64() / LINK.0) {
                return Ok(());
            }
        }
        Err(Error::Failed(format!("the connection was never {state}")))
    }
}

impl Drop for Trial {
    /// The rival's daemons would wait for its flow to end.
    fn drop(&mut self) {
        self.site.cluster.kill(Node::Host(2));
        self.site.cluster.kill(Node::Host(RECEIVER));
    }
}
