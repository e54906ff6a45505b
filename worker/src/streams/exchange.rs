//! The queues between a worker's tasks, and the backpressure on them. No I/O and no clock.
//!
//! A task sends only while each of its lanes has few tuples without a receipt. A link therefore
//! never has to stop reading, and one slow task cannot block others that share it. Receipts are
//! given once a tuple is processed, except on a lane that closes a cycle, which gets them on arrival
//! and is served first: no task can wait for itself. Each lane keeps its tuples in order.

mod output;
mod task;
#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, mem::take, time::Duration};

use convoy_placement::{
    PairRate,
    running::{Counts, Plan, Report, Wiring},
};

pub(super) use self::task::{Batch, Wait};
use self::{
    output::Output,
    task::{Input, Task},
};
use super::{program::Emitted, tuple::Tuples};

/// How often [`Exchange::tick`] is to be called.
pub(super) const TICK: Duration = Duration::from_millis(50);
/// Keeps the rates in two reports of the same instant finite.
const SHORTEST_REPORT_SECONDS: f64 = 1e-3;
const BYTES_PER_MEGABYTE: f64 = 1e6;

#[derive(Debug)]
pub(super) enum Message {
    /// `lane` is the sender's number for it, and `slot` is the receiving task.
    Tuples {
        lane: usize,
        slot: usize,
        tuples: Tuples,
        feedback: bool,
    },
    Receipt {
        lane: usize,
        count: u64,
    },
}

/// A message names a task or a lane that is not here, or tuples that were never sent.
#[derive(Debug)]
pub(super) struct InvalidMessage;

#[derive(Default)]
struct Peer {
    /// Its number among the job's workers.
    index: usize,
    /// What waits to be sent to it, by lane.
    tuples: BTreeMap<usize, Tuples>,
    receipts: BTreeMap<usize, u64>,
    /// Tuples ever sent to it.
    sent: u64,
    /// Tuples from it that have been processed.
    taken: u64,
}

