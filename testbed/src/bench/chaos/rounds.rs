//! Which faults come when, and for how long.

use std::{ops::Range, time::Duration};

use rand::RngExt;
use rand_chacha::ChaCha8Rng;

use super::{HOST_TIMEOUT, HOSTS, faults::Fault};
use crate::Node;

const fn millis(range: Range<u64>) -> Range<Duration> {
    Duration::from_millis(range.start)..Duration::from_millis(range.end)
}

/// Shorter than any timeout.
const BRIEF: Range<Duration> = millis(50..400);
/// Long enough for schedules to run out and sessions to be given up.
const MEDIUM: Range<Duration> = millis(1000..4500);
/// Past the host timeout, and so past the lease of an open coflow, which is 10 s.
const LONG: Duration = HOST_TIMEOUT.saturating_add(Duration::from_secs(2));
/// After a brief fault, the next often comes while the cluster is still recovering.
const BRIEF_PAUSE: Range<Duration> = millis(100..500);
/// Outlasts TCP's backoff after a medium fault. Two faults would otherwise add up to a long one.
const FULL_PAUSE: Duration = Duration::from_millis(2500);

/// Of every 100 rounds. The rest are brief, so that a run has many faults for its time.
const LONG_ROUNDS: u32 = 4;
const MEDIUM_ROUNDS: u32 = 8;
const STORE_ROUNDS: u32 = 6;

/// Faults that begin and end together.
#[derive(Debug)]
pub(super) struct Round {
    pub(super) faults: Vec<Fault>,
    /// The quiet time before them.
    pub(super) lead: Duration,
    pub(super) duration: Duration,
    /// The quiet time after them.
    pub(super) pause: Duration,
}

impl Round {
    pub(super) fn is_long(&self) -> bool {
        self.duration > HOST_TIMEOUT
    }
}

/// Starts with every kind of fault, so that the shortest run has them all, and goes on at random.
pub(super) struct Rounds {
    rng: ChaCha8Rng,
    drawn: usize,
}

impl Rounds {
    pub(super) fn new(rng: ChaCha8Rng) -> Self {
        Self { rng, drawn: 0 }
    }

    pub(super) fn draw(&mut self) -> Round {
        use Fault::{Freeze, Isolate, Kill, LoseWrites, RestoreBackup, Separate};
        use Node::{Coordinator, Host};

        self.drawn += 1;
        match self.drawn {
            1 => long(Freeze(Coordinator)),
            2 => long(Isolate(Coordinator)),
            3 => self.brief(vec![Separate(Host(0), Host(1)), Freeze(Coordinator)]),
            4 => self.medium(vec![Isolate(Coordinator), Freeze(Host(2))]),
            5 => self.brief(vec![LoseWrites]),
            6 => self.medium(vec![Kill(Coordinator), Isolate(Host(3))]),
            7 => self.brief(vec![Kill(Host(0)), Kill(Host(1))]),
            8 => self.brief(vec![RestoreBackup]),
            9 => long(Isolate(Host(2))),
            _ => self.random(),
        }
    }

    fn random(&mut self) -> Round {
        let draw = self.rng.random_range(0..100);
        if draw < LONG_ROUNDS {
            // Alone, so that no other fault explains the failures that this one must not cause.
            let node = if self.rng.random() {
                Node::Coordinator
            } else {
                self.host()
            };
            return long(self.fault_of(node));
        }
        if draw < LONG_ROUNDS + STORE_ROUNDS {
            let fault = self.one_of(&[Fault::LoseWrites, Fault::RestoreBackup]);
            let mut faults = vec![fault];
            if self.rng.random() {
                let host = self.host();
                faults.push(self.fault_of(host));
            }
            return self.brief(faults);
        }
        let pair = self.pair_of_faults();
        if draw < LONG_ROUNDS + STORE_ROUNDS + MEDIUM_ROUNDS {
            self.medium(pair)
        } else {
            self.brief(pair)
        }
    }

    /// Two faults, on different nodes.
    fn pair_of_faults(&mut self) -> Vec<Fault> {
        let first = self.node_but(None);
        let second = self.node_but(Some(first));
        let peer = self.node_but(Some(first));
        let alone = self.fault_of(first);
        let first_fault = self.one_of(&[alone, alone, alone, Fault::Separate(first, peer)]);
        vec![first_fault, self.fault_of(second)]
    }

    fn fault_of(&mut self, node: Node) -> Fault {
        self.one_of(&[Fault::Kill(node), Fault::Freeze(node), Fault::Isolate(node)])
    }

    fn host(&mut self) -> Node {
        self.node_but(Some(Node::Coordinator))
    }

    fn node_but(&mut self, excluded: Option<Node>) -> Node {
        let mut nodes: Vec<Node> = (0..HOSTS).map(Node::Host).collect();
        nodes.push(Node::Coordinator);
        nodes.retain(|&node| Some(node) != excluded);
        self.one_of(&nodes)
    }

    fn one_of<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.random_range(0..choices.len())]
    }

    fn brief(&mut self, faults: Vec<Fault>) -> Round {
        Round {
            faults,
            lead: Duration::ZERO,
            duration: self.rng.random_range(BRIEF),
            pause: self.rng.random_range(BRIEF_PAUSE),
        }
    }

    fn medium(&mut self, faults: Vec<Fault>) -> Round {
        Round {
            faults,
            lead: Duration::ZERO,
            duration: self.rng.random_range(MEDIUM),
            pause: FULL_PAUSE,
        }
    }
}

fn long(fault: Fault) -> Round {
    Round {
        faults: vec![fault],
        // Work that an earlier fault could excuse has time to give way to work that none can.
        lead: FULL_PAUSE,
        duration: LONG,
        pause: FULL_PAUSE,
    }
}
