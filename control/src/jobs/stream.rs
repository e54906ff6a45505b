//! The life of a stream job.
//!
//! ```text
//! Running ──▶ WindingDown ──▶ (the job ends)
//!    ▲            │  └──────▶ Waiting ◀──▶ Placing
//!    └─── a move ─┘                           │
//!    └────────────────────────────────────────┘
//! ```

use std::time::Duration;

use convoy_placement::Measurements;
use convoy_scheduler::Timestamp;

use super::{
    CHECK_INTERVAL, Context, JobId, JobRecord, Jobs, Phase, PlacementTask,
    generation::WindDown,
    placing::{Move, Placement, Question, Room},
};
use crate::{HostState, Refusal, coordinator::Effect, hosts::Host};

/// A worker also fails when its peer's host dies. This long after the failure, it is clear whether
/// that was the cause.
const FAILURE_DELAY: Duration = Duration::from_millis(500);
/// Built-in workers are started again this many times, unless they have since run for [`HEALTHY`].
const RESTARTS: u32 = 3;
const HEALTHY: Duration = Duration::from_secs(60);
/// How often a job that does not fit looks for room.
pub(super) const RETRY: Duration = Duration::from_millis(500);
/// How often a job looks at something that is about to happen.
pub(super) const SOON: Duration = Duration::from_millis(20);

/// What is kept of a running stream job, and not stored.
pub(super) struct Supervision {
    pub(super) stage: Stage,
    /// The last means of its monitoring log, by which it is placed again.
    pub(super) measured: Option<Measurements>,
    restarts: u32,
    wakeup: Timestamp,
}

pub(super) enum Stage {
    Running {
        since: Timestamp,
        /// Nothing while a review is under way, or if the job has none.
        next_review: Option<Timestamp>,
    },
    WindingDown(WindDown, Sequel),
    /// It has no workers, and looks for room from `since` on.
    Waiting {
        since: Timestamp,
        /// What was free when it last did not fit.
        too_small: Option<Room>,
    },
    /// It is among the applicants.
    Placing,
}

/// What follows a generation.
pub(super) enum Sequel {
    End(Phase, String),
    Move(Move),
    /// It is placed again, with this event if there is anything to tell.
    PlaceAgain(Option<String>),
}

impl Stage {
    pub(super) fn running(job: &JobRecord, now: Timestamp) -> Self {
        Self::Running {
            since: now,
            next_review: job.spec.review.map(|interval| now + interval),
        }
    }

    pub(super) fn waiting(since: Timestamp) -> Self {
        Self::Waiting {
            since,
            too_small: None,
        }
    }
}

impl Jobs {
    /// Takes up the stream jobs that were running before a restart.
    pub(super) fn resume_streams(&mut self, now: Timestamp) {
        let mut stages = Vec::new();
        for job in self.table.running().filter(|job| !job.spec.is_batch()) {
            let stage = match job.progress.phase {
                Phase::Running => Stage::running(job, now),
                Phase::WindingDown if job.progress.reason.is_empty() => {
                    Stage::WindingDown(WindDown::Written, Sequel::PlaceAgain(None))
                }
                Phase::WindingDown => {
                    let sequel = Sequel::End(Phase::Failed, job.progress.reason.clone());
                    Stage::WindingDown(WindDown::Written, sequel)
                }
                _ => Stage::waiting(now),
            };
            stages.push((job.id, stage));
        }
        for (id, stage) in stages {
            self.enter(id, stage, now);
        }
    }

    /// Puts a job in a stage, and has it looked at `at`.
    pub(super) fn enter(&mut self, id: JobId, stage: Stage, at: Timestamp) {
        match self.streams.get_mut(&id) {
            Some(supervision) => supervision.stage = stage,
            None => {
                let supervision = Supervision {
                    stage,
                    measured: None,
                    restarts: 0,
                    wakeup: at,
                };
                self.streams.insert(id, supervision);
            }
        }
        self.wake(id, at);
    }

    /// Has a job looked at next at `at`.
    pub(super) fn wake(&mut self, id: JobId, at: Timestamp) {
        if let Some(supervision) = self.streams.get_mut(&id) {
            self.wakeups.remove(&(supervision.wakeup, id));
            self.wakeups.insert((at, id));
            supervision.wakeup = at;
        }
    }

    /// Takes a job as far as it can go now.
    pub(super) fn advance(&mut self, id: JobId, context: &mut Context) {
        match self.streams.get(&id).map(|supervision| &supervision.stage) {
            Some(Stage::Running { .. }) => self.watch(id, context),
            Some(Stage::WindingDown(..)) => self.wind_down(id, context),
            Some(Stage::Waiting { .. }) => self.look_for_room(id, context),
            Some(Stage::Placing) | None => {}
        }
    }

    fn watch(&mut self, id: JobId, context: &mut Context) {
        let now = context.now;
        let (Some(job), Some(supervision)) =
            (self.table.running_mut(id), self.streams.get_mut(&id))
        else {
            return;
        };
        let Stage::Running { since, next_review } = &mut supervision.stage else {
            return;
        };
        if now - *since > HEALTHY {
            supervision.restarts = 0;
        }
        if let Some(sequel) = reason_to_wind_down(job, &mut supervision.restarts, context) {
            self.begin_wind_down(id, sequel, context);
            return;
        }
        if next_review.is_some_and(|due| due <= now) {
            if let Some(measured) = job.measurements() {
                *next_review = None;
                let spec = job.spec.clone();
                let question = Question::Review {
                    job: id,
                    generation: job.progress.generation,
                    measured,
                    current: job.assignment.clone(),
                };
                let report_host = job.report_host();
                let nodes = self.nodes(Some(id), &spec.exec(), context.cluster, now);
                context.effects.push(Effect::Place(PlacementTask {
                    spec,
                    nodes,
                    report_host,
                    question,
                }));
            } else {
                *next_review = job.spec.review.map(|interval| now + interval);
            }
        }
        self.wake(id, now + CHECK_INTERVAL);
    }

