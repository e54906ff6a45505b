//! The only way in which a leader writes.
//!
//! Each write is a transaction that requires the leader's key to be its own, and the fence to be as
//! its last write left it. So a deposed leader writes nothing, and nor does a late copy of a write.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use convoy_control::leadership::Term;
use serde::{Deserialize, Serialize};
use tokio::{
    sync::Mutex,
    time::{Instant, sleep},
};
use tokio_util::sync::CancellationToken;

use super::{
    Etcd, EtcdError, Operation,
    api::{TxnRequest, TxnResponse},
    membership::{Tenure, json},
    operations::{get, holds, put},
};

/// A leader that etcd goes on renewing, but takes no write from, gives way after this long.
const WRITE_PATIENCE: Duration = Duration::from_secs(15);
const WRITE_RETRY: Duration = Duration::from_millis(50);

/// The fence's value.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Mark {
    pub(super) term: Term,
    pub(super) leader: String,
    pub(super) writes: u64,
}

impl Mark {
    /// Whether a transaction that sets this mark, or else reads the fence, has taken effect: just
    /// now, or in an earlier copy.
    pub(super) fn is_set_by(&self, answer: &TxnResponse) -> bool {
        let read = || answer.responses.first()?.range.as_ref()?.kvs.first();
        answer.succeeded || read().is_some_and(|fence| fence.value == json(self))
    }
}

/// Clones are the same fence.
#[derive(Clone)]
pub(crate) struct Fence(Arc<Shared>);

struct Shared {
    etcd: Etcd,
    tenure: Tenure,
    /// The value of the leader's key.
    leader: Vec<u8>,
    /// Writes take turns at this.
    mark: Mutex<Mark>,
    term: AtomicU64,
}

impl Fence {
    pub(super) fn new(etcd: Etcd, tenure: Tenure, leader: Vec<u8>, mark: Mark) -> Self {
        Self(Arc::new(Shared {
            etcd,
            tenure,
            leader,
            term: AtomicU64::new(mark.term.0),
            mark: Mutex::new(mark),
        }))
    }

    pub(crate) fn etcd(&self) -> &Etcd {
        &self.0.etcd
    }

    pub(crate) fn term(&self) -> Term {
        Term(self.0.term.load(Relaxed))
    }

    /// Whether no other can have been elected yet.
    pub(crate) fn holds(&self) -> bool {
        self.0.tenure.holds()
    }

    /// It is cancelled when the term ends.
    pub(crate) fn ended(&self) -> &CancellationToken {
        &self.0.tenure.ended
    }

    /// Makes all of the changes or none, and returns etcd's revision. An error ends the term, since
    /// it leaves unknown which.
    pub(crate) async fn write(&self, operations: Vec<Operation>) -> Result<i64, EtcdError> {
        self.write_in(Term::default(), operations).await
    }

    /// Takes a term that a daemon which has followed `seen` will accept.
    pub(crate) async fn catch_up(&self, seen: Term) -> Result<Term, EtcdError> {
        if let Some(needed) = self.term().needed_for(seen) {
            self.write_in(needed, Vec::new()).await?;
        }
        Ok(self.term())
    }

    /// The write is a task of its own: one that was given up half-way would leave the mark unknown.
    async fn write_in(&self, at_least: Term, operations: Vec<Operation>) -> Result<i64, EtcdError> {
        let shared = self.0.clone();
        let task = self.etcd().runtime.spawn(async move {
            let ended = &shared.tenure.ended;
            let mut mark = shared.mark.lock().await;
            let write = shared.write(&mut mark, at_least, operations);
            let outcome = ended.run_until_cancelled(write).await;
            let outcome = outcome.unwrap_or(Err(EtcdError::Deposed));
            outcome.inspect_err(|_| ended.cancel())
        });
        task.await.unwrap_or(Err(EtcdError::Deposed))
    }
}

impl Shared {
    async fn write(
        &self,
        mark: &mut Mark,
        at_least: Term,
        mut operations: Vec<Operation>,
    ) -> Result<i64, EtcdError> {
        let keys = &self.etcd.keys;
        let next = Mark {
            term: mark.term.max(at_least),
            leader: mark.leader.clone(),
            writes: mark.writes + 1,
        };
        operations.push(put(keys.fence(), json(&next)));
        let request = TxnRequest {
            compare: vec![
                holds(keys.leader(), self.leader.clone()),
                holds(keys.fence(), json(mark)),
            ],
            success: operations,
            failure: vec![get(&keys.fence())],
        };
        let deadline = Instant::now() + WRITE_PATIENCE;
        let answer = loop {
            match self.etcd.transact(&request).await {
                Err(EtcdError::Away(_)) if Instant::now() < deadline => sleep(WRITE_RETRY).await,
                outcome => break outcome?,
            }
        };
        if !next.is_set_by(&answer) {
            return Err(EtcdError::Deposed);
        }
        self.term.store(next.term.0, Relaxed);
        *mark = next;
        Ok(answer.header.map_or(0, |header| header.revision))
    }
}
