//! `convoy daemon`.

use std::{net::SocketAddr, path::PathBuf, time::Duration};

use convoy_daemon::{Allowed, Config, Daemon, Error, Grant, ShapeRule};
use convoy_scheduler::{Bytes, Rate};
use convoy_transport::security::Identity;

use super::{Server, announce, listen_address};
use crate::{connect::Connect, exit::bad_input, process};

/// Run a host's daemon, which paces and carries its flows
#[derive(clap::Args)]
#[command(after_help = "Example:\n  convoy daemon --name w1 --link 1Gbit --root /srv/data")]
pub(crate) struct Args {
    /// The host's name in the cluster
    #[arg(long, env = "CONVOY_NAME", required_unless_present = "config")]
    name: Option<String>,
    /// The address for data from other daemons; port 0 takes a free one
    #[arg(long, default_value = "127.0.0.1:0", value_name = "ADDR", value_parser = listen_address)]
    listen: SocketAddr,
    /// Where other daemons reach that port, as HOST or HOST:PORT [default: the address that faces
    /// the coordinator]
    #[arg(long, value_name = "ADDR")]
    advertise: Option<String>,
    /// The line rate of the host's link, in each direction [default: its interface's speed, or else
    /// 1Gbit]
    #[arg(long, value_name = "RATE")]
    link: Option<Rate>,
    /// The share of the link that is handed out [default: the coordinator's]
    #[arg(long, value_name = "SHARE")]
    utilization: Option<f64>,
    /// The rack that the host is in; `convoy rack set` gives the rack its uplink
    #[arg(long, value_name = "NAME")]
    rack: Option<String>,
    /// The only folder that `convoy cp` and jobs' inputs may reach on this host [default: none]
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,
    /// A target that forwarded connections may reach, as HOST:PORT or HOST:FIRST-LAST; may be
    /// repeated
    #[arg(long, value_name = "HOST:PORT", value_delimiter = ',')]
    allow_forward: Vec<Allowed>,
    /// Let a tenant's certificate reach a target (forward:HOST:PORT) or run commands (exec), or let
    /// a user's programs be shaped as the tenant's (user:USER); may be repeated
    #[arg(long, value_name = "TENANT=RIGHT")]
    grant: Vec<Grant>,
    /// Schedule what programs send through this interface on their own sockets; needs root or
    /// CAP_NET_ADMIN, and cgroup v2
    #[arg(long, value_name = "INTERFACE")]
    shape: Option<String>,
    /// Put running programs in the coflow NAME, by cgroup:PATH, user:USER, port:PORT,
    /// port:FIRST-LAST, or source:NETWORK for a container; `,tenant=`, `,priority=` and `,limit=`
    /// may follow; may be repeated
    #[arg(long, value_name = "NAME=KIND:VALUE")]
    shape_rule: Vec<ShapeRule>,
    /// TCP congestion control for data [default: cubic, where the kernel allows it]
    #[arg(long, value_name = "NAME")]
    congestion: Option<String>,
    /// How long to go on with running flows after SIGTERM
    #[arg(long, default_value = "10s", value_name = "TIME")]
    #[arg(value_parser = humantime::parse_duration)]
    drain: Duration,
    /// Threads for the data path, for links faster than one core can fill; flows to one host spread
    /// over as many connections
    #[arg(long, default_value_t = 1, value_name = "COUNT")]
    #[arg(value_parser = clap::value_parser!(u8).range(1..))]
    threads: u8,
    /// The cores to offer to jobs [default: those that its cgroup and cpuset allow]
    #[arg(long, value_name = "CORES")]
    cores: Option<f64>,
    /// The memory to offer to jobs [default: the host's, or its cgroup's limit]
    #[arg(long, value_name = "SIZE")]
    memory: Option<Bytes>,
    /// A named resource to offer to jobs, such as gpu=2; may be repeated
    #[arg(long, value_name = "NAME=AMOUNT", value_parser = parse_resource)]
    resource: Vec<(String, f64)>,
    /// The most workers to run at once [default: no limit]
    #[arg(long, value_name = "COUNT")]
    slots: Option<u32>,
    /// Run jobs' own commands, as this user: any client may then run any program here
    #[arg(long)]
    allow_exec: bool,
    /// How often to sample the CPU; a rank covers the last 30 samples
    #[arg(long, default_value = "1s", value_name = "TIME")]
    #[arg(value_parser = humantime::parse_duration)]
    sample_interval: Duration,
    #[command(flatten)]
    server: Server,
}

fn parse_resource(text: &str) -> Result<(String, f64), &'static str> {
    const EXPECTED: &str = "expected NAME=AMOUNT, such as gpu=2";
    let (name, amount) = text.rsplit_once('=').ok_or(EXPECTED)?;
    let amount = amount.trim().parse().or(Err(EXPECTED))?;
    Ok((name.trim().into(), amount))
}

impl Args {
    pub(super) fn run(self, connect: &Connect) -> anyhow::Result<()> {
        process::abort_on_panic();
        let Some(name) = self.name else {
            return Err(bad_input(
                "a daemon needs --name, or `name` in its config file",
            ));
        };
        let identity = Identity::Host(name.clone());
        // The link is set below, once the addresses that it depends on are.
        let mut config = Config::new(name, Rate(0.0));
        config.security = self.server.start(connect, &identity)?;
        config.coordinator.clone_from(&connect.coordinator);
        config.listen = self.listen;
        config.http = self.server.http;
        config.advertise = self.advertise;
        config.shape = self.shape;
        config.shape_rules = self.shape_rule;
        config.link = self.link.unwrap_or_else(|| config.detect_link());
        config.utilization = self.utilization;
        config.rack = self.rack;
        config.root = self.root;
        config.allow_forward = self.allow_forward;
        config.grants = self.grant;
        config.congestion = self.congestion;
        config.drain = self.drain;
        config.workers.allow_exec = self.allow_exec;
        config.workers.tls.clone_from(&connect.tls);
        config.workers.file_limit = process::file_limit::inherited();
        config.cpu.cores = self.cores;
        config.cpu.memory = self.memory;
        config.cpu.resources = self.resource.into_iter().collect();
        config.cpu.slots = self.slots;
        config.cpu.sample_interval = self.sample_interval;
        if config.shape.is_some() {
            // Jobs' commands must not inherit the rights that were given for shaping.
            rustix::thread::clear_ambient_capability_set()?;
        }
        process::block_on_threads(self.threads.into(), async {
            let stop = process::stop_signal()?;
            tokio::spawn(config.security.clone().warn_of_expiry_daily());
            let daemon = Daemon::open(config).map_err(|error| match error {
                Error::Config(_) => bad_input(error),
                _ => error.into(),
            })?;
            announce(daemon.address(), daemon.http_address());
            Ok(daemon.run(stop).await?)
        })
    }
}
