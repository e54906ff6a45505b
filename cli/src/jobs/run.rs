//! `convoy job run`.

use std::time::Duration;

use convoy_client::{Client, JobOptions, JobState, JobStatus};
use convoy_placement::{Chooser, Job, Role, Strategy};

use super::show;
use crate::{
    connect::Connect,
    exit::bad_input,
    place::{job_file::JobFile, note},
    process,
};

/// A new job is shown without its workers if they have not appeared after these polls, a second.
const START_POLLS: u32 = 40;
const POLL: Duration = Duration::from_millis(25);

/// Place a job on the live hosts and start its workers
#[derive(clap::Args)]
#[command(after_help = "Example:\n  convoy job run batch.toml --wait")]
pub(crate) struct Args {
    #[command(flatten)]
    job: JobFile,
    /// Have wordcount count the words of this file, under the root of that host or else of each
    #[arg(long, value_name = "[HOST:]PATH")]
    input: Option<String>,
    /// Where it writes the totals [default: the input, with .counts added]
    #[arg(long, value_name = "[HOST:]PATH")]
    output: Option<String>,
    /// For a job with streams: balanced, refine, t3, online or round-robin [default: balanced]
    #[arg(long)]
    strategy: Option<Strategy>,
    /// For a batch: scaled, soonest, paper, least-utilised or random [default: scaled]
    #[arg(long, conflicts_with_all = ["strategy", "review", "threshold", "flat_out"])]
    chooser: Option<Chooser>,
    /// How often to place the job again from its measurements; 0 for never [default: 10s]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    review: Option<Duration>,
    /// Move it only for a gain above this share [default: 0.1]
    #[arg(long, value_name = "SHARE")]
    threshold: Option<f64>,
    /// Have built-in sources emit as fast as the job can take it
    #[arg(long)]
    flat_out: bool,
    /// Running again with the same key gives the same job
    #[arg(long, value_name = "KEY")]
    key: Option<String>,
    /// The tenant of the job and its streams [default: the certificate's, or else `default`]
    #[arg(long, value_name = "NAME")]
    tenant: Option<String>,
    /// Wait for the job to end; an interrupt stops it
    #[arg(long)]
    wait: bool,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

impl Args {
    pub(super) async fn run(self, connect: &Connect) -> anyhow::Result<()> {
        let mut job = self.job.read()?;
        self.add_files(&mut job);
        job.validate().map_err(bad_input)?;
        self.check_flags(&job)?;
        if !job.nodes.is_empty() {
            note("the job runs on the live hosts, not on the nodes in its file");
        }
        let client = connect.client_for(self.tenant.clone()).await?;
        let id = client.run_job(&job, &self.options()).await?;
        if !self.wait {
            return show::job(&started(&client, id).await?, self.json);
        }
        let interrupted = process::stop_signal()?;
        let ended = tokio::select! {
            ended = client.wait_job(id) => ended?,
            () = interrupted.cancelled() => client.stop_job(id).await?,
        };
        show::result(&ended, self.json)
    }

    fn add_files(&self, job: &mut Job) {
        let input = self.input.as_deref().map(split_host);
        let output = self.output.as_deref().map(split_host);
        if let Some((host, path)) = input {
            job.count_words_of(path);
            if let Some(host) = host {
                job.pin(Role::Read, host);
            }
        }
        if let Some((_, path)) = output {
            job.output = Some(path.into());
        }
        let host_of = |file: Option<(Option<_>, _)>| file?.0;
        if let Some(host) = host_of(output).or(host_of(input)) {
            job.pin(Role::Report, host);
        }
    }

    fn check_flags(&self, job: &Job) -> anyhow::Result<()> {
        let is_batch = job.streams.is_empty();
        if is_batch && self.strategy.is_some() {
            let cause = "a job with no streams is a batch; use --chooser, not --strategy";
            return Err(bad_input(cause));
        }
        if !is_batch && self.chooser.is_some() {
            let cause = "--chooser is for batches; use --strategy for a job with streams";
            return Err(bad_input(cause));
        }
        Ok(())
    }

    fn options(&self) -> JobOptions {
        let mut options = JobOptions::default();
        options.strategy = self.strategy;
        options.chooser = self.chooser;
        options.flat_out = self.flat_out;
        options.review = self.review;
        options.threshold = self.threshold;
        options.idempotency_key.clone_from(&self.key);
        options
    }
}

/// As in `scp`, a colon after a slash is part of the path.
fn split_host(file: &str) -> (Option<&str>, &str) {
    match file.split_once(':') {
        Some((host, path)) if !host.contains('/') => (Some(host), path),
        _ => (None, file),
    }
}

/// The job once it has workers to show, or as it is after a short wait.
async fn started(client: &Client, id: u64) -> anyhow::Result<JobState> {
    let mut job = client.job(id).await?;
    for _ in 0..START_POLLS {
        if job.status != JobStatus::Running || !job.workers.is_empty() {
            break;
        }
        tokio::time::sleep(POLL).await;
        job = client.job(id).await?;
    }
    Ok(job)
}
