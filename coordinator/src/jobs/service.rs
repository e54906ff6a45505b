//! The `Placement` service.

use std::{str::FromStr, sync::Arc, time::Duration};

use convoy_control::limits;
use convoy_placement::{Error, Job, Node, Problem, Strategy, running::check_runnable};
use convoy_proto::v1::{self, place_response::Seat, placement_server::Placement};
use futures_util::{
    StreamExt,
    stream::{self, BoxStream},
};
use tonic::{Request, Response, Status};

use super::{
    Jobs,
    entry::Spec,
    placing::{place, refused},
};

/// The strategy that measures best on running jobs; see docs/benchmarks/placement.md.
const RUN_STRATEGY: Strategy = Strategy::Balanced;
const REVIEW_MS: u32 = 10_000;
const MIN_REVIEW_MS: u32 = 1000;
const THRESHOLD: f64 = 0.1;
/// Each worker is sent its own copy.
const COMMAND_BYTES: usize = 64 << 10;
const JOBS_PER_PAGE: usize = 1000;

type Reply<T> = Result<Response<T>, Status>;

fn job(given: Option<v1::Job>) -> Result<Job, Error> {
    given.unwrap_or_default().try_into()
}

fn named<T: FromStr<Err = Error>>(name: &str, usual: T) -> Result<T, Error> {
    if name.is_empty() {
        Ok(usual)
    } else {
        name.parse()
    }
}

fn spec(request: v1::RunJobRequest) -> Result<Spec, Error> {
    let (job, review_ms) = (job(request.job)?, request.review_ms.unwrap_or(REVIEW_MS));
    let (threshold, words) = (request.threshold.unwrap_or(THRESHOLD), || {
        job.command.iter().flatten()
    });
    check_runnable(&job)?;
    let fault = if !(0.0..=1.0).contains(&threshold) {
        format!("the threshold must be a share from 0 to 1, not {threshold}")
    } else if (1..MIN_REVIEW_MS).contains(&review_ms) {
        "the time between reviews must be at least 1s, or 0 for none".into()
    } else if request.idempotency_key.len() > limits::NAME {
        format!(
            "the idempotency key is past the limit of {} bytes",
            limits::NAME
        )
    } else if words().map(|word| word.len() + 1).sum::<usize>() > COMMAND_BYTES {
        format!("the command is past the limit of {COMMAND_BYTES} bytes")
    } else if words().any(|word| word.contains('\0')) {
        "the command holds a NUL character".into()
    } else {
        return Ok(Spec {
            job,
            strategy: named(&request.strategy, RUN_STRATEGY)?,
            chooser: named(&request.chooser, Default::default())?,
            review: (review_ms > 0).then(|| Duration::from_millis(review_ms.into())),
            threshold,
            flat_out: request.flat_out,
            key: request.idempotency_key,
        });
    };
    Err(Error::Invalid(fault))
}

impl Jobs {
    async fn admit(&self, spec: Arc<Spec>) -> Result<u64, Status> {
        let exec = spec.job.command.is_some();
        if let Some(id) = self.update(|ledger| ledger.repeated(&spec))? {
            return Ok(id);
        }
        self.await_hosts(exec).await?;
        let _reserving = self.reserving.lock().await;
        if let Some(id) = self.update(|ledger| ledger.repeated(&spec))? {
            return Ok(id);
        }
        if spec.is_batch() {
            self.check_batch(&spec)?;
            return self.update(|ledger| ledger.admit(spec));
        }
        let placed = place(spec.clone(), self.nodes(None, exec), None).await?;
        let id = self.update(|ledger| {
            ledger
                .admit(spec)
                .inspect(|&id| ledger.edit(id, |entry| entry.progress.reserved = placed.shares))
        })?;
        tokio::spawn(super::stream::drive(self.clone(), id, Some(placed.plans)));
        Ok(id)
    }

