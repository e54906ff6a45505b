//! Calls to etcd, through whichever of its members answers.
//!
//! A call that gets no answer soon is also sent to the next member. So a member that hangs costs
//! little, but any call may arrive twice, and its second copy at any later time.

mod config;
mod fence;
mod keys;
mod membership;
mod operations;

/// Code generated from `proto/etcd.proto`.
#[allow(clippy::all, unreachable_pub)]
mod api {
    tonic::include_proto!("etcdserverpb");
}

use std::{
    collections::{BTreeMap, VecDeque},
    io,
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use convoy_transport::describe;
use futures_util::{StreamExt, stream, stream::FuturesUnordered};
use tokio::runtime::{self, Handle, Runtime};
use tonic::{Code, Request, Response, Status, metadata::MetadataValue, transport::Channel};

use self::api::{kv_client::KvClient, lease_client::LeaseClient};
pub use self::config::EtcdConfig;
pub(crate) use self::{
    api::RequestOp as Operation,
    fence::Fence,
    keys::Keys,
    membership::{Member, Membership, Roster},
    operations::{delete, put},
};

/// How long one member has to answer before the next is asked as well.
const NEXT_MEMBER_AFTER: Duration = Duration::from_millis(250);
const CALL_TIMEOUT: Duration = Duration::from_secs(3);
/// Far more than a page of the keys that Convoy writes.
const ANSWER_LIMIT: usize = 64 << 20;

/// Why etcd did not do as it was asked.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub(crate) enum EtcdError {
    #[error("etcd has no quorum or cannot be reached ({0})")]
    Away(String),
    #[error("etcd refuses ({0})")]
    Refused(String),
    #[error("the lease in etcd has ended")]
    Deposed,
}

impl From<Status> for EtcdError {
    fn from(status: Status) -> Self {
        let is_refusal = match status.code() {
            // The same code says that a member is behind, which passes.
            Code::ResourceExhausted => status.message().contains("space exceeded"),
            Code::InvalidArgument
            | Code::FailedPrecondition
            | Code::NotFound
            | Code::OutOfRange
            | Code::PermissionDenied
            | Code::Unauthenticated
            | Code::Unimplemented => true,
            _ => false,
        };
        match is_refusal {
            true => Self::Refused(describe(&status)),
            false => Self::Away(describe(&status)),
        }
    }
}

/// The thread that talks to etcd. Neither a round nor a flood of calls can delay a renewal there.
pub(crate) struct EtcdThread {
    handle: Handle,
    runtime: Option<Runtime>,
}

impl EtcdThread {
    pub(crate) fn start() -> io::Result<Self> {
        let runtime = runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .thread_name("etcd")
            .enable_all()
            .build()?;
        Ok(Self {
            handle: runtime.handle().clone(),
            runtime: Some(runtime),
        })
    }

    /// Reads the certificates anew, and connects when the first call is made.
    pub(crate) fn connect(&self, config: &EtcdConfig) -> Result<Etcd, String> {
        let _entered = self.handle.enter();
        let endpoints = config.endpoints()?.into_iter();
        Ok(Etcd {
            members: endpoints.map(|member| member.connect_lazy()).collect(),
            last_to_answer: Arc::default(),
            keys: Keys::under(&config.prefix),
            runtime: self.handle.clone(),
        })
    }
}

impl Drop for EtcdThread {
    /// Dropping a runtime would block, which a task of another may not do.
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

/// Clones share their connections.
#[derive(Clone)]
pub(crate) struct Etcd {
    members: Arc<[Channel]>,
    last_to_answer: Arc<AtomicUsize>,
    pub(crate) keys: Keys,
    pub(crate) runtime: Handle,
}

impl Etcd {
    /// The values of some keys, read `page` keys at a time.
    pub(crate) async fn list(
        &self,
        keys: Range<String>,
        page: i64,
    ) -> Result<BTreeMap<String, Vec<u8>>, EtcdError> {
        let mut all = BTreeMap::new();
        let mut request = operations::range(keys, page);
        loop {
            let answer = self.range(&request).await?;
            for pair in answer.kvs {
                request.key = [&pair.key[..], &[0]].concat();
                all.insert(String::from_utf8_lossy(&pair.key).into_owned(), pair.value);
            }
            if !answer.more {
                return Ok(all);
            }
        }
    }

