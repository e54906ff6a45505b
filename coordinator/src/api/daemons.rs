//! The services that daemons call: the control loop, loads and workers. Each is one two-way stream.

use std::{net::IpAddr, time::Duration};

use convoy_control::{
    PROTOCOL, Session,
    coordinator::{Call, HostLoad},
    jobs::{WorkerHello, WorkerUpdate},
    sync::{Activity, Join, Report},
};
use convoy_proto::v1::{
    self, daemon_loads_server::DaemonLoads, daemon_sync_server::DaemonSync,
    daemon_workers_server::DaemonWorkers, sync_request::Message,
};
use convoy_transport::security::{Identity, Peer};
use futures_util::{
    StreamExt,
    stream::{self, BoxStream},
};
use tokio::sync::oneshot;
use tonic::{Request, Response, Status, Streaming};

use super::{Api, Reply};
use crate::{
    contact::origin_of,
    driver::{StateHandle, Urgency},
};

const FIRST_MESSAGE_TIMEOUT: Duration = Duration::from_secs(10);
/// How much of a refused daemon's name and version is logged.
const LOGGED_CHARS: usize = 80;

/// A daemon's call whose first message has named a host that the caller may speak for.
struct Opening<T> {
    first: T,
    rest: Streaming<T>,
    peer: IpAddr,
}

impl<T> Opening<T> {
    /// `host_of` finds the host's name in the first message.
    async fn read(
        request: Request<Streaming<T>>,
        host_of: fn(&T) -> Option<&str>,
    ) -> Result<Self, Status> {
        let peer = request.extensions().get::<Peer>().cloned();
        let peer = peer.ok_or_else(|| Status::unauthenticated("the connection has no peer"))?;
        let unnamed = || Status::failed_precondition("a daemon must start by naming its host");

        let mut rest = request.into_inner();
        let first = tokio::time::timeout(FIRST_MESSAGE_TIMEOUT, rest.message()).await;
        let first = first.map_err(|_| unnamed())??.ok_or_else(unnamed)?;
        let host = host_of(&first).ok_or_else(unnamed)?;
        if let Some(identity) = peer.identity
            && identity != Identity::Host(host.into())
        {
            return Err(Status::permission_denied(format!(
                "the certificate of {identity} cannot speak as {host:?}"
            )));
        }
        Ok(Self {
            first,
            rest,
            peer: peer.address.ip(),
        })
    }
}

fn hello_of(request: &v1::SyncRequest) -> Option<&str> {
    match &request.message {
        Some(Message::Hello(hello)) => Some(&hello.name),
        _ => None,
    }
}

#[tonic::async_trait]
impl DaemonSync for Api {
    type SyncStream = BoxStream<'static, Result<v1::Schedule, Status>>;

    async fn sync(&self, request: Request<Streaming<v1::SyncRequest>>) -> Reply<Self::SyncStream> {
        let Opening { first, rest, peer } = Opening::read(request, hello_of).await?;
        let Some(Message::Hello(hello)) = first.message else {
            return Err(Status::failed_precondition(
                "a daemon must start with Hello",
            ));
        };
        let host = hello.name.clone();
        if hello.protocol != PROTOCOL {
            tracing::warn!(
                host = format!("{host:.LOGGED_CHARS$}"),
                version = format!("{:.LOGGED_CHARS$}", hello.version),
                protocol = hello.protocol,
                "refused a daemon that speaks another protocol"
            );
        }
        let join = Join::try_from(hello)?;
        let origin = origin_of(peer);
        let handle = self.state.clone();
        let joined = self.state.call(move |driver, now| {
            let name = join.hello.name.clone();
            let session = driver.state.join(join, origin, now)?;
            let times = driver.metrics.arrivals.clone();
            let schedules = driver.daemons.open_session(session, name, handle, times);
            Ok((session, schedules))
        });
        let (session, schedules) = joined.await?;
        tracing::info!(host, "host joined");

        let state = self.state.clone();
        tokio::spawn(async move {
            pass_on_reports(&state, session, rest).await;
            state.post(move |driver, now| driver.state.cluster.leave(session, now));
            tracing::info!(host, "host's connection closed");
        });
        Ok(Response::new(
            schedules.map(|schedule| Ok(schedule.into())).boxed(),
        ))
    }
}

