//! The `Coflows` service.

mod subject;
mod submission;
mod watching;

use std::collections::BTreeMap;

use convoy_control::{
    Cluster, CoflowId, CoflowSpec, FlowSpec, Payload, Refusal, Token, coordinator::Extras, limits,
    terms::Terms,
};
use convoy_proto::{
    convert::nanos,
    v1::{self, coflows_server::Coflows},
};
use convoy_scheduler::Timestamp;
use futures_util::{StreamExt, stream::BoxStream};
use tonic::{Request, Response, Status};

pub(super) use self::subject::Subject;
use self::submission::{Submission, Target};
use super::{Api, Reply, caller::Caller};
use crate::{random_bytes, store::FlowPage};

const COFLOWS_PER_PAGE: usize = 1000;
const FLOWS_PER_PAGE: u32 = 8192;
/// Keeps a page of flows under the 4 MiB that gRPC clients accept by default.
const PAGE_BYTES: usize = 3 << 20;
/// What a flow takes in a page beside its ends' names and its paths, at most.
const FLOW_OVERHEAD_BYTES: usize = 50 + limits::HOST_NAME;

impl Api {
    async fn show(&self, subject: Subject) -> Reply<v1::Coflow> {
        let view = self.state.call(move |driver, now| {
            let id = subject.verify(&mut driver.state.cluster, now)?;
            driver.state.cluster.view(id)
        });
        Ok(Response::new(view.await?.into()))
    }

    /// Makes a change to a coflow, and shows the coflow once that is on disk.
    pub(super) async fn change(
        &self,
        subject: Subject,
        change: impl FnOnce(&mut Cluster, CoflowId, Timestamp) -> Result<(), Refusal> + Send + 'static,
    ) -> Reply<v1::Coflow> {
        let shown = subject.clone();
        let changed = self.state.commit(move |state, now| {
            let id = subject.verify(&mut state.cluster, now)?;
            change(&mut state.cluster, id, now)
        });
        changed.await?;
        self.show(shown).await
    }

    async fn stored_flows(&self, id: CoflowId, first: u32) -> Result<FlowPage, Status> {
        let store = self.store.clone();
        let indexes = first..=first.saturating_add(FLOWS_PER_PAGE - 1);
        let read = tokio::task::spawn_blocking(move || store.flows(id, indexes));
        let flows = read
            .await
            .map_err(|error| Status::internal(error.to_string()))?;
        flows.map_err(|error| Status::internal(error.to_string()))
    }
}

#[tonic::async_trait]
impl Coflows for Api {
    async fn submit(&self, request: Request<v1::SubmitRequest>) -> Reply<v1::Accepted> {
        let _room = self.reserve_room(&request)?;
        let caller = Caller::of(&request);
        let mut request = request.into_inner();
        if request.unpaced && caller.tenant().is_some() {
            return Err(caller.denied("send unpaced flows"));
        }
        let terms = request.terms.take().unwrap_or_default();
        let extras = Extras {
            options: request.copy.take().unwrap_or_default().into(),
            terms: Terms {
                owner: caller.owner_for(&terms.tenant)?,
                ..terms.try_into()?
            },
        };
        let requires = std::mem::take(&mut request.requires);
        let mut spec = CoflowSpec::try_from(request)?;
        let flows = std::mem::take(&mut spec.flows);
        let into = Target::New(spec, extras, Token(random_bytes()?));
        let submission = Submission {
            flows,
            requires,
            into,
        };
        submission.commit(&self.state).await
    }

    async fn add_flows(&self, request: Request<v1::AddFlowsRequest>) -> Reply<v1::Accepted> {
        let _room = self.reserve_room(&request)?;
        let caller = Caller::of(&request);
        let request = request.into_inner();
        let subject = Subject::new(
            caller,
            request.id,
            request.submitted_ns,
            request.known_flows,
        );
        let flows = request.flows.into_iter().map(FlowSpec::try_from);
        let submission = Submission {
            flows: flows.collect::<Result<_, _>>()?,
            requires: request.requires,
            into: Target::Open(subject, request.idempotency_key),
        };
        submission.commit(&self.state).await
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
        let views =
            watching::watch(&self.state, Caller::of(&request), request.into_inner()).await?;
        Ok(Response::new(views.map(|view| Ok(view.into())).boxed()))
    }

    async fn list(&self, request: Request<v1::ListRequest>) -> Reply<v1::ListResponse> {
        let caller = Caller::of(&request);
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
        let listed = self.state.call(move |driver, _| {
            Ok(driver
                .state
                .cluster
                .list(before, size + 1, running_only, caller.tenant()))
        });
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
        let caller = Caller::of(&request);
        let v1::ListFlowsRequest {
            id,
            first,
            submitted_ns,
        } = request.into_inner();
        let subject = Subject::new(caller, id, submitted_ns, 0);
        let running = self.state.call(move |driver, now| {
            let cluster = &mut driver.state.cluster;
            let id = subject.verify(cluster, now)?;
            cluster.submitted(id)?;
            let indexes = first..first.saturating_add(FLOWS_PER_PAGE);
            let relays = cluster.relays(id, indexes.clone());
            Ok(cluster
                .flows(id, indexes)
                .map(|flows| FlowPage { flows, relays }))
        });
        let page = match running.await? {
            Some(page) => page,
            None => self.stored_flows(CoflowId(id), first).await?,
        };
        let mut flows = Vec::new();
        let mut bytes = 0;
        let mut relays: BTreeMap<u32, String> = page.relays.into_iter().collect();
        for view in page.flows {
            bytes += encoded_bytes(&view.spec);
            if bytes >= PAGE_BYTES {
                break;
            }
            flows.push(v1::FlowState {
                relay: relays.remove(&view.index).unwrap_or_default(),
                ..view.into()
            });
        }
        Ok(Response::new(v1::ListFlowsResponse { flows }))
    }

    async fn list_copy_notes(&self, request: Request<v1::CoflowRequest>) -> Reply<v1::CopyNotes> {
        let subject = Subject::of(&request);
        let listed = self.state.call(move |driver, now| {
            let cluster = &mut driver.state.cluster;
            let id = subject.verify(cluster, now)?;
            Ok((cluster.view(id)?.copy, cluster.notes(id)?))
        });
        let (totals, notes) = listed.await?;
        let notes = notes.into_iter().map(|(host, note)| v1::copy_notes::Note {
            host: host.to_string(),
            ..note.into()
        });
        Ok(Response::new(v1::CopyNotes {
            totals: totals.map(Into::into),
            notes: notes.collect(),
        }))
    }

    async fn locate_stream(
        &self,
        request: Request<v1::LocateStreamRequest>,
    ) -> Reply<v1::StreamLocation> {
        let caller = Caller::of(&request);
        let v1::LocateStreamRequest { id, flow } = request.into_inner();
        let subject = Subject::new(caller, id, 0, 0);
        let located = self.state.call(move |driver, now| {
            let cluster = &mut driver.state.cluster;
            let id = subject.verify_access(cluster, now)?;
            let (token, [source, destination]) = cluster.stream(id, flow)?;
            Ok(v1::StreamLocation {
                token: token.0.into(),
                source: source.name,
                source_address: source.address,
                destination: destination.name,
                destination_address: destination.address,
                submitted_ns: nanos(cluster.submitted(id)?),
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
