//! A cluster that a replay starts for itself.

use std::{path::PathBuf, time::Duration};

use convoy_control::Config;
use convoy_scheduler::Rate;
use convoy_simulator::Trace;

use crate::{Error, Net, Plan, network};

/// Each host is a process, with a connection to and from each of its peers.
const MAX_LOOPBACK_HOSTS: usize = 500;

/// A cluster that is started afresh for each policy and repeat, with a daemon for each host of the
/// trace.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Fresh {
    /// The `convoy` binary.
    pub binary: PathBuf,
    pub net: Net,
    /// Every host's line rate.
    pub link: Rate,
    /// The share of it that is handed out.
    pub utilization: f64,
    pub sync: Duration,
    /// TCP congestion control for data, in place of the daemons' default.
    pub congestion: Option<String>,
    /// Only the emulated network has the trace's racks, and Convoy is not told of them.
    pub(crate) is_rack_blind: bool,
}

impl Fresh {
    /// With the coordinator's default utilization and sync interval.
    pub fn new(binary: impl Into<PathBuf>, net: Net, link: Rate) -> Self {
        let defaults = Config::default();
        Self {
            binary: binary.into(),
            net,
            link,
            utilization: defaults.utilization,
            sync: defaults.sync,
            congestion: None,
            is_rack_blind: false,
        }
    }

    pub(super) fn check(&self, trace: &Trace) -> Result<(), Error> {
        let config = Config {
            sync: self.sync,
            utilization: self.utilization,
            ..Config::default()
        };
        config.validate().map_err(Error::invalid)?;
        let hosts = trace.hosts().len();
        let max_hosts = match self.net {
            Net::Loopback => MAX_LOOPBACK_HOSTS,
            Net::Emulated { .. } => network::MAX_HOSTS,
        };
        if hosts > max_hosts {
            return Err(Error::Invalid(format!(
                "the trace's {hosts} hosts are past the limit of {max_hosts} on one machine; fold \
                 it with `convoy trace fit`"
            )));
        }
        Ok(())
    }

    pub(super) fn plan(&self, trace: &Trace) -> Plan {
        let mut plan = Plan::new(&self.binary, self.net, trace.hosts().len(), self.link)
            .coordinator(&["--sync", &format!("{}ns", self.sync.as_nanos())])
            .coordinator(&["--utilization", &self.utilization.to_string()])
            .coordinator(&["--history", &trace.coflows().len().to_string()]);
        plan.is_rack_blind = self.is_rack_blind;
        for rack in trace.racks() {
            plan = plan.rack(rack.hosts.clone(), rack.uplink(self.link));
        }
        match &self.congestion {
            Some(name) => plan.daemons(&["--congestion", name]),
            None => plan,
        }
    }
}
