//! The daemon's side of the control loop.

use std::{convert::Infallible, net::SocketAddr, sync::Arc, time::Duration};

use backon::{BackoffBuilder, ExponentialBuilder};
use convoy_control::{Hello, Schedule};
use convoy_proto::{
    MESSAGE_LIMIT,
    v1::{self, daemon_sync_client::DaemonSyncClient},
};
use convoy_transport::{channel, describe};
use parking_lot::Mutex;
use tokio::{sync::mpsc, task::JoinSet, time::timeout};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::{Code, Status};

use crate::{Error, copy, host::Host};

/// How long the coordinator has for its first answer, when many daemons may be joining at once.
const FIRST_ANSWER: Duration = Duration::from_secs(10);
/// A session is given up when this many schedule lifetimes pass in silence.
const SILENT_LIFETIMES: u32 = 3;
/// How often to hear that the name is taken before believing it, which takes some seconds. The holder may be dead,
/// and the coordinator yet to notice.
const NAME_REFUSALS: u32 = 20;
/// Short, so that scheduling is back soon after the coordinator is.
const LONGEST_BACKOFF: Duration = Duration::from_millis(150);

/// Where reports go during a session. The state machine's window bounds what can wait in it.
type Reports = Mutex<Option<mpsc::UnboundedSender<v1::SyncRequest>>>;

/// Keeps a session with the coordinator, and returns only if it refuses this daemon for good.
pub(crate) async fn run(host: &Arc<Host>, hello: Hello, bound: SocketAddr) -> Error {
    let reports = Reports::default();
    tokio::select! {
        never = tick(host, &reports) => match never {},
        error = reconnect(host, hello, bound, &reports) => error,
    }
}

/// Runs with or without a session: a daemon that has lost its coordinator still shares out its link.
async fn tick(host: &Host, reports: &Reports) -> Infallible {
    loop {
        let (report, due) = host.agent(|agent, now| (agent.tick(now), agent.due()));
        if let Some((report, reports)) = report.zip(reports.lock().as_ref()) {
            tracing::trace!(target: "convoy_daemon::reported", number = report.number, "sending a report");
            // If the session has just broken, the next one tells everything again.
            let _ = reports.send(report.into());
        }
        match due {
            Some(due) => {
                drop(tokio::time::timeout_at(host.instant(due), host.alarm.notified()).await)
            }
            None => host.alarm.notified().await,
        }
    }
}

async fn reconnect(host: &Arc<Host>, hello: Hello, bound: SocketAddr, reports: &Reports) -> Error {
    let backoff = ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(10))
        .with_max_delay(LONGEST_BACKOFF)
        .with_jitter()
        .without_max_times();
    let (mut delays, mut complaint) = (backoff.build(), String::new());
    let (mut sessions, mut name_taken) = (0, 0);
    loop {
        let before = sessions;
        let Err(status) = session(host, hello.clone(), bound, reports, &mut sessions).await;
        *reports.lock() = None;
        host.agent(|agent, _| agent.disconnect());
        let cause = describe(&status);
        match status.code() {
            Code::AlreadyExists if name_taken < NAME_REFUSALS => name_taken += 1,
            Code::AlreadyExists | Code::InvalidArgument | Code::PermissionDenied => {
                return Error::Refused(cause);
            }
            _ => {}
        }
        if sessions > before {
            (delays, complaint, name_taken) = (backoff.build(), String::new(), 0);
        }
        if complaint != cause {
            tracing::warn!(
                "no session with the coordinator at {}: {cause}; trying again",
                host.config.coordinator
            );
            complaint = cause;
        }
        tokio::time::sleep(delays.next().unwrap_or(LONGEST_BACKOFF)).await;
    }
}

async fn session(
    host: &Arc<Host>,
    mut hello: Hello,
    bound: SocketAddr,
    reports: &Reports,
    sessions: &mut u64,
) -> Result<Infallible, Status> {
    let silent = |_| Status::unavailable("it has gone quiet");
    hello.address = host
        .config
        .advertised(bound)
        .await
        .map_err(|error| Status::unavailable(error.to_string()))?;
    let (sender, requests) = mpsc::unbounded_channel();
    let _ = sender.send(hello.into());
    *reports.lock() = Some(sender);
    let channel = channel(&host.config.coordinator, &host.config.security);
    let mut client =
        DaemonSyncClient::new(channel.clone()).max_decoding_message_size(MESSAGE_LIMIT);
    let call = client.sync(UnboundedReceiverStream::new(requests));
    let mut schedules = timeout(FIRST_ANSWER, call)
        .await
        .map_err(silent)??
        .into_inner();
    // What else the daemon has to say shares the connection, and ends with the session.
    let mut calls = JoinSet::new();
    let (reporter, shared) = (host.clone(), channel.clone());
    calls.spawn(async move { reporter.monitor.report(shared).await });
    calls.spawn(host.workers.clone().serve(channel, bound));

    let mut patience = FIRST_ANSWER;
    loop {
        let message = timeout(patience, schedules.message())
            .await
            .map_err(silent)??;
        let schedule = Schedule::try_from(
            message.ok_or_else(|| Status::unavailable("it ended the session"))?,
        )?;
        patience = schedule.lifetime.saturating_mul(SILENT_LIFETIMES);
        *host.patience.lock() = schedule.patience;
        if schedule.number == 1 {
            tracing::info!("joined the coordinator at {}", host.config.coordinator);
            if *sessions == 0 {
                copy::sweep(host, &schedule.keep);
            }
            *sessions += 1;
            host.metrics.sessions.inc();
        }
        let actions = host.agent(|agent, now| agent.apply(schedule, now));
        for action in actions.map_err(|error| Status::aborted(error.to_string()))? {
            host.act(action);
        }
    }
}
