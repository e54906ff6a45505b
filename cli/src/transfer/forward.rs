//! `convoy forward`.

use std::{net::SocketAddr, time::Duration};

use anyhow::Context;
use convoy_client::ProxyOptions;
use tokio::net::TcpListener;

use crate::{coflows::TermArgs, connect::Connect, exit::bad_input, process, serve};

/// How long clients' bytes have to arrive after an interrupt. It is short, as someone is waiting.
const DRAIN: Duration = Duration::from_secs(1);

/// Carry the TCP connections of unmodified programs, until interrupted
///
/// Clients connect to --listen. The daemon of the host --to connects to the target, which must be
/// on its --allow-forward list.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  \
                  convoy forward --from a --listen 127.0.0.1:8873 --to b --target 127.0.0.1:873")]
pub(crate) struct Args {
    /// The address for clients; port 0 takes a free one
    #[arg(long, value_name = "ADDR", value_parser = serve::listen_address)]
    listen: SocketAddr,
    /// Where every connection goes, as the host --to sees it
    #[arg(
        long,
        value_name = "HOST:PORT",
        requires = "to",
        required_unless_present = "socks"
    )]
    target: Option<String>,
    /// Be a SOCKS5 and HTTP proxy, whose clients name their own targets
    #[arg(long, conflicts_with = "target")]
    socks: bool,
    #[command(flatten)]
    route: Route,
    /// Listen beyond loopback: anyone who can connect may reach the targets
    #[arg(long)]
    insecure: bool,
    /// Exit when stdin closes, so as not to outlive the process that started this one
    #[arg(long, hide = true)]
    exit_with_stdin: bool,
}

/// The flags that `forward` and `run` share.
#[derive(clap::Args)]
pub(super) struct Route {
    /// The host that connections start from [default: the one whose daemon is on this machine]
    #[arg(long, value_name = "HOST")]
    pub(super) from: Option<String>,
    /// The host that connects to targets [default for a proxy: the one with the target's name or
    /// address]
    #[arg(long, value_name = "HOST")]
    to: Option<String>,
    /// Schedule the connections together, with all others under this name [default: each on its
    /// own]
    #[arg(long, value_name = "NAME")]
    pub(super) coflow: Option<String>,
    /// The most connections at once; further clients wait
    #[arg(long, default_value_t = 1024, value_name = "COUNT")]
    #[arg(value_parser = clap::value_parser!(u16).range(1..))]
    max_connections: u16,
    #[command(flatten)]
    pub(super) terms: TermArgs,
}

impl Route {
    pub(super) fn options(self, target: Option<String>) -> ProxyOptions {
        let mut options = ProxyOptions::default();
        options.from = self.from;
        options.to = self.to;
        options.target = target;
        options.coflow = self.coflow;
        options.max_connections = self.max_connections.into();
        options
    }
}

impl Args {
    pub(super) async fn run(self, connect: &Connect) -> anyhow::Result<()> {
        let address = self.listen;
        if !self.insecure && !address.ip().to_canonical().is_loopback() {
            return Err(bad_input(format_args!(
                "{address} is beyond loopback, and clients are not authenticated; pass --insecure \
                 to let in anyone who can reach it"
            )));
        }
        if self.exit_with_stdin {
            process::exit_with_stdin();
        }
        let client = self.route.terms.client(connect).await?;
        let proxy = client.proxy(self.route.options(self.target)).await?;
        let listener = TcpListener::bind(address)
            .await
            .with_context(|| format!("cannot listen on {address}"))?;
        let stop = process::stop_signal()?;
        process::print_listening(listener.local_addr()?);
        proxy.serve(listener, stop.cancelled(), DRAIN).await;
        Ok(())
    }
}
