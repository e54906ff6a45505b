//! `convoy send` and `convoy receive`.

use std::{io, os::fd::AsFd, time::Duration};

use anyhow::{Context, anyhow};
use clap::builder::NonEmptyStringValueParser;
use tokio::fs::File;

use crate::{
    coflows::{TermArgs, conclude},
    connect::Connect,
};

/// Send stdin to a `convoy receive` on another host
///
/// Either may start first. This exits once the receiver has written the last byte.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  tar c dir | convoy send --coflow backup --from a --to b")]
pub(crate) struct Send {
    /// The name by which the receiver finds the stream
    #[arg(long, alias = "name", value_name = "NAME")]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    coflow: String,
    /// The sending host [default: the one whose daemon is on this machine]
    #[arg(long, value_name = "HOST")]
    from: Option<String>,
    /// The receiving host
    #[arg(long, value_name = "HOST")]
    to: String,
    #[command(flatten)]
    terms: TermArgs,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

/// Write to stdout what a `convoy send` sends
///
/// Exits with 1 unless the whole stream arrived.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  convoy receive --coflow backup | tar x")]
pub(crate) struct Receive {
    /// The name that the sender gives the stream
    #[arg(long, alias = "name", value_name = "NAME")]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    coflow: String,
    /// Take only this tenant's stream [default: the certificate's, or else any administrator's]
    #[arg(long, value_name = "NAME")]
    tenant: Option<String>,
    /// How long to wait for the sender to start
    #[arg(long, default_value = "10m", value_name = "TIME")]
    #[arg(value_parser = humantime::parse_duration)]
    timeout: Duration,
}

/// The standard streams' own buffers are made for lines of text.
fn unbuffered(stream: impl AsFd) -> io::Result<File> {
    Ok(File::from_std(stream.as_fd().try_clone_to_owned()?.into()))
}

impl Send {
    pub(super) async fn run(self, connect: &Connect) -> anyhow::Result<()> {
        let client = self.terms.client(connect).await?;
        let from = match self.from {
            Some(from) => from,
            None => client.local_host().await?,
        };
        let stdin = unbuffered(io::stdin())?;
        let coflow = client
            .send_file(&self.coflow, [&from, &self.to], stdin)
            .await?;
        conclude(&coflow, self.json)
    }
}

impl Receive {
    pub(super) async fn run(self, connect: &Connect) -> anyhow::Result<()> {
        let Self {
            coflow,
            tenant,
            timeout,
        } = self;
        let client = connect.client_for(tenant).await?;
        let late = |_| anyhow!("no stream called {coflow:?} came within {timeout:?}");
        let reader = tokio::time::timeout(timeout, client.incoming(&coflow))
            .await
            .map_err(late)??;
        reader
            .copy_to_file(unbuffered(io::stdout())?)
            .await
            .context("the stream was cut short")
    }
}
