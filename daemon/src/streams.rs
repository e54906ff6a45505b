//! The streams that have an end on this host: who may attach to each, and how it ended.

use convoy_control::data::reasons;
use convoy_control::{FlowId, Token};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use tokio::sync::{Notify, oneshot, watch};

use crate::{receive::Frames, send::Spout};

#[derive(Default)]
pub(crate) struct Streams {
    state: Mutex<State>,
    docked: Notify,
}

#[derive(Default)]
struct State {
    /// How each ended here: with the reason if it failed, and an empty one if not.
    fates: FxHashMap<FlowId, watch::Sender<Option<String>>>,
    /// Ends for clients, by flow and whether the client writes.
    docks: FxHashMap<(FlowId, bool), Dock>,
    /// Forwarded connections that wait for their reply flow.
    replies: FxHashMap<FlowId, oneshot::Sender<Spout>>,
}

struct Dock {
    token: Token,
    /// Nothing once a client has come.
    waiting: Option<oneshot::Sender<Frames>>,
}

/// Waits for a stream to end.
#[derive(Clone)]
pub(crate) struct Fate(watch::Receiver<Option<String>>);

impl Fate {
    pub(crate) async fn wait(&mut self) -> Result<(), String> {
        let reason = self
            .0
            .wait_for(Option::is_some)
            .await
            .ok()
            .and_then(|reason| reason.clone());
        match reason {
            Some(reason) if reason.is_empty() => Ok(()),
            reason => Err(reason.unwrap_or_else(|| "the coflow is over".into())),
        }
    }

    /// Never returns for a stream that ends well.
    pub(crate) async fn failure(&mut self) -> String {
        match self.wait().await {
            Ok(()) => std::future::pending().await,
            Err(reason) => reason,
        }
    }
}

impl Streams {
    pub(crate) fn fate(&self, flow: FlowId) -> Fate {
        Fate(self.state.lock().fates.entry(flow).or_default().subscribe())
    }

    /// The first fate stands.
    pub(crate) fn settle(&self, flow: FlowId, reason: &str) {
        if let Some(fate) = self
            .state
            .lock()
            .fates
            .get(&flow)
            .filter(|fate| fate.borrow().is_none())
        {
            fate.send_replace(Some(reason.to_owned()));
        }
    }

    pub(crate) fn forget(&self, flow: FlowId) {
        let mut state = self.state.lock();
        if state.fates.remove(&flow).is_some() {
            state.docks.remove(&(flow, true));
            state.docks.remove(&(flow, false));
            state.replies.remove(&flow);
        }
    }

    pub(crate) fn await_reply(&self, flow: FlowId) -> oneshot::Receiver<Spout> {
        let (sender, receiver) = oneshot::channel();
        self.state.lock().replies.insert(flow, sender);
        receiver
    }

    pub(crate) fn offer_reply(&self, flow: FlowId, spout: Spout) {
        if let Some(waiting) = self.state.lock().replies.remove(&flow) {
            // A connection that has already failed has failed its reply too.
            let _ = waiting.send(spout);
        }
    }

    pub(crate) fn dock(
        &self,
        flow: FlowId,
        token: Token,
        writing: bool,
    ) -> oneshot::Receiver<Frames> {
        let (sender, receiver) = oneshot::channel();
        self.state.lock().docks.insert(
            (flow, writing),
            Dock {
                token,
                waiting: Some(sender),
            },
        );
        self.docked.notify_waiters();
        receiver
    }

    /// Takes the end that a client asks for. The client may be here before the coordinator's word of it.
    pub(crate) async fn claim(
        &self,
        flow: FlowId,
        token: Token,
        writing: bool,
    ) -> Result<oneshot::Sender<Frames>, String> {
        loop {
            let next = self.docked.notified();
            match self.state.lock().docks.get_mut(&(flow, writing)) {
                Some(dock) if dock.token == token => {
                    return dock
                        .waiting
                        .take()
                        .ok_or_else(|| format!("stream {flow} {}", reasons::TAKEN));
                }
                Some(_) => return Err("the token is wrong".into()),
                None => {}
            }
            next.await;
        }
    }
}
