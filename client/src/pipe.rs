//! One stream between two processes that know only its name.

use std::{io, os::fd::AsFd, time::Duration};

use tokio::{
    fs::File,
    io::{AsyncRead, AsyncWrite, AsyncWriteExt},
};

use crate::{
    Client, Coflow, Error, FailureCode, Flow, FlowKind, Status, StreamId, StreamReader, Submission,
    stream::Lend,
};

/// How often a receiver looks for its stream.
const POLL: Duration = Duration::from_millis(50);

impl Client {
    /// Sends all of `input` as a coflow called `name`, and returns once its receiver has had the
    /// last byte.
    pub async fn send(
        &self,
        name: &str,
        source: &str,
        destination: &str,
        input: impl AsyncRead + Unpin,
    ) -> Result<Coflow, Error> {
        self.send_lending(name, [source, destination], input, |_| None)
            .await
    }

    /// Like [`Self::send`]. If `input` is a pipe, the daemon may read it itself.
    #[doc(hidden)]
    pub async fn send_file(
        &self,
        name: &str,
        hosts: [&str; 2],
        input: File,
    ) -> Result<Coflow, Error> {
        self.send_lending(name, hosts, input, |file| Some(file.as_fd()))
            .await
    }

    async fn send_lending<S: AsyncRead + Unpin>(
        &self,
        name: &str,
        [source, destination]: [&str; 2],
        mut input: S,
        lend: Lend<S>,
    ) -> Result<Coflow, Error> {
        // The lease ends the coflow if this machine dies, which resets no connection.
        let coflow = self
            .open(Submission::new([Flow::stream(source, destination)]).name(name))
            .await?;
        let mut writer = self
            .writer(StreamId {
                coflow: coflow.id(),
                flow: 0,
            })
            .await?;
        writer
            .write_from(&mut input, lend)
            .await
            .map_err(io::Error::from)?;
        writer.shutdown().await?;
        self.wait(coflow.close().await?.id).await
    }

    /// Waits for the oldest stream called `name` that has no reader yet, whether it is sent before
    /// or after.
    pub async fn incoming(&self, name: &str) -> Result<StreamReader, Error> {
        self.check_tenant().await?;
        let mut seen = self.newest().await?;
        let mut coflows = self.running().await?;
        loop {
            for coflow in coflows
                .iter()
                .rev()
                .filter(|coflow| coflow.name == name && coflow.flows == 1)
                .filter(|coflow| self.shares_names_with(coflow))
            {
                if let Some(reader) = self.try_reader(coflow.id).await? {
                    return Ok(reader);
                }
            }
            tokio::time::sleep(POLL).await;
            coflows = self.newer_than(seen).await?;
            seen = coflows.first().map_or(seen, |coflow| coflow.id);
        }
    }

    /// Nothing if the coflow is not a stream, or is another reader's.
    async fn try_reader(&self, coflow: u64) -> Result<Option<StreamReader>, Error> {
        if !self.is_unread_stream(coflow).await? {
            return Ok(None);
        }
        let error = match self.reader(StreamId { coflow, flow: 0 }).await {
            Ok(reader) => return Ok(Some(reader)),
            Err(error) => error,
        };
        let is_anothers = error.code() == Some(FailureCode::StreamTaken)
            || !self.is_unread_stream(coflow).await?;
        if is_anothers { Ok(None) } else { Err(error) }
    }

    async fn is_unread_stream(&self, coflow: u64) -> Result<bool, Error> {
        let flows = self.flows(coflow).await?;
        Ok(flows
            .first()
            .is_some_and(|flow| flow.kind == FlowKind::Stream && flow.status != Status::Completed))
    }

    /// The number of the newest coflow, or 0.
    pub(crate) async fn newest(&self) -> Result<u64, Error> {
        Ok(self.list(1).await?.first().map_or(0, |coflow| coflow.id))
    }

    /// The coflows numbered above `id`, newest first.
    pub(crate) async fn newer_than(&self, id: u64) -> Result<Vec<Coflow>, Error> {
        /// The first page's size, and the factor by which each try at a larger one grows.
        const GROWTH: usize = 4;
        let mut most = GROWTH;
        loop {
            let mut coflows = self.list(most).await?;
            coflows.retain(|coflow| coflow.id > id);
            if coflows.len() < most {
                return Ok(coflows);
            }
            most *= GROWTH;
        }
    }
}

impl StreamReader {
    /// Writes the whole stream to `output`. Its coflow completes only after the last byte has been
    /// flushed.
    pub async fn copy_to(mut self, mut output: impl AsyncWrite + Unpin) -> io::Result<()> {
        Ok(self.read_into(&mut output, |_| None).await?)
    }

    /// Like [`Self::copy_to`]. If `output` is a pipe, the daemon may write it itself.
    #[doc(hidden)]
    pub async fn copy_to_file(mut self, mut output: File) -> io::Result<()> {
        Ok(self
            .read_into(&mut output, |file| Some(file.as_fd()))
            .await?)
    }
}
