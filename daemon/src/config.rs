//! A daemon's settings.

pub(crate) mod address;
mod rights;

use std::{
    collections::BTreeSet,
    io,
    net::{Ipv4Addr, SocketAddr},
    path::PathBuf,
    time::Duration,
};

use convoy_control::{Hello, PROTOCOL, check_host_name, check_rack_name, limits};
use convoy_proto::DEFAULT_COORDINATOR;
use convoy_scheduler::Rate;
use convoy_transport::{
    leader::addresses,
    security::{Identity, Security},
};
use rustix::process::{Resource, getrlimit};
use socket2::{Domain, Socket, Type};
use tokio::net::lookup_host;

use self::address::{own_address, with_port};
use crate::{allowed::Allowed, grant::Grant, monitor::Cpu, rule::ShapeRule, workers::WorkerConfig};

const DEFAULT_DRAIN: Duration = Duration::from_secs(10);

#[non_exhaustive]
pub struct Config {
    pub name: String,
    /// `HOST:PORT`, or several with commas between them.
    pub coordinator: String,
    pub listen: SocketAddr,
    /// Where to serve metrics and health.
    pub http: Option<SocketAddr>,
    /// Where peers reach the data port, as `HOST` or `HOST:PORT`.
    pub advertise: Option<String>,
    /// The line rate in each direction.
    pub link: Rate,
    /// The share of `link` to hand out, where it is not the coordinator's default.
    pub utilization: Option<f64>,
    /// The rack that the host is in.
    pub rack: Option<String>,
    /// The only folder whose files it reads and writes.
    pub root: Option<PathBuf>,
    /// The only targets that it connects to for forwarded connections.
    pub allow_forward: Vec<Allowed>,
    /// What tenants' certificates may reach, beside their own folders under the root.
    pub grants: Vec<Grant>,
    pub security: Security,
    /// TCP congestion control for data. By default cubic, where the kernel allows it.
    pub congestion: Option<String>,
    /// How long it goes on with its flows once told to stop.
    pub drain: Duration,
    pub cpu: Cpu,
    pub workers: WorkerConfig,
    /// The interface on which programs' own sockets are scheduled.
    pub shape: Option<String>,
    /// Which traffic is, beside that of programs that ask. The first rule that matches counts.
    pub shape_rules: Vec<ShapeRule>,
}

impl Config {
    pub fn new(name: impl Into<String>, link: Rate) -> Self {
        Self {
            name: name.into(),
            coordinator: DEFAULT_COORDINATOR.into(),
            listen: (Ipv4Addr::LOCALHOST, 0).into(),
            http: None,
            advertise: None,
            link,
            utilization: None,
            rack: None,
            root: None,
            allow_forward: Vec::new(),
            grants: Vec::new(),
            security: Security::default(),
            congestion: None,
            drain: DEFAULT_DRAIN,
            cpu: Cpu::default(),
            workers: WorkerConfig::default(),
            shape: None,
            shape_rules: Vec::new(),
        }
    }

    pub(crate) fn check(&self) -> Result<(), Box<dyn std::error::Error>> {
        check_host_name(&self.name)?;
        self.rack.as_deref().map(check_rack_name).transpose()?;
        self.cpu.check()?;
        self.security.check_listen(self.listen)?;
        if let Some(address) = self.http {
            self.security.check_listen(address)?;
        }
        self.security.expect(&Identity::Host(self.name.clone()))?;
        if let Some(share) = self.utilization
            && !(share > 0.0 && share <= 1.0)
        {
            let cause = format!("the utilization must be above 0 and at most 1, not {share}");
            return Err(cause.into());
        }
        if let Some(advertise) = &self.advertise {
            // The data port is not known yet, and any other serves for the check.
            convoy_transport::check_address(&with_port(advertise, 1))
                .map_err(|error| format!("--advertise: {error}"))?;
        }
        if let Some(name) = &self.congestion {
            check_congestion(name)?;
        }
        if !self.workers.allow_exec && !self.exec_tenants().is_empty() {
            return Err("--grant TENANT=exec needs --allow-exec".into());
        }
        if self.shape.is_none() && !self.shape_rules.is_empty() {
            return Err("--shape-rule needs --shape INTERFACE".into());
        }
        if self.shape_rules.len() > limits::PROGRAMS {
            let limit = limits::PROGRAMS;
            return Err(format!("the rules are past the limit of {limit}").into());
        }
        Ok(())
    }

    /// How the daemon introduces itself, but for its address, which is worked out for each session.
    pub(crate) fn hello(&self) -> io::Result<Hello> {
        Ok(Hello {
            name: self.name.clone(),
            incarnation: getrandom::u64().map_err(|error| io::Error::other(error.to_string()))?,
            address: String::new(),
            link: self.link,
            utilization: self.utilization,
            version: env!("CARGO_PKG_VERSION").into(),
            protocol: PROTOCOL,
            file_limit: getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX),
        })
    }

    pub(crate) fn coordinator_ports(&self) -> BTreeSet<u16> {
        let port_of = |address: &str| address.rsplit(':').next()?.parse().ok();
        addresses(&self.coordinator).filter_map(port_of).collect()
    }

    /// The address to give peers, for a data port that is `bound` here and a session with the
    /// coordinator at `coordinator`.
    pub(crate) async fn advertised(
        &self,
        bound: SocketAddr,
        coordinator: &str,
    ) -> io::Result<String> {
        if let Some(advertise) = &self.advertise {
            return Ok(with_port(advertise, bound.port()));
        }
        if !bound.ip().is_unspecified() {
            return Ok(bound.to_string());
        }
        let coordinator = lookup_host(coordinator).await?;
        let ip = own_address(bound.ip(), coordinator)?;
        Ok(SocketAddr::new(ip, bound.port()).to_string())
    }
}

fn check_congestion(name: &str) -> Result<(), Box<dyn std::error::Error>> {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None)?;
    socket
        .set_tcp_congestion(name.as_bytes())
        .map_err(|error| {
            format!(
                "congestion control {name:?} cannot be used ({error}); \
             see net.ipv4.tcp_allowed_congestion_control"
            )
        })?;
    Ok(())
}
