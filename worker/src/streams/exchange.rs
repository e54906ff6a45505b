//! The queues between a worker's tasks, and the backpressure on them. No I/O and no clock.
//!
//! Tuples of one lane are alike, so a queue holds counts, and their bytes exist only on links. A task sends
//! only while each of its lanes has few tuples without a receipt. A link therefore never has to stop reading,
//! and one slow task cannot block others that share it. Receipts are given once a tuple is processed, except on
//! a lane that closes a cycle, which gets them on arrival and is served first: no task can wait for itself.

use std::{
    collections::{BTreeMap, VecDeque},
    mem::take,
    time::Duration,
};

use convoy_placement::{
    PairRate,
    running::{Counts, Lane, Plan, Report, Wiring},
};

pub(super) const TICK: Duration = Duration::from_millis(50);
/// A lane may have as many tuples out as were received in this many ticks, so queues hold that much time
/// at any rate...
const WINDOW_TICKS: usize = 3;
/// ...and this many more, with which it grows.
const WINDOW_SPARE: u64 = 4;
/// Seconds of CPU in one batch.
const BATCH_CPU: f64 = 0.004;
const BATCH_TUPLES: f64 = 10_000.0;
/// Seconds of its rate that a source which was held back makes up for.
const CATCH_UP: f64 = 0.5;

#[derive(Debug, Clone, Copy)]
pub(super) enum Message {
    /// `lane` is the sender's number for it, and `slot` is the receiving task.
    Tuples {
        lane: usize,
        slot: usize,
        count: u64,
        feedback: bool,
    },
    Receipt {
        lane: usize,
        count: u64,
    },
}

/// Tuples from one lane. `peer` is a position in the plan's peers, or one past them for this worker.
#[derive(Clone, Copy)]
struct Parcel {
    peer: usize,
    lane: usize,
    count: u64,
    feedback: bool,
}

pub(super) struct Batch {
    pub(super) tuples: u64,
    /// It took as much CPU time as a batch may.
    pub(super) full: bool,
    parcels: Vec<Parcel>,
}

struct Task {
    name: String,
    lanes: std::ops::Range<usize>,
    batch: u64,
    source_rate: f64,
    /// The time up to which a source's tuples have been made.
    made_until: f64,
    busy: bool,
    inbox: VecDeque<Parcel>,
    processed: u64,
    /// Seconds used, now and at the last report.
    cpu: (f64, f64),
}

struct Outlet {
    lane: Lane,
    task: usize,
    peer: usize,
    sent: u64,
    reported: u64,
    received: u64,
    /// `received` at the latest ticks, oldest first.
    history: [u64; WINDOW_TICKS],
}

#[derive(Default)]
struct Peer {
    index: usize,
    /// Counts by lane.
    tuples: BTreeMap<usize, u64>,
    receipts: BTreeMap<usize, u64>,
    sent: u64,
    taken: u64,
}

pub(super) struct Exchange {
    tasks: Vec<Task>,
    outlets: Vec<Outlet>,
    peers: Vec<Peer>,
    woken: Vec<usize>,
    mailed: Vec<usize>,
    draining: bool,
    tuple_megabytes: f64,
    reported_at: f64,
}

impl Exchange {
    pub(super) fn new(plan: &Plan, wiring: &Wiring) -> Self {
        let indexes = plan.peers.iter().map(|peer| peer.index).chain([plan.index]);
        let peers: Vec<Peer> = indexes
            .map(|index| Peer {
                index,
                ..Peer::default()
            })
            .collect();
        let (mut tasks, mut outlets) = (Vec::new(), Vec::new());
        for (task, (name, planned)) in plan.tasks.iter().zip(&wiring.tasks).enumerate() {
            let first = outlets.len();
            outlets.extend(planned.lanes.iter().filter_map(|lane| {
                let peer = peers.iter().position(|peer| peer.index == lane.worker)?;
                let (lane, history) = (lane.clone(), [0; WINDOW_TICKS]);
                Some(Outlet {
                    lane,
                    task,
                    peer,
                    sent: 0,
                    reported: 0,
                    received: 0,
                    history,
                })
            }));
            tasks.push(Task {
                name: name.clone(),
                lanes: first..outlets.len(),
                batch: (BATCH_CPU / planned.cpu).clamp(1.0, BATCH_TUPLES) as u64,
                source_rate: planned.source_rate,
                made_until: 0.0,
                busy: false,
                inbox: VecDeque::new(),
                processed: 0,
                cpu: (0.0, 0.0),
            });
        }
        let (woken, mailed, tuple_megabytes) =
            (Vec::new(), Vec::new(), wiring.tuple_bytes as f64 / 1e6);
        Self {
            tasks,
            outlets,
            peers,
            woken,
            mailed,
            draining: false,
            tuple_megabytes,
            reported_at: 0.0,
        }
    }

