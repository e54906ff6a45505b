//! The `Coflows` service.

use std::{cmp::Reverse, time::Duration};

use convoy_control::{CoflowId, CoflowSpec, FlowSpec, HostState, Payload, Summary, Token};
use convoy_proto::{
    convert::refused,
    v1::{self, coflows_server::Coflows},
};
use futures_util::{
    StreamExt,
    stream::{self, BoxStream},
};
use tonic::{Request, Response, Status};

use super::Api;

const COFLOWS_PER_PAGE: usize = 1000;
const FLOWS_PER_PAGE: u32 = 8192;
/// Keeps a page of flows under the 4 MiB that gRPC clients accept by default.
const PAGE_BYTES: usize = 3 << 20;
const WATCH_INTERVAL: Duration = Duration::from_millis(200);
/// How long daemons take to find a coordinator that has restarted.
const RECONNECTION: Duration = Duration::from_secs(1);

type Reply<T> = Result<Response<T>, Status>;

impl Api {
    fn show(&self, id: CoflowId) -> Reply<v1::Coflow> {
        Ok(Response::new(
            self.engine
                .read(|cluster| cluster.summary(id))
                .map_err(refused)?
                .into(),
        ))
    }

    /// Holds back a request that arrives just after a restart, until its hosts have had time to reconnect.
    async fn await_hosts(&self, flows: &[FlowSpec]) {
        let names = || {
            flows
                .iter()
                .flat_map(|flow| [&flow.source, &flow.destination])
        };
        while self.engine.uptime() < RECONNECTION
            && self
                .engine
                .read(|cluster| names().any(|name| cluster.host_state(name) == HostState::Down))
        {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }
}

#[tonic::async_trait]
impl Coflows for Api {
    async fn submit(&self, request: Request<v1::SubmitRequest>) -> Reply<v1::Accepted> {
        let spec = CoflowSpec::try_from(request.into_inner())?;
        let mut token = Token::default();
        getrandom::fill(&mut token.0).map_err(|error| Status::internal(error.to_string()))?;
        self.await_hosts(&spec.flows).await;
        Ok(Response::new(
            self.engine
                .commit(|cluster, now| cluster.submit(spec, token, now))
                .await?
                .into(),
        ))
    }

    async fn add_flows(&self, request: Request<v1::AddFlowsRequest>) -> Reply<v1::Accepted> {
        let v1::AddFlowsRequest {
            id,
            flows,
            idempotency_key,
        } = request.into_inner();
        let flows = flows
            .into_iter()
            .map(FlowSpec::try_from)
            .collect::<Result<Vec<_>, _>>()?;
        self.await_hosts(&flows).await;
        let added = self
            .engine
            .commit(|cluster, now| cluster.add_flows(CoflowId(id), flows, idempotency_key, now));
        Ok(Response::new(added.await?.into()))
    }

    async fn renew(&self, request: Request<v1::CoflowRequest>) -> Reply<v1::Coflow> {
        let id = CoflowId(request.get_ref().id);
        self.engine
            .update(|cluster, now| cluster.renew(id, now))
            .map_err(refused)?;
        self.show(id)
    }

    async fn close(&self, request: Request<v1::CoflowRequest>) -> Reply<v1::Coflow> {
        let id = CoflowId(request.get_ref().id);
        self.engine
            .commit(|cluster, now| cluster.close(id, now))
            .await?;
        self.show(id)
    }

    async fn cancel(&self, request: Request<v1::CoflowRequest>) -> Reply<v1::Coflow> {
        let id = CoflowId(request.get_ref().id);
        self.engine
            .commit(|cluster, now| cluster.cancel(id, now))
            .await?;
        self.show(id)
    }

    async fn get(&self, request: Request<v1::CoflowRequest>) -> Reply<v1::Coflow> {
        self.show(CoflowId(request.get_ref().id))
    }

    type WatchStream = BoxStream<'static, Result<v1::Coflow, Status>>;

