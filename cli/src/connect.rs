//! How commands find the coordinator.

use std::{path::PathBuf, time::Duration};

use convoy_client::{Client, Options, Terms};
use convoy_proto::DEFAULT_COORDINATOR;
use convoy_transport::{
    leader::check_addresses,
    security::{Identity, Security},
};

/// Longer than a supervisor takes to restart a coordinator.
const RESTART_WAIT: Duration = Duration::from_secs(10);

#[derive(Debug, Clone, clap::Args)]
#[command(next_help_heading = "Common options")]
pub(crate) struct Connect {
    /// The coordinator's address, or those of several that stand by for each other
    #[arg(long, global = true, env = "CONVOY_COORDINATOR", default_value = DEFAULT_COORDINATOR)]
    #[arg(value_name = "HOST:PORT[,...]", value_parser = check_addresses)]
    pub(crate) coordinator: String,
    /// Use mutual TLS, with a folder made by `convoy certs`
    #[arg(long, global = true, env = "CONVOY_TLS", value_name = "DIR")]
    pub(crate) tls: Option<PathBuf>,
}

impl Connect {
    pub(crate) fn options(&self) -> Options {
        let mut options = Options::default();
        options.tls.clone_from(&self.tls);
        options
    }

    /// The tenant of the certificate, if there is one that can be read.
    pub(crate) fn own_tenant(&self) -> Option<String> {
        let security = Security::tls(self.tls.as_ref()?, &Identity::admin()).ok()?;
        Some(security.identity()?.as_tenant()?.to_owned())
    }

    pub(crate) async fn client(&self) -> anyhow::Result<Client> {
        Ok(Client::connect_with(&self.coordinator, &self.options()).await?)
    }

    pub(crate) async fn client_for(&self, tenant: Option<String>) -> anyhow::Result<Client> {
        let mut terms = Terms::default();
        terms.tenant = tenant;
        Ok(self.client().await?.with_terms(terms))
    }

    /// For a command that may well start while the coordinator is restarting.
    pub(crate) async fn patient_client(&self) -> anyhow::Result<Client> {
        let mut options = self.options();
        options.connect_wait = RESTART_WAIT;
        Ok(Client::connect_with(&self.coordinator, &options).await?)
    }
}
