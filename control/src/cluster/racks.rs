//! Setting and showing racks' uplinks.

use std::collections::BTreeMap;

use convoy_scheduler::{Rate, Timestamp};

use super::{Cluster, agenda::Change, membership::LINK_RATES};
use crate::{
    Refusal, check_rack_name,
    hosts::Uplink,
    limits,
    log::{Entry, StoredRack},
};

#[derive(Debug, Clone, PartialEq)]
pub struct RackView {
    pub name: String,
    /// How many of the listed hosts are in it.
    pub hosts: usize,
    pub uplink: Option<Uplink>,
}

impl Cluster {
    /// Gives a rack's uplink a line rate, or with none stops limiting it. Running coflows follow
    /// at once. The rack need have no hosts yet.
    #[doc(hidden)]
    pub fn set_uplink(
        &mut self,
        name: &str,
        uplink: Option<Rate>,
        now: Timestamp,
    ) -> Result<RackView, Refusal> {
        check_rack_name(name)?;
        match uplink {
            Some(link) => {
                self.check_uplink(name, link)?;
                let rack = StoredRack {
                    name: name.to_owned(),
                    uplink: link,
                };
                self.insert_uplink(&rack);
                self.log.append(Entry::Rack(rack));
            }
            None if self.hosts.uplinks.swap_remove(name).is_some() => {
                self.log.append(Entry::RackForgotten(name.to_owned()));
            }
            None => {}
        }
        self.agenda.hurry(Change::Everything, now);
        let hosts = self.hosts.listed();
        let members = hosts.filter(|host| host.rack.as_deref() == Some(name));
        Ok(self.rack_view(name, members.count()))
    }

    fn check_uplink(&self, name: &str, link: Rate) -> Result<(), Refusal> {
        if !LINK_RATES.contains(&link.0) {
            return Err(Refusal::Invalid(format!(
                "an uplink of {link} cannot be handed out"
            )));
        }
        let uplinks = &self.hosts.uplinks;
        if uplinks.len() >= limits::RACKS && !uplinks.contains_key(name) {
            return Err(Refusal::Limit(format!(
                "the cluster is at its limit of {} racks with uplinks",
                limits::RACKS
            )));
        }
        Ok(())
    }

    pub(super) fn insert_uplink(&mut self, rack: &StoredRack) {
        let uplinks = &mut self.hosts.uplinks;
        let uplink = uplinks.entry(rack.name.as_str().into()).or_default();
        uplink.link = rack.uplink;
        uplink.usable = Rate(rack.uplink.0 * self.config.utilization);
    }

    /// Those that have a host or an uplink, in order of name.
    #[doc(hidden)]
    pub fn racks(&self) -> Vec<RackView> {
        let limited = self.hosts.uplinks.keys();
        let mut counts: BTreeMap<&str, usize> = limited.map(|name| (&**name, 0)).collect();
        for name in self.hosts.listed().filter_map(|host| host.rack.as_deref()) {
            *counts.entry(name).or_default() += 1;
        }
        let view = |(name, hosts)| self.rack_view(name, hosts);
        counts.into_iter().map(view).collect()
    }

    #[doc(hidden)]
    pub fn rack_of(&self, host: &str) -> Option<&str> {
        self.hosts.get(host)?.rack.as_deref()
    }

    fn rack_view(&self, name: &str, hosts: usize) -> RackView {
        RackView {
            name: name.to_owned(),
            hosts,
            uplink: self.hosts.uplinks.get(name).copied(),
        }
    }
}
