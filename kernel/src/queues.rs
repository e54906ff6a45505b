//! The interface's queues: an HTB class for each direct flow, with a token bucket filter inside.
//!
//! ```text
//! c0f1:  HTB. A packet that names no class passes it unqueued.
//! ├─ c0f1:1  the link, which lends what its classes leave unused
//! │  └─ c0f1:N  a direct flow ─ N:  its filter
//! └─ c0f1:2  the sink, which drops everything
//! ```

mod messages;
mod throttle;

use std::{
    collections::{BTreeMap, BTreeSet},
    thread,
    time::{Duration, Instant},
};

use convoy_control::{
    shaper::{Change, ClassCount, ProgramId},
    sync::ClassId,
};
use convoy_scheduler::{Bytes, Rate};
use netlink_sys::protocols::NETLINK_ROUTE;

use self::{
    messages::{Existing, Messages, TC_H_ROOT},
    throttle::{Sizing, Throttle},
};
use crate::{
    Error,
    error::Explain,
    interface::Interface,
    netlink::{Refusal, Request, Socket},
    nudge::Nudge,
};

/// The handle by which the queues are known for Convoy's.
const ROOT: u32 = 0xc0f1_0000;
/// A socket with this priority is never queued, whatever rule it matches.
pub const UNQUEUED: u32 = ROOT;
const LINK: u32 = ROOT + 1;
pub(crate) const SINK: u32 = ROOT + 2;
const FIRST_FLOW: u32 = ROOT + 0x10;

const HTB: &str = "HTB (CONFIG_NET_SCH_HTB)";
const HTB_AND_TBF: &str = "HTB or TBF (CONFIG_NET_SCH_HTB, CONFIG_NET_SCH_TBF)";
/// How long opened queues have to empty before they are removed, and how often they are looked at.
const EMPTYING: Duration = Duration::from_millis(500);
const EMPTYING_POLL: Duration = Duration::from_millis(2);

/// The priority that puts a packet in a class.
pub(crate) fn handle_of(class: ClassId) -> u32 {
    FIRST_FLOW + u32::from(class.0)
}

fn class_of(handle: u32) -> Option<ClassId> {
    let number = handle.checked_sub(FIRST_FLOW)?;
    number.try_into().ok().map(ClassId)
}

pub(crate) struct Queues {
    name: String,
    socket: Socket,
    messages: Messages,
    sizing: Sizing,
    nudge: Nudge,
    classes: BTreeMap<ClassId, Throttle>,
}

impl Queues {
    pub(crate) fn install(interface: &Interface, link: Rate) -> Result<Self, Error> {
        let mut queues = Self {
            name: interface.name.clone(),
            socket: Socket::open(NETLINK_ROUTE).explain("open a netlink socket", "netlink")?,
            messages: Messages::new(interface.properties.index),
            sizing: Sizing::new(interface.properties, link),
            nudge: Nudge::open(interface)?,
            classes: BTreeMap::new(),
        };
        queues.refuse_others()?;
        queues.remove();
        let messages = queues.messages;
        let link = queues.sizing.link();
        let action = format_args!("add queues to {}", interface.name);
        let requests = [
            messages.add_root(ROOT),
            messages.set_class(LINK, ROOT, link),
            messages.set_class(SINK, ROOT, link),
        ];
        queues.socket.call(requests).explain(action, HTB)?;
        // The sink is a filter too, which shows at once whether the kernel has them.
        let filter = messages.set_filter(SINK, queues.sizing.filter_of_sink());
        queues.socket.call([filter]).explain(action, HTB_AND_TBF)?;
        Ok(queues)
    }

    pub(crate) fn is_link_slow(&self) -> bool {
        self.sizing.is_slow
    }

    /// The qdiscs that the kernel gives an interface by itself have no handle.
    fn refuse_others(&mut self) -> Result<(), Error> {
        let name = &self.name;
        let listed = self.socket.dump(self.messages.list_qdiscs());
        let listed = listed.explain(
            format_args!("list the queues of {name}"),
            "CONFIG_NET_SCHED",
        )?;
        let existing: Vec<Existing> = self.messages.egress_qdiscs(&listed).collect();
        let is_ours = |qdisc: &Existing| {
            qdisc.handle == ROOT && qdisc.parent == TC_H_ROOT && qdisc.kind == "htb"
        };
        match existing.iter().find(|qdisc| qdisc.handle != 0) {
            Some(other) if !existing.iter().any(is_ours) => Err(Error(format!(
                "{name} has a {} qdisc that someone else configured, and Convoy will not replace \
                 it; if it can go, run `tc qdisc del dev {name} root`",
                other.kind
            ))),
            _ => Ok(()),
        }
    }

