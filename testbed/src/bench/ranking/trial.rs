//! Clients that send queries for a while, as Apache Bench does.

use std::{
    path::Path,
    process::Stdio,
    time::{Duration, Instant},
};

use futures_util::future::try_join_all;
use tokio::{process::Command, time::timeout};

use super::scenario::DEADLINE;
use crate::{
    LocalCluster, Node,
    bench::{Error, timing::ms},
};

/// A query that takes this long would spoil the trials after it.
const GIVE_UP_AFTER: Duration = Duration::from_secs(60);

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
        cluster: &LocalCluster,
        job: &Path,
        chooser: &str,
        clients: usize,
        length: Duration,
    ) -> Result<Self, Error> {
        let clients = (0..clients).map(|_| Self::client(cluster, job, chooser, length));
        let mut all = Self::default();
        for one in try_join_all(clients).await? {
            all.responses.extend(one.responses);
            all.throughput += one.throughput;
            all.failures += one.failures;
        }
        if all.failures == all.responses.len() {
            return Err(Error::Failed(format!("every query under {chooser} failed")));
        }
        Ok(all)
    }

    /// The part of one client, which sends a query as soon as its last is answered.
    async fn client(
        cluster: &LocalCluster,
        job: &Path,
        chooser: &str,
        length: Duration,
    ) -> Result<Self, Error> {
        let mut query = Command::from(cluster.command(Node::Coordinator));
        query
            .args(["job", "run", "--wait", "--chooser", chooser])
            .arg(job)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .kill_on_drop(true);
        let mut trial = Self::default();
        let began = Instant::now();
        while began.elapsed() < length {
            let sent = Instant::now();
            let output = timeout(GIVE_UP_AFTER, query.spawn()?.wait_with_output()).await??;
            let response = sent.elapsed();
            if !output.status.success() {
                let stderr = String::from_utf8_lossy(&output.stderr);
                tracing::warn!("a query failed: {}", stderr.trim());
            }
            if !output.status.success() || response > DEADLINE {
                trial.failures += 1;
            }
            trial.responses.push(ms(response));
        }
        // Each client is timed to its own last answer, so that one straggler does not count as
        // idleness for all.
        let answered = trial.responses.len() - trial.failures;
        trial.throughput = answered as f64 / began.elapsed().as_secs_f64();
        Ok(trial)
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
