//! Opens the two flows that carry a connection to its target.

use std::{fmt, sync::Arc};

use super::{ProxyOptions, ProxyUsage, directory::Directory};
use crate::{Client, Error, Flow, StreamReader, StreamWriter, Submission, coflows::random_hex};

/// The server that a SOCKS5 or HTTP client asks for.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Target {
    /// As it is written before a port, so an IPv6 address has its brackets.
    pub(super) host: String,
    pub(super) port: u16,
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

/// The near ends of a connection's flows.
pub(super) struct Flows {
    pub(super) request: StreamWriter,
    pub(super) reply: StreamReader,
}

pub(super) struct Router {
    client: Client,
    directory: Directory,
    from: String,
    to: Option<String>,
    coflow: String,
    pub(super) usage: Arc<ProxyUsage>,
}

impl Router {
    /// Refuses hosts and tenants that the cluster does not have.
    pub(super) async fn new(client: &Client, options: &ProxyOptions) -> Result<Self, Error> {
        let from = match &options.from {
            Some(from) => from.clone(),
            None => client.local_host().await?,
        };
        let directory = Directory::new(client.clone());
        directory.expect(&from).await?;
        if let Some(to) = &options.to {
            directory.expect(to).await?;
        }
        client.check_tenant().await?;
        let coflow = match &options.coflow {
            Some(name) => name.clone(),
            // A limit is meant for all the connections together.
            None if client.terms.limit_mbit.is_some() => format!("proxy {}", random_hex()?),
            None => String::new(),
        };
        Ok(Self {
            client: client.clone(),
            directory,
            from,
            to: options.to.clone(),
            coflow,
            usage: Arc::default(),
        })
    }

    /// Returns once the target has accepted the connection.
    pub(super) async fn connect(&self, target: &Target) -> Result<Flows, Error> {
        let to = match &self.to {
            Some(to) => to.clone(),
            None => self.directory.find(&target.host).await?,
        };
        let mut flows = self.open(&to, &target.to_string()).await?;
        flows.reply.connected().await?;
        self.usage.note_reached_target();
        Ok(flows)
    }

    /// Has the host `to` connect to `address`, without waiting to hear how that went.
    pub(super) async fn open(&self, to: &str, address: &str) -> Result<Flows, Error> {
        let submission = Submission::new(Flow::connection(&self.from, to, address))
            .name(self.coflow.clone())
            .shared();
        let accepted = self.client.submit(submission).await?;
        // The target is dialled once the writer is there, so the reader comes first, to hear how
        // that went.
        let reply = self.client.reader(accepted.stream(1)).await?;
        let request = self.client.writer(accepted.stream(0)).await?;
        Ok(Flows { request, reply })
    }
}
