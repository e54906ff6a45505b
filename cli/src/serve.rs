//! The two servers, and the certificates and stores that they use.

mod certs;
mod coordinator;
mod daemon;
mod etcd;
mod store;

use std::{
    net::{SocketAddr, ToSocketAddrs},
    path::PathBuf,
};

use convoy_transport::security::{Identity, Security};

use crate::{connect::Connect, exit::bad_input, process};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    Coordinator(coordinator::Args),
    Daemon(daemon::Args),
    Certs(certs::Args),
    Store(store::Args),
}

impl Command {
    pub(crate) fn run(self, connect: &Connect) -> anyhow::Result<()> {
        match self {
            Self::Coordinator(args) => args.run(connect),
            Self::Daemon(args) => args.run(connect),
            Self::Certs(args) => args.run(),
            Self::Store(args) => args.run(connect),
        }
    }
}

/// The flags that both servers take.
#[derive(clap::Args)]
struct Server {
    /// A TOML file whose keys are these flags' names; flags win
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// An address for /metrics, /healthz, /readyz and the coordinator's live page, under the same
    /// TLS rules
    #[arg(long, value_name = "ADDR", value_parser = listen_address)]
    http: Option<SocketAddr>,
    /// Listen beyond loopback with no TLS: anyone who can connect may do anything, and payloads are
    /// not encrypted
    #[arg(long, conflicts_with = "tls")]
    insecure: bool,
    /// Exit when stdin closes, so as not to outlive the process that started this one
    #[arg(long, hide = true)]
    exit_with_stdin: bool,
}

impl Server {
    fn start(&self, connect: &Connect, identity: &Identity) -> anyhow::Result<Security> {
        if self.exit_with_stdin {
            process::exit_with_stdin();
        }
        match &connect.tls {
            Some(_) if self.insecure => Err(bad_input("give --tls or --insecure, not both")),
            Some(folder) => Security::tls(folder, identity).map_err(bad_input),
            None if self.insecure => Ok(Security::insecure()),
            None => Ok(Security::default()),
        }
    }
}

/// Reads an address to listen on, such as `0.0.0.0:7400` or `localhost:0`.
pub(crate) fn listen_address(text: &str) -> Result<SocketAddr, String> {
    let addresses = text
        .to_socket_addrs()
        .map_err(|error| format!("{error}; write HOST:PORT, such as 127.0.0.1:7400"))?;
    addresses
        .min_by_key(SocketAddr::is_ipv6)
        .ok_or_else(|| "that name has no address".into())
}

/// Tells the user, and systemd if it is listening, that the server is up.
fn announce(address: SocketAddr, http: Option<SocketAddr>) {
    process::print_listening(address);
    if let Some(http) = http {
        tracing::info!(address = %http, "serving HTTP");
    }
    // A server carries on without anyone to tell.
    let _ = sd_notify::notify(&[sd_notify::NotifyState::Ready]);
}
