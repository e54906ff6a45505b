//! `convoy run`.

use std::{
    env,
    ffi::{OsStr, OsString},
    io,
    net::Ipv4Addr,
    os::unix::process::{CommandExt, ExitStatusExt},
    process::ExitStatus,
    time::Duration,
};

use convoy_client::ProxyUsage;
use convoy_control::terms::{Owner, Program, Terms};
use convoy_daemon::{JoinError, join_coflow};
use rustix::process::{Pid, Signal, kill_process};
use tokio::{
    net::TcpListener,
    process::{Child, Command},
    signal::unix::{self, SignalKind, signal},
};

use super::forward::Route;
use crate::{coflows::TermArgs, connect::Connect, exit::bad_input, process};

/// Each variable, and the scheme of its URL. Every program that reads the variables for HTTP can
/// use an HTTP proxy, and many no other kind. `ALL_PROXY` also serves protocols that are not HTTP.
const PROXY_VARIABLES: [(&str, &str); 6] = [
    ("ALL_PROXY", "socks5h"),
    ("all_proxy", "socks5h"),
    ("HTTP_PROXY", "http"),
    ("http_proxy", "http"),
    ("HTTPS_PROXY", "http"),
    ("https_proxy", "http"),
];
/// A shell reports a death by signal as this plus the signal's number.
const SIGNAL_EXIT_BASE: i32 = 128;

/// Run a program and schedule its traffic, on its own sockets or through a proxy
///
/// Exits as the program does. Without --direct, the program's proxy variables are set to an HTTP and
/// SOCKS5 proxy of its own. One that ignores them is not scheduled, and a warning says so.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  \
                  convoy run --direct --coflow backup -- rsync -a data/ store:data/\n  \
                  convoy run --coflow fetch -- curl -O http://store:8000/model.bin")]
pub(crate) struct Args {
    /// Schedule the sockets of the program and its children where they are; this host's daemon
    /// needs --shape
    #[arg(long, requires = "coflow")]
    #[arg(conflicts_with_all = ["to", "max_connections", "drain"])]
    pub(super) direct: bool,
    #[command(flatten)]
    route: Route,
    /// How long what the program sent has to arrive, once it has exited
    #[arg(long, default_value = "30s", value_name = "TIME")]
    #[arg(value_parser = humantime::parse_duration)]
    drain: Duration,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

impl Args {
    /// Joins the coflow, and becomes the program. Returns only if either fails.
    pub(super) fn run_direct(self, connect: &Connect) -> anyhow::Result<()> {
        let TermArgs {
            tenant,
            priority,
            limit,
        } = self.route.terms;
        let tenant = tenant.or_else(|| connect.own_tenant()).unwrap_or_default();
        let program = Program {
            name: self.route.coflow.unwrap_or_default(),
            terms: Terms {
                owner: Owner::new(&tenant),
                priority,
                limit,
                ..Terms::default()
            },
        };
        match join_coflow(self.route.from.as_deref(), &program) {
            Ok(None) => {}
            Ok(Some(reason)) => tracing::warn!("{reason}, so for now TCP sets the program's pace"),
            Err(error @ JoinError::Invalid(_)) => return Err(bad_input(error)),
            Err(error) => return Err(error.into()),
        }
        process::STDERR.flush();
        let program = &self.command[0];
        let error = std::process::Command::new(program)
            .args(&self.command[1..])
            .exec();
        Err(cannot_run(program, &error))
    }

    pub(super) async fn run(self, connect: &Connect) -> anyhow::Result<()> {
        let client = self.route.terms.client(connect).await?;
        let proxy = client.proxy(self.route.options(None)).await?;
        let usage = proxy.usage();
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let address = listener.local_addr()?;
        // The terminal sends Ctrl-C to the program too, which may need its connections while it
        // stops.
        let _interrupt = signal(SignalKind::interrupt())?;
        let terminate = signal(SignalKind::terminate())?;

        let program = &self.command[0];
        let mut command = Command::new(program);
        command
            .args(&self.command[1..])
            .envs(PROXY_VARIABLES.map(|(name, scheme)| (name, format!("{scheme}://{address}"))));
        let child = process::file_limit::with_inherited(|| command.spawn())
            .map_err(|error| cannot_run(program, &error))?;
        let exited = wait(child, terminate);
        let status = proxy.serve(listener, exited, self.drain).await?;
        if !usage.reached_target() {
            let cause = why_nothing_was_carried(program, &usage);
            tracing::warn!("Convoy carried nothing: {cause}");
        }
        let signal_code = SIGNAL_EXIT_BASE + status.signal().unwrap_or(0);
        process::exit(status.code().unwrap_or(signal_code))
    }
}

fn cannot_run(program: &OsStr, cause: &io::Error) -> anyhow::Error {
    bad_input(format_args!("cannot run {}: {cause}", program.display()))
}

/// Waits for the program to exit, and passes SIGTERM on to it meanwhile.
async fn wait(mut child: Child, mut terminate: unix::Signal) -> io::Result<ExitStatus> {
    loop {
        tokio::select! {
            status = child.wait() => return status,
            _ = terminate.recv() => {}
        }
        if let Some(pid) = child.id().and_then(|id| Pid::from_raw(id.cast_signed())) {
            kill_process(pid, Signal::TERM)?;
        }
    }
}

fn why_nothing_was_carried(program: &OsStr, usage: &ProxyUsage) -> String {
    let program = program.display();
    if usage.had_client() {
        return format!("none of the connections that {program} asked for reached its target");
    }
    let exemption = ["no_proxy", "NO_PROXY"].into_iter().find_map(|name| {
        let hosts = env::var_os(name).filter(|hosts| !hosts.is_empty())?;
        Some(format!(", or for the hosts in {name}={hosts:?}"))
    });
    format!(
        "{program} never used the proxy, so its traffic was not scheduled. It may ignore the proxy \
         variables, or skip the proxy for loopback addresses{}. `convoy forward` works with any \
         program",
        exemption.unwrap_or_default()
    )
}