    /// Says whether any class may now send sooner than the kernel has planned.
    pub(crate) fn apply(
        &mut self,
        changes: &[Change],
        forwarded: &BTreeSet<ProgramId>,
    ) -> Result<bool, Error> {
        let mut requests = Vec::new();
        let mut has_sped_up = false;
        for &change in changes {
            let (class, throttle) = match change {
                Change::AddClass(class, pace) => (class, self.sizing.throttle(pace, None)),
                Change::SetPace(class, pace) => {
                    (class, self.sizing.throttle(pace, self.classes.get(&class)))
                }
                Change::Steer(program, _, class) if forwarded.contains(&program) => {
                    let Some(&throttle) = self.classes.get(&class) else {
                        continue;
                    };
                    (class, self.sizing.for_forwarded(throttle))
                }
                Change::RemoveClass(class) => {
                    self.classes.remove(&class);
                    requests.push(self.messages.remove_class(handle_of(class)));
                    continue;
                }
                _ => continue,
            };
            let before = self.classes.insert(class, throttle);
            has_sped_up |= before.is_some_and(|before| throttle.filter.rate > before.filter.rate);
            self.add_requests(class, before, throttle, &mut requests);
        }
        let action = format_args!("set rates on {}", self.name);
        self.socket.call(requests).explain(action, HTB_AND_TBF)?;
        Ok(has_sped_up)
    }

    fn add_requests(
        &self,
        class: ClassId,
        before: Option<Throttle>,
        throttle: Throttle,
        requests: &mut Vec<Request>,
    ) {
        let handle = handle_of(class);
        if before.is_none_or(|before| before.class != throttle.class) {
            requests.push(self.messages.set_class(handle, LINK, throttle.class));
        }
        if before.is_none_or(|before| before.filter != throttle.filter) {
            requests.push(self.messages.set_filter(handle, throttle.filter));
        }
    }

    /// Counts payload, as the daemon's own flows do.
    pub(crate) fn count(&mut self) -> Result<Vec<ClassCount>, Error> {
        if self.classes.is_empty() {
            return Ok(Vec::new());
        }
        self.count_if_present()
    }

    pub(crate) fn check(&mut self) -> Result<(), Error> {
        self.count_if_present().map(drop)
    }

    fn count_if_present(&mut self) -> Result<Vec<ClassCount>, Error> {
        let counted = self.count_all();
        let name = &self.name;
        let counted = counted.explain(format_args!("read the queues of {name}"), HTB)?;
        counted.ok_or_else(|| Error(format!("someone has removed the queues of {name}")))
    }

    /// Nothing if the queues are not there.
    fn count_all(&mut self) -> Result<Option<Vec<ClassCount>>, Refusal> {
        let listed = self.socket.dump(self.messages.list_classes(ROOT))?;
        let share = self.sizing.payload_share();
        let counts = listed.iter().filter_map(|body| {
            let stats = messages::class_stats(body.payload())?;
            Some(ClassCount {
                class: class_of(stats.handle)?,
                sent: Bytes((stats.sent as f64 * share) as u64),
                backlog: Bytes(stats.backlog.into()),
            })
        });
        Ok((!listed.is_empty()).then(|| counts.collect()))
    }

    /// Removes Convoy's queues, whichever daemon made them, once they have sent what they hold. A
    /// connection that lost those packets would wait seconds to send them again.
    ///
    /// What fails here has already gone, or is someone else's.
    fn remove(&mut self) {
        let mut requests = Vec::new();
        for count in self.count_all().ok().flatten().unwrap_or_default() {
            self.add_requests(count.class, None, Throttle::REMOVING, &mut requests);
        }
        let _ = self.socket.call(requests);
        let began = Instant::now();
        while self.holds_packets() && began.elapsed() < EMPTYING {
            let _ = self.nudge.send();
            thread::sleep(EMPTYING_POLL);
        }
        let _ = self.socket.call([self.messages.remove_root(ROOT)]);
    }

    fn holds_packets(&mut self) -> bool {
        let counts = self.count_all().ok().flatten().unwrap_or_default();
        counts.iter().any(|count| count.backlog > Bytes(0))
    }
}

impl Drop for Queues {
    fn drop(&mut self) {
        self.remove();
    }
}
