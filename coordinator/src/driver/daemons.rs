//! The streams over which daemons are sent schedules and orders.

use std::{
    collections::HashMap,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    task::{Context, Poll, ready},
    time::Instant,
};

use convoy_control::{
    Session,
    coordinator::{Call, CoordinatorState},
    jobs::WorkerOrder,
    sync::Schedule,
};
use convoy_scheduler::{HostId, Timestamp};
use futures_util::Stream;
use prometheus_client::metrics::histogram::Histogram;
use tokio::sync::mpsc::{self, error::TrySendError};

use super::{StateHandle, arrivals::Arrivals};

/// Each host's latest session and call for workers. Replacing one ends its stream.
///
/// Messages are boxed, because a channel allocates room for 32 at a time, whatever its capacity.
#[derive(Default)]
pub(crate) struct Daemons {
    sessions: HashMap<HostId, ScheduleSender>,
    /// At most a few orders wait in these for each of the host's workers.
    worker_calls: HashMap<HostId, (Call, mpsc::UnboundedSender<Box<WorkerOrder>>)>,
    pub(crate) arrivals: Arrivals,
}

struct Outgoing {
    schedule: Schedule,
    /// When each coflow was asked for whose last sender this tells.
    arrivals: Vec<Instant>,
}

struct ScheduleSender {
    session: Session,
    name: String,
    /// It holds one schedule. The next is built only when that one has been taken.
    sender: mpsc::Sender<Box<Outgoing>>,
    /// There is a schedule to build, which found no room.
    is_held_up: Arc<AtomicBool>,
}

/// The schedules of one session.
pub(crate) struct Schedules {
    host: HostId,
    receiver: mpsc::Receiver<Box<Outgoing>>,
    is_held_up: Arc<AtomicBool>,
    state: StateHandle,
    arrival_times: Histogram,
}

impl Daemons {
    pub(crate) fn open_session(
        &mut self,
        session: Session,
        name: String,
        state: StateHandle,
        arrival_times: Histogram,
    ) -> Schedules {
        let (sender, receiver) = mpsc::channel(1);
        let is_held_up = Arc::new(AtomicBool::new(false));
        let schedules = Schedules {
            host: session.host,
            receiver,
            is_held_up: is_held_up.clone(),
            state,
            arrival_times,
        };
        self.sessions.insert(
            session.host,
            ScheduleSender {
                session,
                name,
                sender,
                is_held_up,
            },
        );
        schedules
    }

    pub(super) fn send_schedule(
        &mut self,
        host: HostId,
        state: &mut CoordinatorState,
        now: Timestamp,
    ) {
        let Some(stream) = self.sessions.get(&host) else {
            return;
        };
        if !stream.send(state, &mut self.arrivals, now) {
            state.cluster.leave(stream.session, now);
            self.sessions.remove(&host);
            self.worker_calls.remove(&host);
        }
    }

    pub(crate) fn open_worker_call(
        &mut self,
        call: Call,
    ) -> mpsc::UnboundedReceiver<Box<WorkerOrder>> {
        let (sender, orders) = mpsc::unbounded_channel();
        self.worker_calls.insert(call.host, (call, sender));
        orders
    }

    pub(crate) fn close_worker_call(&mut self, call: Call) {
        if self.orders_of(call).is_some() {
            self.worker_calls.remove(&call.host);
        }
    }

    pub(super) fn send_order(&self, call: Call, order: WorkerOrder) {
        if let Some(orders) = self.orders_of(call) {
            // An order that is lost with its call is made good when the daemon next calls.
            let _ = orders.send(Box::new(order));
        }
    }

    fn orders_of(&self, call: Call) -> Option<&mpsc::UnboundedSender<Box<WorkerOrder>>> {
        let (current, orders) = self.worker_calls.get(&call.host)?;
        (*current == call).then_some(orders)
    }
}

impl ScheduleSender {
    /// Sends the host's next schedule, if there is room. Says whether the session goes on.
    fn send(&self, state: &mut CoordinatorState, arrivals: &mut Arrivals, now: Timestamp) -> bool {
        // Set first, so that the stream cannot make room and miss the flag.
        self.is_held_up.store(true, SeqCst);
        let room = match self.sender.try_reserve() {
            Ok(room) => room,
            Err(TrySendError::Full(())) => return true,
            Err(TrySendError::Closed(())) => return false,
        };
        self.is_held_up.store(false, SeqCst);
        let Ok(schedule) = state.next_schedule(self.session, now) else {
            return false;
        };
        if let Some(schedule) = schedule {
            let arrivals = arrivals.completed_by(&schedule, &self.name);
            room.send(Box::new(Outgoing { schedule, arrivals }));
        }
        true
    }
}

impl Stream for Schedules {
    type Item = Schedule;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Schedule>> {
        let outgoing = ready!(self.receiver.poll_recv(cx));
        if self.is_held_up.swap(false, SeqCst) {
            let host = self.host;
            self.state.post(move |driver, now| {
                driver.daemons.send_schedule(host, &mut driver.state, now)
            });
        }
        for requested in outgoing.iter().flat_map(|outgoing| &outgoing.arrivals) {
            self.arrival_times
                .observe(requested.elapsed().as_secs_f64());
        }
        Poll::Ready(outgoing.map(|outgoing| outgoing.schedule))
    }
}
