//! Finding the hosts that hold a chain up, and what each hop can use.

use std::time::Duration;

use convoy_scheduler::{Bytes, Rate, Timestamp};

use super::{Chain, Member};
use crate::{Status, cluster::flow::Flow};

/// A chain is judged over this long. It outlasts a sync to disk, or a new connection's start.
const PERIOD: Duration = Duration::from_millis(400);
/// A hop is slow if it moves less than this share of what it could have.
const KEEPING_UP: f64 = 0.6;
/// A hop has all but caught up with its relay if it is within so many bytes, or so much of its link.
const CLOSE_BYTES: f64 = 256.0 * 1024.0;
const CLOSE_TIME: Duration = Duration::from_millis(50);
/// Each move costs a new attempt, so where everything is slow the moving must stop.
const MOST_DEMOTIONS: u8 = 2;
/// A hop is taken to have been granted all that it asked for, if it got this share.
const SATISFIED: f64 = 0.99;

/// A hop that was slow, and its rate in bytes a second.
struct Slow {
    flow: u32,
    /// The place of its relay.
    sender: Option<usize>,
    pace: u64,
}

impl Chain {
    /// Sends back the hosts that have been slow of late.
    pub(in crate::cluster) fn judge(&mut self, flows: &[Flow], is_paced: bool, now: Timestamp) {
        let period = now - self.judged_at;
        if period < PERIOD {
            return;
        }
        self.judged_at = now;
        let slow = self.find_slow(flows, is_paced, period.as_secs_f64());
        for member in &mut self.members {
            member.sent_then = Some(flows[member.flow as usize].sent);
        }
        if let Some(slow) = slow {
            self.blame(&slow);
        }
    }

    /// Notes that a flow has a new feed. It sends some bytes again, which looks like standing still.
    pub(in crate::cluster) fn note_new_feeds(&mut self, has_new_feed: impl Fn(u32) -> bool) {
        for member in &mut self.members {
            if has_new_feed(member.flow) {
                member.sent_then = None;
            }
        }
    }

    /// The first slow hop that has others behind it. Those have been slow only through it.
    fn find_slow(&mut self, flows: &[Flow], is_paced: bool, seconds: f64) -> Option<Slow> {
        let flow_of = |member: &Member| &flows[member.flow as usize];
        let moved = |member: &Member| Some((flow_of(member).sent - member.sent_then?).0 as f64);
        let is_in_line =
            |member: &Member| !member.is_away && !member.is_direct && flow_of(member).is_running();
        let last = self.members.iter().rposition(is_in_line)?;
        for place in 0..=last {
            let member = &self.members[place];
            let flow = flow_of(member);
            let is_moving = is_in_line(member) && !flow.sent_last_byte;
            let Some(own) = moved(member).filter(|_| is_moving) else {
                continue;
            };
            let mut before = self.members[..place].iter();
            let sender = flow
                .feed()
                .and_then(|feed| before.rposition(|other| other.flow == feed));
            let relay = sender.map(|sender| &self.members[sender]);
            let by_pace =
                member.pace.min(relay.map_or(u64::MAX, |relay| relay.pace)) as f64 * seconds;
            // A hop that uses its whole grant is held by the policy, and no other would do better.
            let is_held = is_paced && flow.demand.is_none();
            let (could, available) = match relay.filter(|relay| flow_of(relay).is_running()) {
                Some(relay) if is_held && relay.rack != member.rack => continue,
                Some(relay) => (
                    moved(relay).unwrap_or(0.0).min(by_pace),
                    flow_of(relay).sent,
                ),
                None if is_held || self.source_is_slow => continue,
                None => (by_pace, flow.size.unwrap_or_default()),
            };
            let lag = (available - flow.sent).0 as f64;
            let is_slow = own < KEEPING_UP * could && lag > own.max(CLOSE_BYTES);
            let slow = Slow {
                flow: member.flow,
                sender,
                pace: (own / seconds) as u64,
            };
            // The last is judged only to tell whether its relay was at fault for the one before.
            let is_worth_it = member.demotions < MOST_DEMOTIONS && place < last;
            let suspect = self.suspect_of(sender);
            if !is_slow {
                *suspect = None;
            } else if is_worth_it || suspect.is_some_and(|other| other != slow.flow) {
                return Some(slow);
            }
        }
        None
    }

