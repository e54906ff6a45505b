//! The flags that say how to use etcd.

use std::{path::PathBuf, time::Duration};

use convoy_coordinator::EtcdConfig;
use convoy_scheduler::Bytes;
use convoy_transport::leader::addresses;

use crate::exit::bad_input;

#[derive(Default, PartialEq, clap::Args)]
pub(super) struct EtcdOptions {
    /// What this cluster's keys in etcd start with [default: /convoy]
    #[arg(long, value_name = "PREFIX")]
    etcd_prefix: Option<String>,
    /// Use TLS to etcd, whose certificates come from this authority
    #[arg(long, value_name = "FILE")]
    etcd_ca: Option<PathBuf>,
    /// A client certificate for etcd
    #[arg(long, value_name = "FILE")]
    etcd_cert: Option<PathBuf>,
    /// That certificate's key
    #[arg(long, value_name = "FILE")]
    etcd_key: Option<PathBuf>,
    /// How long a leader may be silent before another takes over [default: 2s]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    etcd_lease: Option<Duration>,
    /// How much of etcd's space may be used: at most its --quota-backend-bytes [default: 2GiB]
    #[arg(long, value_name = "SIZE")]
    etcd_quota: Option<Bytes>,
    /// Never compact etcd, whose other users need its old revisions; it must then compact itself
    #[arg(long)]
    etcd_shared: bool,
}

impl EtcdOptions {
    pub(super) fn config(&self, urls: &str) -> anyhow::Result<EtcdConfig> {
        let mut config = EtcdConfig::new(addresses(urls).map(Into::into).collect());
        config.prefix = self.etcd_prefix.clone().unwrap_or(config.prefix);
        config.authority.clone_from(&self.etcd_ca);
        // Not left to clap, which is asked after each line of a config file.
        config.identity = match (&self.etcd_cert, &self.etcd_key) {
            (Some(certificate), Some(key)) => Some((certificate.clone(), key.clone())),
            (None, None) => None,
            _ => return Err(bad_input("give --etcd-cert and --etcd-key together")),
        };
        config.lease = self.etcd_lease.unwrap_or(config.lease);
        config.quota = self.etcd_quota.unwrap_or(config.quota);
        config.compacts = !self.etcd_shared;
        Ok(config)
    }

    /// Without `urls`, any of these flags is a mistake that would start a coordinator on its own.
    pub(super) fn config_if(&self, urls: Option<&str>) -> anyhow::Result<Option<EtcdConfig>> {
        if urls.is_none() && *self != Self::default() {
            return Err(bad_input(
                "the flags that start with --etcd- need --etcd URL",
            ));
        }
        urls.map(|urls| self.config(urls)).transpose()
    }
}
