//! The `DaemonWorkers` service.

use convoy_control::HostState;
use convoy_proto::v1::{WorkerNews, WorkerOrder, daemon_workers_server::DaemonWorkers};
use convoy_transport::security::{HANDSHAKE_TIMEOUT, Identity, Peer};
use futures_util::{
    StreamExt,
    stream::{self, BoxStream},
};
use tokio::{sync::mpsc, time::timeout};
use tonic::{Request, Response, Status, Streaming};

use super::Jobs;

#[tonic::async_trait]
impl DaemonWorkers for Jobs {
    type SuperviseStream = BoxStream<'static, Result<WorkerOrder, Status>>;

    async fn supervise(
        &self,
        request: Request<Streaming<WorkerNews>>,
    ) -> Result<Response<Self::SuperviseStream>, Status> {
        let identity = request
            .extensions()
            .get::<Peer>()
            .and_then(|peer| peer.identity.clone());
        let mut news = request.into_inner();
        let hello = timeout(HANDSHAKE_TIMEOUT, news.message())
            .await
            .unwrap_or(Ok(None))?;
        let hello = hello
            .ok_or_else(|| Status::failed_precondition("a daemon must start by naming its host"))?;
        let name = hello.host.clone();
        if let Some(identity) =
            identity.filter(|identity| *identity != Identity::Host(name.clone()))
        {
            return Err(Status::permission_denied(format!(
                "the certificate of {identity} cannot speak as {name:?}"
            )));
        }
        if self.host_state(&name) == HostState::Down {
            return Err(Status::failed_precondition(format!(
                "host {name:?} has not joined"
            )));
        }
        let (sender, mut orders) = mpsc::unbounded_channel();
        let (jobs, session) = (self.clone(), sender.downgrade());
        self.update(|ledger| ledger.join(&hello, sender));
        tokio::spawn(async move {
            while let Ok(Some(news)) = news.message().await
                && session.upgrade().is_some()
            {
                jobs.update(|ledger| {
                    news.workers
                        .into_iter()
                        .for_each(|update| ledger.hear(&name, update))
                });
            }
            jobs.update(|ledger| ledger.leave(&name, &session));
        });
        Ok(Response::new(
            stream::poll_fn(move |cx| orders.poll_recv(cx))
                .map(Ok)
                .boxed(),
        ))
    }
}
