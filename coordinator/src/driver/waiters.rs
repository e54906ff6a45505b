//! Clients' calls that wait for something to happen.

use std::collections::{HashMap, VecDeque};

use convoy_control::{
    CoflowId, CoflowView, Refusal,
    jobs::{JobId, RequestId},
    log::Position,
};
use tokio::sync::{oneshot, watch};

type Admission = Result<JobId, Refusal>;

#[derive(Default)]
pub(crate) struct Waiters {
    written: Position,
    /// What to do once the log is written up to each position.
    for_write: VecDeque<(Position, Box<dyn FnOnce() + Send>)>,
    for_coflow: HashMap<CoflowId, watch::Sender<Option<CoflowView>>>,
    /// Each is dropped when its job has ended.
    for_job: HashMap<JobId, watch::Sender<()>>,
    for_admission: HashMap<RequestId, oneshot::Sender<Admission>>,
    last_request: u64,
}

impl Waiters {
    pub(super) fn once_written(&mut self, needed: Position, then: impl FnOnce() + Send + 'static) {
        if needed <= self.written {
            then();
        } else {
            self.for_write.push_back((needed, Box::new(then)));
        }
    }

    pub(super) fn written(&mut self, written: Position) {
        self.written = written;
        while let Some((_, then)) = self
            .for_write
            .pop_front_if(|(needed, _)| *needed <= written)
        {
            then();
        }
    }

    /// A channel that will hold the result of a running coflow.
    pub(crate) fn coflow_result(&mut self, id: CoflowId) -> watch::Receiver<Option<CoflowView>> {
        self.for_coflow.entry(id).or_default().subscribe()
    }

    pub(super) fn coflow_ended(&mut self, result: CoflowView) {
        if let Some(waiters) = self.for_coflow.remove(&result.summary.id) {
            waiters.send_replace(Some(result));
        }
    }

    /// A channel that closes when a running job has ended.
    pub(crate) fn job_end(&mut self, id: JobId) -> watch::Receiver<()> {
        self.for_job.entry(id).or_default().subscribe()
    }

    pub(super) fn job_ended(&mut self, id: JobId) {
        self.for_job.remove(&id);
    }

    /// Names a new request to run a job, and gives the channel for its answer.
    pub(crate) fn admission(&mut self) -> (RequestId, oneshot::Receiver<Admission>) {
        self.last_request += 1;
        let request = RequestId(self.last_request);
        let (sender, answer) = oneshot::channel();
        self.for_admission.insert(request, sender);
        (request, answer)
    }

    pub(super) fn admitted(&mut self, request: RequestId, answer: Admission) {
        if let Some(waiter) = self.for_admission.remove(&request) {
            // The client may have given up meanwhile. If it asks again, its key finds the job.
            let _ = waiter.send(answer);
        }
    }
}
