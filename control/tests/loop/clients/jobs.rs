//! Clients that run jobs.

use std::{sync::Arc, time::Duration};

use convoy_control::{
    Refusal,
    jobs::{JobId, JobProgress, JobSpec, Phase},
};
use convoy_placement::{Chooser, Grouping, Job, Operator, Strategy, Stream};

use super::{Client, Setback, poll_while};
use crate::{
    coordinator::Awaited,
    faults::Harm,
    machine::{BLOCKS, FAILING_TASK, GPU},
    sim::ms,
};

/// A job's number, and when it was submitted.
type Known = (JobId, Duration);

/// Each operator has one task, which declares `load`.
pub(crate) fn word_count(load: f64) -> Job {
    let mut job = Job::built_in("wordcount").unwrap();
    for operator in &mut job.operators {
        operator.tasks = 1;
        operator.load = load;
    }
    job.count_words_of("text");
    job
}

impl Client {
    /// Nothing if the job was refused because other jobs have the room.
    async fn run(&self, mut job: Job) -> Result<Option<Known>, Refusal> {
        let hosts = 0..self.env().machines().len();
        self.hosts
            .replace(hosts.map(|host| (host, false)).collect());
        job.name.clone_from(&self.name);
        let spec = Arc::new(JobSpec {
            strategy: Strategy::T3,
            chooser: self.sim().choose(Chooser::ALL),
            review: Some(ms(1000)),
            key: self.name.clone(),
            ..JobSpec::new(job)
        });
        let admitted = self.call(|coordinator| {
            let spec = spec.clone();
            let sim = self.sim().clone();
            async move {
                let awaits_hosts =
                    |waited| coordinator.state.borrow().awaits_hosts(waited, sim.now());
                poll_while(awaits_hosts, &sim).await;
                let (request, answer) = coordinator.admission();
                coordinator.update(|state, now| state.run_job(request, spec, now));
                let id = answer.await.unwrap()?;
                let submitted = coordinator.state.borrow().job(id, None)?.progress.submitted;
                coordinator.commit().await;
                Ok((id, submitted))
            }
        });
        match admitted.await {
            Err(Refusal::Conflict(_)) => Ok(None),
            other => other.map(Some),
        }
    }

    async fn stop(&self, (id, submitted): Known) -> Result<(), Refusal> {
        self.call(|coordinator| async move {
            coordinator.update(|state, now| {
                state.job(id, Some(submitted))?;
                state.stop_job(id, now)
            })?;
            coordinator.commit().await;
            Ok(())
        })
        .await
    }

    /// Nothing if the job has dropped out of the history.
    async fn wait_for_job(&self, (id, submitted): Known) -> Result<Option<JobProgress>, Refusal> {
        let result = self.call(|coordinator| async move {
            let is_running = !coordinator
                .state
                .borrow()
                .job(id, Some(submitted))?
                .has_ended();
            if is_running {
                coordinator.wait_for(Awaited::Job(id)).await;
            }
            coordinator.commit().await;
            let state = coordinator.state.borrow();
            let job = state.job(id, None)?;
            let exits = job
                .workers
                .values()
                .filter_map(|worker| worker.exit.as_ref());
            let timed_out = exits
                .filter(|exit| exit.text.contains("not heard from"))
                .count();
            Ok((job.spec.job.name.clone(), job.progress.clone(), timed_out))
        });
        let (name, progress, timed_out) = match result.await {
            Err(Refusal::NotFound(_)) => return Ok(None),
            other => other?,
        };
        assert_eq!(name, self.name, "the result is another job's");
        assert!(
            timed_out == 0 || self.a_host_suffered(Harm::LongAway),
            "{name} lost a healthy worker"
        );
        Ok(Some(progress))
    }

    fn maybe_on_gpus(&self) -> Option<Operator> {
        let mut operator = Operator::new(GPU, self.sim().pick(1..4) as usize, 0.1);
        operator.resources.insert(GPU.into(), 1.0);
        self.sim().chance(0.5).then_some(operator)
    }

    pub(super) async fn run_word_count(&self) -> Result<(), Setback> {
        let Some(known) = self.run(word_count(0.5)).await? else {
            return Ok(());
        };
        let Some(result) = self.wait_for_job(known).await? else {
            return Ok(());
        };
        let has_counted = |(host, _): &(String, _)| {
            let totals = (self.name.clone(), host.clone(), BLOCKS);
            self.env().truth.borrow().totals.contains(&totals)
        };
        match result.phase {
            Phase::Completed => assert!(
                result.saved.as_ref().is_some_and(has_counted),
                "a false success: {result:?}"
            ),
            _ => assert!(
                self.suffered(Harm::StateLost),
                "a false failure: {result:?}"
            ),
        }
        Ok(())
    }

    pub(super) async fn run_batch(&self) -> Result<(), Setback> {
        let tasks = self.sim().pick(1..10) as usize;
        let mut operators = vec![Operator::new("pi", tasks, 1.0)];
        operators.extend(self.maybe_on_gpus());
        let has_failing_task = self.sim().chance(0.2);
        if has_failing_task {
            let (name, _) = FAILING_TASK.split_once(':').unwrap();
            operators.push(Operator::new(name, 1, 1.0));
        }
        let Some(known) = self.run(Job::new(operators, Vec::new())).await? else {
            return Ok(());
        };
        let stops = self.quits();
        if stops {
            self.sim().pause(0..500).await;
            self.stop(known).await?;
        }
        let Some(result) = self.wait_for_job(known).await? else {
            return Ok(());
        };
        match result.phase {
            Phase::Completed => {
                let truth = self.env().truth.borrow();
                let has_run = |task| {
                    truth
                        .tasks
                        .contains(&(self.name.clone(), format!("pi:{task}")))
                };
                assert!(
                    (0..tasks).all(has_run) && !has_failing_task,
                    "a false success: {result:?}"
                );
            }
            Phase::Stopped => assert!(stops, "nobody stopped {result:?}"),
            // A store that has lost a stop sees only its effect.
            _ => assert!(
                has_failing_task || (stops && self.suffered(Harm::StateLost)),
                "a false failure: {result:?}"
            ),
        }
        Ok(())
    }

    pub(super) async fn run_stream_job(&self) -> Result<(), Setback> {
        let mut operators = vec![
            Operator::new("read", 2, 0.6),
            Operator::new("count", 2, 0.6),
        ];
        operators.extend(self.maybe_on_gpus());
        let streams = vec![Stream::new("read", "count", Grouping::Shuffle, 1.0)];
        let Some(known) = self.run(Job::new(operators, streams)).await? else {
            return Ok(());
        };
        self.sim()
            .pause(0..(self.env().hesitation.get() * 20_000.0) as u64 + 1)
            .await;
        self.stop(known).await?;
        loop {
            // A store that has lost the stop runs the job again, and its user must stop it again.
            let Some(result) = self.sim().within(ms(5000), self.wait_for_job(known)).await else {
                self.stop(known).await?;
                continue;
            };
            let has_stopped = result?.is_none_or(|result| result.phase == Phase::Stopped);
            assert!(
                has_stopped || self.suffered(Harm::StateLost),
                "{} was not stopped",
                self.name
            );
            return Ok(());
        }
    }
}
