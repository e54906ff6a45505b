//! Placing stream jobs. That can take seconds, so the driver runs it away from the state's thread.

use std::{borrow::Cow, collections::BTreeMap, sync::Arc};

use convoy_placement::{
    Assignment, Error, Job, Measurements, Node, Problem, Reason, Role,
    running::{Plan, plans},
};

use super::{JobId, JobSpec, Reservation};
use crate::Refusal;

/// All that is needed to place one job.
#[derive(Debug)]
pub struct PlacementTask {
    pub(super) spec: Arc<JobSpec>,
    pub(super) nodes: Vec<Node>,
    /// Where a word count should keep its `report` task, so as not to start again.
    pub(super) report_host: Option<String>,
    pub(super) question: Question,
}

#[derive(Debug)]
pub(super) enum Question {
    /// Where does the first applicant fit? It goes by what was measured if that fits, and
    /// otherwise by what was declared.
    Fit { measured: Option<Measurements> },
    /// Would this running generation do better elsewhere?
    Review {
        job: JobId,
        generation: u32,
        measured: Measurements,
        current: Assignment,
    },
}

/// The outcome of a [`PlacementTask`].
#[derive(Debug)]
pub struct PlacementAnswer(pub(super) Answer);

#[derive(Debug)]
pub(super) enum Answer {
    Fit {
        offered: Room,
        placement: Result<Placement, Refusal>,
    },
    Review {
        job: JobId,
        generation: u32,
        advice: Result<Option<Move>, Refusal>,
    },
}

/// A placement that is ready to run.
#[derive(Debug)]
pub(super) struct Placement {
    pub(super) reserved: BTreeMap<String, Reservation>,
    pub(super) plans: Vec<Plan>,
}

#[derive(Debug)]
pub(super) struct Move {
    pub(super) placement: Placement,
    /// The job's event for it.
    pub(super) why: String,
}

/// Whatever of some nodes decides whether a job fits, to tell whether that has changed.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Room(Vec<Node>);

impl Room {
    pub(super) fn of(nodes: &[Node]) -> Self {
        let free = |node: &Node| {
            let mut free = Node::new(&node.name, node.capacity);
            free.slots = node.slots;
            free.memory = node.memory;
            free.resources.clone_from(&node.resources);
            free.rack.clone_from(&node.rack);
            free
        };
        Self(nodes.iter().map(free).collect())
    }
}

impl PlacementTask {
    /// Whether other jobs wait for this task, which is not so of a review.
    pub fn is_urgent(&self) -> bool {
        matches!(self.question, Question::Fit { .. })
    }

    pub fn run(&self) -> PlacementAnswer {
        PlacementAnswer(match &self.question {
            Question::Fit { measured } => Answer::Fit {
                offered: Room::of(&self.nodes),
                placement: self.fit(measured.as_ref()).map_err(Refusal::from),
            },
            Question::Review {
                job,
                generation,
                measured,
                current,
            } => Answer::Review {
                job: *job,
                generation: *generation,
                advice: self.review(measured, current).map_err(Refusal::from),
            },
        })
    }

    /// The job, with its `report` task pinned where that should stay.
    fn pinned_job(&self) -> Cow<'_, Job> {
        let mut job = Cow::Borrowed(&self.spec.job);
        if let Some(host) = &self.report_host {
            job.to_mut().pin(Role::Report, host);
        }
        job
    }

    fn fit(&self, measured: Option<&Measurements>) -> Result<Placement, Error> {
        match self.fit_job(&self.pinned_job(), measured) {
            Err(_) if self.report_host.is_some() => self.fit_job(&self.spec.job, measured),
            placement => placement,
        }
    }

    fn fit_job(&self, job: &Job, measured: Option<&Measurements>) -> Result<Placement, Error> {
        let place_by = |measurements: &Measurements| {
            let problem = Problem::measured(job, &self.nodes, measurements)?;
            Placement::new(&self.spec, &problem, &problem.place(self.spec.strategy)?)
        };
        match measured.map(place_by) {
            Some(Ok(placement)) => Ok(placement),
            Some(Err(_)) | None => place_by(&Measurements::default()),
        }
    }

    /// Fails if one of the job's hosts is silent just now, which is no reason to move.
    fn review(&self, measured: &Measurements, current: &Assignment) -> Result<Option<Move>, Error> {
        let problem = Problem::measured(&self.pinned_job(), &self.nodes, measured)?;
        let cut_before = problem.evaluate(current)?.cut;
        let Some(advice) = problem.review(current, self.spec.strategy, self.spec.threshold)? else {
            return Ok(None);
        };
        let motive = match advice.reason {
            Reason::Gain(gain) => format!("for a gain of {:.0}%", 100.0 * gain),
            Reason::Overloaded(host) => format!("because host {host} was overloaded"),
            _ => return Ok(None),
        };
        let cut_after = problem.evaluate(&advice.assignment)?.cut;
        Ok(Some(Move {
            placement: Placement::new(&self.spec, &problem, &advice.assignment)?,
            why: format!(
                "moved {motive}; the cut goes from {cut_before:.3} to {cut_after:.3} MB/s"
            ),
        }))
    }
}

impl Placement {
    fn new(spec: &JobSpec, problem: &Problem, assignment: &Assignment) -> Result<Self, Error> {
        let mut reserved = BTreeMap::new();
        for node in problem.evaluate(assignment)?.nodes {
            if node.tasks > 0 {
                let reservation = Reservation {
                    cores: node.load.min(node.capacity),
                    workers: node.workers,
                    resources: BTreeMap::new(),
                };
                reserved.insert(node.name, reservation);
            }
        }
        for (task, operator) in spec.job.tasks() {
            let host = assignment.get(&task).map(|seat| &seat.node);
            if let Some(reservation) = host.and_then(|host| reserved.get_mut(host)) {
                reservation.add_demands(operator);
            }
        }
        let plans = plans(&spec.job, assignment, spec.flat_out)?;
        Ok(Self { reserved, plans })
    }

    /// Whether `nodes` have room for it. They may have changed while it was being worked out.
    pub(super) fn fits(&self, nodes: &[Node]) -> bool {
        let has_room = |node: &&Node| {
            let needed = self.reserved.get(&node.name);
            needed.is_some_and(|needed| needed.fits(node))
        };
        nodes.iter().filter(has_room).count() == self.reserved.len()
    }
}
