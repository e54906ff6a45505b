//! Finds the daemon that goes with a name or an address.

use std::time::{Duration, Instant};

use tokio::{net::UdpSocket, sync::Mutex};

use crate::{Client, Error, Host, HostState};

/// How long a list of hosts is used, so that a burst of connections asks for it once.
const CACHE_TIME: Duration = Duration::from_secs(1);
/// How long a daemon that was started just before this command has to appear.
const STARTUP_WAIT: Duration = Duration::from_secs(1);
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// Keeps an error to a line in a large cluster.
const HOSTS_NAMED: usize = 10;

pub(super) struct Directory {
    client: Client,
    cache: Mutex<Option<Listing>>,
}

struct Listing {
    fetched_at: Instant,
    hosts: Vec<Host>,
}

impl Directory {
    pub(super) fn new(client: Client) -> Self {
        Self {
            client,
            cache: Mutex::default(),
        }
    }

    /// Refuses a name that no daemon has.
    pub(super) async fn expect(&self, name: &str) -> Result<(), Error> {
        let began = Instant::now();
        loop {
            let hosts = self.client.cluster().await?.hosts;
            if hosts.iter().any(|host| host.name == name) {
                return Ok(());
            }
            if began.elapsed() > STARTUP_WAIT {
                let known = names(&hosts.iter().collect::<Vec<_>>());
                return Err(Error::Invalid(format!(
                    "host {name:?} is not connected; the hosts are {known}"
                )));
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    /// The daemon with that name, or else the only one at that address.
    pub(super) async fn find(&self, wanted: &str) -> Result<String, Error> {
        let mut cache = self.cache.lock().await;
        let Listing { hosts, .. } = match &mut *cache {
            Some(listing) if listing.fetched_at.elapsed() < CACHE_TIME => listing,
            stale => stale.insert(Listing {
                fetched_at: Instant::now(),
                hosts: self.client.cluster().await?.hosts,
            }),
        };
        if let Some(host) = hosts
            .iter()
            .find(|host| host.name.eq_ignore_ascii_case(wanted))
        {
            return Ok(host.name.clone());
        }
        let there = hosts
            .iter()
            .filter(|host| machine(host).eq_ignore_ascii_case(wanted));
        only(
            there.collect(),
            &format!("has the name or address {wanted:?}"),
            "--to",
        )
    }
}

impl Client {
    /// The name of the only daemon whose address belongs to this machine.
    pub async fn local_host(&self) -> Result<String, Error> {
        let hosts = self.cluster().await?.hosts;
        let mut local = Vec::new();
        for host in &hosts {
            if UdpSocket::bind(format!("{}:0", machine(host)))
                .await
                .is_ok()
            {
                local.push(host);
            }
        }
        only(local, "is on this machine", "--from")
    }
}

/// A host's address without its port.
fn machine(host: &Host) -> &str {
    host.address
        .rsplit_once(':')
        .map_or("", |(machine, _)| machine)
}

/// The one host among `hosts` that is not down. They meet `condition`, and `flag` overrides it.
fn only(mut hosts: Vec<&Host>, condition: &str, flag: &str) -> Result<String, Error> {
    hosts.retain(|host| host.state != HostState::Down);
    let count = match hosts[..] {
        [host] => return Ok(host.name.clone()),
        [] => "no daemon".to_owned(),
        _ => format!("more than one daemon ({})", names(&hosts)),
    };
    Err(Error::Invalid(format!(
        "{count} {condition}; choose a host with {flag}"
    )))
}

fn names(hosts: &[&Host]) -> String {
    let names: Vec<&str> = hosts
        .iter()
        .take(HOSTS_NAMED)
        .map(|host| host.name.as_str())
        .collect();
    match hosts.len() {
        0 => "none".into(),
        1..=HOSTS_NAMED => names.join(", "),
        count => format!("{} and {} more", names.join(", "), count - HOSTS_NAMED),
    }
}
