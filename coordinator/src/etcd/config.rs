//! Where etcd is, and how to use it.

use std::{
    fmt, fs,
    net::{SocketAddr, ToSocketAddrs},
    ops::RangeInclusive,
    path::{Path, PathBuf},
    time::Duration,
};

use convoy_scheduler::Bytes;
use convoy_transport::check_address;
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint, Identity};

/// etcd grants none shorter, at its default election timeout.
const LEASE: RangeInclusive<Duration> = Duration::from_secs(2)..=Duration::from_hours(1);
/// etcd's own default.
const DEFAULT_QUOTA: Bytes = Bytes(2 << 30);
const LEAST_QUOTA: Bytes = Bytes(16 << 20);
const DIAL_TIMEOUT: Duration = Duration::from_secs(2);
/// etcd ends a connection that pings it more often than every 5 s.
const PING_INTERVAL: Duration = Duration::from_secs(6);
const PING_TIMEOUT: Duration = Duration::from_secs(3);

/// An etcd in which several coordinators elect a leader and keep their state.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct EtcdConfig {
    /// Its members, as `http://HOST:PORT` or `https://HOST:PORT`.
    pub urls: Vec<String>,
    /// Every key starts with this.
    pub prefix: String,
    /// The authority of the members' certificates, in PEM.
    pub authority: Option<PathBuf>,
    /// A client certificate and its key, in PEM.
    pub identity: Option<(PathBuf, PathBuf)>,
    /// How long a leader may be silent before another takes over, in whole seconds.
    pub lease: Duration,
    /// How much of etcd's space may be used.
    pub quota: Bytes,
    /// Whether to have etcd drop old revisions, which it does for all of its users at once.
    pub compacts: bool,
}

impl EtcdConfig {
    pub const DEFAULT_PREFIX: &str = "/convoy";

    pub fn new(urls: Vec<String>) -> Self {
        Self {
            urls,
            prefix: Self::DEFAULT_PREFIX.into(),
            authority: None,
            identity: None,
            lease: *LEASE.start(),
            quota: DEFAULT_QUOTA,
            compacts: true,
        }
    }

    /// Checks the settings too.
    pub(crate) fn endpoints(&self) -> Result<Vec<Endpoint>, String> {
        if self.urls.is_empty() {
            return Err("--etcd needs a URL, such as http://10.0.0.1:2379".into());
        }
        if !LEASE.contains(&self.lease) || self.lease.subsec_nanos() != 0 {
            let lease = self.lease;
            return Err(format!(
                "the lease must be whole seconds from 2s to 1h, not {lease:?}"
            ));
        }
        if self.quota < LEAST_QUOTA {
            let quota = self.quota;
            return Err(format!("etcd's quota must be at least 16MiB, not {quota}"));
        }
        let tls = self.tls()?;
        let endpoints = self.urls.iter().map(|url| endpoint(url, tls.clone()));
        endpoints.collect()
    }

    /// The members' addresses, as far as their names resolve.
    pub(crate) fn addresses(&self) -> impl Iterator<Item = SocketAddr> {
        let resolve = |url: &String| split(url).1.to_socket_addrs().ok();
        self.urls.iter().filter_map(resolve).flatten()
    }

    fn tls(&self) -> Result<Option<ClientTlsConfig>, String> {
        let Some(authority) = &self.authority else {
            return match self.identity {
                Some(_) => Err("--etcd-cert needs --etcd-ca".into()),
                None => Ok(None),
            };
        };
        let authority = Certificate::from_pem(read_pem(authority)?);
        let mut tls = ClientTlsConfig::new().ca_certificate(authority);
        if let Some((certificate, key)) = &self.identity {
            tls = tls.identity(Identity::from_pem(read_pem(certificate)?, read_pem(key)?));
        }
        Ok(Some(tls))
    }
}

impl fmt::Display for EtcdConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} in etcd at {}", self.prefix, self.urls.join(","))
    }
}

/// A URL's scheme, if it has one, and the rest.
fn split(url: &str) -> (Option<String>, &str) {
    let url = url.trim_end_matches('/');
    match url.split_once("://") {
        Some((scheme, address)) => (Some(scheme.to_lowercase()), address),
        None => (None, url),
    }
}

fn endpoint(url: &str, tls: Option<ClientTlsConfig>) -> Result<Endpoint, String> {
    let malformed =
        || format!("{url:?} is not a URL of etcd; write http://HOST:PORT or https://HOST:PORT");
    let (given, address) = split(url);
    check_address(address).map_err(|_| malformed())?;
    let scheme = match (given.as_deref(), &tls) {
        (None | Some("http"), None) => "http",
        (None | Some("https"), Some(_)) => "https",
        (Some("https"), None) => return Err(format!("{url} needs --etcd-ca")),
        (Some("http"), Some(_)) => {
            return Err(format!("{url} has no TLS; with --etcd-ca, write https://"));
        }
        (Some(_), _) => return Err(malformed()),
    };
    let endpoint = Endpoint::from_shared(format!("{scheme}://{address}"))
        .map_err(|_| malformed())?
        .connect_timeout(DIAL_TIMEOUT)
        .http2_keep_alive_interval(PING_INTERVAL)
        .keep_alive_timeout(PING_TIMEOUT);
    let Some(tls) = tls else {
        return Ok(endpoint);
    };
    endpoint.tls_config(tls).map_err(|error| {
        let cause = convoy_transport::describe(&tonic::Status::from_error(error.into()));
        format!("the certificates for etcd are unusable: {cause}")
    })
}

fn read_pem(path: &Path) -> Result<String, String> {
    let shown = path.display();
    let text = fs::read_to_string(path).map_err(|error| format!("cannot read {shown}: {error}"))?;
    if !text.contains("-----BEGIN") {
        return Err(format!("{shown} is not in PEM"));
    }
    Ok(text)
}
