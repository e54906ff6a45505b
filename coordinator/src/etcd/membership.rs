//! A coordinator's place among the others, which lasts as long as one lease.

use std::{sync::Arc, time::Duration};

use convoy_control::leadership::{Lease, Term};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::time::{sleep, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{
    Etcd, EtcdError, Fence,
    api::TxnRequest,
    fence::Mark,
    operations::{self, last_changed_at, put, put_leased},
};
use crate::{Error, clock::Clock, random_bytes};

/// The pause after a renewal that has failed.
const RENEWAL_RETRY: Duration = Duration::from_millis(50);

/// What the coordinators know of each other.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Member {
    /// It is random, and new with each lease.
    pub(crate) id: String,
    /// Empty for a command that holds the lead while it moves the store.
    pub(crate) address: String,
    pub(crate) version: String,
    pub(crate) settings_digest: String,
}

/// Who leads and who stands by, as of one moment.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Roster {
    pub(crate) leader: Option<Member>,
    pub(crate) term: Term,
    pub(crate) members: Vec<Member>,
    fence_revision: i64,
}

/// A lease as it stands. Clones share it.
#[derive(Clone)]
pub(super) struct Tenure {
    lease: Arc<Mutex<Lease>>,
    clock: Clock,
    pub(super) ended: CancellationToken,
}

impl Tenure {
    /// A process that has just woken can tell this before it has had time to notice the end.
    pub(super) fn holds(&self) -> bool {
        !self.ended.is_cancelled() && self.lease.lock().holds(self.clock.now())
    }

    /// Returns when the lease has ended.
    async fn keep_renewed(&self, etcd: &Etcd, id: i64) {
        loop {
            let lease = *self.lease.lock();
            sleep(lease.renewal_due() - self.clock.now()).await;
            let asked = self.clock.now();
            if !lease.holds(asked) {
                return;
            }
            match timeout(lease.end() - asked, etcd.renew(id)).await {
                Ok(Ok(renewed)) if renewed.seconds > 0 => {
                    *self.lease.lock() = Lease::granted(seconds(renewed.seconds), asked);
                }
                Ok(Err(_)) => sleep(RENEWAL_RETRY).await,
                Ok(Ok(_)) | Err(_) => return,
            }
        }
    }
}

/// Dropping it ends its renewals, and all that was done in its name.
pub(crate) struct Membership {
    etcd: Etcd,
    member: Member,
    lease_id: i64,
    tenure: Tenure,
    _end_on_drop: DropGuard,
}

impl Membership {
    /// Gives the member its id.
    pub(crate) async fn join(
        etcd: Etcd,
        mut member: Member,
        lease: Duration,
    ) -> Result<Self, Error> {
        member.id = format!("{:032x}", u128::from_le_bytes(random_bytes()?));
        let clock = Clock::start();
        let asked = clock.now();
        let granted = etcd.grant(lease).await?;
        let tenure = Tenure {
            lease: Arc::new(Mutex::new(Lease::granted(seconds(granted.seconds), asked))),
            clock,
            ended: CancellationToken::new(),
        };
        let membership = Self {
            etcd: etcd.clone(),
            member,
            lease_id: granted.id,
            tenure: tenure.clone(),
            _end_on_drop: tenure.ended.clone().drop_guard(),
        };
        membership.etcd.runtime.spawn(async move {
            let renewing = tenure.keep_renewed(&etcd, granted.id);
            tenure.ended.run_until_cancelled(renewing).await;
            tenure.ended.cancel();
        });
        Ok(membership)
    }

    /// Lists this member for the others to see.
    pub(crate) async fn announce(&self) -> Result<(), EtcdError> {
        let key = self.etcd.keys.member(&self.member.id);
        let request = TxnRequest {
            success: vec![put_leased(key, json(&self.member), self.lease_id)],
            ..TxnRequest::default()
        };
        self.etcd.transact(&request).await.map(drop)
    }

    pub(crate) fn id(&self) -> &str {
        &self.member.id
    }

    /// Waits until the lease has run out, or a write in its name has failed.
    pub(crate) async fn ended(&self) {
        self.tenure.ended.cancelled().await;
    }

    pub(crate) async fn roster(&self) -> Result<Roster, EtcdError> {
        let keys = &self.etcd.keys;
        let request = operations::range(keys.election(), 0);
        let mut roster = Roster::default();
        for pair in self.etcd.range(&request).await?.kvs {
            // What cannot be read is no reason to stay leaderless: a term is mended by its daemons.
            let member = || serde_json::from_slice(&pair.value).unwrap_or_default();
            if pair.key == keys.fence().as_bytes() {
                roster.fence_revision = pair.mod_revision;
                let mark: Mark = serde_json::from_slice(&pair.value).unwrap_or_default();
                roster.term = mark.term;
            } else if pair.key == keys.leader().as_bytes() {
                roster.leader = Some(member());
            } else {
                roster.members.push(member());
            }
        }
        Ok(roster)
    }

    /// Takes the lead, if nobody has since `roster` was read with no leader.
    ///
    /// After an error it may have taken it all the same, so the membership must be given up.
    pub(crate) async fn campaign(&self, roster: &Roster) -> Result<Option<Fence>, EtcdError> {
        let keys = &self.etcd.keys;
        let mark = Mark {
            term: roster.term.next(),
            leader: self.member.id.clone(),
            writes: 0,
        };
        let request = TxnRequest {
            compare: vec![
                last_changed_at(keys.leader(), 0),
                last_changed_at(keys.fence(), roster.fence_revision),
            ],
            success: vec![
                put_leased(keys.leader(), json(&self.member), self.lease_id),
                put(keys.fence(), json(&mark)),
            ],
            failure: vec![operations::get(&keys.fence())],
        };
        let has_won = mark.is_set_by(&self.etcd.transact(&request).await?);
        let leader = json(&self.member);
        Ok(has_won.then(|| Fence::new(self.etcd.clone(), self.tenure.clone(), leader, mark)))
    }

    /// Ends the membership here. It takes [`Self::revoke`] to tell the others.
    pub(crate) fn end(&self) {
        self.tenure.ended.cancel();
    }

    /// Lets another lead at once, and not only when the lease would have run out.
    pub(crate) async fn revoke(&self) -> Result<(), EtcdError> {
        self.revoke_through(&self.etcd).await
    }

    pub(crate) async fn revoke_through(&self, etcd: &Etcd) -> Result<(), EtcdError> {
        self.end();
        match etcd.revoke(self.lease_id).await {
            // The lease is gone already.
            Err(EtcdError::Refused(_)) => Ok(()),
            outcome => outcome,
        }
    }
}

fn seconds(count: i64) -> Duration {
    Duration::from_secs(count.clamp(0, u32::MAX.into()) as u64)
}

pub(super) fn json(value: &impl Serialize) -> Vec<u8> {
    // Structs of text and numbers always serialise.
    serde_json::to_vec(value).unwrap_or_default()
}
