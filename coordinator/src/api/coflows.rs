//! The `Coflows` service.

use std::time::Duration;

use convoy_control::{
    Cluster, CoflowId, CoflowSpec, CoflowView, FlowSpec, FlowView, Payload, Receipt, Refusal,
    Token, coordinator::Expectation,
};
use convoy_proto::{
    convert::{nanos, submitted},
    v1::{self, coflows_server::Coflows},
};
use convoy_scheduler::Timestamp;
use futures_util::{
    StreamExt,
    stream::{self, BoxStream},
};
use tokio::sync::watch;
use tonic::{Request, Response, Status};

use super::{Api, HOST_POLL, Reply};
use crate::{driver::StateHandle, random_bytes};

const COFLOWS_PER_PAGE: usize = 1000;
const FLOWS_PER_PAGE: u32 = 8192;
/// Keeps a page of flows under the 4 MiB that gRPC clients accept by default.
const PAGE_BYTES: usize = 3 << 20;
/// What a flow takes in a page beside its names and paths, at most.
const FLOW_OVERHEAD_BYTES: usize = 48;
const DEFAULT_WATCH_INTERVAL: Duration = Duration::from_millis(200);
const SHORTEST_WATCH_INTERVAL: Duration = Duration::from_millis(10);

/// The coflow that a request is about, and what its client knows of it.
#[derive(Clone, Copy)]
struct Subject {
    id: CoflowId,
    expected: Expectation,
}

impl Subject {
    fn new(id: u64, submitted_ns: u64, known_flows: u32) -> Self {
        let expected = Expectation {
            submitted: submitted(submitted_ns),
            flows: known_flows,
        };
        Self {
            id: CoflowId(id),
            expected,
        }
    }

    fn of(request: &Request<v1::CoflowRequest>) -> Self {
        let request = request.get_ref();
        Self::new(request.id, request.submitted_ns, request.known_flows)
    }

    fn verify(self, cluster: &mut Cluster, now: Timestamp) -> Result<CoflowId, Refusal> {
        cluster.verify(self.id, self.expected, now)?;
        Ok(self.id)
    }
}

/// Flows that a client wants carried, in a new coflow or an open one.
struct Submission {
    flows: Vec<FlowSpec>,
    requires: Vec<String>,
    into: Target,
}

enum Target {
    New(CoflowSpec, Token),
    Open(Subject, String),
}

/// What came of offering a submission to the cluster.
enum Offered {
    Accepted(v1::Accepted),
    /// Some of its hosts are still finding their way back to the coordinator.
    TooEarly(Box<Submission>),
}

impl Submission {
    fn offer(
        self,
        cluster: &mut Cluster,
        waited: Duration,
        now: Timestamp,
    ) -> Result<Offered, Refusal> {
        if cluster.awaits_hosts(&self.flows, waited, now) {
            return Ok(Offered::TooEarly(Box::new(self)));
        }
        let Self {
            flows,
            requires,
            into,
        } = self;
        cluster.check_features(&requires, &flows)?;
        let receipt: Receipt = match into {
            Target::New(spec, token) => cluster.submit(CoflowSpec { flows, ..spec }, token, now)?,
            Target::Open(subject, key) => {
                let id = subject.verify(cluster, now)?;
                cluster.add_flows(id, flows, key, now)?
            }
        };
        let submitted_ns = nanos(cluster.submitted(receipt.coflow)?);
        Ok(Offered::Accepted(v1::Accepted {
            submitted_ns,
            ..receipt.into()
        }))
    }
}

impl Api {
    async fn accept(&self, mut submission: Submission) -> Reply<v1::Accepted> {
        let mut waited = Duration::ZERO;
        loop {
            let offer = self
                .state
                .commit(move |state, now| submission.offer(&mut state.cluster, waited, now));
            match offer.await? {
                Offered::Accepted(accepted) => return Ok(Response::new(accepted)),
                Offered::TooEarly(returned) => submission = *returned,
            }
            tokio::time::sleep(HOST_POLL).await;
            waited += HOST_POLL;
        }
    }

