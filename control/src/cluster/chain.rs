//! The order in which the receivers of one source pass it on.
//!
//! Each receiver is fed by the nearest one before it that can relay. Faster hosts come first, so
//! each gets its copy at its own pace. A host that is away, or turns out to be slow, goes to the back.
//! Among hosts that are as fast, those of one rack stand together, so that one copy enters it.

mod judging;

use std::{cmp::Reverse, collections::BTreeMap, sync::Arc};

use convoy_scheduler::{Bytes, HostId, Rate, Timestamp};

use super::flow::Flow;
use crate::{FailureCode, Status, hosts::Registry};

pub(super) struct Chain {
    pub(super) source: HostId,
    source_rack: Option<Arc<str>>,
    members: Vec<Member>,
    /// The flow by which the source's host gets a client's files, and from which it can pass them on.
    own_copy: Option<u32>,
    /// A hop has been slow whichever host it went to, so the first hop says nothing of its receiver.
    source_is_slow: bool,
    /// The receiver that was last found slow on the first hop.
    source_suspect: Option<u32>,
    judged_at: Timestamp,
    /// What every copy has to tell alike has been counted for one.
    pub(super) is_counted: bool,
}

struct Member {
    /// Its flow's index in the coflow.
    flow: u32,
    rack: Option<Arc<str>>,
    /// The most that it can be sent.
    link: Rate,
    /// The rate at which it is expected to take its copy, in bytes a second.
    pace: u64,
    /// A relay could not reach it.
    is_direct: bool,
    can_relay: bool,
    is_away: bool,
    /// The relays that lacked a file which it needs.
    overtaken: Vec<u32>,
    /// What had been sent to it when the chain was last judged, if it has had the same feed since.
    sent_then: Option<Bytes>,
    /// The receiver that it was feeding when that was last found slow.
    suspect: Option<u32>,
    demotions: u8,
}

/// What a chain needs to know of a host.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Presence {
    Here,
    /// Its daemon is of a release that takes no part in relaying.
    Older,
    Away,
    Lost,
}

/// Where a receiver gets its copy from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Feed {
    Source,
    /// What this other flow has brought to its destination.
    Relay(u32),
    /// The source is lost, and no relay has a whole copy.
    Nothing,
}

impl Chain {
    /// `receivers` are flows, each with its destination.
    pub(super) fn new(
        source: HostId,
        receivers: &[(u32, HostId)],
        own_copy: Option<u32>,
        hosts: &Registry,
    ) -> Self {
        let member = |&(flow, host): &(u32, HostId)| Member::new(flow, source, host, hosts);
        let mut members: Vec<Member> = receivers.iter().map(member).collect();
        let source_rack = hosts[source].rack.clone();
        members.sort_by_key(|member| {
            let is_outside = member.rack != source_rack;
            (Reverse(member.pace), is_outside, member.rack.clone())
        });
        Self {
            source,
            source_rack,
            members,
            own_copy,
            source_is_slow: false,
            source_suspect: None,
            judged_at: Timestamp::default(),
            is_counted: false,
        }
    }

