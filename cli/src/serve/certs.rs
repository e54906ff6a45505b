//! `convoy certs`.

use std::{
    path::PathBuf,
    time::{Duration, SystemTime},
};

use convoy_control::{
    check_host_name,
    terms::{DEFAULT_TENANT, check_tenant_name},
};
use convoy_transport::security::{Authority, Identity};

use crate::{exit::bad_input, output};

/// Make a certificate authority, and certificates for the coordinator, hosts and clients
///
/// The first run makes the authority, the coordinator's certificate and one for the client `admin`.
/// Later runs add or replace the ones that they name. Give each machine only its own folder, and
/// keep ca.key to yourself.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  convoy certs --out certs --host w1,w2,w3 --reader dashboard")]
pub(crate) struct Args {
    /// The authority's folder
    #[arg(long, default_value = "certs", value_name = "DIR")]
    out: PathBuf,
    /// Hosts, by their daemons' names
    #[arg(
        long,
        visible_alias = "hosts",
        value_delimiter = ',',
        value_name = "NAME[,NAME...]"
    )]
    host: Vec<String>,
    /// Administrators: clients that may submit and change anything
    #[arg(long, value_delimiter = ',', value_name = "NAME[,NAME...]")]
    client: Vec<String>,
    /// Clients that may only look
    #[arg(long, value_delimiter = ',', value_name = "NAME[,NAME...]")]
    reader: Vec<String>,
    /// Clients that may see and change only what is that tenant's
    #[arg(long, value_delimiter = ',', value_name = "NAME[,NAME...]")]
    tenant: Vec<String>,
    /// Replace the coordinator's certificate too
    #[arg(long)]
    renew_coordinator: bool,
    /// More DNS names or addresses for the coordinator's certificate, for browsers and other
    /// programs
    #[arg(long, value_delimiter = ',', value_name = "NAME[,NAME...]")]
    alias: Vec<String>,
    /// How long the certificates last
    #[arg(long, default_value = "1year", value_name = "TIME")]
    #[arg(value_parser = humantime::parse_duration)]
    valid: Duration,
}

impl Args {
    pub(super) fn run(self) -> anyhow::Result<()> {
        for name in self.host.iter().chain(&self.client).chain(&self.reader) {
            check_host_name(name).map_err(bad_input)?;
        }
        for name in &self.tenant {
            check_tenant_name(name).map_err(bad_input)?;
            if name == DEFAULT_TENANT {
                return Err(bad_input(
                    "the default tenant's work is the administrators'; use --client, or name another tenant",
                ));
            }
        }
        let expires = SystemTime::now()
            .checked_add(self.valid)
            .ok_or_else(|| bad_input("--valid is too long"))?;
        let authority = Authority::open(&self.out).map_err(bad_input)?;
        let mut table = output::table(["for", "--tls"]);
        for identity in self.identities(&authority) {
            let aliases = self.aliases(&identity);
            let folder = authority
                .issue(&identity, &aliases, expires)
                .map_err(bad_input)?;
            table.add_row([identity.to_string(), folder.display().to_string()]);
        }
        output::line(table)
    }

    /// Those that get a new certificate. Warns of one that is not named, and should be.
    fn identities(&self, authority: &Authority) -> Vec<Identity> {
        let is_missing = |identity: &Identity| !identity.folder(&self.out).exists();
        let mut identities = Vec::new();
        if is_missing(&Identity::Coordinator) || self.renew_coordinator || !self.alias.is_empty() {
            identities.push(Identity::Coordinator);
        }
        if is_missing(&Identity::admin()) {
            identities.push(Identity::admin());
        }
        identities.extend(self.host.iter().cloned().map(Identity::Host));
        identities.extend(self.client.iter().cloned().map(Identity::Client));
        identities.extend(self.reader.iter().cloned().map(Identity::Reader));
        identities.extend(self.tenant.iter().map(|name| Identity::tenant(name)));

        for (identity, flag) in [
            (Identity::Coordinator, "--renew-coordinator"),
            (Identity::admin(), "--client admin"),
        ] {
            if !identities.contains(&identity)
                && let Err(error) = authority.check(&identity)
            {
                tracing::warn!("{error}; replace it with {flag}");
            }
        }
        identities
    }

    fn aliases(&self, identity: &Identity) -> Vec<String> {
        if *identity != Identity::Coordinator {
            return Vec::new();
        }
        let mut aliases = vec!["localhost".to_owned(), "127.0.0.1".to_owned()];
        aliases.extend_from_slice(&self.alias);
        aliases
    }
}
