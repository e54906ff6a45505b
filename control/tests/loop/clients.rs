//! Simulated clients. Each does one piece of work as the real client does, and checks what it is
//! told: a success must be true, and a failure must have an excuse.

mod coflows;
pub(crate) mod jobs;
mod streams;
mod terms;

use std::{
    cell::{Cell, RefCell},
    collections::BTreeSet,
    rc::Rc,
    time::Duration,
};

use convoy_control::{Failure, FailureCode, Refusal, coordinator::Origin, terms::Terms};
use convoy_scheduler::Timestamp;
use futures_channel::oneshot;

pub(crate) use self::terms::TENANTS;
use crate::{
    coordinator::Coordinator,
    election::QUICK_KEEPALIVE,
    faults::{Faults, Harm},
    network::Site,
    sim::{Sim, ms},
    truth::LONGEST,
    world::Env,
};

const PATH: [Site; 2] = [Site::Clients, Site::Coordinator];
const RETRY: Duration = ms(100);
const HOST_POLL: Duration = ms(10);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Work {
    /// A coflow of generated flows and files.
    Coflow,
    /// One file to several hosts, which relay it.
    Broadcast,
    /// An open coflow, to which such flows are added.
    OpenCoflow,
    /// `convoy send` and `convoy receive`.
    Stream,
    /// A forwarded connection, in a shared coflow.
    Connection,
    /// A coflow that waits for another.
    Sequence,
    /// A coflow with a deadline, which may be impossible.
    Deadline,
    Batch,
    StreamJob,
    /// A stream job that ends by itself, and carries its totals across moves.
    WordCount,
}

impl Work {
    pub(crate) const ALL: &[Self] = &[
        Self::Coflow,
        Self::Broadcast,
        Self::OpenCoflow,
        Self::Stream,
        Self::Connection,
        Self::Sequence,
        Self::Deadline,
        Self::Batch,
        Self::StreamJob,
        Self::WordCount,
    ];
}

type Check = Box<dyn FnOnce(&Coordinator)>;

/// All the clients of one run.
pub(crate) struct Clients {
    env: Rc<Env>,
    faults: Rc<Faults>,
    /// The chance that a client cancels its work or dies.
    pub(crate) fickleness: Cell<f64>,
    started: Cell<u32>,
    /// The names of those that have not finished.
    pub(crate) busy: RefCell<BTreeSet<String>>,
    lengths: RefCell<BTreeSet<u64>>,
    /// Checks to be made once everything has settled.
    afterwards: RefCell<Vec<Check>>,
}

impl Clients {
    pub(crate) fn new(env: &Rc<Env>, faults: &Rc<Faults>) -> Rc<Self> {
        Rc::new(Self {
            env: env.clone(),
            faults: faults.clone(),
            fickleness: Cell::new(0.0),
            started: Cell::new(0),
            busy: RefCell::default(),
            lengths: RefCell::default(),
            afterwards: RefCell::default(),
        })
    }

    pub(crate) fn start(self: &Rc<Self>, work: Work) {
        self.started.set(self.started.get() + 1);
        let client = Client {
            all: self.clone(),
            name: format!("{work:?} {}", self.started.get()),
            terms: terms::pick(&self.env.sim),
            began: self.env.sim.now(),
            hosts: RefCell::default(),
            has_quit: Cell::new(false),
        };
        self.env.sim.note(format_args!("{} starts", client.name));
        self.busy.borrow_mut().insert(client.name.clone());
        self.env.sim.spawn(async move {
            let client = Rc::new(client);
            let outcome = match work {
                Work::Coflow => client.submit_coflow().await,
                Work::Broadcast => client.broadcast().await,
                Work::OpenCoflow => client.add_to_open_coflow().await,
                Work::Stream => client.send_and_receive().await,
                Work::Connection => client.connect().await,
                Work::Sequence => client.submit_sequence().await,
                Work::Deadline => client.submit_with_deadline().await,
                Work::Batch => client.run_batch().await,
                Work::StreamJob => client.run_stream_job().await,
                Work::WordCount => client.run_word_count().await,
            };
            client
                .sim()
                .note(format_args!("{} ends: {outcome:?}", client.name));
            if let Err(setback) = outcome {
                assert!(
                    client.is_excused(&setback),
                    "a false failure of {}: {setback:?}",
                    client.name
                );
            }
            client.all.busy.borrow_mut().remove(&client.name);
        });
    }

    pub(crate) fn check_afterwards(&self, coordinator: &Coordinator) {
        for check in self.afterwards.take() {
            check(coordinator);
        }
    }
}

/// Waits, as the live service does, for hosts that are finding their way back.
async fn poll_while(awaits_hosts: impl Fn(Duration) -> bool, sim: &Sim) {
    let mut waited = Duration::ZERO;
    while awaits_hosts(waited) {
        sim.sleep(HOST_POLL).await;
        waited += HOST_POLL;
    }
}