    async fn result(self, id: u64) -> Result<v1::JobState, Status> {
        let mut changed = self.ledger.lock().get(id)?.changed.subscribe();
        while !self.ledger.lock().get(id)?.has_ended() {
            let _ = changed.changed().await;
        }
        let state = self.ledger.lock().get(id)?.state(id);
        self.synced().await.map(|()| state)
    }
}

#[tonic::async_trait]
impl Placement for Jobs {
    async fn place(&self, request: Request<v1::PlaceRequest>) -> Reply<v1::PlaceResponse> {
        let request = request.into_inner();
        let mut nodes: Vec<Node> = request.nodes.into_iter().map(Into::into).collect();
        if nodes.is_empty() {
            let exec = request
                .job
                .as_ref()
                .is_some_and(|job| !job.command.is_empty());
            self.await_hosts(exec).await?;
            nodes = self.nodes(None, exec);
        }
        let placed = self.advise(move || {
            let problem = Problem::new(&job(request.job)?, &nodes)?;
            let assignment = problem.place(named(&request.strategy, Strategy::default())?)?;
            let evaluation = problem.evaluate(&assignment)?;
            let seats = assignment.into_iter();
            let seats = seats.map(|(task, seat)| {
                (
                    task,
                    Seat {
                        node: seat.node,
                        worker: seat.worker as u32,
                    },
                )
            });
            Ok(v1::PlaceResponse {
                cost: evaluation.cut,
                busiest_link: evaluation.busiest_link,
                assignment: seats.collect(),
            })
        });
        placed.await.map(Response::new)
    }

    async fn list_nodes(&self, _: Request<v1::ListNodesRequest>) -> Reply<v1::ListNodesResponse> {
        self.await_hosts(false).await?;
        let nodes = self
            .nodes(None, false)
            .into_iter()
            .map(Into::into)
            .collect();
        Ok(Response::new(v1::ListNodesResponse { nodes }))
    }

    async fn run_job(&self, request: Request<v1::RunJobRequest>) -> Reply<v1::JobRequest> {
        let id = self
            .admit(Arc::new(spec(request.into_inner()).map_err(refused)?))
            .await?;
        self.synced().await?;
        Ok(Response::new(v1::JobRequest { id }))
    }

    async fn stop_job(&self, request: Request<v1::JobRequest>) -> Reply<v1::JobRequest> {
        self.update(|ledger| ledger.stop(request.get_ref().id))?;
        self.synced().await?;
        Ok(Response::new(request.into_inner()))
    }

    async fn get_job(&self, request: Request<v1::JobRequest>) -> Reply<v1::JobState> {
        let id = request.get_ref().id;
        Ok(Response::new(self.ledger.lock().get(id)?.state(id)))
    }

    type WatchJobStream = BoxStream<'static, Result<v1::JobState, Status>>;

    async fn watch_job(&self, request: Request<v1::JobRequest>) -> Reply<Self::WatchJobStream> {
        Ok(Response::new(
            stream::once(self.clone().result(request.get_ref().id)).boxed(),
        ))
    }

    async fn list_jobs(
        &self,
        request: Request<v1::ListJobsRequest>,
    ) -> Reply<v1::ListJobsResponse> {
        let v1::ListJobsRequest {
            page_size,
            before,
            running_only,
        } = request.into_inner();
        let most = if page_size == 0 {
            JOBS_PER_PAGE
        } else {
            JOBS_PER_PAGE.min(page_size as usize)
        };
        let jobs = self.list(
            if before == 0 { u64::MAX } else { before },
            most,
            running_only,
            false,
        );
        Ok(Response::new(v1::ListJobsResponse { jobs }))
    }

    async fn get_job_logs(&self, request: Request<v1::JobRequest>) -> Reply<v1::JobLogs> {
        Ok(Response::new(
            self.ledger.lock().get(request.get_ref().id)?.logs(),
        ))
    }
}
