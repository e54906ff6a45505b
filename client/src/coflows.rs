//! Submitting coflows and following them.

use std::{future::ready, pin::pin, time::Duration};

use convoy_control::{features, keys::GENERATED_PREFIX, limits};
use convoy_proto::v1::{self, inspect_client::InspectClient};
use futures_util::{Stream, StreamExt, TryStreamExt, stream};

use crate::{Accepted, Client, Coflow, Error, FlowState, Status, Submission, error::is_transient};

const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);
const ADMISSION_POLL: Duration = Duration::from_millis(20);
/// Stands for no progress at all: a result is never delayed.
const RESULT_ONLY: Duration = Duration::from_hours(1);
/// The pause before a watch that has broken is taken up again.
pub(crate) const REWATCH_PAUSE: Duration = Duration::from_millis(100);

/// Makes a call of the `Coflows` service through [`Client::call`]. The request is worked out anew
/// for each try.
macro_rules! rpc {
    ($client:expr, $method:ident, $request:expr) => {{
        let call = |channel| {
            let request = $request;
            let mut service = convoy_proto::v1::coflows_client::CoflowsClient::new(channel);
            async move { service.$method(request).await }
        };
        $client.call(call).await
    }};
}
pub(crate) use rpc;

/// An idempotency key that nobody else has.
pub(crate) fn fresh_key() -> Result<String, Error> {
    Ok(format!("{GENERATED_PREFIX}{}", random_hex()?))
}

pub(crate) fn random_hex() -> Result<String, Error> {
    let mut bytes = [0; size_of::<u128>()];
    getrandom::fill(&mut bytes)
        .map_err(|error| Error::Refused(format!("no randomness: {error}")))?;
    Ok(format!("{:032x}", u128::from_le_bytes(bytes)))
}

impl Client {
    /// Starts a coflow, and returns once the coordinator has it on disk.
    pub async fn submit(&self, submission: Submission) -> Result<Accepted, Error> {
        let Submission(mut request) = submission;
        if request.flows.len() > limits::FLOWS_PER_COFLOW {
            return Err(Error::Invalid(format!(
                "that is past the limit of {} flows in a coflow",
                limits::FLOWS_PER_COFLOW
            )));
        }
        if request.idempotency_key.is_empty() {
            request.idempotency_key = fresh_key()?;
        }
        self.terms.add_to(&mut request);
        self.check_features(&request.requires).await?;
        let accepted = rpc!(self, submit, request.clone())?;
        self.coflows.remember(accepted.id, accepted.submitted_ns);
        Ok(Accepted::read(accepted))
    }

    /// A coordinator that has any feature checks its daemons' too. One that has none would ignore
    /// the request for them, so it is asked first.
    pub(crate) async fn check_features(&self, required: &[String]) -> Result<(), Error> {
        if required.is_empty() {
            return Ok(());
        }
        let ask = async |channel| {
            InspectClient::new(channel)
                .get_diagnostics(v1::GetDiagnosticsRequest {})
                .await
        };
        let offered = self.call(ask).await?.features;
        match features::first_missing(required, &offered) {
            Some(feature) => Err(Error::Refused(features::lacking(
                "the coordinator",
                feature,
            ))),
            None => Ok(()),
        }
    }

    pub(crate) fn coflow_request(&self, id: u64) -> v1::CoflowRequest {
        v1::CoflowRequest {
            id,
            submitted_ns: self.coflows.time_of(id),
            known_flows: 0,
        }
    }

    pub async fn get(&self, id: u64) -> Result<Coflow, Error> {
        let request = self.coflow_request(id);
        rpc!(self, get, request).map(Coflow::read)
    }

    /// Stops a coflow. One that has already ended keeps its result.
    pub async fn cancel(&self, id: u64) -> Result<Coflow, Error> {
        let request = self.coflow_request(id);
        rpc!(self, cancel, request).map(Coflow::read)
    }