/// Why a client's work did not succeed.
#[derive(Debug)]
enum Setback {
    Refused(Refusal),
    /// A coflow or a stream failed.
    Failed(Failure),
}

impl From<Refusal> for Setback {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl From<Failure> for Setback {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

struct Client {
    all: Rc<Clients>,
    name: String,
    terms: Terms,
    began: Timestamp,
    /// The hosts of its work, each with whether a stream has an end there.
    hosts: RefCell<BTreeSet<(usize, bool)>>,
    /// It has cancelled its work, or died.
    has_quit: Cell<bool>,
}

impl Client {
    fn env(&self) -> &Rc<Env> {
        &self.all.env
    }

    fn sim(&self) -> &Sim {
        &self.all.env.sim
    }

    fn pick_host(&self, for_stream: bool) -> usize {
        let host = self.sim().pick(0..self.env().machines().len() as u64) as usize;
        self.hosts.borrow_mut().insert((host, for_stream));
        host
    }

    /// An even length that no other flow has, so that one's bytes cannot pass for another's.
    fn pick_length(&self) -> u64 {
        loop {
            let longest = self.sim().choose(&[2000, 50_000, LONGEST]);
            let length = self.sim().pick(0..longest / 2) * 2;
            if self.all.lengths.borrow_mut().insert(length) {
                return length;
            }
        }
    }

    /// Decides whether to cancel or die at this point.
    fn quits(&self) -> bool {
        let quits = self.sim().chance(self.all.fickleness.get());
        self.has_quit.set(self.has_quit.get() || quits);
        quits
    }

    fn suffered(&self, harm: Harm) -> bool {
        self.all.faults.did(harm, self.began)
    }

    fn a_host_suffered(&self, harm: fn(usize) -> Harm) -> bool {
        self.hosts
            .borrow()
            .iter()
            .any(|&(host, _)| self.suffered(harm(host)))
    }

    fn is_excused(&self, setback: &Setback) -> bool {
        let hosts = self.hosts.borrow();
        let has_stream = hosts.iter().any(|&(_, for_stream)| for_stream);
        let state_was_lost = self.suffered(Harm::StateLost);
        let host_was_lost = self.a_host_suffered(Harm::LongAway);
        let stream_was_lost = has_stream
            && (state_was_lost || host_was_lost || self.a_host_suffered(Harm::Restarted));
        if self.has_quit.get() || stream_was_lost {
            return true;
        }
        match setback {
            Setback::Refused(Refusal::HostAbsent(_)) => {
                self.a_host_suffered(Harm::Away)
                    || self.suffered(Harm::Flicker)
                    || self.env().network.mishap.get() > 0.0
            }
            Setback::Refused(Refusal::NotFound(why)) if why.contains("no tenant") => {
                self.all.faults.did(Harm::StateLost, Timestamp::default())
            }
            Setback::Refused(_) => state_was_lost || host_was_lost,
            Setback::Failed(failure) => match failure.code {
                FailureCode::HostLost | FailureCode::PeerUnreachable => host_was_lost,
                // A lease runs out if the store has lost the coflow's closing.
                FailureCode::StateLost | FailureCode::LeaseExpired => state_was_lost,
                _ => false,
            },
        }
    }

    /// Makes a call, again and again until it is answered. `serve` runs in the coordinator.
    async fn call<R: 'static, F: Future<Output = R> + 'static>(
        &self,
        serve: impl Fn(Rc<Coordinator>) -> F,
    ) -> R {
        let env = self.env();
        loop {
            env.network.path(PATH).await;
            let coordinator = env.coordinator.borrow().clone();
            if let Some(coordinator) = coordinator {
                let (sender, answer) = oneshot::channel();
                let served = serve(coordinator.clone());
                let callee = coordinator.clone();
                coordinator.clone().process.spawn(async move {
                    coordinator.update(|state, now| state.note_contact(Origin::Remote, now));
                    let _ = sender.send(served.await);
                });
                let answer = self.await_answer(answer, callee).await;
                env.network.path(PATH).await;
                if let Some(answer) = answer
                    && !env.sim.chance(env.network.mishap.get())
                {
                    return answer;
                }
            }
            env.sim.sleep(RETRY).await;
        }
    }

    /// Nothing if the connection breaks, or its pings go unanswered where there are standbys.
    async fn await_answer<R>(
        &self,
        mut answer: oneshot::Receiver<R>,
        callee: Rc<Coordinator>,
    ) -> Option<R> {
        while self.env().elections.has_standbys.get() {
            match self.sim().within(QUICK_KEEPALIVE, &mut answer).await {
                Some(answer) => return answer.ok(),
                None if callee.process.is_frozen() => return None,
                None => {}
            }
        }
        answer.await.ok()
    }
}
