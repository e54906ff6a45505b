//! `convoy cluster`.

use std::{
    fs::File,
    io::{self, Write},
    path::{self, PathBuf},
};

use convoy_operate::launch::{Error, Fleet, Plan, read_hosts};
use convoy_scheduler::Rate;

use crate::{connect::Connect, exit::bad_input, output};

const LARGEST_CONFIG: u64 = 1 << 20;

/// Start or stop a cluster on hosts that ssh can reach
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  convoy cluster up --hosts hosts.txt\n  convoy cluster down --hosts hosts.txt"
)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Put the binary and its own certificate on each host, and start a daemon there, with TLS
    ///
    /// The first host also runs the coordinator. Certificates come from the authority in --tls DIR [default: certs],
    /// which is made if it is missing. Running it again restarts the servers, and keeps their state and data.
    #[command(after_help = "Example:\n  convoy cluster up --hosts hosts.txt --link 1Gbit")]
    Up {
        #[command(flatten)]
        hosts: Hosts,
        /// The line rate of hosts that have none in the file [default: their interface's speed]
        #[arg(long, value_name = "RATE")]
        link: Option<Rate>,
        /// The coordinator's port; the next three are for data, the coordinator's HTTP and daemons' HTTP
        #[arg(long, default_value_t = 7400)]
        port: u16,
        /// The binary to install [default: this one]
        #[arg(long, value_name = "FILE")]
        binary: Option<PathBuf>,
        /// More settings for the coordinator, as for its --config
        #[arg(long, value_name = "FILE")]
        coordinator_config: Option<PathBuf>,
        /// More settings for every daemon, as for its --config
        #[arg(long, value_name = "FILE")]
        daemon_config: Option<PathBuf>,
    },
    /// Stop the servers that `cluster up` started; their state and data stay
    #[command(after_help = "Example:\n  convoy cluster down --hosts hosts.txt")]
    Down(Hosts),
}

#[derive(clap::Args)]
struct Hosts {
    /// One [USER@]HOST to a line, or CSV with the column host and any of name, address, link, root and port
    #[arg(long, value_name = "FILE")]
    hosts: PathBuf,
    /// Where Convoy's files go on each host, from the home folder there
    #[arg(long, default_value = ".convoy", value_name = "DIR")]
    remote_dir: PathBuf,
    /// An ssh configuration file to use in place of your own
    #[arg(long, value_name = "FILE")]
    ssh_config: Option<PathBuf>,
}

impl Hosts {
    fn fleet(self) -> anyhow::Result<Fleet> {
        let machines = File::open(&self.hosts)
            .map_err(Into::into)
            .and_then(read_hosts);
        let machines = machines
            .map_err(|error| bad_input(format_args!("{}: {error}", self.hosts.display())))?;
        Ok(Fleet {
            machines,
            ssh_config: self.ssh_config,
            folder: self.remote_dir,
        })
    }
}

fn settings(path: Option<PathBuf>) -> anyhow::Result<toml::Table> {
    let Some(path) = path else {
        return Ok(toml::Table::new());
    };
    let read = || {
        anyhow::Ok(
            convoy_table::read_text(File::open(&path)?, LARGEST_CONFIG)?.parse::<toml::Table>()?,
        )
    };
    let table = read().map_err(|error| bad_input(format_args!("{}: {error}", path.display())))?;
    Ok(table
        .into_iter()
        .map(|(key, value)| (key.to_lowercase().replace('_', "-"), value))
        .collect())
}

impl Args {
    pub(super) fn run(self, connect: &Connect) -> anyhow::Result<()> {
        let progress = |news: &str| drop(writeln!(io::stderr(), "{news}"));
        let failed = |error| {
            if matches!(error, Error::Invalid(_)) {
                bad_input(error)
            } else {
                error.into()
            }
        };
        match self.action {
            Action::Down(hosts) => hosts.fleet()?.down(progress).map_err(failed),
            Action::Up {
                hosts,
                link,
                port,
                binary,
                coordinator_config,
                daemon_config,
            } => {
                let authority = path::absolute(connect.tls.clone().unwrap_or("certs".into()))?;
                let plan = Plan {
                    binary: binary.map_or_else(std::env::current_exe, Ok)?,
                    authority,
                    port,
                    link,
                    coordinator: settings(coordinator_config)?,
                    daemon: settings(daemon_config)?,
                };
                let address = hosts.fleet()?.up(&plan, progress).map_err(failed)?;
                let folder = plan.authority.to_string_lossy();
                let (address, folder) = (shlex::try_quote(&address)?, shlex::try_quote(&folder)?);
                output::line(format_args!(
                    "export CONVOY_COORDINATOR={address} CONVOY_TLS={folder}"
                ))
            }
        }
    }
}
