//! `convoy cluster`.

use std::{
    fs::File,
    io::{self, Write},
    path::{self, Path, PathBuf},
};

use convoy_operate::launch::{Error, Fleet, Plan, read_hosts};
use convoy_scheduler::Rate;

use crate::{connect::Connect, exit::bad_input, output};

/// Far more than every setting takes.
const LARGEST_CONFIG: u64 = 1 << 20;

/// Start or stop a cluster on hosts that ssh can reach
#[derive(clap::Args)]
#[command(after_help = "Example:\n  convoy cluster up --hosts hosts.txt\n  \
                  convoy cluster down --hosts hosts.txt")]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Put the binary and its own certificate on each host, and start a daemon there, with TLS
    ///
    /// The first host also runs the coordinator. Certificates come from the authority in --tls DIR
    /// [default: certs], which is made if it is missing. Running it again renews certificates that
    /// are about to expire and restarts the servers, which keep their state and data.
    #[command(after_help = "Example:\n  convoy cluster up --hosts hosts.txt --link 1Gbit")]
    Up(Up),
    /// Stop the servers that `cluster up` started; their state and data stay
    #[command(after_help = "Example:\n  convoy cluster down --hosts hosts.txt")]
    Down(Hosts),
}

#[derive(clap::Args)]
struct Up {
    #[command(flatten)]
    hosts: Hosts,
    /// The line rate of hosts that have none in the file [default: their interface's speed]
    #[arg(long, value_name = "RATE")]
    link: Option<Rate>,
    /// The coordinator's port; the next three are for data, the coordinator's HTTP and daemons'
    /// HTTP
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
}

#[derive(clap::Args)]
struct Hosts {
    /// One [USER@]HOST to a line, or CSV with the column host and any of name, address, link, rack,
    /// root and port
    #[arg(long, value_name = "FILE")]
    hosts: PathBuf,
    /// Where Convoy's files go on each host, from the home folder there
    #[arg(long, default_value = ".convoy", value_name = "DIR")]
    remote_dir: PathBuf,
    /// An ssh configuration file to use in place of your own
    #[arg(long, value_name = "FILE")]
    ssh_config: Option<PathBuf>,
}

impl Args {
    pub(super) fn run(self, connect: &Connect) -> anyhow::Result<()> {
        match self.action {
            Action::Up(up) => up.run(connect),
            Action::Down(hosts) => hosts.fleet()?.down(print_progress).map_err(classify),
        }
    }
}

impl Up {
    fn run(self, connect: &Connect) -> anyhow::Result<()> {
        let binary = match self.binary {
            Some(binary) => binary,
            None => std::env::current_exe()?,
        };
        let authority = connect.tls.as_deref().unwrap_or(Path::new("certs"));
        let plan = Plan {
            binary,
            authority: path::absolute(authority)?,
            port: self.port,
            link: self.link,
            coordinator: settings(self.coordinator_config)?,
            daemon: settings(self.daemon_config)?,
        };
        let fleet = self.hosts.fleet()?;
        let address = fleet.up(&plan, print_progress).map_err(classify)?;
        let address = shlex::try_quote(&address)?;
        let folder = plan.authority.to_string_lossy();
        let folder = shlex::try_quote(&folder)?;
        output::line(format_args!(
            "export CONVOY_COORDINATOR={address} CONVOY_TLS={folder}"
        ))
    }
}

impl Hosts {
    fn fleet(self) -> anyhow::Result<Fleet> {
        let file = File::open(&self.hosts).map_err(Into::into);
        let machines = file
            .and_then(read_hosts)
            .map_err(|error| bad_input(format_args!("{}: {error}", self.hosts.display())))?;
        Ok(Fleet {
            machines,
            ssh_config: self.ssh_config,
            folder: self.remote_dir,
        })
    }
}

/// The settings in a file, with each key spelt as its flag is.
fn settings(path: Option<PathBuf>) -> anyhow::Result<toml::Table> {
    let mut settings = toml::Table::new();
    let Some(path) = path else {
        return Ok(settings);
    };
    let table =
        read_toml(&path).map_err(|error| bad_input(format_args!("{}: {error}", path.display())))?;
    for (key, value) in table {
        settings.insert(key.to_lowercase().replace('_', "-"), value);
    }
    Ok(settings)
}

fn read_toml(path: &Path) -> anyhow::Result<toml::Table> {
    let text = convoy_table::read_text(File::open(path)?, LARGEST_CONFIG)?;
    Ok(text.parse()?)
}

fn print_progress(line: &str) {
    // The work goes on with nobody watching.
    let _ = writeln!(io::stderr(), "{line}");
}

fn classify(error: Error) -> anyhow::Error {
    match error {
        Error::Invalid(_) => bad_input(error),
        _ => error.into(),
    }
}