    async fn show(&self, subject: Subject) -> Reply<v1::Coflow> {
        let view = self.state.call(move |driver, now| {
            let id = subject.verify(&mut driver.state.cluster, now)?;
            driver.state.cluster.view(id)
        });
        Ok(Response::new(view.await?.into()))
    }

    /// Makes a change to a coflow, and shows the coflow once that is on disk.
    async fn change(
        &self,
        subject: Subject,
        change: fn(&mut Cluster, CoflowId, Timestamp) -> Result<(), Refusal>,
    ) -> Reply<v1::Coflow> {
        let changed = self.state.commit(move |state, now| {
            let id = subject.verify(&mut state.cluster, now)?;
            change(&mut state.cluster, id, now)
        });
        changed.await?;
        self.show(subject).await
    }

    async fn stored_flows(&self, id: CoflowId, first: u32) -> Result<Vec<FlowView>, Status> {
        let store = self.store.clone();
        let read = tokio::task::spawn_blocking(move || store.flows(id, first, FLOWS_PER_PAGE));
        let flows = read
            .await
            .map_err(|error| Status::internal(error.to_string()))?;
        flows.map_err(|error| Status::internal(error.to_string()))
    }
}

#[tonic::async_trait]
impl Coflows for Api {
    async fn submit(&self, request: Request<v1::SubmitRequest>) -> Reply<v1::Accepted> {
        let mut request = request.into_inner();
        let requires = std::mem::take(&mut request.requires);
        let mut spec = CoflowSpec::try_from(request)?;
        let flows = std::mem::take(&mut spec.flows);
        let into = Target::New(spec, Token(random_bytes()?));
        self.accept(Submission {
            flows,
            requires,
            into,
        })
        .await
    }

    async fn add_flows(&self, request: Request<v1::AddFlowsRequest>) -> Reply<v1::Accepted> {
        let request = request.into_inner();
        let subject = Subject::new(request.id, request.submitted_ns, request.known_flows);
        let flows = request.flows.into_iter().map(FlowSpec::try_from);
        let submission = Submission {
            flows: flows.collect::<Result<_, _>>()?,
            requires: request.requires,
            into: Target::Open(subject, request.idempotency_key),
        };
        self.accept(submission).await
    }

    async fn renew(&self, request: Request<v1::CoflowRequest>) -> Reply<v1::Coflow> {
        let subject = Subject::of(&request);
        let renewed = self.state.call(move |driver, now| {
            let cluster = &mut driver.state.cluster;
            let id = subject.verify(cluster, now)?;
            cluster.renew(id, now)?;
            cluster.view(id)
        });
        Ok(Response::new(renewed.await?.into()))
    }

    async fn close(&self, request: Request<v1::CoflowRequest>) -> Reply<v1::Coflow> {
        self.change(Subject::of(&request), Cluster::close).await
    }

    async fn cancel(&self, request: Request<v1::CoflowRequest>) -> Reply<v1::Coflow> {
        self.change(Subject::of(&request), Cluster::cancel).await
    }

    async fn get(&self, request: Request<v1::CoflowRequest>) -> Reply<v1::Coflow> {
        self.show(Subject::of(&request)).await
    }

    type WatchStream = BoxStream<'static, Result<v1::Coflow, Status>>;

    async fn watch(&self, request: Request<v1::WatchRequest>) -> Reply<Self::WatchStream> {
        let request = request.into_inner();
        let subject = Subject::new(request.id, request.submitted_ns, 0);
        let begun = self.state.call(move |driver, now| {
            let id = subject.verify(&mut driver.state.cluster, now)?;
            let is_running = driver.state.cluster.is_running(id);
            let result = is_running.then(|| driver.waiters.coflow_result(id));
            Ok((driver.state.cluster.view(id)?, result))
        });
        let (first, result) = begun.await?;
        let interval = match request.interval_ms {
            0 => DEFAULT_WATCH_INTERVAL,
            millis => Duration::from_millis(millis.into()).max(SHORTEST_WATCH_INTERVAL),
        };
        let watch = Watch {
            state: self.state.clone(),
            interval,
            result,
            last: first.clone(),
        };
        let views = stream::iter([first]).chain(stream::unfold(watch, Watch::next));
        Ok(Response::new(views.map(|view| Ok(view.into())).boxed()))
    }

