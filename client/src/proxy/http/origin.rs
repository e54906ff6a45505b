//! A connection to an origin server.

use std::{pin::pin, time::Duration};

use tokio::{
    io::{self, AsyncWriteExt, BufReader},
    time::timeout,
};
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::BUFFER_SIZE;
use crate::{
    StreamReader, StreamWriter,
    proxy::route::{Flows, Target},
};

/// How long a server has to close its side after the proxy has closed its own. Nothing that a
/// client asked for is lost when this runs out, but the connection's coflow fails.
const CLOSE_WAIT: Duration = Duration::from_secs(10);

pub(super) struct Origin {
    pub(super) target: Target,
    pub(super) request: StreamWriter,
    pub(super) reply: BufReader<StreamReader>,
}

impl Origin {
    pub(super) fn new(target: Target, flows: Flows) -> Self {
        Self {
            target,
            request: flows.request,
            reply: BufReader::with_capacity(BUFFER_SIZE, flows.reply),
        }
    }

    /// Forgets what has been read ahead from `reply`.
    pub(super) fn into_flows(self) -> Flows {
        Flows {
            request: self.request,
            reply: self.reply.into_inner(),
        }
    }

    /// Takes both flows to their ends, so that they complete. A flow that is dropped fails.
    pub(super) async fn close(mut self, sending: Option<TaskTrackerToken>) {
        let mut end_request = pin!(async {
            // The coflow records a failure, and no client is waiting to hear of it.
            let _ = self.request.shutdown().await;
            drop(sending);
        });
        let mut end_reply = pin!(async {
            let _ = io::copy_buf(&mut self.reply, &mut io::sink()).await;
        });
        tokio::select! {
            () = &mut end_request => drop(timeout(CLOSE_WAIT, end_reply).await),
            () = &mut end_reply => end_request.await,
        }
    }
}
