//! Starting and ending one generation of a stream job: its workers, and the coflow between them.

use std::{collections::BTreeMap, time::Duration};

use convoy_placement::running::{Counts, Flows, Launch, Plan, is_drained};
use rand::RngExt;

use super::{
    AfterWrite, CHECK_INTERVAL, Context, JobChange, JobId, JobRecord, Jobs, Phase, Worker,
    placing::Placement,
    stream::{RETRY, SOON, Sequel, Stage},
    workers::Step,
};
use crate::{
    CoflowId, CoflowSpec, FlowSpec, Payload, Refusal, Token, clock::ContactTime, cluster::Extras,
    terms::Owner,
};

/// How long tuples have to be processed once the sources have stopped.
const LAST_TUPLES: Duration = Duration::from_secs(30);
/// Streams that were closed in good order complete by themselves within a few syncs. After this
/// long, what is left of a generation's coflow is cancelled.
const COFLOW_GRACE: Duration = Duration::from_millis(250);

/// How far a generation has been wound down.
#[derive(Clone, Copy)]
pub(super) enum WindDown {
    /// The decision is on its way to disk.
    Writing,
    Written,
    /// Built-in workers process the tuples that are under way, until then at the latest.
    LastTuples(ContactTime),
    /// The workers have been told to exit.
    Exiting,
}

impl Jobs {
    /// Starts a job's next generation.
    pub(super) fn launch(&mut self, id: JobId, placement: Placement, context: &mut Context) {
        let Placement {
            reserved,
            mut plans,
        } = placement;
        let token = Token(self.rng.random());
        let sockets = format!("convoy-{:016x}", self.rng.random::<u64>());
        let Some(job) = self.table.running_mut(id) else {
            return;
        };
        job.progress.reserved = reserved;
        job.progress.reason.clear();
        let generation = job.progress.generation + 1;
        let name = format!("job {id}.{generation} {}", job.spec.job.name);
        match submit_streams(&mut plans, name, &job.spec.owner, token, context) {
            Ok(coflow) => job.progress.coflow = coflow.map(|coflow| coflow.0),
            Err(refusal) => {
                job.announce(format!("could not start: {refusal}"), context);
                self.enter(id, Stage::waiting(context.now), context.now + RETRY);
                return;
            }
        }
        if let Some(coflow) = job.progress.coflow {
            context.cluster.traffic.attribute(CoflowId(coflow), id);
        }
        let word_count = job.next_word_count(&plans, context);
        job.progress.phase = Phase::Running;
        job.progress.generation = generation;
        job.save(context);

        // The generation before stays, since its logs tell why it ended.
        let is_old = |_: &_, worker: &mut Worker| worker.generation + 1 < generation;
        for (worker, _) in job.workers.extract_if(.., is_old) {
            context.write(JobChange::WorkerExpired(id, worker));
        }
        let stage = Stage::running(job, context.now);
        self.enter(id, stage, context.now + CHECK_INTERVAL);

        let count = plans.len();
        for mut plan in plans {
            plan.job = id;
            plan.generation = generation;
            plan.sockets.clone_from(&sockets);
            let worker = Worker::new(plan.seat.clone(), plan.tasks.clone(), generation, count);
            let word_count = word_count.clone();
            self.start_worker(worker, Launch { plan, word_count }, context);
        }
    }

    pub(super) fn begin_wind_down(&mut self, id: JobId, sequel: Sequel, context: &mut Context) {
        let (Some(job), Some(supervision)) =
            (self.table.running_mut(id), self.streams.get_mut(&id))
        else {
            return;
        };
        if let Some(measured) = job.measurements() {
            supervision.measured = Some(measured);
        }
        if job.first_failure().is_some() {
            job.forget_checkpoint();
        }
        match &sequel {
            Sequel::Move(advice) => job.reserve_for_move(&advice.placement),
            // A coordinator that restarts meanwhile finds the reason, and does not run it again.
            Sequel::End(_, reason) => job.progress.reason.clone_from(reason),
            Sequel::PlaceAgain(_) => {}
        }
        job.progress.phase = Phase::WindingDown;
        job.save(context);
        if job.all_workers_exited() {
            self.end_generation(id, sequel, context);
        } else {
            supervision.stage = Stage::WindingDown(WindDown::Writing, sequel);
            self.once_written(AfterWrite::WindDown(id), context);
        }
    }

    /// Goes on with a wind-down, now that it is on disk.
    pub(super) fn wind_down_written(&mut self, id: JobId, context: &mut Context) {
        self.set_wind_down(id, WindDown::Written);
        self.wake(id, context.now);
    }

    fn set_wind_down(&mut self, id: JobId, next: WindDown) {
        if let Some(supervision) = self.streams.get_mut(&id)
            && let Stage::WindingDown(progress, _) = &mut supervision.stage
        {
            *progress = next;
        }
    }