    /// The next tuples for a task. Otherwise it must wait until it is woken, or for the time given.
    pub(super) fn begin(&mut self, task: usize, now: Duration) -> Result<Batch, Option<Duration>> {
        let task = &mut self.tasks[task];
        let room = self.outlets[task.lanes.clone()]
            .iter()
            .map(Outlet::room)
            .fold(task.batch, u64::min);
        if room == 0 {
            return Err(None);
        }
        let (mut tuples, mut parcels) = (0, Vec::new());
        while let Some(parcel) = task.inbox.pop_front_if(|_| tuples < room) {
            let count = parcel.count.min(room - tuples);
            tuples += count;
            parcels.push(Parcel { count, ..parcel });
            if count < parcel.count {
                task.queue(Parcel {
                    count: parcel.count - count,
                    ..parcel
                });
            }
        }
        let (now, making) = (now.as_secs_f64(), task.source_rate > 0.0 && !self.draining);
        if making {
            task.made_until = task.made_until.max(now - CATCH_UP - 1.0 / task.source_rate);
            let made = (((now - task.made_until) * task.source_rate) as u64).min(room - tuples);
            task.made_until += made as f64 / task.source_rate;
            tuples += made;
        }
        if tuples == 0 {
            let pause = || {
                Duration::from_secs_f64(
                    (task.made_until + 1.0 / task.source_rate - now).clamp(0.0, 1.0),
                )
            };
            return Err(making.then(pause));
        }
        task.busy = true;
        Ok(Batch {
            tuples,
            full: tuples == task.batch,
            parcels,
        })
    }

    /// Counts a batch as processed and sends what follows from it, in one step. The task has used `cpu` seconds.
    pub(super) fn finish(&mut self, task: usize, batch: Batch, cpu: f64) {
        let task = &mut self.tasks[task];
        (task.processed, task.cpu.0, task.busy) = (task.processed + batch.tuples, cpu, false);
        let processed = task.processed as f64;
        for lane in task.lanes.clone() {
            let outlet = &mut self.outlets[lane];
            let Lane {
                share,
                phase,
                slot,
                feedback,
                ..
            } = outlet.lane;
            // The small term keeps three thirds from falling short of one.
            let count = ((processed * share + phase + 1e-6) as u64).saturating_sub(outlet.sent);
            outlet.sent += count;
            let peer = outlet.peer;
            if count > 0 {
                self.peers[peer].sent = self.peers[peer].sent.wrapping_add(count);
                self.post(
                    peer,
                    Message::Tuples {
                        lane,
                        slot,
                        count,
                        feedback,
                    },
                );
            }
        }
        for Parcel {
            peer,
            lane,
            count,
            feedback,
        } in batch.parcels
        {
            self.peers[peer].taken += count;
            if !feedback {
                self.post(peer, Message::Receipt { lane, count });
            }
        }
    }

    fn post(&mut self, peer: usize, message: Message) {
        if peer + 1 == self.peers.len() {
            self.deliver(peer, message);
            return;
        }
        self.mailed.push(peer);
        match message {
            Message::Tuples { lane, count, .. } => {
                *self.peers[peer].tuples.entry(lane).or_default() += count
            }
            Message::Receipt { lane, count } => {
                *self.peers[peer].receipts.entry(lane).or_default() += count
            }
        }
    }

