//! Queries that are sent for a while, and the times that they take.

use std::{
    path::Path,
    process::Stdio,
    time::{Duration, Instant},
};

use futures_util::future::try_join_all;
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};
use tokio::{
    process::Command,
    time::{sleep, timeout},
};

use super::scenario::DEADLINE;
use crate::{
    LocalCluster, Node,
    bench::{Error, timing::ms},
};

/// A query that takes this long would spoil the trials after it.
const GIVE_UP_AFTER: Duration = Duration::from_secs(60);

/// Keeps the arrivals' draws apart from those of the noise, which has the same seed.
const ARRIVALS_SEED: u64 = 1 << 32;

#[derive(Clone, Copy)]
pub(super) enum Demand {
    /// So many clients, each of which sends a query when its last is answered, as Apache Bench does.
    Clients(usize),
    /// So many queries a second, at random times.
    Arrivals(f64),
}

#[derive(Clone, Copy)]
pub(super) struct Query<'a> {
    pub(super) cluster: &'a LocalCluster,
    pub(super) job: &'a Path,
    pub(super) chooser: &'a str,
}

#[derive(Default)]
pub(super) struct Trial {
    /// In ms. Those of failed queries are among them.
    responses: Vec<f64>,
    /// Queries answered in time, per second.
    pub(super) throughput: f64,
    pub(super) failures: usize,
}

impl Trial {
    pub(super) async fn run(
        query: Query<'_>,
        demand: Demand,
        length: Duration,
        seed: u64,
    ) -> Result<Self, Error> {
        let parts = match demand {
            Demand::Clients(clients) => {
                try_join_all((0..clients).map(|_| Self::client(query, length))).await?
            }
            Demand::Arrivals(rate) => {
                // Given their number, the arrivals of a Poisson process are uniform.
                let mut rng = Xoshiro256PlusPlus::seed_from_u64(ARRIVALS_SEED + seed);
                let count = (rate * length.as_secs_f64()).ceil() as usize;
                let times = (0..count).map(|_| length.mul_f64(rng.random()));
                try_join_all(times.map(|time| Self::arrival(query, time))).await?
            }
        };
        let mut all = Self::default();
        for one in parts {
            all.responses.extend(one.responses);
            all.throughput += one.throughput;
            all.failures += one.failures;
        }
        if all.failures == all.responses.len() {
            return Err(Error::Failed(format!(
                "every query under {} failed",
                query.chooser
            )));
        }
        Ok(all)
    }

    async fn client(query: Query<'_>, length: Duration) -> Result<Self, Error> {
        let mut trial = Self::default();
        let began = Instant::now();
        while began.elapsed() < length {
            trial.send(query).await?;
        }
        // Each client is timed to its own last answer, so that one straggler does not count as
        // idleness for all.
        let answered = trial.responses.len() - trial.failures;
        trial.throughput = answered as f64 / began.elapsed().as_secs_f64();
        Ok(trial)
    }

    async fn arrival(query: Query<'_>, time: Duration) -> Result<Self, Error> {
        sleep(time).await;
        let mut trial = Self::default();
        trial.send(query).await?;
        Ok(trial)
    }

    async fn send(&mut self, query: Query<'_>) -> Result<(), Error> {
        let mut command = Command::from(query.cluster.command(Node::Coordinator));
        command
            .args(["job", "run", "--wait", "--chooser", query.chooser])
            .arg(query.job)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .kill_on_drop(true);
        let sent = Instant::now();
        let output = timeout(GIVE_UP_AFTER, command.spawn()?.wait_with_output()).await??;
        let response = sent.elapsed();
        if !output.status.success() {
            let stderr = String::from_utf8_lossy(&output.stderr);
            tracing::warn!("a query failed: {}", stderr.trim());
        }
        if !output.status.success() || response > DEADLINE {
            self.failures += 1;
        }
        self.responses.push(ms(response));
        Ok(())
    }

    pub(super) fn mean(&self) -> f64 {
        self.responses.iter().sum::<f64>() / self.responses.len() as f64
    }

    pub(super) fn deviation(&self) -> f64 {
        let mean = self.mean();
        let squares: f64 = self
            .responses
            .iter()
            .map(|response| (response - mean).powi(2))
            .sum();
        (squares / (self.responses.len() - 1).max(1) as f64).sqrt()
    }

    /// By nearest rank, which in under 100 queries is the slowest.
    pub(super) fn p99(&self) -> f64 {
        let mut sorted = self.responses.clone();
        sorted.sort_by(f64::total_cmp);
        sorted[(sorted.len() * 99).div_ceil(100) - 1]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn responses_give_their_mean_deviation_and_p99() {
        let figures = |responses: Vec<f64>| {
            let trial = Trial {
                responses,
                ..Trial::default()
            };
            [trial.mean(), trial.deviation(), trial.p99()]
        };
        assert_eq!(figures(vec![9.0, 1.0, 5.0]), [5.0, 4.0, 9.0]);
        assert_eq!(figures((1..=200).map(f64::from).collect())[2], 198.0);
    }
}
