//! Benchmarks of programs that use their own sockets, on hosts that are shaped at the switch.

pub(super) mod cost;
pub(super) mod dask;
pub(super) mod kills;
pub(super) mod periodic;
pub(super) mod service;
pub(super) mod shuffle;
mod sockets;
pub(super) mod trace;

use std::{
    ffi::OsStr,
    fmt,
    process::{Command, Stdio},
};

use convoy_scheduler::Rate;

use super::{
    Error, Row, Setup,
    command::need_python,
    network::{SHAPED, need_network, network_of},
};
use crate::{LocalCluster, Network, Node, Plan};

/// Whether Convoy schedules the programs, and the congestion control of their sockets.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Scheme {
    is_scheduled: bool,
    congestion: &'static str,
}

impl Scheme {
    const PLAIN: [Self; 2] = [Self::plain("cubic"), Self::plain("bbr")];
    const SCHEDULED: [Self; 2] = [Self::scheduled("cubic"), Self::scheduled("bbr")];

    const fn plain(congestion: &'static str) -> Self {
        Self {
            is_scheduled: false,
            congestion,
        }
    }

    const fn scheduled(congestion: &'static str) -> Self {
        Self {
            is_scheduled: true,
            congestion,
        }
    }

    /// Under plain TCP the daemons have nothing to do.
    fn plan(self, setup: &Setup, hosts: usize, link: Rate, rules: &[String]) -> Plan {
        let mut plan = Plan::new(&setup.program, SHAPED, hosts, link);
        plan.coordinator_flags = vec!["--policy=forecast".into()];
        plan.shaped_at_switch = true;
        if self.is_scheduled {
            plan = plan.daemons(&["--shape", "eth0"]);
            for rule in rules {
                plan = plan.daemons(&["--shape-rule", rule]);
            }
        }
        plan
    }
}

impl fmt::Display for Scheme {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.is_scheduled {
            true => write!(f, "Convoy over {}", self.congestion),
            false => write!(f, "plain {}", self.congestion),
        }
    }
}

/// What `measure` gives under each scheme.
struct Measured<T> {
    plain: Vec<(Scheme, T)>,
    scheduled: Vec<(Scheme, T)>,
}

impl<T> Measured<T> {
    async fn by(mut measure: impl AsyncFnMut(Scheme) -> Result<T, Error>) -> Result<Self, Error> {
        let mut measured = Self {
            plain: Vec::new(),
            scheduled: Vec::new(),
        };
        for scheme in Scheme::SCHEDULED {
            measured.scheduled.push((scheme, measure(scheme).await?));
        }
        for scheme in Scheme::PLAIN {
            measured.plain.push((scheme, measure(scheme).await?));
        }
        Ok(measured)
    }
}

impl<T> Measured<Vec<T>> {
    /// A row for each scheme, of one number from each sample.
    fn rows(&self, what: &str, unit: &'static str, pick: impl Fn(&T) -> f64) -> Rows {
        let row = |(scheme, samples): &(Scheme, Vec<T>)| {
            Row::of(format!("{what}, {scheme}"), unit, samples, &pick)
        };
        Rows {
            plain: self.plain.iter().map(row).collect(),
            scheduled: self.scheduled.iter().map(row).collect(),
        }
    }
}

struct Rows {
    plain: Vec<Row>,
    scheduled: Vec<Row>,
}

impl Rows {
    /// The lower of the two plain rows. Every target is set against that one.
    fn best_plain(&self) -> Row {
        let best = self
            .plain
            .iter()
            .min_by(|a, b| a.median.total_cmp(&b.median));
        best.cloned().unwrap_or_else(|| Row::new("nothing", "", []))
    }

    /// All the rows, with each of Convoy's as `judge` makes it.
    fn judged(self, judge: impl Fn(Row) -> Row) -> Vec<Row> {
        let scheduled = self.scheduled.into_iter().map(judge);
        scheduled.chain(self.plain).collect()
    }
}

/// A cluster under one scheme. Programs that it has started must be dropped before it is.
struct Site {
    cluster: LocalCluster,
    scheme: Scheme,
    hosts: usize,
}

impl Site {
    async fn start(setup: &Setup, scheme: Scheme, plan: Plan) -> Result<Self, Error> {
        need_network(setup)?;
        setup.need_program("setpriv")?;
        let site = Self {
            hosts: plan.hosts.len(),
            cluster: LocalCluster::start(plan).await?,
            scheme,
        };
        site.network()?.use_congestion(scheme.congestion)?;
        Ok(site)
    }

    fn network(&self) -> Result<&Network, Error> {
        network_of(&self.cluster)
    }

    /// `program`, to run on `node` as Convoy knows nothing of. The kernel ends it if this process
    /// dies.
    fn command(&self, node: Node, program: impl AsRef<OsStr>) -> Result<Command, Error> {
        let mut command = self.network()?.command(node, "setpriv");
        command
            .args(["--pdeathsig", "KILL"])
            .arg(program)
            .stderr(Stdio::null());
        Ok(command)
    }

    /// The words that go before a command to put it in a coflow, if the scheme has any.
    fn launcher(&self, setup: &Setup, coflow: &str) -> Vec<String> {
        if !self.scheme.is_scheduled {
            return Vec::new();
        }
        let convoy = setup.program.to_string_lossy();
        let words = [&*convoy, "run", "--direct", "--coflow", coflow, "--"];
        words.map(String::from).into()
    }
}

impl Drop for Site {
    /// A daemon that is killed would leave its programs' cgroups behind.
    fn drop(&mut self) {
        for host in 0..self.hosts {
            self.cluster.stop(Node::Host(host));
        }
    }
}
