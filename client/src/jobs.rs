//! Placing jobs, and running them.

mod state;

use std::time::Duration;

use convoy_control::features;
use convoy_placement::{Assignment, Chooser, Job, Node, Seat, Strategy};
use convoy_proto::{
    MESSAGE_LIMIT,
    v1::{self, placement_client::PlacementClient},
};

pub use self::state::{JobEvent, JobState, JobStatus, TaskState, WorkerLog, WorkerState};
use crate::{
    Client, Error,
    coflows::{REWATCH_PAUSE, fresh_key},
};

/// Makes a call of the `Placement` service through [`Client::call`].
macro_rules! rpc {
    ($client:expr, $method:ident, $request:expr) => {{
        let request = &$request;
        let call = |channel| async move {
            let mut service =
                PlacementClient::new(channel).max_decoding_message_size(MESSAGE_LIMIT);
            service.$method(Clone::clone(request)).await
        };
        $client.call(call).await
    }};
}

/// How to run a job. What is left unset takes the coordinator's default.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct JobOptions {
    /// For a job with streams.
    pub strategy: Option<Strategy>,
    /// For a batch.
    pub chooser: Option<Chooser>,
    /// How often a job with streams is placed again from its measurements; zero for never.
    pub review: Option<Duration>,
    /// It moves only for a gain above this share.
    pub threshold: Option<f64>,
    /// Built-in sources emit as fast as the job can take it.
    pub flat_out: bool,
    /// Running again with the same key, from any process, gives the same job.
    pub idempotency_key: Option<String>,
}

impl Client {
    /// The live hosts, each with the capacity that no job has reserved.
    pub async fn nodes(&self) -> Result<Vec<Node>, Error> {
        Ok(rpc!(self, list_nodes, v1::ListNodesRequest {})?
            .nodes
            .into_iter()
            .map(Into::into)
            .collect())
    }

    /// Where a job's tasks would go, on its own nodes or else on the live hosts. It reserves
    /// nothing.
    pub async fn place(&self, job: &Job, strategy: Strategy) -> Result<Assignment, Error> {
        self.check_job_is_known(job).await?;
        let nodes = job.nodes.iter().cloned().map(Into::into).collect();
        let request = v1::PlaceRequest {
            job: Some(job.into()),
            nodes,
            strategy: strategy.name().into(),
        };
        let seats = rpc!(self, place, request)?.assignment.into_iter();
        Ok(seats
            .map(|(task, seat)| {
                (
                    task,
                    Seat {
                        node: seat.node,
                        worker: seat.worker as usize,
                    },
                )
            })
            .collect())
    }

    /// Starts a job on the live hosts, and returns its number once the coordinator has it on disk.
    pub async fn run_job(&self, job: &Job, options: &JobOptions) -> Result<u64, Error> {
        self.check_job_is_known(job).await?;
        if self.terms.tenant.is_some() {
            self.check_features(&[features::TENANTS.into()]).await?;
        }
        let request = v1::RunJobRequest {
            tenant: self.terms.tenant.clone().unwrap_or_default(),
            job: Some(job.into()),
            strategy: options.strategy.map_or("", Strategy::name).into(),
            chooser: options.chooser.map_or("", Chooser::name).into(),
            review_ms: options.review.map(|time| {
                time.as_nanos()
                    .div_ceil(1_000_000)
                    .try_into()
                    .unwrap_or(u32::MAX)
            }),
            threshold: options.threshold,
            flat_out: options.flat_out,
            idempotency_key: options
                .idempotency_key
                .clone()
                .filter(|key| !key.is_empty())
                .map_or_else(fresh_key, Ok)?,
        };
        let job = rpc!(self, run_job, request)?;
        self.jobs.remember(job.id, job.submitted_ns);
        Ok(job.id)
    }

    /// The first release's coordinator would drop the keys that it does not know.
    async fn check_job_is_known(&self, job: &Job) -> Result<(), Error> {
        if job.suits_first_release() {
            return Ok(());
        }
        self.check_features(&[features::JOB_RULES.into()]).await
    }

    fn job_request(&self, id: u64) -> v1::JobRequest {
        v1::JobRequest {
            id,
            submitted_ns: self.jobs.time_of(id),
        }
    }

    /// A job, with its workers.
    pub async fn job(&self, id: u64) -> Result<JobState, Error> {
        rpc!(self, get_job, self.job_request(id)).map(JobState::read)
    }

    /// The newest `most` jobs, or running jobs, without their workers, events and counts.
    pub async fn jobs(&self, most: usize, running_only: bool) -> Result<Vec<JobState>, Error> {
        let mut jobs: Vec<JobState> = Vec::new();
        while jobs.len() < most {
            let (page_size, before) = (
                (most - jobs.len()).try_into().unwrap_or(0),
                jobs.last().map_or(0, |job| job.id),
            );
            let page = rpc!(
                self,
                list_jobs,
                v1::ListJobsRequest {
                    page_size,
                    before,
                    running_only
                }
            )?
            .jobs;
            if page.is_empty() {
                break;
            }
            jobs.extend(page.into_iter().map(JobState::read));
        }
        Ok(jobs)
    }

    /// Waits for a job to end, however it does, through restarts of the coordinator too.
    pub async fn wait_job(&self, id: u64) -> Result<JobState, Error> {
        let mut request = self.job_request(id);
        if request.submitted_ns == 0 {
            // The wait must not pass to another job that is given this number after a restore.
            request.submitted_ns = rpc!(self, get_job, request)?.submitted_ns;
        }
        loop {
            let mut states = rpc!(self, watch_job, request)?;
            match states.message().await {
                Ok(Some(state)) => {
                    // Reading to the end spares the connection a reset.
                    let _ = states.message().await;
                    return Ok(JobState::read(state));
                }
                Err(status) if !crate::error::is_transient(&status) => {
                    return Err(Error::from_status(&self.address, &status));
                }
                Ok(None) | Err(_) => tokio::time::sleep(REWATCH_PAUSE).await,
            }
        }
    }

    /// Stops a job, and returns once its workers have gone. One that has already ended keeps its
    /// result.
    pub async fn stop_job(&self, id: u64) -> Result<JobState, Error> {
        rpc!(self, stop_job, self.job_request(id))?;
        self.wait_job(id).await
    }

    /// The end of each worker's output, in the order that they started.
    pub async fn job_logs(&self, id: u64) -> Result<Vec<WorkerLog>, Error> {
        Ok(rpc!(self, get_job_logs, self.job_request(id))?
            .logs
            .into_iter()
            .map(WorkerLog::read)
            .collect())
    }
}
