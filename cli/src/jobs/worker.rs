//! `convoy worker`, which only daemons run.

use std::{
    ffi::OsString,
    io::{self, Write},
    path::PathBuf,
};

use convoy_transport::security::{Identity, Security};
use convoy_worker::Daemon;

use crate::{connect::Connect, process};

/// How shells report a program that cannot be run.
const NOT_RUN: i32 = 127;

/// Be one worker of a job, with a plan and orders from a daemon on stdin
#[derive(clap::Args)]
#[command(after_help = "Example:\n  convoy worker --daemon 127.0.0.1:7401")]
pub(crate) struct Args {
    /// The daemon's data port
    #[arg(long, value_name = "HOST:PORT", required_unless_present = "command")]
    daemon: Option<String>,
    /// Accept a plan that has a user's command
    #[arg(long)]
    allow_exec: bool,
    /// The folder of a word count's input and output
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,
    /// Become this program, which dies with its parent
    #[arg(last = true)]
    command: Vec<OsString>,
}

impl Args {
    pub(super) fn run(self, connect: &Connect) -> anyhow::Result<()> {
        if let Some((program, arguments)) = self.command.split_first() {
            let error = convoy_worker::exec(program, arguments);
            let _ = writeln!(io::stderr(), "error: cannot run {program:?}: {error}");
            process::exit(NOT_RUN);
        }
        process::abort_on_panic();
        let address = self.daemon.unwrap_or_default();
        let daemon = |host: &str| {
            let security = match &connect.tls {
                Some(folder) => {
                    Security::tls(folder, &Identity::Host(host.into())).map_err(io::Error::other)?
                }
                None => Security::default(),
            };
            Ok(Daemon { address, security })
        };
        let work = convoy_worker::run_in(self.root.as_deref(), self.allow_exec, daemon);
        let code = process::block_on(async { Ok(work.await?) })?;
        process::exit(code)
    }
}