async fn pass_on_reports(
    state: &StateHandle,
    session: Session,
    mut requests: Streaming<v1::SyncRequest>,
) {
    while let Ok(Some(request)) = requests.message().await
        && let Some(Message::Report(report)) = request.message
    {
        let report = Report::from(report);
        let passed_on = state.send(urgency_of(&report), move |driver, now| {
            if driver.state.report(session, report, now).is_err() {
                driver.state.cluster.leave(session, now);
            }
        });
        passed_on.await;
    }
}

/// A report that ends no flow changes only rates, and its flows keep their grants meanwhile.
fn urgency_of(report: &Report) -> Urgency {
    let ends_no_flow = report.received.is_empty()
        && report.delivered.is_empty()
        && report.failed.is_empty()
        && report.progress.iter().all(|progress| !progress.drained)
        && report
            .direct
            .iter()
            .all(|flow| flow.activity != Activity::Idle);
    if ends_no_flow {
        Urgency::Routine
    } else {
        Urgency::Prompt
    }
}

#[tonic::async_trait]
impl DaemonLoads for Api {
    type ReportStream = BoxStream<'static, Result<v1::ReportLoadResponse, Status>>;

    async fn report(&self, request: Request<Streaming<v1::HostLoad>>) -> Reply<Self::ReportStream> {
        let Opening { first, rest, .. } = Opening::read(request, |load| Some(&load.name)).await?;
        let host = first.name.clone();
        let call = self
            .state
            .call(|driver, _| driver.state.begin_load_call(first.into()))
            .await?;

        let state = self.state.clone();
        let (finished, outcome) = oneshot::channel();
        tokio::spawn(async move {
            let outcome = pass_on_loads(&state, call, &host, rest).await;
            state.post(move |driver, _| driver.state.end_load_call(call));
            // The daemon may have gone.
            let _ = finished.send(outcome);
        });
        // The daemon is sent nothing but why its call has ended.
        let errors = stream::once(outcome).filter_map(async |outcome| outcome.ok()?.err());
        Ok(Response::new(errors.map(Err).boxed()))
    }
}

async fn pass_on_loads(
    state: &StateHandle,
    call: Call,
    host: &str,
    mut loads: Streaming<v1::HostLoad>,
) -> Result<(), Status> {
    while let Some(load) = loads.message().await? {
        if load.name != host {
            return Err(Status::permission_denied("one call reports on one host"));
        }
        let load = HostLoad::from(load);
        let is_current = state.call_with(Urgency::Routine, move |driver, _| {
            driver.state.report_load(call, load)
        });
        if !is_current.await? {
            break;
        }
    }
    Ok(())
}

#[tonic::async_trait]
impl DaemonWorkers for Api {
    type SuperviseStream = BoxStream<'static, Result<v1::WorkerOrder, Status>>;

    async fn supervise(
        &self,
        request: Request<Streaming<v1::WorkerNews>>,
    ) -> Reply<Self::SuperviseStream> {
        let Opening { first, rest, .. } = Opening::read(request, |news| Some(&news.host)).await?;
        let hello = WorkerHello::from(first);
        let begun = self.state.call(move |driver, now| {
            let call = driver.state.begin_worker_call(&hello, now)?;
            Ok((call, driver.daemons.open_worker_call(call)))
        });
        let (call, mut orders) = begun.await?;

        let state = self.state.clone();
        tokio::spawn(async move {
            pass_on_news(&state, call, rest).await;
            state.post(move |driver, _| {
                driver.state.end_worker_call(call);
                driver.daemons.close_worker_call(call);
            });
        });
        let orders = stream::poll_fn(move |cx| orders.poll_recv(cx));
        Ok(Response::new(
            orders.map(|order| Ok((*order).into())).boxed(),
        ))
    }
}

async fn pass_on_news(state: &StateHandle, call: Call, mut news: Streaming<v1::WorkerNews>) {
    while let Ok(Some(news)) = news.message().await {
        let updates = news.workers.into_iter().map(WorkerUpdate::from).collect();
        let is_current = state
            .call(move |driver, now| Ok(driver.state.report_workers(call, updates, now).is_ok()));
        if !is_current.await.unwrap_or(false) {
            return;
        }
    }
}
