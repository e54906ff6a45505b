//! The daemons' side of the API: one two-way stream each.

use std::{sync::Arc, time::Duration};

use convoy_control::Session;
use convoy_proto::{
    convert::refused,
    v1::{self, daemon_sync_server::DaemonSync, sync_request::Message},
};
use convoy_transport::security::{Identity, Peer};
use futures_util::{
    StreamExt,
    stream::{self, BoxStream},
};
use tonic::{Request, Response, Status, Streaming};

use super::Api;
use crate::engine::Engine;

const HELLO_TIMEOUT: Duration = Duration::from_secs(10);

#[tonic::async_trait]
impl DaemonSync for Api {
    type SyncStream = BoxStream<'static, Result<v1::Schedule, Status>>;

    async fn sync(
        &self,
        request: Request<Streaming<v1::SyncRequest>>,
    ) -> Result<Response<Self::SyncStream>, Status> {
        let identity = request
            .extensions()
            .get::<Peer>()
            .and_then(|peer| peer.identity.clone());
        let mut requests = request.into_inner();
        let first = tokio::time::timeout(HELLO_TIMEOUT, requests.message())
            .await
            .unwrap_or(Ok(None))?;
        let Some(Message::Hello(hello)) = first.and_then(|request| request.message) else {
            return Err(Status::failed_precondition(
                "a daemon must start with Hello",
            ));
        };
        let name = hello.name.clone();
        if let Some(identity) =
            identity.filter(|identity| *identity != Identity::Host(name.clone()))
        {
            return Err(Status::permission_denied(format!(
                "the certificate of {identity} cannot speak as {name:?}"
            )));
        }
        let hello = hello.into();
        self.strangers.note(&hello);
        let (session, bell) = self.engine.join(hello).map_err(refused)?;
        tracing::info!(host = name, "host joined");

        let (engine, closing) = (self.engine.clone(), bell.clone());
        tokio::spawn(async move {
            listen(&engine, session, requests).await;
            engine.update(|cluster, now| cluster.leave(session, now));
            closing.notify_one();
            tracing::info!(host = name, "host's connection closed");
        });
        // hyper polls this only when the connection has room, so schedules never queue here.
        let schedules = stream::unfold(
            (self.engine.clone(), bell),
            move |(engine, bell)| async move {
                // Waiting first lets the loop compute rates for new flows before they go out.
                loop {
                    bell.notified().await;
                    if let Some(schedule) = engine
                        .update(|cluster, now| cluster.schedule(session, now))
                        .ok()?
                    {
                        return Some((Ok(schedule.into()), (engine, bell)));
                    }
                }
            },
        );
        Ok(Response::new(schedules.boxed()))
    }
}

async fn listen(engine: &Arc<Engine>, session: Session, mut requests: Streaming<v1::SyncRequest>) {
    while let Ok(Some(v1::SyncRequest {
        message: Some(Message::Report(report)),
    })) = requests.message().await
    {
        if engine
            .update(|cluster, now| cluster.report(session, report.into(), now))
            .is_err()
        {
            return;
        }
    }
}
