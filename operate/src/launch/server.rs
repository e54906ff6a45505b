//! The settings and files that one server is started with.

use std::net::Ipv6Addr;

use convoy_transport::security::Identity;
use toml::Table;

use super::{Machine, Plan, ssh::Session};

/// How many ports are used after the coordinator's.
pub(super) const EXTRA_PORTS: u16 = 3;
const DATA_PORT_OFFSET: u16 = 1;
const COORDINATOR_HTTP_OFFSET: u16 = 2;
const DAEMON_HTTP_OFFSET: u16 = 3;

/// The constructors take the name or address of the coordinator's host.
pub(super) struct Server {
    pub(super) identity: Identity,
    config: Table,
    http_port: u16,
}

impl Server {
    pub(super) fn coordinator(plan: &Plan, coordinator_host: &str) -> Self {
        let mut server = Self {
            identity: Identity::Coordinator,
            config: plan.coordinator.clone(),
            http_port: plan.port + COORDINATOR_HTTP_OFFSET,
        };
        server.listen(plan.port, coordinator_host);
        server.config.entry("state-dir").or_insert("state".into());
        server
    }

    pub(super) fn daemon(plan: &Plan, coordinator_host: &str, machine: &Machine) -> Self {
        let mut server = Self {
            identity: machine.identity(),
            config: plan.daemon.clone(),
            http_port: plan.port + DAEMON_HTTP_OFFSET,
        };
        server.listen(plan.port + DATA_PORT_OFFSET, coordinator_host);
        server.set("name", &machine.name);
        server.set("coordinator", &coordinator_address(plan, coordinator_host));
        if let Some(address) = &machine.address {
            server.set("advertise", address);
        }
        if let Some(link) = machine.link.or(plan.link) {
            let bits_per_second = link.0 * f64::from(u8::BITS);
            server.set("link", &format!("{bits_per_second:.0}bit"));
        }
        if let Some(rack) = &machine.rack {
            server.set("rack", rack);
        }
        if let Some(root) = &machine.root {
            server.set("root", root);
        }
        server.config.entry("root").or_insert("data".into());
        server
    }

    /// Adds all that remote.sh needs to start the server.
    pub(super) fn add_files(&self, session: &mut Session<'_>, plan: &Plan) {
        let daemon_name = match &self.identity {
            Identity::Host(name) => name.clone(),
            _ => String::new(),
        };
        session.add_text("name", daemon_name);
        session.add_text("health", format!("localhost:{}", self.http_port));
        session.add_text("config.toml", self.config.to_string());
        session.add_file("convoy", plan.binary.clone());
        let certificates = self.identity.folder(&plan.authority);
        for name in ["ca.pem", "cert.pem", "key.pem"] {
            session.add_file(&format!("tls/{name}"), certificates.join(name));
        }
    }

    /// Has it listen with TLS on every interface, in the coordinator's address family.
    fn listen(&mut self, port: u16, coordinator_host: &str) {
        let any = if is_ipv6(coordinator_host) {
            "[::]"
        } else {
            "0.0.0.0"
        };
        self.set("listen", &format!("{any}:{port}"));
        self.set("http", &format!("{any}:{}", self.http_port));
        self.set("tls", "tls");
    }

    fn set(&mut self, key: &str, value: &str) {
        self.config.insert(key.into(), value.into());
    }
}

pub(super) fn coordinator_address(plan: &Plan, host: &str) -> String {
    if is_ipv6(host) {
        format!("[{host}]:{}", plan.port)
    } else {
        format!("{host}:{}", plan.port)
    }
}

fn is_ipv6(host: &str) -> bool {
    host.parse::<Ipv6Addr>().is_ok()
}
