//! `convoy run`.

use std::{ffi::OsString, net::Ipv4Addr, os::unix::process::ExitStatusExt, time::Duration};

use rustix::process::{Pid, Signal, kill_process};
use tokio::{
    net::TcpListener,
    process::Command,
    signal::unix::{SignalKind, signal},
};

use super::forward::Route;
use crate::{connect::Connect, exit::bad_input};

const PROXY_VARIABLES: [&str; 6] = [
    "ALL_PROXY",
    "all_proxy",
    "HTTP_PROXY",
    "http_proxy",
    "HTTPS_PROXY",
    "https_proxy",
];

/// Run a program with its proxy variables set to a SOCKS5 proxy of its own
///
/// Exits as the program does. A program that ignores the variables is not scheduled.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  convoy run --coflow fetch -- curl -O http://store:8000/model.bin"
)]
pub(crate) struct Args {
    #[command(flatten)]
    route: Route,
    /// How long what the program sent has to arrive, once it has exited
    #[arg(long, default_value = "30s", value_name = "TIME", value_parser = humantime::parse_duration)]
    drain: Duration,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

impl Args {
    pub(super) async fn run(self, connect: &Connect) -> anyhow::Result<()> {
        let proxy = connect
            .client()
            .await?
            .proxy(self.route.options(None))
            .await?;
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let url = format!("socks5h://{}", listener.local_addr()?);
        // The terminal sends Ctrl-C to the program too, which may need its connections while it stops.
        let (_interrupt, mut terminate) = (
            signal(SignalKind::interrupt())?,
            signal(SignalKind::terminate())?,
        );
        let (program, arguments) = (&self.command[0], &self.command[1..]);
        let mut child = (Command::new(program).args(arguments))
            .envs(PROXY_VARIABLES.map(|name| (name, &url)))
            .spawn()
            .map_err(|error| {
                bad_input(format_args!("cannot run {}: {error}", program.display()))
            })?;
        let ended = async {
            loop {
                tokio::select! {
                    status = child.wait() => return status,
                    _ = terminate.recv() => {
                        if let Some(pid) = child.id().and_then(|id| Pid::from_raw(id.cast_signed())) {
                            kill_process(pid, Signal::TERM)?;
                        }
                    }
                }
            }
        };
        let status = proxy.serve(listener, ended, self.drain).await?;
        std::process::exit(
            status
                .code()
                .unwrap_or_else(|| 128 + status.signal().unwrap_or(0)),
        )
    }
}
