//! A daemon's settings.

use std::{
    io,
    net::{IpAddr, Ipv4Addr, SocketAddr},
    path::PathBuf,
    time::Duration,
};

use convoy_control::check_host_name;
use convoy_proto::DEFAULT_COORDINATOR;
use convoy_scheduler::Rate;
use convoy_transport::security::{Identity, Security};
use socket2::{Domain, Socket, Type};
use tokio::net::UdpSocket;

use crate::{Allowed, Cpu, WorkerConfig};

#[non_exhaustive]
pub struct Config {
    pub name: String,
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
    /// The only folder whose files it reads and writes.
    pub root: Option<PathBuf>,
    /// The only targets that it connects to for forwarded connections.
    pub allow_forward: Vec<Allowed>,
    pub security: Security,
    /// TCP congestion control for data. By default cubic, where the kernel allows it.
    pub congestion: Option<String>,
    /// How long it goes on with its flows once told to stop.
    pub drain: Duration,
    pub cpu: Cpu,
    pub workers: WorkerConfig,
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
            root: None,
            allow_forward: Vec::new(),
            security: Security::default(),
            congestion: None,
            drain: Duration::from_secs(10),
            cpu: Cpu::default(),
            workers: WorkerConfig::default(),
        }
    }

    pub(crate) fn check(&self) -> Result<(), Box<dyn std::error::Error>> {
        check_host_name(&self.name)?;
        self.cpu.check()?;
        self.security.check_listen(self.listen)?;
        self.http
            .map_or(Ok(()), |address| self.security.check_listen(address))?;
        self.security.expect(&Identity::Host(self.name.clone()))?;
        if let Some(share) = self
            .utilization
            .filter(|share| !(*share > 0.0 && *share <= 1.0))
        {
            return Err(
                format!("the utilization must be above 0 and at most 1, not {share}").into(),
            );
        }
        if let Some(advertise) = &self.advertise {
            convoy_transport::check_address(&with_port(advertise, 1))
                .map_err(|error| format!("--advertise: {error}"))?;
        }
        if let Some(name) = &self.congestion {
            Socket::new(Domain::IPV4, Type::STREAM, None)?.set_tcp_congestion(name.as_bytes()).map_err(|error| {
                format!("congestion control {name:?} cannot be used ({error}); see net.ipv4.tcp_allowed_congestion_control")
            })?;
        }
        Ok(())
    }

    /// The address to give peers. A daemon that listens on every interface gives the one facing the coordinator.
    pub(crate) async fn advertised(&self, bound: SocketAddr) -> io::Result<String> {
        if let Some(advertise) = &self.advertise {
            return Ok(with_port(advertise, bound.port()));
        }
        if !bound.ip().is_unspecified() {
            return Ok(bound.to_string());
        }
        // Connecting a UDP socket picks a route and sends nothing.
        let probe = UdpSocket::bind((bound.ip(), 0)).await?;
        probe.connect(&self.coordinator).await?;
        Ok(SocketAddr::new(probe.local_addr()?.ip().to_canonical(), bound.port()).to_string())
    }
}

fn with_port(address: &str, port: u16) -> String {
    match address.trim_matches(['[', ']']).parse::<IpAddr>() {
        Ok(ip) => SocketAddr::new(ip, port).to_string(),
        Err(_) if address.contains(':') => address.to_owned(),
        Err(_) => format!("{address}:{port}"),
    }
}
