//! The role and name in a certificate.
//!
//! They are written as a DNS name (`coordinator.convoy`, or `NAME.ROLE.convoy` for a host, a client,
//! a reader or a tenant), so that rustls's ordinary check of a server's name also checks its role.

use std::{
    fmt, io,
    path::{Path, PathBuf},
};

use rustls::pki_types::{CertificateDer, ServerName};

pub(super) const UNNAMED: &str =
    "the certificate names no Convoy role; make one with `convoy certs`";

/// Programs match on [`Identity`], so it can gain no variant. A tenant is therefore a reader whose name
/// starts with this, as no DNS name can.
const TENANT_PREFIX: &str = "tenant/";

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Identity {
    Coordinator,
    Host(String),
    Client(String),
    /// A client that may look and change nothing.
    Reader(String),
}

impl Identity {
    /// The client that `convoy certs` always makes.
    pub fn admin() -> Self {
        Self::Client("admin".into())
    }

    /// A client that may see and change only what is that tenant's.
    pub fn tenant(name: &str) -> Self {
        Self::Reader(format!("{TENANT_PREFIX}{name}"))
    }

    /// The tenant's name, if this is one. Ask before taking it for a reader.
    pub fn as_tenant(&self) -> Option<&str> {
        match self {
            Self::Reader(name) => name.strip_prefix(TENANT_PREFIX),
            _ => None,
        }
    }

    pub(super) fn of(certificate: &CertificateDer<'_>) -> Option<Self> {
        let certificate = webpki::EndEntityCert::try_from(certificate).ok()?;
        certificate.valid_dns_names().find_map(Self::from_dns_name)
    }

    #[doc(hidden)]
    pub fn from_dns_name(name: &str) -> Option<Self> {
        match name.strip_suffix(".convoy")? {
            "coordinator" => Some(Self::Coordinator),
            rest => match rest.rsplit_once('.')? {
                (name, "host") => Some(Self::Host(name.into())),
                (name, "client") => Some(Self::Client(name.into())),
                (name, "reader") => Some(Self::Reader(name.into())),
                (name, "tenant") => Some(Self::tenant(name)),
                _ => None,
            },
        }
    }

    /// The role and the name, of all but the coordinator.
    pub(super) fn parts(&self) -> Option<(&'static str, &str)> {
        if let Some(name) = self.as_tenant() {
            return Some(("tenant", name));
        }
        match self {
            Self::Coordinator => None,
            Self::Host(name) => Some(("host", name)),
            Self::Client(name) => Some(("client", name)),
            Self::Reader(name) => Some(("reader", name)),
        }
    }

    #[doc(hidden)]
    pub fn dns_name(&self) -> String {
        self.parts()
            .map_or("coordinator.convoy".into(), |(role, name)| {
                format!("{name}.{role}.convoy")
            })
    }

    pub(super) fn server_name(&self) -> io::Result<ServerName<'static>> {
        self.dns_name().try_into().map_err(io::Error::other)
    }

    /// Where an authority at `root` keeps this identity's files.
    pub fn folder(&self, root: &Path) -> PathBuf {
        self.parts()
            .map_or(root.join("coordinator"), |(role, name)| {
                root.join(format!("{role}s")).join(name)
            })
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(name) = self.as_tenant() {
            return write!(f, "tenant {name:?}");
        }
        match self {
            Self::Coordinator => f.write_str("the coordinator"),
            Self::Host(name) => write!(f, "host {name:?}"),
            Self::Client(name) => write!(f, "client {name:?}"),
            Self::Reader(name) => write!(f, "read-only client {name:?}"),
        }
    }
}
