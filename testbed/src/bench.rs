//! Benchmarks, each measured beside its baseline in one run.
//!
//! A benchmark is a module with `async fn run(setup: &Setup) -> Result<Vec<Row>, Error>` and an
//! entry in [`ALL`].

mod all;
mod broadcast;
mod bytes;
mod chaos;
mod command;
mod copy;
mod cpu;
mod downloads;
mod failover;
mod hardware;
mod idle;
mod latency;
mod metrics;
mod million;
mod network;
mod open_files;
mod pacing;
mod placing;
mod programs;
mod ranking;
mod recovery;
mod requests;
mod row;
mod rsync;
mod scale;
mod scheduling;
mod setup;
mod soak;
mod timing;
mod topologies;
mod usage;
mod wait;

use futures_util::future::LocalBoxFuture;
use serde::Serialize;

pub use self::{
    all::ALL,
    hardware::Hardware,
    row::{Row, Target},
    setup::{Error, Setup},
};

/// One named measurement.
pub struct Benchmark {
    pub name: &'static str,
    pub about: &'static str,
    run: fn(&Setup) -> Measuring<'_>,
}

type Measuring<'a> = LocalBoxFuture<'a, Result<Vec<Row>, Error>>;

/// How a benchmark ended.
#[derive(Debug, Serialize)]
#[serde(tag = "outcome", rename_all = "snake_case")]
pub enum Outcome {
    Measured { rows: Vec<Row> },
    Skipped { reason: String },
    Failed { reason: String },
}

impl Benchmark {
    /// Runs the benchmark. Dropping the future stops it and removes what it made.
    pub async fn run(&self, setup: &Setup) -> Outcome {
        match (self.run)(setup).await {
            Ok(rows) => match rows.iter().find(|row| !row.is_measured()) {
                Some(row) => Outcome::Failed {
                    reason: format!("no valid sample of {:?}", row.what),
                },
                None => Outcome::Measured { rows },
            },
            Err(Error::Skipped(reason)) => Outcome::Skipped { reason },
            Err(Error::Failed(reason)) => Outcome::Failed { reason },
        }
    }
}