    /// Takes in a message. Gives nothing if it names a task or a lane that is not here.
    pub(super) fn deliver(&mut self, peer: usize, message: Message) -> Option<()> {
        match message {
            Message::Tuples {
                lane,
                slot,
                count,
                feedback,
            } => {
                self.tasks.get_mut(slot)?.queue(Parcel {
                    peer,
                    lane,
                    count,
                    feedback,
                });
                self.woken.push(slot);
                if feedback {
                    self.post(peer, Message::Receipt { lane, count });
                }
            }
            Message::Receipt { lane, count } => {
                let outlet = self.outlets.get_mut(lane)?;
                self.woken
                    .extend((outlet.room() == 0).then_some(outlet.task));
                outlet.received = outlet
                    .received
                    .checked_add(count)
                    .filter(|&all| all <= outlet.sent)?;
            }
        }
        Some(())
    }

    /// All that waits to go to a peer.
    pub(super) fn collect(&mut self, peer: usize) -> Vec<Message> {
        let peer = &mut self.peers[peer];
        let receipts = take(&mut peer.receipts)
            .into_iter()
            .map(|(lane, count)| Message::Receipt { lane, count });
        let tuples = take(&mut peer.tuples).into_iter().map(|(lane, count)| {
            let Lane { slot, feedback, .. } = self.outlets[lane].lane;
            Message::Tuples {
                lane,
                slot,
                count,
                feedback,
            }
        });
        receipts.chain(tuples).collect()
    }

    /// The tasks that may be able to go on since this was last asked.
    pub(super) fn take_woken(&mut self) -> impl Iterator<Item = usize> {
        self.woken.drain(..)
    }

    /// The peers that have had something to collect added since this was last asked.
    pub(super) fn peers_with_mail(&mut self) -> impl Iterator<Item = usize> {
        self.mailed.drain(..)
    }

    pub(super) fn tick(&mut self) {
        for outlet in &mut self.outlets {
            outlet.history.rotate_left(1);
            outlet.history[WINDOW_TICKS - 1] = outlet.received;
        }
    }

    /// Stops the sources.
    pub(super) fn drain(&mut self) {
        self.draining = true;
    }

    pub(super) fn report(&mut self, now: Duration) -> Report {
        let seconds = now.as_secs_f64();
        let span = (seconds - std::mem::replace(&mut self.reported_at, seconds)).max(1e-3);
        let loads = self.tasks.iter_mut().map(|task| {
            (
                task.name.clone(),
                (task.cpu.0 - std::mem::replace(&mut task.cpu.1, task.cpu.0)) / span,
            )
        });
        let loads = loads.collect();
        let rates = self.outlets.iter_mut().map(|outlet| {
            let tuples = outlet.sent - std::mem::replace(&mut outlet.reported, outlet.sent);
            let (from, to) = (self.tasks[outlet.task].name.clone(), outlet.lane.to.clone());
            PairRate {
                from,
                to,
                rate: tuples as f64 * self.tuple_megabytes / span,
            }
        });
        let counts = Counts {
            seconds,
            // A source in mid-batch has yet to send what it made.
            draining: self.draining
                && !self
                    .tasks
                    .iter()
                    .any(|task| task.busy && task.source_rate > 0.0),
            processed: self.tasks.iter().map(|task| task.processed).collect(),
            sent: self
                .peers
                .iter()
                .map(|peer| (peer.index, peer.sent))
                .collect(),
            taken: self
                .peers
                .iter()
                .map(|peer| (peer.index, peer.taken))
                .collect(),
        };
        Report {
            loads,
            rates: rates.collect(),
            counts: Some(counts),
        }
    }
}

impl Task {
    fn queue(&mut self, parcel: Parcel) {
        let same = |queued: &&mut Parcel| (queued.peer, queued.lane) == (parcel.peer, parcel.lane);
        match self.inbox.iter_mut().find(same) {
            Some(queued) => queued.count = queued.count.saturating_add(parcel.count),
            None if parcel.feedback => self.inbox.push_front(parcel),
            None => self.inbox.push_back(parcel),
        }
    }
}

impl Outlet {
    /// How many more tuples its task may process.
    fn room(&self) -> u64 {
        let window = WINDOW_SPARE + (self.received - self.history[0]);
        (window.saturating_sub(self.sent - self.received) as f64 / self.lane.share).ceil() as u64
    }
}

#[cfg(test)]
mod tests;
