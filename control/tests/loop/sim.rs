//! Simulated time and processes.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    fmt,
    future::poll_fn,
    ops::Range,
    pin::{Pin, pin},
    rc::Rc,
    sync::LazyLock,
    task::{Context, Poll, Waker},
    time::Duration,
};

use convoy_scheduler::Timestamp;
use futures_executor::{LocalPool, LocalSpawner};
use futures_util::{
    future::{AbortHandle, Either, abortable, select},
    task::LocalSpawnExt,
};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

const START: Timestamp = Timestamp(Duration::from_secs(1000));

pub(crate) const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// The clock, the timers and the one source of randomness. Clones share them.
#[derive(Clone)]
pub(crate) struct Sim(Rc<Shared>);

struct Shared {
    now: Cell<Timestamp>,
    timers: RefCell<BTreeMap<(Timestamp, u64), Waker>>,
    last_timer: Cell<u64>,
    rng: RefCell<ChaCha8Rng>,
    spawner: LocalSpawner,
}

impl Sim {
    pub(crate) fn new(seed: u64, pool: &LocalPool) -> Self {
        Self(Rc::new(Shared {
            now: Cell::new(START),
            timers: RefCell::default(),
            last_timer: Cell::new(0),
            rng: RefCell::new(ChaCha8Rng::seed_from_u64(seed)),
            spawner: pool.spawner(),
        }))
    }

    pub(crate) fn now(&self) -> Timestamp {
        self.0.now.get()
    }

    /// Prints an event, if a single seed is being replayed.
    pub(crate) fn note(&self, event: fmt::Arguments) {
        static IS_REPLAY: LazyLock<bool> =
            LazyLock::new(|| std::env::var("CONVOY_SEED").is_ok_and(|seeds| !seeds.contains("..")));
        if *IS_REPLAY {
            eprintln!("{:8.3} {event}", (self.now() - START).as_secs_f64());
        }
    }

    /// Runs every task until the clock reads `end`.
    pub(crate) fn run_until(&self, end: Timestamp, pool: &mut LocalPool) {
        loop {
            pool.run_until_stalled();
            let mut timers = self.0.timers.borrow_mut();
            let Some(first) = timers.first_entry().filter(|first| first.key().0 <= end) else {
                break;
            };
            self.0.now.set(first.key().0);
            first.remove().wake();
        }
        self.0.now.set(end);
    }

    pub(crate) fn sleep_until(&self, then: Timestamp) -> Sleep {
        self.0.last_timer.set(self.0.last_timer.get() + 1);
        Sleep {
            sim: self.clone(),
            key: (then, self.0.last_timer.get()),
        }
    }

    pub(crate) fn sleep(&self, time: Duration) -> Sleep {
        self.sleep_until(self.now() + time)
    }

    /// Sleeps for a random number of milliseconds.
    pub(crate) fn pause(&self, millis: Range<u64>) -> Sleep {
        self.sleep(ms(self.pick(millis)))
    }

    /// Nothing if `deadline` comes first. With no deadline, it waits for as long as it takes.
    pub(crate) async fn before<T>(
        &self,
        deadline: Option<Timestamp>,
        work: impl Future<Output = T>,
    ) -> Option<T> {
        let Some(deadline) = deadline else {
            return Some(work.await);
        };
        match race(work, self.sleep_until(deadline)).await {
            Either::Left(result) => Some(result),
            Either::Right(()) => None,
        }
    }

    pub(crate) async fn within<T>(
        &self,
        time: Duration,
        work: impl Future<Output = T>,
    ) -> Option<T> {
        self.before(Some(self.now() + time), work).await
    }

    pub(crate) fn pick(&self, range: Range<u64>) -> u64 {
        self.0.rng.borrow_mut().random_range(range)
    }

    pub(crate) fn choose<T: Copy>(&self, options: &[T]) -> T {
        options[self.pick(0..options.len() as u64) as usize]
    }

    pub(crate) fn chance(&self, probability: f64) -> bool {
        probability > 0.0 && self.0.rng.borrow_mut().random_bool(probability)
    }

    pub(crate) fn bytes<const N: usize>(&self) -> [u8; N] {
        self.0.rng.borrow_mut().random()
    }

    /// Starts a task that belongs to no process.
    pub(crate) fn spawn(&self, task: impl Future<Output = ()> + 'static) {
        // Tasks that are dropped with the pool may try to start others.
        let _ = self.0.spawner.spawn_local(task);
    }
}

/// Whichever of the two is ready first, and the first of them if both are.
pub(crate) async fn race<A, B>(
    a: impl Future<Output = A>,
    b: impl Future<Output = B>,
) -> Either<A, B> {
    match select(pin!(a), pin!(b)).await {
        Either::Left((a, _)) => Either::Left(a),
        Either::Right((b, _)) => Either::Right(b),
    }
}

pub(crate) struct Sleep {
    sim: Sim,
    key: (Timestamp, u64),
}

impl Future for Sleep {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        if self.key.0 <= self.sim.now() {
            return Poll::Ready(());
        }
        self.sim
            .0
            .timers
            .borrow_mut()
            .insert(self.key, cx.waker().clone());
        Poll::Pending
    }
}

impl Drop for Sleep {
    fn drop(&mut self) {
        self.sim.0.timers.borrow_mut().remove(&self.key);
    }
}

/// Wakes one task, now or when it next waits.
#[derive(Default)]
pub(crate) struct Signal {
    is_set: Cell<bool>,
    waker: Cell<Option<Waker>>,
}

impl Signal {
    pub(crate) fn set(&self) {
        self.is_set.set(true);
        if let Some(waker) = self.waker.take() {
            waker.wake();
        }
    }

    pub(crate) async fn wait(&self) {
        poll_fn(|cx| {
            if self.is_set.take() {
                return Poll::Ready(());
            }
            self.waker.set(Some(cx.waker().clone()));
            Poll::Pending
        })
        .await;
    }
}

/// Tasks that are frozen and killed together.
pub(crate) struct Process {
    sim: Sim,
    frozen_until: Rc<Cell<Timestamp>>,
    tasks: RefCell<Vec<AbortHandle>>,
    is_dead: Cell<bool>,
}

impl Process {
    pub(crate) fn new(sim: &Sim) -> Self {
        Self {
            sim: sim.clone(),
            frozen_until: Rc::default(),
            tasks: RefCell::default(),
            is_dead: Cell::new(false),
        }
    }

    pub(crate) fn spawn(&self, task: impl Future<Output = ()> + 'static) -> AbortHandle {
        let sim = self.sim.clone();
        let frozen_until = self.frozen_until.clone();
        let mut task = Box::pin(task);
        let mut thaw = None;
        let (task, handle) = abortable(poll_fn(move |cx| {
            if frozen_until.get() <= sim.now() {
                return task.as_mut().poll(cx);
            }
            Pin::new(thaw.insert(sim.sleep_until(frozen_until.get()))).poll(cx)
        }));
        if self.is_dead.get() {
            handle.abort();
        }
        self.tasks.borrow_mut().push(handle.clone());
        self.sim.spawn(async {
            let _ = task.await;
        });
        handle
    }

    pub(crate) fn freeze(&self, time: Duration) {
        self.frozen_until
            .set(self.frozen_until.get().max(self.sim.now() + time));
    }

    pub(crate) fn is_frozen(&self) -> bool {
        self.frozen_until.get() > self.sim.now()
    }

    pub(crate) fn kill(&self) {
        self.is_dead.set(true);
        for task in self.tasks.take() {
            task.abort();
        }
    }

    pub(crate) fn is_dead(&self) -> bool {
        self.is_dead.get()
    }
}