/// Methods name a peer by its position in the plan's peers. One past those is this worker itself.
pub(super) struct Exchange {
    tasks: Vec<Task>,
    /// The lanes of all tasks, by number.
    outputs: Vec<Output>,
    peers: Vec<Peer>,
    runnable_tasks: Vec<usize>,
    sendable_peers: Vec<usize>,
    draining: bool,
    tuple_bytes: u64,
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
        let mut tasks = Vec::new();
        let mut outputs = Vec::new();
        for (name, planned) in plan.tasks.iter().zip(&wiring.tasks) {
            let first = outputs.len();
            for lane in &planned.lanes {
                if let Some(peer) = peers.iter().position(|peer| peer.index == lane.worker) {
                    outputs.push(Output::new(lane.clone(), tasks.len(), peer));
                }
            }
            let lanes = first..outputs.len();
            tasks.push(Task::new(name, lanes, planned.cpu, planned.source_rate));
        }
        Self {
            tasks,
            outputs,
            peers,
            runnable_tasks: Vec::new(),
            sendable_peers: Vec::new(),
            draining: false,
            tuple_bytes: wiring.tuple_bytes as u64,
            reported_at: 0.0,
        }
    }

    /// Makes a task a source of so many tuples, as fast as they are taken.
    pub(super) fn set_supply(&mut self, task: usize, tuples: u64) {
        self.tasks[task].set_supply(tuples);
    }

    /// The next tuples for a task to process, or how long it must wait.
    pub(super) fn begin(&mut self, task: usize, now: Duration) -> Result<Batch, Wait> {
        let task = &mut self.tasks[task];
        let outputs = &self.outputs[task.lanes.clone()];
        let room = outputs.iter().map(Output::room).min().unwrap_or(u64::MAX);
        task.begin(room, now.as_secs_f64(), self.draining)
    }

    /// Counts a batch as processed and sends what follows from it, in one step. The task has used
    /// `cpu` seconds.
    pub(super) fn finish(&mut self, task: usize, batch: &Batch, emitted: &Emitted, cpu: f64) {
        let task = &mut self.tasks[task];
        task.finish(batch, cpu);
        let processed = task.processed;
        for (position, lane) in task.lanes.clone().enumerate() {
            let output = &mut self.outputs[lane];
            let (tuples, bytes) = match emitted {
                Emitted::Shares(choice) => {
                    let tuples = output.due(processed, choice);
                    let bytes = tuples.len().saturating_mul(self.tuple_bytes);
                    (tuples, bytes)
                }
                Emitted::Routed(parcels) => match parcels.get(position) {
                    Some(parcel) => (parcel.tuples.clone(), parcel.bytes),
                    None => continue,
                },
            };
            if tuples.len() > 0 {
                output.add_sent(tuples.len(), bytes);
                let peer = output.peer;
                self.peers[peer].sent = self.peers[peer].sent.wrapping_add(tuples.len());
                self.send(peer, self.tuples(lane, tuples));
            }
        }
        for input in &batch.inputs {
            let count = input.tuples.len();
            self.peers[input.peer].taken += count;
            if !input.feedback {
                let lane = input.lane;
                self.send(input.peer, Message::Receipt { lane, count });
            }
        }
    }

    /// The message for tuples on one of this worker's lanes.
    fn tuples(&self, lane: usize, tuples: Tuples) -> Message {
        let planned = &self.outputs[lane].lane;
        Message::Tuples {
            lane,
            slot: planned.slot,
            tuples,
            feedback: planned.feedback,
        }
    }

    fn send(&mut self, peer: usize, message: Message) {
        let is_this_worker = peer + 1 == self.peers.len();
        if is_this_worker {
            // A plan's lanes lead only to its own tasks.
            let _ = self.deliver(peer, message);
            return;
        }
        self.sendable_peers.push(peer);
        let peer = &mut self.peers[peer];
        match message {
            Message::Tuples { lane, tuples, .. } => {
                peer.tuples.entry(lane).or_default().append(tuples)
            }
            Message::Receipt { lane, count } => *peer.receipts.entry(lane).or_default() += count,
        }
    }

    /// Takes in a message from `peer`.
    pub(super) fn deliver(&mut self, peer: usize, message: Message) -> Result<(), InvalidMessage> {
        match message {
            Message::Tuples {
                lane,
                slot,
                tuples,
                feedback,
            } => {
                let count = tuples.len();
                let task = self.tasks.get_mut(slot).ok_or(InvalidMessage)?;
                task.queue(Input {
                    peer,
                    lane,
                    tuples,
                    feedback,
                });
                self.runnable_tasks.push(slot);
                if feedback {
                    self.send(peer, Message::Receipt { lane, count });
                }
            }
            Message::Receipt { lane, count } => {
                let output = self.outputs.get_mut(lane).ok_or(InvalidMessage)?;
                if count > output.in_flight() {
                    return Err(InvalidMessage);
                }
                if output.room() == 0 {
                    self.runnable_tasks.push(output.task);
                }
                output.add_receipt(count);
            }
        }
        Ok(())
    }

    /// All that waits to go to a peer.
    pub(super) fn collect(&mut self, peer: usize) -> Vec<Message> {
        let mut messages = Vec::new();
        for (lane, count) in take(&mut self.peers[peer].receipts) {
            messages.push(Message::Receipt { lane, count });
        }
        for (lane, tuples) in take(&mut self.peers[peer].tuples) {
            messages.push(self.tuples(lane, tuples));
        }
        messages
    }

    /// The tasks that may be able to go on since this was last asked.
    pub(super) fn take_runnable_tasks(&mut self) -> impl Iterator<Item = usize> {
        self.runnable_tasks.drain(..)
    }

    /// The peers that have had something to collect added since this was last asked.
    pub(super) fn take_sendable_peers(&mut self) -> impl Iterator<Item = usize> {
        self.sendable_peers.drain(..)
    }

    pub(super) fn tick(&mut self) {
        for output in &mut self.outputs {
            output.tick();
        }
    }

    /// Stops the sources.
    pub(super) fn drain(&mut self) {
        self.draining = true;
        self.runnable_tasks.extend(0..self.tasks.len());
    }

    /// The loads and rates since the last report, and the counts so far.
    pub(super) fn report(&mut self, now: Duration) -> Report {
        let seconds = now.as_secs_f64();
        let span = (seconds - self.reported_at).max(SHORTEST_REPORT_SECONDS);
        self.reported_at = seconds;
        let mut report = Report {
            loads: BTreeMap::new(),
            rates: Vec::new(),
            counts: Some(self.counts(seconds)),
        };
        for task in &mut self.tasks {
            let cpu = task.take_unreported_cpu();
            report.loads.insert(task.name.clone(), cpu / span);
        }
        for output in &mut self.outputs {
            let bytes = output.take_unreported();
            report.rates.push(PairRate {
                from: self.tasks[output.task].name.clone(),
                to: output.lane.to.clone(),
                rate: bytes as f64 / BYTES_PER_MEGABYTE / span,
            });
        }
        report
    }

    fn counts(&self, seconds: f64) -> Counts {
        let peers = || self.peers.iter();
        Counts {
            seconds,
            // A source in mid-batch has yet to send what it made.
            draining: self.draining && !self.tasks.iter().any(Task::is_busy_source),
            processed: self.tasks.iter().map(|task| task.processed).collect(),
            sent: peers().map(|peer| (peer.index, peer.sent)).collect(),
            taken: peers().map(|peer| (peer.index, peer.taken)).collect(),
        }
    }
}
