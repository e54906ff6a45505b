//! Admitting jobs, and finding capacity for stream jobs one at a time.

use std::sync::Arc;

use convoy_placement::Node;

use super::{
    Context, JobId, JobRecord, JobSpec, Jobs, PlacementAnswer, PlacementTask,
    placing::{Answer, Placement, Question, Room},
};
use crate::{Refusal, coordinator::Effect};

/// The driver's name for one request to run a job.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RequestId(pub u64);

/// A stream job that needs capacity.
#[derive(Clone)]
pub(super) struct Applicant {
    spec: Arc<JobSpec>,
    kind: ApplicantKind,
}

#[derive(Clone, Copy)]
enum ApplicantKind {
    /// A client waits to hear whether it is admitted.
    New(RequestId),
    /// It has lost its place.
    Displaced(JobId),
}

impl Applicant {
    fn job(&self) -> Option<JobId> {
        match self.kind {
            ApplicantKind::New(_) => None,
            ApplicantKind::Displaced(id) => Some(id),
        }
    }
}

impl Jobs {
    pub(crate) fn request(
        &mut self,
        request: RequestId,
        spec: Arc<JobSpec>,
        context: &mut Context,
    ) {
        let answer = match self.screen(&spec, context) {
            Ok(Some(earlier)) => Ok(earlier),
            Ok(None) if spec.is_batch() => self.admit_batch(spec, context),
            Ok(None) => {
                return self.apply(
                    Applicant {
                        spec,
                        kind: ApplicantKind::New(request),
                    },
                    context,
                );
            }
            Err(refusal) => Err(refusal),
        };
        context.effects.push(Effect::Admitted(request, answer));
    }

    /// The job that the request repeats, if any, or else a refusal if no host would take it.
    fn screen(&self, spec: &JobSpec, context: &Context) -> Result<Option<JobId>, Refusal> {
        let earlier = self.table.repeated(spec)?;
        if earlier.is_none() {
            context.cluster.tenants.check(spec.owner.tenant())?;
            self.check_hosts(&spec.exec(), context.cluster)?;
        }
        Ok(earlier)
    }

    pub(super) fn apply_again(&mut self, id: JobId, spec: Arc<JobSpec>, context: &mut Context) {
        self.apply(
            Applicant {
                spec,
                kind: ApplicantKind::Displaced(id),
            },
            context,
        );
    }

    fn apply(&mut self, applicant: Applicant, context: &mut Context) {
        self.applicants.push_back(applicant);
        if self.applicants.len() == 1 {
            self.place_first_applicant(context);
        }
    }

    fn place_first_applicant(&self, context: &mut Context) {
        let Some(applicant) = self.applicants.front() else {
            return;
        };
        let supervision = applicant.job().and_then(|id| self.streams.get(&id));
        let measured = supervision.and_then(|supervision| supervision.measured.clone());
        let job = applicant
            .job()
            .and_then(|id| self.table.find(id, None).ok());
        context.effects.push(Effect::Place(PlacementTask {
            spec: applicant.spec.clone(),
            nodes: self.nodes_for(applicant, context),
            report_host: job.and_then(JobRecord::checkpoint_host),
            question: Question::Fit { measured },
        }));
    }

    fn nodes_for(&self, applicant: &Applicant, context: &Context) -> Vec<Node> {
        let exec = applicant.spec.exec();
        self.nodes(applicant.job(), &exec, context.cluster, context.now)
    }

    pub(crate) fn placed(
        &mut self,
        PlacementAnswer(answer): PlacementAnswer,
        context: &mut Context,
    ) {
        match answer {
            Answer::Fit { offered, placement } => self.fitted(offered, placement, context),
            Answer::Review {
                job,
                generation,
                advice,
            } => self.reviewed(job, generation, advice, context),
        }
    }

    fn fitted(
        &mut self,
        offered: Room,
        placement: Result<Placement, Refusal>,
        context: &mut Context,
    ) {
        let Some(applicant) = self.applicants.front().cloned() else {
            return;
        };
        let nodes = self.nodes_for(&applicant, context);
        let is_outdated = placement
            .as_ref()
            .is_ok_and(|placement| !placement.fits(&nodes))
            && offered != Room::of(&nodes);
        if !is_outdated {
            self.applicants.pop_front();
            match applicant.kind {
                ApplicantKind::New(request) => {
                    let answer = self.admit_stream_job(applicant.spec, placement, context);
                    context.effects.push(Effect::Admitted(request, answer));
                }
                ApplicantKind::Displaced(id) => self.placed_again(id, offered, placement, context),
            }
        }
        self.place_first_applicant(context);
    }

    fn admit_stream_job(
        &mut self,
        spec: Arc<JobSpec>,
        placement: Result<Placement, Refusal>,
        context: &mut Context,
    ) -> Result<JobId, Refusal> {
        // A repeat of the request may have been admitted while this one waited its turn.
        if let Some(earlier) = self.table.repeated(&spec)? {
            return Ok(earlier);
        }
        let placement = placement?;
        let id = self.table.admit(spec, context)?;
        self.launch(id, placement, context);
        Ok(id)
    }
}
