//! Client library for a Convoy cluster.
//!
//! ```no_run
//! use convoy_client::{Client, Flow, Submission};
//! use tokio::io::AsyncWriteExt;
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let client = Client::connect("127.0.0.1:7400").await?;
//!
//! // A coflow whose flows are all known.
//! let flows = [Flow::generated("a", "c", 10_000_000), Flow::files("b", "logs", "c", "archive/")];
//! let id = client.submit(Submission::new(flows).name("nightly")).await?.id;
//! println!("{:?} ms", client.wait(id).await?.cct_ms);
//!
//! // One that flows join as it runs.
//! let coflow = client.open(Submission::new([])).await?;
//! let (stream, mut writer) = coflow.stream("a", "b").await?;
//! let mut reader = client.reader(stream).await?; // usually in another process, on host b
//! let write = async {
//!     writer.write_all(b"hello").await?;
//!     writer.shutdown().await
//! };
//! let mut received = Vec::new();
//! tokio::try_join!(write, tokio::io::copy(&mut reader, &mut received))?;
//! client.wait(coflow.close().await?.id).await?;
//! # Ok(())
//! # }
//! ```

mod backup;
mod client;
mod coflows;
mod copy;
mod error;
mod jobs;
mod leadership;
mod loads;
mod open;
mod pipe;
mod proxy;
mod racks;
mod record;
mod request;
mod route;
mod state;
mod stream;
mod submitted;
mod tenants;

pub use client::{Client, Options};
pub use convoy_control::FailureCode;
pub use convoy_scheduler::Priority;
pub use copy::{CopyAction, CopyNote, CopyOptions, CopyTotals};
pub use error::Error;
pub use jobs::{JobEvent, JobOptions, JobState, JobStatus, TaskState, WorkerLog, WorkerState};
pub use leadership::{Coordinator, Leadership};
pub use loads::HostLoad;
pub use open::OpenCoflow;
pub use proxy::{Proxy, ProxyOptions, ProxyUsage};
pub use racks::{Rack, Uplink};
pub use record::Carried;
pub use request::{Flow, SettingsChange, Submission};
pub use state::{
    Accepted, Cluster, Coflow, FlowKind, FlowState, Host, HostState, Settings, Status,
};
pub use stream::{StreamId, StreamReader, StreamWriter};
pub use tenants::{CoflowChange, Tenant, TenantChange, Terms};
