//! Coflows that flows join as they run.

use std::time::Duration;

use convoy_proto::v1::{self, coflows_client::CoflowsClient};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    Accepted, Client, Coflow, Error, Flow, StreamId, StreamWriter, Submission,
    coflows::{fresh_key, rpc},
};

const LEASE: Duration = Duration::from_secs(10);

/// A coflow that is open to more flows. If this is dropped before [`Self::close`], or its process dies, the coflow
/// fails within ten seconds.
pub struct OpenCoflow {
    client: Client,
    id: u64,
    _renewal: AbortOnDropHandle<()>,
}

impl Client {
    /// Starts a coflow that stays open to more flows. It may start with none.
    pub async fn open(&self, mut submission: Submission) -> Result<OpenCoflow, Error> {
        (submission.0.open, submission.0.lease_ms) = (true, LEASE.as_millis() as u32);
        let (id, client) = (self.submit(submission).await?.id, self.clone());
        let renewal = tokio::spawn(async move {
            loop {
                tokio::time::sleep(LEASE / 5).await;
                if let Err(Error::Invalid(_) | Error::Refused(_)) =
                    rpc!(client, renew, v1::CoflowRequest { id })
                {
                    return;
                }
            }
        });
        Ok(OpenCoflow {
            client: self.clone(),
            id,
            _renewal: AbortOnDropHandle::new(renewal),
        })
    }
}

impl OpenCoflow {
    pub fn id(&self) -> u64 {
        self.id
    }

    pub async fn add(&self, flows: impl IntoIterator<Item = Flow>) -> Result<Accepted, Error> {
        let flows = flows.into_iter().map(|flow| flow.0).collect();
        rpc!(
            self.client,
            add_flows,
            v1::AddFlowsRequest {
                id: self.id,
                flows,
                idempotency_key: fresh_key()?
            }
        )
        .map(Accepted::read)
    }

    /// Adds a stream, and attaches to write it. Its reader passes the id to [`Client::reader`].
    pub async fn stream(
        &self,
        source: &str,
        destination: &str,
    ) -> Result<(StreamId, StreamWriter), Error> {
        let stream = self
            .add([Flow::stream(source, destination)])
            .await?
            .stream(0);
        Ok((stream, self.client.writer(stream).await?))
    }

    /// Says that no more flows will join. The coflow completes once those it has have arrived.
    pub async fn close(self) -> Result<Coflow, Error> {
        rpc!(self.client, close, v1::CoflowRequest { id: self.id }).map(Coflow::read)
    }
}
