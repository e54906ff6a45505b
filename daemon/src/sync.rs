//! The daemon's connection to the coordinator: reports go up it, and schedules come down.

use std::{convert::Infallible, net::SocketAddr, sync::Arc, time::Duration};

use backon::{BackoffBuilder, ExponentialBuilder};
use convoy_control::{Hello, features, leadership::LatestTerm, sync::Schedule};
use convoy_proto::{
    MESSAGE_LIMIT,
    v1::{self, daemon_sync_client::DaemonSyncClient},
};
use convoy_transport::{describe, leader};
use parking_lot::Mutex;
use tokio::{sync::mpsc, task::JoinSet, time::timeout};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::{Code, Request, Status, Streaming, transport::Channel};

use crate::{
    config::{Config, address::addresses_beside},
    copy::Files,
    monitor::Monitor,
    state::State,
    workers::Workers,
};

/// How long the coordinator has for its first answer, when many daemons may be joining at once.
const FIRST_ANSWER: Duration = Duration::from_secs(10);
/// A session is given up when this many schedule lifetimes pass in silence.
const SILENT_LIFETIMES: u32 = 3;
/// How often to hear that the name is taken before believing it, which takes some seconds. Its
/// holder may be dead, and the coordinator yet to notice.
const NAME_REFUSALS: u32 = 20;
/// The longest pause is short, so that scheduling is back soon after the coordinator is. Only in
/// a large cluster does the coordinator ask for longer ones.
const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(150);

pub(crate) struct ControlLoop {
    pub(crate) state: Arc<State>,
    pub(crate) config: Arc<Config>,
    pub(crate) files: Files,
    pub(crate) monitor: Arc<Monitor>,
    pub(crate) workers: Arc<Workers>,
    /// All but its address, which is worked out for each session.
    pub(crate) hello: Hello,
    pub(crate) data_port: SocketAddr,
    /// Where reports go during a session. The state machine's window bounds what can wait in it.
    pub(crate) reports: Mutex<Option<mpsc::UnboundedSender<v1::SyncRequest>>>,
}

/// What has come of the tries since the last session.
struct Tries {
    pauses: backon::ExponentialBackoff,
    name_refusals: u32,
    /// So that the same cause is logged once.
    last_cause: String,
}

impl Tries {
    fn new() -> Self {
        let backoff = ExponentialBuilder::new()
            .with_min_delay(FIRST_PAUSE)
            .with_max_delay(LONGEST_PAUSE)
            .with_jitter()
            .without_max_times();
        Self {
            pauses: backoff.build(),
            name_refusals: 0,
            last_cause: String::new(),
        }
    }
}

impl ControlLoop {
    /// Keeps a session with the coordinator. Returns only if that refuses this daemon for good,
    /// with its reason.
    pub(crate) async fn run(&self) -> String {
        tokio::select! {
            never = self.tick() => match never {},
            reason = self.keep_session() => reason,
        }
    }

    /// Runs with or without a session: a daemon that has lost its coordinator still shares out its
    /// link.
    async fn tick(&self) -> Infallible {
        loop {
            if let Some(report) = self.state.next_tick().await
                && let Some(reports) = &*self.reports.lock()
            {
                tracing::trace!(
                    target: "convoy_daemon::reported",
                    number = report.number,
                    "sending a report"
                );
                // If the session has just broken, the next one tells everything again.
                let _ = reports.send(report.into());
            }
        }
    }

    async fn keep_session(&self) -> String {
        let sessions = &self.state.metrics.sessions;
        let mut tries = Tries::new();
        let mut term = LatestTerm::default();
        loop {
            let sessions_before = sessions.get();
            let Err(status) = self.session(&mut term).await;
            *self.reports.lock() = None;
            self.state.update(|machine| machine.disconnect());
            let had_joined = sessions.get() > sessions_before;
            if had_joined {
                tries = Tries::new();
            }

            let cause = describe(&status);
            match status.code() {
                Code::AlreadyExists if tries.name_refusals < NAME_REFUSALS => {
                    tries.name_refusals += 1
                }
                Code::AlreadyExists | Code::InvalidArgument | Code::PermissionDenied => {
                    return cause;
                }
                _ => {}
            }
            if cause != tries.last_cause {
                let coordinator = &self.config.coordinator;
                tracing::warn!(
                    "no session with the coordinator at {coordinator}: {cause}; trying again"
                );
                tries.last_cause = cause;
            }
            let pause = tries.pauses.next().unwrap_or(LONGEST_PAUSE);
            let in_crowd = self.state.read(|machine| machine.least_pause(had_joined));
            tokio::time::sleep(pause.max(in_crowd)).await;
        }
    }