    /// Waits for a coflow to end, however it does, through restarts of the coordinator too.
    pub async fn wait(&self, id: u64) -> Result<Coflow, Error> {
        self.follow(id, RESULT_ONLY, |_| ()).await
    }

    /// Waits until a coflow's deadline, if it has one, has been admitted, or the coflow has ended.
    /// That takes time only for a copy, whose files must first be listed.
    pub async fn admitted(&self, id: u64) -> Result<Coflow, Error> {
        loop {
            let coflow = self.get(id).await?;
            if coflow.admitted || coflow.deadline_ms.is_none() || coflow.status != Status::Running {
                return Ok(coflow);
            }
            tokio::time::sleep(ADMISSION_POLL).await;
        }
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
        let mut request = v1::WatchRequest {
            id,
            interval_ms: interval.as_millis() as u32,
            submitted_ns: self.coflows.time_of(id),
        };
        loop {
            let mut states = rpc!(self, watch, request)?;
            loop {
                let state = match states.message().await {
                    Ok(Some(state)) => state,
                    Err(status) if !is_transient(&status) => {
                        return Err(Error::from_status(&self.address, &status));
                    }
                    Ok(None) | Err(_) => break,
                };
                // From here on the watch keeps to this coflow, whoever submitted it.
                request.submitted_ns = state.submitted_ns;
                let coflow = Coflow::read(state);
                progress(&coflow);
                if coflow.status != Status::Running {
                    // Reading to the end spares the connection a reset, of which servers tolerate
                    // only so many.
                    let _ = states.message().await;
                    return Ok(coflow);
                }
            }
            tokio::time::sleep(REWATCH_PAUSE).await;
        }
    }

    /// Every running coflow, newest first.
    pub async fn running(&self) -> Result<Vec<Coflow>, Error> {
        let running = v1::ListRequest {
            running_only: true,
            ..Default::default()
        };
        self.listed(running).try_collect().await
    }

    /// The newest `most` coflows, running or ended.
    pub async fn list(&self, most: usize) -> Result<Vec<Coflow>, Error> {
        let newest = v1::ListRequest {
            page_size: most.try_into().unwrap_or(u32::MAX),
            ..Default::default()
        };
        self.listed(newest).take(most).try_collect().await
    }

    /// The newest coflow of that name, running or ended.
    #[doc(hidden)]
    pub async fn newest_named(&self, name: &str) -> Result<Option<Coflow>, Error> {
        let newest_first = self.listed(v1::ListRequest::default());
        let named = newest_first.try_filter(|coflow| ready(coflow.name == name));
        pin!(named).try_next().await
    }

    /// Asks for each page only when the one before it has been read.
    fn listed(&self, first: v1::ListRequest) -> impl Stream<Item = Result<Coflow, Error>> + '_ {
        let pages = stream::try_unfold(Some(first), move |next| async move {
            let Some(request) = next else {
                return Ok::<_, Error>(None);
            };
            let page = rpc!(self, list, request)?;
            let next = (page.next_before != 0).then_some(v1::ListRequest {
                before: page.next_before,
                ..request
            });
            Ok(Some((page.coflows, next)))
        });
        pages
            .map_ok(|page| stream::iter(page).map(Coflow::read).map(Ok))
            .try_flatten()
    }

    /// All of a coflow's flows, in order.
    pub async fn flows(&self, id: u64) -> Result<Vec<FlowState>, Error> {
        let submitted_ns = self.coflows.time_of(id);
        let mut flows = Vec::new();
        loop {
            let first = flows.len() as u32;
            let page = rpc!(
                self,
                list_flows,
                v1::ListFlowsRequest {
                    id,
                    first,
                    submitted_ns
                }
            )?;
            if page.flows.is_empty() {
                return Ok(flows);
            }
            flows.extend(page.flows.into_iter().map(FlowState::read));
        }
    }
}
