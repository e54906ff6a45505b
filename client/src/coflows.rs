//! Submitting coflows and following them.

use std::time::Duration;

use convoy_control::limits;
use convoy_proto::v1::{self, coflows_client::CoflowsClient};

use crate::{Accepted, Client, Coflow, Error, FlowState, Status, Submission, error::is_transient};

const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);

/// Makes a call of the `Coflows` service through [`Client::call`].
macro_rules! rpc {
    ($client:expr, $method:ident, $request:expr) => {{
        let request = &$request;
        $client
            .call(|channel| async move {
                CoflowsClient::new(channel)
                    .$method(Clone::clone(request))
                    .await
            })
            .await
    }};
}
pub(crate) use rpc;

/// An idempotency key that nobody else has.
pub(crate) fn fresh_key() -> Result<String, Error> {
    let half =
        || getrandom::u64().map_err(|error| Error::Refused(format!("no randomness: {error}")));
    Ok(format!("{:016x}{:016x}", half()?, half()?))
}

impl Client {
    /// Starts a coflow, and returns once the coordinator has it on disk.
    pub async fn submit(&self, submission: Submission) -> Result<Accepted, Error> {
        let mut request = submission.0;
        if request.flows.len() > limits::FLOWS_PER_COFLOW {
            return Err(Error::Invalid(format!(
                "that is past the limit of {} flows in a coflow",
                limits::FLOWS_PER_COFLOW
            )));
        }
        if request.idempotency_key.is_empty() {
            request.idempotency_key = fresh_key()?;
        }
        rpc!(self, submit, request).map(Accepted::read)
    }

    pub async fn get(&self, id: u64) -> Result<Coflow, Error> {
        rpc!(self, get, v1::CoflowRequest { id }).map(Coflow::read)
    }

    /// Stops a coflow. One that has already ended keeps its result.
    pub async fn cancel(&self, id: u64) -> Result<Coflow, Error> {
        rpc!(self, cancel, v1::CoflowRequest { id }).map(Coflow::read)
    }

    /// Waits for a coflow to end, however it does, through restarts of the coordinator too.
    pub async fn wait(&self, id: u64) -> Result<Coflow, Error> {
        self.follow(id, Duration::from_secs(3600), |_| ()).await
    }

    /// Like [`Self::wait`], and shows `progress` each state on the way.
    pub async fn watch(&self, id: u64, progress: impl FnMut(&Coflow)) -> Result<Coflow, Error> {
        self.follow(id, PROGRESS_INTERVAL, progress).await
    }

    async fn follow(
        &self,
        id: u64,
        interval: Duration,
        mut progress: impl FnMut(&Coflow),
    ) -> Result<Coflow, Error> {
        loop {
            let mut states = rpc!(
                self,
                watch,
                v1::WatchRequest {
                    id,
                    interval_ms: interval.as_millis() as u32
                }
            )?;
            loop {
                let coflow = match states.message().await {
                    Ok(Some(state)) => Coflow::read(state),
                    Err(status) if !is_transient(&status) => {
                        return Err(Error::from_status(&self.address, &status));
                    }
                    Ok(None) | Err(_) => break,
                };
                progress(&coflow);
                if coflow.status != Status::Running {
                    // Reading to the end spares the connection a reset, of which servers tolerate only so many.
                    let _ = states.message().await;
                    return Ok(coflow);
                }
            }
            tokio::time::sleep(PROGRESS_INTERVAL).await;
        }
    }

    /// Every running coflow, newest first.
    pub async fn running(&self) -> Result<Vec<Coflow>, Error> {
        self.pages(true, usize::MAX).await
    }

    /// The newest `most` coflows, running or ended.
    pub async fn list(&self, most: usize) -> Result<Vec<Coflow>, Error> {
        self.pages(false, most).await
    }

    async fn pages(&self, running_only: bool, most: usize) -> Result<Vec<Coflow>, Error> {
        let (mut coflows, mut before) = (Vec::new(), 0);
        while coflows.len() < most {
            let page_size = (most - coflows.len()).try_into().unwrap_or(0);
            let page = rpc!(
                self,
                list,
                v1::ListRequest {
                    running_only,
                    page_size,
                    before
                }
            )?;
            coflows.extend(page.coflows.into_iter().map(Coflow::read));
            before = page.next_before;
            if before == 0 {
                break;
            }
        }
        Ok(coflows)
    }

    /// All of a coflow's flows, in order.
    pub async fn flows(&self, id: u64) -> Result<Vec<FlowState>, Error> {
        let mut flows = Vec::new();
        loop {
            let page = rpc!(
                self,
                list_flows,
                v1::ListFlowsRequest {
                    id,
                    first: flows.len() as u32
                }
            )?;
            if page.flows.is_empty() {
                return Ok(flows);
            }
            flows.extend(page.flows.into_iter().map(FlowState::read));
        }
    }
}
