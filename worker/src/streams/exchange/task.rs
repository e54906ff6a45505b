//! One task's queue of tuples, and the tuples that it makes if it is a source. Times are seconds.

use std::{collections::VecDeque, ops::Range, time::Duration};

use super::super::tuple::Tuples;

/// The most CPU time in one batch, which bounds how long its receipts wait.
const BATCH_CPU: f64 = 0.004;
/// Bounds a batch of tuples that cost next to nothing.
const BATCH_TUPLES: f64 = 10_000.0;
/// How much of its lost time a source that was held back makes up for.
const CATCH_UP: f64 = 0.5;
/// The longest that a source sleeps, however low its rate.
const LONGEST_SLEEP: f64 = 1.0;

/// Tuples that came on one of a peer's lanes.
pub(super) struct Input {
    pub(super) peer: usize,
    pub(super) lane: usize,
    pub(super) tuples: Tuples,
    pub(super) feedback: bool,
}

#[derive(Default)]
pub(crate) struct Batch {
    /// How many tuples the task is to make itself.
    pub(crate) made: u64,
    /// The task's supply has run out or been stopped, and it gets no batch after this.
    pub(crate) is_last: bool,
    /// It takes as much CPU time as a batch may.
    pub(crate) full: bool,
    pub(super) inputs: Vec<Input>,
}

impl Batch {
    pub(in crate::streams) fn inputs(&self) -> impl Iterator<Item = &Tuples> {
        self.inputs.iter().map(|input| &input.tuples)
    }

    pub(crate) fn len(&self) -> u64 {
        self.made + self.inputs().map(Tuples::len).sum::<u64>()
    }
}

/// What a task with nothing to process must do.
pub(crate) enum Wait {
    UntilWoken,
    /// Or until it is woken, if that is sooner.
    For(Duration),
}

pub(super) struct Task {
    pub(super) name: String,
    /// The numbers of the lanes that it sends on.
    pub(super) lanes: Range<usize>,
    pub(super) processed: u64,
    /// The tuples in a full batch.
    batch_size: u64,
    /// Tuples a second, or 0 if it is not a source.
    source_rate: f64,
    /// The time up to which a source's tuples have been made.
    made_until: f64,
    /// The tuples that it has yet to make, if it is a source that ends and has not.
    supply: Option<u64>,
    /// It is in a batch that makes tuples.
    is_making: bool,
    queue: VecDeque<Input>,
    cpu: f64,
    reported_cpu: f64,
}

impl Task {
    pub(super) fn new(
        name: &str,
        lanes: Range<usize>,
        cpu_per_tuple: f64,
        source_rate: f64,
    ) -> Self {
        Self {
            name: name.to_owned(),
            lanes,
            processed: 0,
            batch_size: (BATCH_CPU / cpu_per_tuple).clamp(1.0, BATCH_TUPLES) as u64,
            source_rate,
            made_until: 0.0,
            supply: None,
            is_making: false,
            queue: VecDeque::new(),
            cpu: 0.0,
            reported_cpu: 0.0,
        }
    }

    pub(super) fn set_supply(&mut self, tuples: u64) {
        self.supply = Some(tuples);
    }

    /// Whether it will send more, even if it is told to drain and gets nothing.
    pub(super) fn is_busy_source(&self) -> bool {
        self.is_making || self.supply.is_some()
    }

    pub(super) fn queue(&mut self, input: Input) {
        let same_lane =
            |queued: &&mut Input| queued.peer == input.peer && queued.lane == input.lane;
        match self.queue.iter_mut().find(same_lane) {
            Some(queued) => queued.tuples.append(input.tuples),
            None if input.feedback => self.queue.push_front(input),
            None => self.queue.push_back(input),
        }
    }

    /// Starts a batch of at most `room` tuples. While `draining`, a source makes none.
    pub(super) fn begin(&mut self, room: u64, now: f64, draining: bool) -> Result<Batch, Wait> {
        let room = room.min(self.batch_size);
        if room == 0 {
            return Err(Wait::UntilWoken);
        }
        let mut batch = Batch {
            inputs: self.dequeue(room),
            ..Batch::default()
        };
        let is_paced = self.source_rate > 0.0 && !draining;
        if let Some(left) = self.supply {
            batch.made = if draining { 0 } else { left.min(room) };
            batch.is_last = batch.made == 0;
            self.supply = (!batch.is_last).then_some(left - batch.made);
        } else if is_paced {
            batch.made = self.make(room - batch.len(), now);
        }
        match batch.len() {
            0 if is_paced => Err(Wait::For(self.until_next_tuple(now))),
            0 if !batch.is_last => Err(Wait::UntilWoken),
            tuples => {
                self.is_making = batch.made > 0 || batch.is_last;
                batch.full = tuples == self.batch_size;
                Ok(batch)
            }
        }
    }

    /// `cpu` is all that the task has used so far.
    pub(super) fn finish(&mut self, batch: &Batch, cpu: f64) {
        self.processed += batch.len();
        self.cpu = cpu;
        self.is_making = false;
    }

    /// The CPU time used since this was last asked.
    pub(super) fn take_unreported_cpu(&mut self) -> f64 {
        let cpu = self.cpu - self.reported_cpu;
        self.reported_cpu = self.cpu;
        cpu
    }

    /// Takes up to `room` tuples. What is left of a lane's is queued again, so that lanes take
    /// turns.
    fn dequeue(&mut self, mut room: u64) -> Vec<Input> {
        let mut inputs = Vec::new();
        while room > 0
            && let Some(mut input) = self.queue.pop_front()
        {
            let tuples = input.tuples.take(room);
            room -= tuples.len();
            inputs.push(Input { tuples, ..input });
            if input.tuples.len() > 0 {
                self.queue(input);
            }
        }
        inputs
    }

    /// Makes up to `room` of the tuples that are due by `now`, and returns how many.
    fn make(&mut self, room: u64, now: f64) -> u64 {
        let earliest = now - CATCH_UP - 1.0 / self.source_rate;
        self.made_until = self.made_until.max(earliest);
        let due = ((now - self.made_until) * self.source_rate) as u64;
        let made = due.min(room);
        self.made_until += made as f64 / self.source_rate;
        made
    }

    fn until_next_tuple(&self, now: f64) -> Duration {
        let next = self.made_until + 1.0 / self.source_rate;
        Duration::from_secs_f64((next - now).clamp(0.0, LONGEST_SLEEP))
    }
}