    async fn watch(&self, request: Request<v1::WatchRequest>) -> Reply<Self::WatchStream> {
        let id = CoflowId(request.get_ref().id);
        let interval = match request.get_ref().interval_ms {
            0 => WATCH_INTERVAL,
            millis => Duration::from_millis(millis.max(10).into()),
        };
        let start = (
            self.engine.clone(),
            self.engine.result(id).map_err(refused)?,
            None::<Summary>,
        );
        let states = stream::unfold(start, move |(engine, mut result, last)| async move {
            if last
                .as_ref()
                .is_some_and(|last| last.status != convoy_control::Status::Running)
            {
                return None;
            }
            loop {
                if last.is_some() {
                    let _ = tokio::time::timeout(interval, result.changed()).await;
                }
                let ended = result.borrow().clone();
                let state = ended.or_else(|| engine.read(|cluster| cluster.summary(id)).ok())?;
                if last.as_ref() != Some(&state) {
                    return Some((Ok(state.clone().into()), (engine, result, Some(state))));
                }
            }
        });
        Ok(Response::new(states.boxed()))
    }

    async fn list(&self, request: Request<v1::ListRequest>) -> Reply<v1::ListResponse> {
        let request = request.into_inner();
        let before = CoflowId(if request.before == 0 {
            u64::MAX
        } else {
            request.before
        });
        let size = match request.page_size as usize {
            0 => COFLOWS_PER_PAGE,
            size => size.min(COFLOWS_PER_PAGE),
        };
        let mut page: Vec<Summary> = self.engine.read(|cluster| {
            let results =
                cluster
                    .results(before)
                    .take(if request.running_only { 0 } else { size + 1 });
            cluster
                .running(before)
                .take(size + 1)
                .chain(results.cloned())
                .collect()
        });
        page.sort_by_key(|summary| Reverse(summary.id));
        let next_before = if page.len() > size {
            page[size - 1].id.0
        } else {
            0
        };
        Ok(Response::new(v1::ListResponse {
            coflows: page.into_iter().take(size).map(Into::into).collect(),
            next_before,
        }))
    }

    async fn list_flows(
        &self,
        request: Request<v1::ListFlowsRequest>,
    ) -> Reply<v1::ListFlowsResponse> {
        let (id, first) = (CoflowId(request.get_ref().id), request.get_ref().first);
        let running = self
            .engine
            .read(|cluster| cluster.flows(id, first..first.saturating_add(FLOWS_PER_PAGE)));
        let views = match running {
            Some(views) => views,
            None => {
                self.show(id)?;
                let stored = self
                    .engine
                    .store
                    .clone()
                    .run(move |store| store.flows(id, first, FLOWS_PER_PAGE as usize));
                stored
                    .await
                    .map_err(|error| Status::internal(error.to_string()))?
            }
        };
        let mut bytes = 0;
        let fitting = views.into_iter().take_while(|view| {
            bytes += 48 + view.spec.source.len() + view.spec.destination.len();
            bytes += match &view.spec.payload {
                Payload::Files { from, to, .. } => from.len() + to.len(),
                Payload::Request { target } => target.len(),
                _ => 0,
            };
            bytes < PAGE_BYTES
        });
        Ok(Response::new(v1::ListFlowsResponse {
            flows: fitting.map(Into::into).collect(),
        }))
    }

    async fn locate_stream(
        &self,
        request: Request<v1::LocateStreamRequest>,
    ) -> Reply<v1::StreamLocation> {
        let v1::LocateStreamRequest { id, flow } = request.into_inner();
        let (token, [source, destination]) = self
            .engine
            .read(|cluster| cluster.stream(CoflowId(id), flow))
            .map_err(refused)?;
        if source.address.is_empty() || destination.address.is_empty() {
            return Err(Status::unavailable(
                "the stream's hosts have not reconnected yet",
            ));
        }
        Ok(Response::new(v1::StreamLocation {
            token: token.0.into(),
            source: source.name,
            source_address: source.address,
            destination: destination.name,
            destination_address: destination.address,
        }))
    }
}
