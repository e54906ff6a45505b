//! `convoy job`, and the process that daemons start for each worker.

mod run;
mod show;
mod worker;

use convoy_client::{Client, JobState};

use crate::{connect::Connect, process};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Run stream jobs and batches on the cluster's hosts
    #[command(subcommand, after_help = "Example:\n  convoy job run wordcount")]
    Job(Job),
    #[command(hide = true)]
    Worker(worker::Args),
}

#[derive(clap::Subcommand)]
pub(crate) enum Job {
    Run(run::Args),
    /// List jobs, or show one with its workers
    #[command(after_help = "Example:\n  convoy job status 3")]
    Status {
        /// The job's number
        id: Option<u64>,
        /// How many jobs to list besides the running ones
        #[arg(
            long,
            default_value_t = 10,
            value_name = "COUNT",
            conflicts_with = "id"
        )]
        last: usize,
        /// Print one JSON document
        #[arg(long)]
        json: bool,
    },
    /// Wait for a job to end; the exit code is 0 if it completed
    #[command(after_help = "Example:\n  convoy job wait 3")]
    Wait(One),
    /// Stop a job, and wait until its workers have gone
    #[command(after_help = "Example:\n  convoy job stop 3")]
    Stop(One),
    /// Print the end of each worker's output
    #[command(after_help = "Example:\n  convoy job logs 3")]
    Logs(One),
}

#[derive(clap::Args)]
pub(crate) struct One {
    /// The job's number
    id: u64,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

impl Command {
    pub(crate) fn run(self, connect: &Connect) -> anyhow::Result<()> {
        match self {
            Self::Job(command) => process::block_on(command.run(connect)),
            Self::Worker(args) => args.run(connect),
        }
    }
}

impl Job {
    async fn run(self, connect: &Connect) -> anyhow::Result<()> {
        match self {
            Self::Run(args) => args.run(connect).await,
            Self::Status {
                id: Some(id), json, ..
            } => {
                let job = connect.client().await?.job(id).await?;
                show::job(&job, json)
            }
            Self::Status {
                id: None,
                last,
                json,
            } => {
                let client = connect.client().await?;
                show::list(&recent_jobs(&client, last).await?, json)
            }
            Self::Wait(One { id, json }) => {
                let job = connect.patient_client().await?.wait_job(id).await?;
                show::result(&job, json)
            }
            Self::Stop(One { id, json }) => {
                let job = connect.client().await?.stop_job(id).await?;
                show::job(&job, json)
            }
            Self::Logs(One { id, json }) => {
                let logs = connect.client().await?.job_logs(id).await?;
                show::logs(&logs, json)
            }
        }
    }
}

/// Every running job, and the `last` others, in order of number.
async fn recent_jobs(client: &Client, last: usize) -> anyhow::Result<Vec<JobState>> {
    let mut jobs = client.jobs(usize::MAX, true).await?;
    let newest = client.jobs(jobs.len().saturating_add(last), false).await?;
    jobs.extend(newest);
    jobs.sort_by_key(|job| job.id);
    jobs.dedup_by_key(|job| job.id);
    Ok(jobs)
}