    async fn list(&self, request: Request<v1::ListRequest>) -> Reply<v1::ListResponse> {
        let v1::ListRequest {
            running_only,
            page_size,
            before,
        } = request.into_inner();
        let before = CoflowId(if before == 0 { u64::MAX } else { before });
        let size = match page_size as usize {
            0 => COFLOWS_PER_PAGE,
            size => size.min(COFLOWS_PER_PAGE),
        };
        // One more than the page holds shows whether there is another.
        let listed = self
            .state
            .call(move |driver, _| Ok(driver.state.cluster.list(before, size + 1, running_only)));
        let mut page = listed.await?;
        let next_before = if page.len() > size {
            page[size - 1].summary.id.0
        } else {
            0
        };
        page.truncate(size);
        let coflows = page.into_iter().map(Into::into).collect();
        Ok(Response::new(v1::ListResponse {
            coflows,
            next_before,
        }))
    }

    async fn list_flows(
        &self,
        request: Request<v1::ListFlowsRequest>,
    ) -> Reply<v1::ListFlowsResponse> {
        let v1::ListFlowsRequest {
            id,
            first,
            submitted_ns,
        } = request.into_inner();
        let subject = Subject::new(id, submitted_ns, 0);
        let running = self.state.call(move |driver, now| {
            let cluster = &mut driver.state.cluster;
            let id = subject.verify(cluster, now)?;
            cluster.submitted(id)?;
            Ok(cluster.flows(id, first..first.saturating_add(FLOWS_PER_PAGE)))
        });
        let views = match running.await? {
            Some(views) => views,
            None => self.stored_flows(subject.id, first).await?,
        };
        let mut flows = Vec::new();
        let mut bytes = 0;
        for view in views {
            bytes += encoded_bytes(&view.spec);
            if bytes >= PAGE_BYTES {
                break;
            }
            flows.push(view.into());
        }
        Ok(Response::new(v1::ListFlowsResponse { flows }))
    }

    async fn locate_stream(
        &self,
        request: Request<v1::LocateStreamRequest>,
    ) -> Reply<v1::StreamLocation> {
        let v1::LocateStreamRequest { id, flow } = request.into_inner();
        let located = self.state.call(move |driver, _| {
            let cluster = &driver.state.cluster;
            let (token, [source, destination]) = cluster.stream(CoflowId(id), flow)?;
            Ok(v1::StreamLocation {
                token: token.0.into(),
                source: source.name,
                source_address: source.address,
                destination: destination.name,
                destination_address: destination.address,
                submitted_ns: nanos(cluster.submitted(CoflowId(id))?),
            })
        });
        let location = located.await?;
        if location.source_address.is_empty() || location.destination_address.is_empty() {
            return Err(Status::unavailable(
                "the stream's hosts have not reconnected yet",
            ));
        }
        Ok(Response::new(location))
    }
}

/// At most how much of a page a flow takes.
fn encoded_bytes(flow: &FlowSpec) -> usize {
    let payload = match &flow.payload {
        Payload::Files { from, to, .. } => from.len() + to.len(),
        Payload::Request { target } => target.len(),
        _ => 0,
    };
    FLOW_OVERHEAD_BYTES + flow.source.len() + flow.destination.len() + payload
}

/// One client's watch on a coflow.
struct Watch {
    state: StateHandle,
    interval: Duration,
    /// Nothing once the client has been sent the result.
    result: Option<watch::Receiver<Option<CoflowView>>>,
    last: CoflowView,
}

impl Watch {
    /// Waits for the coflow to change: for its progress until the interval is up, and for its
    /// result no longer than it takes.
    async fn next(mut self) -> Option<(CoflowView, Self)> {
        let id = self.last.summary.id;
        loop {
            let result = self.result.as_mut()?;
            let view = match tokio::time::timeout(self.interval, result.changed()).await {
                Ok(_) => result.borrow().clone()?,
                Err(_) => {
                    let view = self
                        .state
                        .call(move |driver, _| driver.state.cluster.view(id));
                    view.await.ok()?
                }
            };
            if view.summary.status != convoy_control::Status::Running {
                self.result = None;
            }
            if view != self.last {
                self.last = view.clone();
                return Some((view, self));
            }
        }
    }
}
