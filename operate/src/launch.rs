//! Starts and stops a cluster on hosts that the system's ssh can reach.

mod hosts;
mod ssh;

use std::{
    fs,
    net::IpAddr,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use convoy_scheduler::Rate;
use convoy_transport::security::{Authority, Identity};
use rayon::prelude::*;
use toml::Table;

pub use self::hosts::{Machine, read_hosts};
use self::ssh::Order;

/// The most ssh sessions at once.
const SESSIONS: usize = 16;
const CERTIFICATE_LIFE: Duration = Duration::from_secs(365 * 86_400);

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
    /// Installs and starts everything, in place of what an earlier call started, and waits until each daemon has
    /// joined. Returns the coordinator's address.
    pub fn up(&self, plan: &Plan, progress: impl Fn(&str) + Sync) -> Result<String, Error> {
        let first = self
            .machines
            .first()
            .ok_or_else(|| Error::Invalid("there are no hosts".into()))?;
        if !(1..=u16::MAX - 3).contains(&plan.port) {
            return Err(Error::Invalid(
                "the port must leave room for three more after it".into(),
            ));
        }
        if !plan.binary.is_file() {
            return Err(Error::Invalid(format!(
                "{} is not a file",
                plan.binary.display()
            )));
        }
        self.certify(&plan.authority)
            .map_err(|error| Error::Invalid(error.to_string()))?;
        // This also shows that every host can be reached, before anything is changed on any.
        let reached =
            self.each(|machine| self.order(machine, &machine.identity(), "address").send())?;
        let host = first
            .address
            .clone()
            .unwrap_or_else(|| reached[0].lines().last().unwrap_or_default().into());
        let (coordinator, any) = match host.parse() {
            Ok(IpAddr::V6(_)) => (format!("[{host}]:{}", plan.port), "[::]"),
            _ => (format!("{host}:{}", plan.port), "0.0.0.0"),
        };

        let start = |machine: &Machine, identity: Identity, ports: [u16; 2], mut config: Table| {
            let [listen, http] = ports.map(|offset| plan.port + offset);
            config.insert("listen".into(), format!("{any}:{listen}").into());
            config.insert("http".into(), format!("{any}:{http}").into());
            config.insert("tls".into(), "tls".into());
            let mut order = self.order(machine, &identity, "up");
            let name = if identity == Identity::Coordinator {
                ""
            } else {
                &machine.name
            };
            order.text("name", name.into());
            order.text("health", format!("localhost:{http}"));
            order.text("config.toml", config.to_string());
            order.file("convoy", plan.binary.clone());
            for file in ["ca.pem", "cert.pem", "key.pem"] {
                order.file(
                    &format!("tls/{file}"),
                    identity.folder(&plan.authority).join(file),
                );
            }
            order
                .send()
                .map(|_| progress(&format!("{identity} is up on {}", machine.host)))
        };
        let mut config = plan.coordinator.clone();
        config.entry("state-dir").or_insert("state".into());
        start(first, Identity::Coordinator, [0, 2], config).map_err(|cause| {
            Error::Hosts(vec![format!("the coordinator on {}: {cause}", first.host)])
        })?;
        self.each(|machine| {
            start(
                machine,
                machine.identity(),
                [1, 3],
                daemon_config(machine, &coordinator, plan),
            )
        })?;
        Ok(coordinator)
    }

    /// Stops every server that it can reach. State and data stay on the hosts.
    pub fn down(&self, progress: impl Fn(&str) + Sync) -> Result<(), Error> {
        let stop = |machine: &Machine, identity: &Identity| {
            let said = self.order(machine, identity, "down").send()?;
            progress(&format!(
                "{identity} {}",
                said.lines().last().unwrap_or_default()
            ));
            Ok(())
        };
        // Daemons finish their flows first, which takes a coordinator.
        let daemons = self.each(|machine| stop(machine, &machine.identity()));
        let coordinator = self
            .machines
            .first()
            .map_or(Ok(()), |first| stop(first, &Identity::Coordinator));
        daemons?;
        coordinator.map_err(|cause: String| Error::Hosts(vec![format!("the coordinator: {cause}")]))
    }

    fn certify(&self, folder: &Path) -> Result<(), convoy_transport::security::Error> {
        let authority = Authority::open(folder)?;
        let hosts = self.machines.iter().map(Machine::identity);
        for identity in [Identity::Coordinator, Identity::admin()]
            .into_iter()
            .chain(hosts)
        {
            if fs::exists(identity.folder(folder)).is_ok_and(|exists| !exists) {
                let first = self
                    .machines
                    .first()
                    .filter(|_| identity == Identity::Coordinator);
                let aliases = first.map(|first| {
                    vec![
                        "localhost".into(),
                        first.address.as_ref().unwrap_or(&first.host).clone(),
                    ]
                });
                authority.issue(
                    &identity,
                    &aliases.unwrap_or_default(),
                    SystemTime::now() + CERTIFICATE_LIFE,
                )?;
            }
        }
        Ok(())
    }

    fn order<'a>(&'a self, machine: &'a Machine, identity: &Identity, action: &str) -> Order<'a> {
        Order::new(
            machine,
            self.ssh_config.as_deref(),
            identity.folder(&self.folder),
            action,
        )
    }

    /// Does `work` for every machine, even if it fails for some.
    fn each<T: Send>(
        &self,
        work: impl Fn(&Machine) -> Result<T, String> + Sync,
    ) -> Result<Vec<T>, Error> {
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(SESSIONS)
            .build();
        let pool = pool.map_err(|error| Error::Hosts(vec![error.to_string()]))?;
        let named =
            |machine: &Machine| work(machine).map_err(|cause| format!("{}: {cause}", machine.name));
        let outcomes: Vec<_> = pool.install(|| {
            self.machines
                .par_iter()
                .with_max_len(1)
                .map(named)
                .collect()
        });
        let failures: Vec<String> = outcomes
            .iter()
            .filter_map(|outcome| outcome.as_ref().err().cloned())
            .collect();
        if failures.is_empty() {
            Ok(outcomes.into_iter().flatten().collect())
        } else {
            Err(Error::Hosts(failures))
        }
    }
}

fn daemon_config(machine: &Machine, coordinator: &str, plan: &Plan) -> Table {
    let settings = [
        ("name", Some(machine.name.clone())),
        ("coordinator", Some(coordinator.into())),
        ("advertise", machine.address.clone()),
        (
            "link",
            machine
                .link
                .or(plan.link)
                .map(|link| format!("{:.0}bit", link.0 * 8.0)),
        ),
        ("root", machine.root.clone()),
    ];
    let mut config = plan.daemon.clone();
    config.extend(
        settings
            .into_iter()
            .filter_map(|(key, value)| Some((key.into(), value?.into()))),
    );
    config.entry("root").or_insert("data".into());
    config
}