    async fn session(&self, term: &mut LatestTerm) -> Result<Infallible, Status> {
        let found = leader::find(&self.config.coordinator, &self.config.security).await?;
        let channel = found.channel;
        let address = self.config.advertised(self.data_port, &found.address).await;
        let address = address.map_err(|error| Status::unavailable(error.to_string()))?;
        let mut schedules = self.join(channel.clone(), address.clone(), term).await?;

        // What else the daemon has to say shares the connection, and ends with the session.
        let mut calls = JoinSet::new();
        calls.spawn(self.workers.clone().serve(channel.clone(), self.data_port));
        let monitor = self.monitor.clone();
        calls.spawn(async move { monitor.report(channel).await });
        if self.config.shape.is_none() {
            // Other hosts' programs may send to this one. A daemon that shapes keeps these up to
            // date itself.
            let state = self.state.clone();
            calls.spawn(async move {
                let addresses = addresses_beside(&address).await;
                state.update(|machine| machine.set_addresses(addresses));
                std::future::pending().await
            });
        }

        let mut patience = FIRST_ANSWER;
        loop {
            let message = timeout(patience, schedules.message())
                .await
                .map_err(gone_quiet)??;
            let message = message.ok_or_else(|| Status::unavailable("it ended the session"))?;
            let schedule = Schedule::try_from(message)?;
            patience = schedule.lifetime.saturating_mul(SILENT_LIFETIMES);
            if schedule.number == 1 {
                self.joined(&found.address, &schedule);
            }
            let now = self.state.now();
            let applied = self.state.update(|machine| machine.apply(schedule, now));
            applied.map_err(|error| Status::aborted(error.to_string()))?;
        }
    }

    async fn join(
        &self,
        channel: Channel,
        address: String,
        term: &mut LatestTerm,
    ) -> Result<Streaming<v1::Schedule>, Status> {
        let hello = Hello {
            address,
            ..self.hello.clone()
        };
        let join = self.state.read(|machine| machine.join(hello));

        let (reports, requests) = mpsc::unbounded_channel();
        // This cannot fail while `requests` is here.
        let _ = reports.send(join.into());
        *self.reports.lock() = Some(reports);
        let mut client = DaemonSyncClient::new(channel).max_decoding_message_size(MESSAGE_LIMIT);
        let mut request = Request::new(UnboundedReceiverStream::new(requests));
        leader::set_term(request.metadata_mut().as_mut(), term.get());
        let answer = timeout(FIRST_ANSWER, client.sync(request));
        let answer = answer.await.map_err(gone_quiet)??;
        term.follow(leader::term_in(answer.metadata().as_ref()))
            .map_err(|older| Status::unavailable(older.to_string()))?;
        Ok(answer.into_inner())
    }

    fn joined(&self, coordinator: &str, first: &Schedule) {
        tracing::info!("joined the coordinator at {coordinator}");
        if self.config.shape.is_some() && first.peers.is_none() {
            tracing::warn!(
                "programs' own sockets are not being scheduled: the coordinator lacks the feature \
                 {:?}; upgrade it",
                features::DIRECT
            );
        }
        let earlier_sessions = self.state.metrics.sessions.inc();
        if earlier_sessions == 0 {
            self.files.sweep(&first.keep, self.state.clone());
        }
    }
}

fn gone_quiet(_: tokio::time::error::Elapsed) -> Status {
    Status::unavailable("it has gone quiet")
}
