//! The `Placement` service.

use std::{sync::Arc, time::Duration};

use convoy_control::{
    Refusal,
    coordinator::CoordinatorState,
    jobs::{Exec, JobRecord, JobSpec},
};
use convoy_placement::{Error, Job, Node, Problem, Strategy};
use convoy_proto::{
    convert::{job_logs, job_state, job_summary, nanos, refused, submitted},
    v1::{self, place_response::Seat, placement_server::Placement},
};
use futures_util::{
    StreamExt,
    stream::{self, BoxStream},
};
use tonic::{Request, Response, Status};

use super::{Api, HOST_POLL, Reply, caller::Caller};

const JOBS_PER_PAGE: usize = 1000;

/// The job that a request is about, and who asks.
#[derive(Clone)]
struct Subject {
    caller: Caller,
    job: v1::JobRequest,
}

impl Subject {
    fn of(request: Request<v1::JobRequest>) -> Self {
        Self {
            caller: Caller::of(&request),
            job: request.into_inner(),
        }
    }

    /// Refuses if it is another tenant's, or its number has come to stand for another job.
    fn find<'a>(&self, state: &'a CoordinatorState) -> Result<&'a JobRecord, Refusal> {
        let v1::JobRequest { id, submitted_ns } = self.job;
        let is_anothers = |job: &JobRecord| !self.caller.may_see(job.spec.owner.tenant());
        if state.job(id, None).is_ok_and(is_anothers) {
            return Err(Refusal::NotFound(format!("there is no job {id}")));
        }
        state.job(id, submitted(submitted_ns))
    }
}

fn name_of(job: &JobRecord) -> v1::JobRequest {
    v1::JobRequest {
        id: job.id,
        submitted_ns: nanos(job.progress.submitted),
    }
}

impl Api {
    /// Waits briefly for daemons that are about to offer their capacity.
    async fn await_hosts(&self) -> Result<(), Status> {
        let mut waited = Duration::ZERO;
        loop {
            let must_wait = self
                .state
                .call(move |driver, now| Ok(driver.state.awaits_hosts(waited, now)));
            if !must_wait.await? {
                return Ok(());
            }
            tokio::time::sleep(HOST_POLL).await;
            waited += HOST_POLL;
        }
    }

    async fn live_nodes(&self, exec: Exec) -> Result<Vec<Node>, Status> {
        self.await_hosts().await?;
        self.state
            .call(move |driver, now| driver.state.nodes(&exec, now))
            .await
    }

    /// A job's state. If it has ended, that is not told before it is on disk.
    async fn job_state(&self, subject: Subject) -> Result<v1::JobState, Status> {
        let read = self.state.call(move |driver, now| {
            let job = subject.find(&driver.state)?;
            Ok((job_state(job, now), job.has_ended()))
        });
        let (state, has_ended) = read.await?;
        if has_ended {
            self.state.commit(|_, _| Ok(())).await?;
        }
        Ok(state)
    }

    async fn job_result(self, subject: Subject) -> Result<v1::JobState, Status> {
        let awaited = subject.clone();
        let end = self.state.call(move |driver, _| {
            let is_running = !awaited.find(&driver.state)?.has_ended();
            Ok(is_running.then(|| driver.waiters.job_end(awaited.job.id)))
        });
        if let Some(mut end) = end.await? {
            // Nothing is ever sent: the channel closes.
            let _ = end.changed().await;
        }
        self.job_state(subject).await
    }
}

#[tonic::async_trait]
impl Placement for Api {
    async fn place(&self, request: Request<v1::PlaceRequest>) -> Reply<v1::PlaceResponse> {
        let owner = Caller::of(&request).owner_for("")?;
        let v1::PlaceRequest {
            job,
            nodes,
            strategy,
        } = request.into_inner();
        let job = job.unwrap_or_default();
        let nodes = if nodes.is_empty() {
            self.live_nodes(Exec::new(
                !job.command.is_empty(),
                job.input.is_some(),
                &owner,
            ))
            .await?
        } else {
            nodes.into_iter().map(Node::from).collect()
        };
        let placed = self
            .state
            .placer
            .advise(move || place(job, &nodes, &strategy))
            .await?;
        placed
            .map(Response::new)
            .map_err(|error| refused(error.into()))
    }