    /// Takes the answer to a review, which counts only if the generation is still running.
    pub(super) fn reviewed(
        &mut self,
        id: JobId,
        generation: u32,
        advice: Result<Option<Move>, Refusal>,
        context: &mut Context,
    ) {
        let (Some(job), Some(supervision)) =
            (self.table.running_mut(id), self.streams.get_mut(&id))
        else {
            return;
        };
        let Stage::Running { next_review, .. } = &mut supervision.stage else {
            return;
        };
        if job.progress.generation != generation {
            return;
        }
        *next_review = job.spec.review.map(|interval| context.now + interval);
        let exec = job.spec.exec();
        match advice {
            Ok(Some(advice))
                if advice.placement.fits(&self.nodes(
                    Some(id),
                    &exec,
                    context.cluster,
                    context.now,
                )) =>
            {
                self.begin_wind_down(id, Sequel::Move(advice), context);
            }
            Ok(_) => {}
            Err(cause) => context.effects.push(Effect::Warning(
                id,
                format!("a review was skipped: {cause}"),
            )),
        }
    }

    fn look_for_room(&mut self, id: JobId, context: &mut Context) {
        let now = context.now;
        let Some(job) = self.table.running_mut(id) else {
            return;
        };
        if job.progress.stopping {
            self.end(id, Phase::Stopped, String::new(), context);
            return;
        }
        let spec = job.spec.clone();
        let Some(Stage::Waiting { since, too_small }) =
            self.streams.get(&id).map(|supervision| &supervision.stage)
        else {
            return;
        };
        if Self::awaits_hosts(context.cluster, now - *since, now) {
            self.wake(id, now + SOON);
            return;
        }
        let room = Room::of(&self.nodes(Some(id), &spec.exec(), context.cluster, now));
        if too_small.as_ref() == Some(&room) {
            self.wake(id, now + RETRY);
            return;
        }
        self.enter(id, Stage::Placing, now);
        self.apply_again(id, spec, context);
    }

    /// Takes the answer for a job that had lost its place.
    pub(super) fn placed_again(
        &mut self,
        id: JobId,
        offered: Room,
        placement: Result<Placement, Refusal>,
        context: &mut Context,
    ) {
        let Some(job) = self.table.running_mut(id) else {
            return;
        };
        match placement {
            _ if job.progress.stopping => self.end(id, Phase::Stopped, String::new(), context),
            Ok(placement) => self.launch(id, placement, context),
            Err(refusal) => {
                job.progress.reserved.clear();
                job.progress.reason = refusal.to_string();
                job.save(context);
                let stage = Stage::Waiting {
                    since: context.now,
                    too_small: Some(offered),
                };
                self.enter(id, stage, context.now + RETRY);
            }
        }
    }
}

/// What should follow a running generation, if it cannot go on.
fn reason_to_wind_down(job: &JobRecord, restarts: &mut u32, context: &Context) -> Option<Sequel> {
    let place_again = |why| {
        Some(Sequel::PlaceAgain(Some(format!(
            "placed again because {why}"
        ))))
    };
    let mut hosts = job
        .progress
        .reserved
        .keys()
        .filter_map(|name| context.cluster.hosts.get(name));

    if job.progress.stopping {
        return Some(Sequel::End(Phase::Stopped, String::new()));
    }
    if job.output().is_some() {
        return Some(Sequel::End(Phase::Completed, String::new()));
    }
    if let Some(worker) = job.current_workers().find(|worker| worker.is_lost()) {
        return place_again(format!(
            "the workers on host {} were lost",
            worker.seat.node
        ));
    }
    if let Some(failure) = job.first_failure() {
        // A host that is away will turn out to have lost its workers, or not.
        let is_away = |host: &Host| !host.takes_orders() && has_running_worker(job, &host.name);
        if hosts.any(is_away) || context.now.0.abs_diff(failure.at.0) <= FAILURE_DELAY {
            return None;
        }
        if job.spec.needs_exec() || *restarts == RESTARTS {
            return Some(Sequel::End(Phase::Failed, failure.reason));
        }
        *restarts += 1;
        return Some(Sequel::PlaceAgain(Some(format!(
            "started again after {}",
            failure.reason
        ))));
    }
    if job.all_workers_exited() && job.spec.job.input.is_some() {
        // They were stopped, as by an order that a restored store has forgotten.
        return place_again("its workers exited before they had counted the text".into());
    }
    if job.all_workers_exited() {
        return Some(Sequel::End(Phase::Completed, String::new()));
    }
    let leaving = hosts.find(|host| host.state() == HostState::Draining)?;
    place_again(format!("host {} is shutting down", leaving.name))
}

fn has_running_worker(job: &JobRecord, host: &str) -> bool {
    job.current_workers()
        .any(|worker| worker.seat.node == host && worker.exit.is_none())
}
