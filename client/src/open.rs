//! Coflows that flows join as they run.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    time::Duration,
};

use convoy_proto::v1;
use tokio_util::task::AbortOnDropHandle;

use crate::{
    Accepted, Client, Coflow, Error, Flow, StreamId, StreamWriter, Submission,
    coflows::{fresh_key, rpc},
};

const LEASE: Duration = Duration::from_secs(10);
/// Several renewals in a row may be late before the lease runs out.
const RENEWAL_INTERVAL: Duration = Duration::from_secs(2);

/// A coflow that is open to more flows. If this is dropped before [`Self::close`], or its process
/// dies, the coflow fails within ten seconds.
pub struct OpenCoflow {
    client: Client,
    known: Arc<Known>,
    /// The features that its flows need.
    requires: Vec<String>,
    _renewal: AbortOnDropHandle<()>,
}

/// What the coordinator has accepted. Every call repeats it, so that one whose store has lost some
/// of that fails the coflow, and does not complete it without those flows.
struct Known {
    id: u64,
    submitted_ns: u64,
    flows: AtomicU32,
}

impl Known {
    fn request(&self) -> v1::CoflowRequest {
        v1::CoflowRequest {
            id: self.id,
            submitted_ns: self.submitted_ns,
            known_flows: self.flows.load(Relaxed),
        }
    }
}

impl Client {
    /// Starts a coflow that stays open to more flows. It may start with none.
    pub async fn open(&self, mut submission: Submission) -> Result<OpenCoflow, Error> {
        submission.0.open = true;
        submission.0.lease_ms = LEASE.as_millis() as u32;
        let flows = AtomicU32::new(submission.0.flows.len() as u32);
        let requires = submission.0.requires.clone();
        let id = self.submit(submission).await?.id;
        let known = Arc::new(Known {
            id,
            submitted_ns: self.coflows.time_of(id),
            flows,
        });
        let renewal = tokio::spawn(keep_renewing(self.clone(), known.clone()));
        Ok(OpenCoflow {
            client: self.clone(),
            known,
            requires,
            _renewal: AbortOnDropHandle::new(renewal),
        })
    }
}

/// Goes on for as long as the coordinator is merely out of reach.
async fn keep_renewing(client: Client, known: Arc<Known>) {
    loop {
        tokio::time::sleep(RENEWAL_INTERVAL).await;
        if let Err(Error::Invalid(_) | Error::Refused(_)) = rpc!(client, renew, known.request()) {
            return;
        }
    }
}

impl OpenCoflow {
    pub fn id(&self) -> u64 {
        self.known.id
    }

    pub async fn add(&self, flows: impl IntoIterator<Item = Flow>) -> Result<Accepted, Error> {
        let flows: Vec<v1::Flow> = flows.into_iter().map(|flow| flow.0).collect();
        let key = fresh_key()?;
        let request = || {
            let v1::CoflowRequest {
                id,
                submitted_ns,
                known_flows,
            } = self.known.request();
            v1::AddFlowsRequest {
                id,
                flows: flows.clone(),
                idempotency_key: key.clone(),
                submitted_ns,
                known_flows,
                requires: self.requires.clone(),
            }
        };
        let accepted = rpc!(self.client, add_flows, request())?;
        self.known.flows.fetch_add(flows.len() as u32, Relaxed);
        Ok(Accepted::read(accepted))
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
        rpc!(self.client, close, self.known.request()).map(Coflow::read)
    }
}
