//! What is known of a cluster before the first trial, as the results will record it.

use std::{net::SocketAddr, time::Duration};

use convoy_client::{Client, Cluster, HostState};
use convoy_scheduler::{Policy, Rate, Settings};
use convoy_simulator::{Run, Simulation, Source, Trace};

use super::{Fresh, Replay, hosts, settings};
use crate::{Error, Net};

pub(super) struct Conditions {
    /// The cluster's name for each host of the trace.
    pub(super) hosts: Vec<String>,
    pub(super) run: Run,
}

impl Conditions {
    pub(super) fn of_fresh(replay: &Replay, fresh: &Fresh, trace: &Trace) -> Result<Self, Error> {
        let as_simulation = Simulation {
            link: Rate(fresh.link.0 * fresh.utilization),
            sync: fresh.sync,
            settings: settings::apply(Settings::default(), &replay.settings)?,
            ..Simulation::default()
        };
        let hosts = fresh.plan(trace).hosts.into_iter().map(|host| host.name);
        let mut conditions = Self {
            hosts: hosts.collect(),
            run: Run::new(Source::Live, trace, &as_simulation),
        };
        conditions.add_detail("line rate", fresh.link.to_string());
        conditions.add_detail(
            "congestion",
            fresh.congestion.as_deref().unwrap_or("default"),
        );
        match fresh.net {
            Net::Emulated { queue } => {
                conditions.add_detail("net", "netns");
                conditions.add_detail("queue", format!("{queue:?}"));
            }
            Net::Loopback => {
                conditions.add_detail("net", "loopback");
                conditions.note_tcp_on_loopback(replay);
            }
        }
        Ok(conditions)
    }

    pub(super) async fn of_running(
        replay: &Replay,
        client: &Client,
        cluster: &Cluster,
        trace: &Trace,
    ) -> Result<Self, Error> {
        if !trace.racks().is_empty() {
            return Err(Error::Invalid(
                "a running cluster keeps its own racks; --racks needs --net loopback or netns"
                    .into(),
            ));
        }
        let up = || {
            cluster
                .hosts
                .iter()
                .filter(|host| host.state == HostState::Up)
        };
        let names: Vec<&str> = up().map(|host| host.name.as_str()).collect();
        let hosts = hosts::assign(trace.hosts(), &names)?;
        let used = up().filter(|host| hosts.contains(&host.name));
        let is_on_loopback = used.clone().all(|host| {
            let address = host.address.parse::<SocketAddr>();
            address.is_ok_and(|address| address.ip().is_loopback())
        });
        let links_mbit = used.map(|host| host.usable_mbit);
        let slowest = links_mbit.clone().fold(f64::MAX, f64::min);
        let fastest = links_mbit.fold(0.0, f64::max);

        let present =
            settings::apply(Settings::default(), &settings::change_to(&cluster.settings))?;
        let as_simulation = Simulation {
            link: Rate::mbit(slowest),
            sync: Duration::try_from_secs_f64(cluster.sync_ms / 1e3).unwrap_or_default(),
            settings: settings::apply(present, &replay.settings)?,
            ..Simulation::default()
        };
        let run = Run::new(Source::Live, trace, &as_simulation);
        let mut conditions = Self { hosts, run };
        conditions.add_detail("net", "cluster");
        conditions.add_detail("hosts", conditions.hosts.join(","));
        if is_on_loopback {
            conditions.add_detail("addresses", "loopback");
            conditions.note_tcp_on_loopback(replay);
        }
        if slowest < fastest {
            conditions.add_note("the hosts' links differ; drf is simulated with the slowest");
        }
        if cluster.racks.iter().any(|rack| rack.uplink.is_some()) {
            conditions.add_note("the cluster has racks; drf is simulated without them");
        }
        if !client.running().await?.is_empty() {
            conditions.add_note("other coflows were running on the cluster");
        }
        Ok(conditions)
    }

    fn note_tcp_on_loopback(&mut self, replay: &Replay) {
        if replay.policies.contains(&Policy::Tcp) {
            self.add_note("on loopback only the CPU limits tcp; compare with it on --net netns");
        }
    }

    fn add_detail(&mut self, name: &str, value: impl Into<String>) {
        self.run.details.insert(name.to_owned(), value.into());
    }

    fn add_note(&mut self, note: &str) {
        self.run.notes.push(note.to_owned());
    }
}