    /// The feed of each running flow, in the chain's order.
    pub(super) fn plan(
        &mut self,
        flows: &[Flow],
        presence: impl Fn(HostId) -> Presence,
    ) -> Vec<(u32, Feed)> {
        let flow_of = |index: u32| &flows[index as usize];
        let presence_of = |member: &Member| presence(flow_of(member.flow).route.destination);
        self.send_absent_back(|member| {
            matches!(presence_of(member), Presence::Away | Presence::Lost)
        });
        let source = presence(self.source);
        let takes_part = |member: &Member| {
            !member.is_direct && ![source, presence_of(member)].contains(&Presence::Older)
        };
        let relays = |member: &Member| {
            let is_sound = matches!(
                flow_of(member.flow).status,
                Status::Running | Status::Completed
            );
            takes_part(member) && member.can_relay && !member.is_away && is_sound
        };
        let is_whole = |member: &&Member| flow_of(member.flow).status == Status::Completed;
        let own_copy = self
            .own_copy
            .filter(|&own| flow_of(own).status != Status::Failed);
        let direct = match source {
            Presence::Lost => Feed::Nothing,
            _ => own_copy.map_or(Feed::Source, Feed::Relay),
        };

        let whole = || {
            let members = self.members.iter();
            members.filter(is_whole).filter(|member| relays(member))
        };
        let whole_in: BTreeMap<&str, Feed> = whole()
            .filter_map(|member| Some((member.rack.as_deref()?, member.as_feed())))
            .collect();

        let mut next = direct;
        let mut next_rack = &self.source_rack;
        if direct == Feed::Nothing
            && let Some(first) = whole().next()
        {
            next = first.as_feed();
            next_rack = &first.rack;
        }
        let mut feeds = Vec::new();
        for member in &self.members {
            let entered = member.rack.as_deref().filter(|_| member.rack != *next_rack);
            let nearer = entered.and_then(|rack| whole_in.get(rack)).copied();
            let feed = if takes_part(member) {
                nearer.unwrap_or(next)
            } else {
                direct
            };
            if flow_of(member.flow).is_running() {
                feeds.push((member.flow, feed));
            }
            if relays(member) && feed != Feed::Nothing {
                next = member.as_feed();
                next_rack = &member.rack;
            }
        }
        feeds
    }

    /// A host that returns is behind the others, and would hold up any that it fed.
    fn send_absent_back(&mut self, is_absent: impl Fn(&Member) -> bool) {
        let has_left = |member: &mut Member| {
            let was_away = member.is_away;
            member.is_away = is_absent(member);
            member.is_away && !was_away
        };
        let leavers: Vec<Member> = self.members.extract_if(.., has_left).collect();
        self.members.extend(leavers);
    }

    /// Notes that the relay which `feed` supplies has failed to send `flow`. Says whether there is
    /// another way to try.
    pub(super) fn go_round(&mut self, flow: u32, feed: u32, cause: FailureCode) -> bool {
        if self.own_copy == Some(feed) {
            if cause != FailureCode::PeerUnreachable {
                self.own_copy = None;
            }
            return self.own_copy.is_none();
        }
        let (Some(receiver), Some(relay)) = (self.place_of(flow), self.place_of(feed)) else {
            return false;
        };
        let has_been_overtaken = self.members[relay].overtaken.contains(&flow);
        match cause {
            // It probably needs all that the relay does, and more.
            FailureCode::NotHeld if !has_been_overtaken && relay < receiver => {
                self.members[receiver].overtaken.push(feed);
                self.members[relay..=receiver].rotate_right(1);
            }
            FailureCode::NotHeld | FailureCode::PeerUnreachable => {
                self.members[receiver].is_direct = true;
            }
            _ => self.members[relay].can_relay = false,
        }
        true
    }

    fn place_of(&self, flow: u32) -> Option<usize> {
        self.members.iter().position(|member| member.flow == flow)
    }
}

impl Member {
    fn new(flow: u32, source: HostId, host: HostId, hosts: &Registry) -> Self {
        let rack = hosts[host].rack.clone();
        let mut link = hosts[host].usable;
        if rack != hosts[source].rack {
            // Hosts that can all keep up with what enters their rack then count as equally fast.
            let uplinks = [source, host].map(|end| hosts.uplink_of(end));
            let limits = uplinks.iter().flatten().map(|uplink| uplink.usable.0);
            link = Rate(limits.fold(link.0.min(hosts[source].usable.0), f64::min));
        }
        Self {
            flow,
            rack,
            link,
            pace: link.0 as u64,
            is_direct: false,
            can_relay: true,
            is_away: false,
            overtaken: Vec::new(),
            sent_then: None,
            suspect: None,
            demotions: 0,
        }
    }

    fn as_feed(&self) -> Feed {
        Feed::Relay(self.flow)
    }
}