    pub(crate) async fn get(&self, key: &str) -> Result<Option<Vec<u8>>, EtcdError> {
        let mut answer = self.range(&operations::one(key)).await?;
        Ok(answer.kvs.pop().map(|pair| pair.value))
    }

    /// Has etcd drop all that was overwritten or deleted before `revision`, under any prefix.
    pub(crate) async fn compact(&self, revision: i64) -> Result<(), EtcdError> {
        let request = api::CompactionRequest { revision };
        let call = async |member| KvClient::new(member).compact(in_quorum(request)).await;
        self.ask(call).await.map(drop)
    }

    async fn range(&self, request: &api::RangeRequest) -> Result<api::RangeResponse, EtcdError> {
        self.ask(async |member| {
            let mut client = KvClient::new(member).max_decoding_message_size(ANSWER_LIMIT);
            client.range(in_quorum(request.clone())).await
        })
        .await
    }

    async fn transact(&self, request: &api::TxnRequest) -> Result<api::TxnResponse, EtcdError> {
        let call = async |member| KvClient::new(member).txn(in_quorum(request.clone())).await;
        self.ask(call).await
    }

    async fn grant(&self, length: Duration) -> Result<api::LeaseState, EtcdError> {
        let seconds = length.as_secs() as i64;
        self.ask(async |member| {
            let request = in_quorum(api::LeaseGrantRequest { seconds });
            LeaseClient::new(member).lease_grant(request).await
        })
        .await
    }

    async fn renew(&self, id: i64) -> Result<api::LeaseState, EtcdError> {
        self.ask(async |member| {
            let request = in_quorum(stream::iter([api::LeaseId { id }]));
            let call = LeaseClient::new(member).lease_keep_alive(request).await;
            let mut answers = call?.into_inner();
            let answer = answers.message().await?;
            // Reading to the end spares the connection a reset.
            answers.message().await?;
            let answer = answer.ok_or_else(|| Status::unavailable("it did not answer a renewal"));
            answer.map(Response::new)
        })
        .await
    }

    async fn revoke(&self, id: i64) -> Result<(), EtcdError> {
        let request = api::LeaseId { id };
        let call = async |member| {
            LeaseClient::new(member)
                .lease_revoke(in_quorum(request))
                .await
        };
        self.ask(call).await.map(drop)
    }

    /// Asks one member after another, until one answers or each has failed.
    async fn ask<T, F>(&self, call: impl Fn(Channel) -> F) -> Result<T, EtcdError>
    where
        F: Future<Output = Result<Response<T>, Status>>,
    {
        let mut turns: VecDeque<usize> = (0..self.members.len()).collect();
        turns.rotate_left(self.last_to_answer.load(Relaxed));
        let mut last_error = EtcdError::Away(format!("no answer within {CALL_TIMEOUT:?}"));
        let mut calls = FuturesUnordered::new();
        let race = async {
            while let Some(member) = turns.pop_front() {
                // It is asked again in its turn, since etcd loses requests as it elects its leader.
                turns.push_back(member);
                let answer = call(self.members[member].clone());
                calls.push(async move { (member, answer.await) });
                match tokio::time::timeout(NEXT_MEMBER_AFTER, calls.next()).await {
                    Ok(Some((member, Ok(answer)))) => {
                        self.last_to_answer.store(member, Relaxed);
                        return Some(answer.into_inner());
                    }
                    Ok(Some((member, Err(status)))) => {
                        turns.retain(|&other| other != member);
                        last_error = status.into();
                        if matches!(last_error, EtcdError::Refused(_)) {
                            break;
                        }
                    }
                    Ok(None) | Err(_) => {}
                }
            }
            None
        };
        let answer = tokio::time::timeout(CALL_TIMEOUT, race).await;
        answer.ok().flatten().ok_or(last_error)
    }
}

/// A member that has lost its quorum refuses such a request at once, where it would hold another.
fn in_quorum<T>(message: T) -> Request<T> {
    let mut request = Request::new(message);
    let yes = MetadataValue::from_static("true");
    request.metadata_mut().insert("hasleader", yes);
    request
}