    fn suspect_of(&mut self, sender: Option<usize>) -> &mut Option<u32> {
        match sender {
            Some(place) => &mut self.members[place].suspect,
            None => &mut self.source_suspect,
        }
    }

    /// Either end of a hop may be the slow one. The receiver is taken for it, until the next
    /// receiver from the same sender is slow too.
    fn blame(&mut self, slow: &Slow) {
        let suspect = self.suspect_of(slow.sender);
        let Some(cleared) = suspect.take().filter(|&other| other != slow.flow) else {
            *suspect = Some(slow.flow);
            self.move_by_pace(slow.flow, Some(slow.pace));
            return;
        };
        match slow.sender {
            Some(place) => self.move_by_pace(self.members[place].flow, Some(slow.pace)),
            None => self.source_is_slow = true,
        }
        self.move_by_pace(cleared, None);
    }

    /// Gives a member a `pace`, or that of its link again, and puts it behind all that are as
    /// fast, or behind those of them that share its rack.
    fn move_by_pace(&mut self, flow: u32, pace: Option<u64>) {
        let Some(place) = self.place_of(flow) else {
            return;
        };
        let mut member = self.members.remove(place);
        member.pace = pace.unwrap_or(member.link.0 as u64);
        member.demotions = member.demotions.saturating_add(pace.is_some().into());
        let is_ahead = |other: &Member| other.pace >= member.pace && !other.is_away;
        let is_beside = |other: &Member| {
            let shares_rack = other.rack.is_some() && other.rack == member.rack;
            shares_rack && other.pace == member.pace && !other.is_away
        };
        let last_beside = self.members.iter().rposition(is_beside);
        let last_ahead = last_beside.or_else(|| self.members.iter().rposition(is_ahead));
        self.members
            .insert(last_ahead.map_or(0, |place| place + 1), member);
    }

    /// Has each hop that waits for its relay ask for the rate at which that relay is being fed. Its
    /// own demand shows only what it used, and the hops would get up to speed one after another.
    /// Says whether any hop's wish has changed.
    pub(in crate::cluster) fn pass_on_rates(&self, flows: &mut [Flow]) -> bool {
        let mut has_new_wishes = false;
        let mut inflows = Vec::new();
        for member in &self.members {
            let flow = &flows[member.flow as usize];
            let relay = flow.feed().map(|feed| (feed, &flows[feed as usize]));
            let close = CLOSE_BYTES.max(member.link.0 * CLOSE_TIME.as_secs_f64());
            let supply = relay
                .filter(|(_, relay)| relay.status == Status::Running)
                .filter(|(_, relay)| relay.sent - flow.sent <= Bytes(close as u64))
                .and_then(|(feed, _)| inflows.iter().rfind(|(index, _)| *index == feed))
                .map(|&(_, inflow)| inflow);

            let granted = flow.grant.unwrap_or(member.link);
            let was_satisfied = flow
                .wish()
                .is_some_and(|wish| granted.0 >= SATISFIED * wish.0);
            let flow = &mut flows[member.flow as usize];
            let earlier_wish = flow.wish();
            if let Some(copy) = &mut flow.copy {
                copy.supply = supply.unwrap_or(Rate(0.0));
            }
            has_new_wishes |= flow.wish() != earlier_wish;
            let inflow = flow.wish().filter(|_| was_satisfied).unwrap_or(granted);
            inflows.push((member.flow, inflow));
        }
        has_new_wishes
    }
}