    async fn list_nodes(&self, _: Request<v1::ListNodesRequest>) -> Reply<v1::ListNodesResponse> {
        let nodes = self
            .live_nodes(Exec::Nothing)
            .await?
            .into_iter()
            .map(Into::into)
            .collect();
        Ok(Response::new(v1::ListNodesResponse { nodes }))
    }

    async fn run_job(&self, request: Request<v1::RunJobRequest>) -> Reply<v1::JobRequest> {
        let _room = self.reserve_room(&request)?;
        let spec = Arc::new(JobSpec {
            owner: Caller::of(&request).owner_for(&request.get_ref().tenant)?,
            ..request.into_inner().try_into().map_err(refused)?
        });
        self.await_hosts().await?;
        let answer = self.state.call(|driver, now| {
            let (request, answer) = driver.waiters.admission();
            driver.state.run_job(request, spec, now);
            Ok(answer)
        });
        let answer = answer
            .await?
            .await
            .map_err(|_| Status::unavailable("shutting down"))?;
        let id = answer.map_err(refused)?;
        let written = self
            .state
            .commit(move |state, _| state.job(id, None).map(name_of));
        written.await.map(Response::new)
    }

    async fn stop_job(&self, request: Request<v1::JobRequest>) -> Reply<v1::JobRequest> {
        let subject = Subject::of(request);
        let stopped = self.state.commit(move |state, now| {
            let name = name_of(subject.find(state)?);
            state.stop_job(name.id, now)?;
            Ok(name)
        });
        stopped.await.map(Response::new)
    }

    async fn get_job(&self, request: Request<v1::JobRequest>) -> Reply<v1::JobState> {
        self.job_state(Subject::of(request))
            .await
            .map(Response::new)
    }

    type WatchJobStream = BoxStream<'static, Result<v1::JobState, Status>>;

    async fn watch_job(&self, request: Request<v1::JobRequest>) -> Reply<Self::WatchJobStream> {
        let result = self.clone().job_result(Subject::of(request));
        Ok(Response::new(stream::once(result).boxed()))
    }

    async fn list_jobs(
        &self,
        request: Request<v1::ListJobsRequest>,
    ) -> Reply<v1::ListJobsResponse> {
        let caller = Caller::of(&request);
        let v1::ListJobsRequest {
            page_size,
            before,
            running_only,
        } = request.into_inner();
        let before = if before == 0 { u64::MAX } else { before };
        let size = match page_size as usize {
            0 => JOBS_PER_PAGE,
            size => size.min(JOBS_PER_PAGE),
        };
        let listed = self.state.call(move |driver, now| {
            let jobs = driver
                .state
                .jobs(before)
                .filter(|job| caller.may_see(job.spec.owner.tenant()))
                .filter(|job| !(running_only && job.has_ended()));
            Ok(jobs.take(size).map(|job| job_summary(job, now)).collect())
        });
        Ok(Response::new(v1::ListJobsResponse {
            jobs: listed.await?,
        }))
    }

    async fn get_job_logs(&self, request: Request<v1::JobRequest>) -> Reply<v1::JobLogs> {
        let subject = Subject::of(request);
        let logs = self
            .state
            .call(move |driver, _| subject.find(&driver.state).map(job_logs));
        logs.await.map(Response::new)
    }
}

fn place(job: v1::Job, nodes: &[Node], strategy: &str) -> Result<v1::PlaceResponse, Error> {
    let problem = Problem::new(&Job::try_from(job)?, nodes)?;
    let strategy = match strategy {
        "" => Strategy::default(),
        name => name.parse()?,
    };
    let assignment = problem.place(strategy)?;
    let evaluation = problem.evaluate(&assignment)?;
    let seats = assignment.into_iter().map(|(task, seat)| {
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
}
