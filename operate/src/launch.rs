//! Starts and stops a cluster on hosts that the system's ssh can reach.

mod certificates;
mod hosts;
mod server;
mod ssh;

use std::{net::IpAddr, path::PathBuf};

use convoy_scheduler::Rate;
use convoy_transport::security::Identity;
use rayon::prelude::*;
use toml::Table;

pub use self::hosts::{Machine, read_hosts};
use self::{
    server::{EXTRA_PORTS, Server},
    ssh::{Action, Session},
};

/// The most ssh sessions at once. All may pass through one jump host, and by default sshd starts to
/// drop connections once ten have yet to log in.
const SESSIONS: usize = 8;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Nothing was started or stopped.
    #[error("{0}")]
    Invalid(String),
    /// What went wrong on each host where something did.
    #[error("{}", .0.join("\n"))]
    Hosts(Vec<String>),
}

/// The hosts, and how to reach them. The first runs the coordinator as well as a daemon.
pub struct Fleet {
    pub machines: Vec<Machine>,
    /// In place of the user's own ssh configuration.
    pub ssh_config: Option<PathBuf>,
    /// Where Convoy's files go on each host, from the home folder there.
    pub folder: PathBuf,
}

/// What to start.
pub struct Plan {
    pub binary: PathBuf,
    /// The certificate authority's folder, which is made if it is missing. Its key stays here.
    pub authority: PathBuf,
    /// The coordinator's. The next three are for data, the coordinator's HTTP and daemons' HTTP.
    pub port: u16,
    /// For hosts that have none of their own.
    pub link: Option<Rate>,
    /// More settings. Addresses, names, certificates and what the hosts file says take their place.
    pub coordinator: Table,
    pub daemon: Table,
}

impl Fleet {
    /// Installs and starts everything, in place of what an earlier call started, and waits until
    /// each daemon has joined. Returns the coordinator's address.
    pub fn up(&self, plan: &Plan, progress: impl Fn(&str) + Sync) -> Result<String, Error> {
        let Some(first) = self.machines.first() else {
            return Err(Error::Invalid("there are no hosts".into()));
        };
        plan.check()?;
        certificates::renew(&plan.authority, &self.machines, &progress)
            .map_err(|error| Error::Invalid(error.to_string()))?;
        // This also shows that every host can be reached, before anything is changed on any.
        let addresses = self.on_each_machine(|machine| {
            self.session(machine, &machine.identity(), Action::Address)
                .run()
        })?;
        let host = coordinator_host(first, &addresses)?;

        let start = |machine: &Machine, server: Server| {
            let mut session = self.session(machine, &server.identity, Action::Up);
            server.add_files(&mut session, plan);
            session.run()?;
            progress(&format!("{} is up on {}", server.identity, machine.host));
            Ok(())
        };
        start(first, Server::coordinator(plan, &host)).map_err(|cause: String| {
            Error::Hosts(vec![format!("the coordinator on {}: {cause}", first.host)])
        })?;
        self.on_each_machine(|machine| start(machine, Server::daemon(plan, &host, machine)))?;
        Ok(server::coordinator_address(plan, &host))
    }

    /// Stops every server that it can reach. State and data stay on the hosts.
    pub fn down(&self, progress: impl Fn(&str) + Sync) -> Result<(), Error> {
        let stop = |machine: &Machine, identity: &Identity| {
            let answer = self.session(machine, identity, Action::Down).run()?;
            progress(&format!("{identity} {answer}"));
            Ok(())
        };
        // Daemons finish their flows first, which takes a coordinator.
        let daemons = self.on_each_machine(|machine| stop(machine, &machine.identity()));
        let coordinator = match self.machines.first() {
            Some(first) => stop(first, &Identity::Coordinator),
            None => Ok(()),
        };
        daemons?;
        coordinator.map_err(|cause: String| Error::Hosts(vec![format!("the coordinator: {cause}")]))
    }

    /// A session in the folder that `identity` has on `machine`.
    fn session<'a>(
        &'a self,
        machine: &'a Machine,
        identity: &Identity,
        action: Action,
    ) -> Session<'a> {
        let folder = identity.folder(&self.folder);
        Session::new(machine, self.ssh_config.as_deref(), folder, action)
    }

    /// Does `work` for every machine, even if it fails for some.
    fn on_each_machine<T: Send>(
        &self,
        work: impl Fn(&Machine) -> Result<T, String> + Sync,
    ) -> Result<Vec<T>, Error> {
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(SESSIONS)
            .build()
            .map_err(|error| Error::Hosts(vec![error.to_string()]))?;
        let one_at_a_time = self.machines.par_iter().with_max_len(1);
        let outcomes: Vec<_> = pool.install(|| one_at_a_time.map(&work).collect());
        let mut results = Vec::new();
        let mut failures = Vec::new();
        for (machine, outcome) in self.machines.iter().zip(outcomes) {
            match outcome {
                Ok(result) => results.push(result),
                Err(cause) => failures.push(format!("{}: {cause}", machine.name)),
            }
        }
        if !failures.is_empty() {
            return Err(Error::Hosts(failures));
        }
        Ok(results)
    }
}

impl Plan {
    fn check(&self) -> Result<(), Error> {
        if !(1..=u16::MAX - EXTRA_PORTS).contains(&self.port) {
            let cause = "the port must leave room for three more after it";
            return Err(Error::Invalid(cause.into()));
        }
        if !self.binary.is_file() {
            let cause = format!("{} is not a file", self.binary.display());
            return Err(Error::Invalid(cause));
        }
        Ok(())
    }
}

/// Where daemons reach the coordinator on `first`. `addresses` are where ssh arrived at each
/// machine.
fn coordinator_host(first: &Machine, addresses: &[String]) -> Result<String, Error> {
    if let Some(address) = &first.address {
        return Ok(address.clone());
    }
    let is_loopback = |address: &String| address.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
    if is_loopback(&addresses[0]) && !addresses.iter().all(is_loopback) {
        return Err(Error::Invalid(format!(
            "ssh reaches {} at {}, where the other hosts cannot; \
             give its address in the hosts file's address column",
            first.host, addresses[0]
        )));
    }
    Ok(addresses[0].clone())
}