    /// Lets built-in workers process every tuple that is under way, then stops the workers.
    pub(super) fn wind_down(&mut self, id: JobId, context: &mut Context) {
        let now = context.now;
        let contact_time = context.cluster.clock.now();
        let (Some(job), Some(supervision)) =
            (self.table.running_mut(id), self.streams.get_mut(&id))
        else {
            return;
        };
        let Stage::WindingDown(progress, _) = supervision.stage else {
            return;
        };
        match progress {
            WindDown::Writing => {}
            WindDown::Written if !job.spec.needs_exec() => {
                self.order_all(id, Step::StopSources, context);
                self.set_wind_down(id, WindDown::LastTuples(contact_time + LAST_TUPLES));
                self.wake(id, now);
            }
            WindDown::LastTuples(deadline)
                if contact_time < deadline && job.has_tuples_under_way() =>
            {
                self.wake(id, now + SOON);
            }
            WindDown::Written | WindDown::LastTuples(_) => {
                self.order_all(id, Step::Stop, context);
                self.set_wind_down(id, WindDown::Exiting);
                self.wake(id, now);
            }
            // Each exit wakes the job.
            WindDown::Exiting if !job.all_workers_exited() => {}
            WindDown::Exiting => {
                let stage = std::mem::replace(&mut supervision.stage, Stage::waiting(now));
                if let Stage::WindingDown(_, sequel) = stage {
                    self.end_generation(id, sequel, context);
                }
            }
        }
    }

    /// Counts the tuples of a generation whose workers have all exited, and goes on to its sequel.
    fn end_generation(&mut self, id: JobId, sequel: Sequel, context: &mut Context) {
        let Some(job) = self.table.running_mut(id) else {
            return;
        };
        job.count_generation();
        if let Some(coflow) = job.progress.coflow.take() {
            self.spent_coflows
                .push_back((context.now + COFLOW_GRACE, CoflowId(coflow)));
        }
        match sequel {
            _ if job.output().is_some() => self.end(id, Phase::Completed, String::new(), context),
            Sequel::End(phase, reason) => self.end(id, phase, reason, context),
            _ if job.progress.stopping => self.end(id, Phase::Stopped, String::new(), context),
            Sequel::Move(advice) => {
                job.progress.moves += 1;
                job.announce(advice.why, context);
                self.launch(id, advice.placement, context);
            }
            Sequel::PlaceAgain(event) => {
                match event {
                    Some(event) => job.announce(event, context),
                    None => job.save(context),
                }
                self.enter(id, Stage::waiting(context.now), context.now);
            }
        }
    }
}

impl JobRecord {
    /// Its cores are given up at once. Memory and named resources cannot be shared for a moment,
    /// so it keeps those until its workers have gone.
    fn reserve_for_move(&mut self, next: &Placement) {
        let current = std::mem::replace(&mut self.progress.reserved, next.reserved.clone());
        for (host, reservation) in current {
            for (name, amount) in reservation.resources {
                let both = self.progress.reserved.entry(host.clone()).or_default();
                let held = both.resources.entry(name).or_default();
                *held = held.max(amount);
            }
        }
    }

    /// Whether it is worth waiting for tuples. Once a worker has exited, some may never arrive.
    fn has_tuples_under_way(&self) -> bool {
        if self.current_workers().any(|worker| worker.exit.is_some()) {
            return false;
        }
        let counts: Option<Vec<&Counts>> = self
            .current_workers()
            .map(|worker| worker.counts.as_ref())
            .collect();
        !counts.is_some_and(|counts| is_drained(&counts))
    }

    fn count_generation(&mut self) {
        let mut tuples = self.tuples();
        let sent = tuples.sent - self.progress.tuples.sent;
        let received = tuples.received - self.progress.tuples.received;
        tuples.lost = tuples.lost.saturating_add(sent.saturating_sub(received));
        self.progress.tuples = tuples;
        self.progress.phase = Phase::Idle;
    }
}

/// Submits a stream each way between peers on different hosts, and tells the plans of them.
fn submit_streams(
    plans: &mut [Plan],
    name: String,
    owner: &Owner,
    token: Token,
    context: &mut Context,
) -> Result<Option<CoflowId>, Refusal> {
    let mut flows = Vec::new();
    // The place among `flows` of the stream from one worker to another.
    let mut places = BTreeMap::new();
    for plan in plans.iter() {
        for peer in plan
            .peers
            .iter()
            .filter(|peer| peer.seat.node != plan.seat.node)
        {
            places.insert((plan.index, peer.index), flows.len() as u32);
            flows.push(FlowSpec {
                source: plan.seat.node.clone(),
                destination: peer.seat.node.clone(),
                payload: Payload::Stream,
            });
        }
    }
    if flows.is_empty() {
        return Ok(None);
    }
    let spec = CoflowSpec {
        name,
        flows,
        shared: true,
        ..CoflowSpec::default()
    };
    let mut extras = Extras::default();
    extras.terms.owner = owner.clone();
    let receipt = context
        .cluster
        .submit_with(spec, extras, token, context.now)?;
    // A shared coflow of that name may have been running already, with a token of its own.
    let (Token(token), _) = context.cluster.stream(receipt.coflow, receipt.first)?;

    for plan in plans {
        for peer in &mut plan.peers {
            let send = places.get(&(plan.index, peer.index));
            let receive = places.get(&(peer.index, plan.index));
            peer.flows = send.zip(receive).map(|(send, receive)| Flows {
                coflow: receipt.coflow.0,
                token,
                send: receipt.first + send,
                receive: receipt.first + receive,
            });
        }
    }
    Ok(Some(receipt.coflow))
}
