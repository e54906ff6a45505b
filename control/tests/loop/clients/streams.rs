//! Clients that write and read streams.

use std::{cell::Cell, rc::Rc};

use convoy_control::{
    Cluster, Failure, FailureCode, FlowSpec, Payload, Refusal, Status, Token, daemon::Role,
    keys::GENERATED_PREFIX,
};
use futures_channel::oneshot;
use futures_util::future::join;

use super::{
    Client, RETRY, Setback,
    coflows::{Known, LEASE},
};
use crate::{
    machine::{End, Machine},
    sim::Sleep,
    truth::content,
};

/// Does `work` in a daemon's process, so that it is frozen and killed with the daemon.
async fn served_by<T: 'static>(
    machine: &Machine,
    work: impl Future<Output = Result<T, Failure>> + 'static,
) -> Result<T, Failure> {
    let (sender, result) = oneshot::channel();
    machine.process.spawn(async move {
        let _ = sender.send(work.await);
    });
    let died = Failure::new(FailureCode::DaemonRestarted, "the daemon went away");
    result.await.unwrap_or(Err(died))
}

impl Client {
    /// Finds the daemon at one end of a stream, and the stream's token.
    async fn locate(
        &self,
        known: &Known,
        index: u32,
        role: Role,
    ) -> Result<(Rc<Machine>, Token), Refusal> {
        loop {
            let located = self.about(known, move |cluster, id, _| cluster.stream(id, index));
            let (token, [source, destination]) = located.await?;
            if source.address.is_empty() || destination.address.is_empty() {
                self.sim().sleep(RETRY).await;
                continue;
            }
            let host = match role {
                Role::Writer => source,
                Role::Reader => destination,
            };
            return Ok((self.env().machine(host.name.parse().unwrap()), token));
        }
    }

    async fn is_running(&self, known: &Known, index: u32) -> Result<bool, Refusal> {
        self.about(known, move |cluster, id, _| {
            let flows = cluster.flows(id, index..index + 1).unwrap_or_default();
            Ok(flows.iter().any(|flow| flow.status == Status::Running))
        })
        .await
    }

    /// Attaches to an end of one of the coflow's streams.
    async fn attach(&self, known: &Known, nth: u32, role: Role) -> Result<End, Setback> {
        let index = known.receipt.first + nth;
        let flow = known.receipt.coflow.flow(index);
        loop {
            let (machine, token) = self.locate(known, index, role).await?;
            let daemon = machine.clone();
            let attach = async move { daemon.attach(flow, token, role).await };
            let failure = match served_by(&machine, attach).await {
                Ok(end) => return Ok(end),
                Err(failure) => failure,
            };
            if failure.code != FailureCode::StreamOver || !self.is_running(known, index).await? {
                return Err(failure.into());
            }
            self.sim().sleep(RETRY).await;
        }
    }

    /// Keeps a stream open for a while, except in a calm world.
    fn linger(&self) -> Sleep {
        let most = self.env().hesitation.get() * 5000.0;
        self.sim().pause(0..most as u64 + 1)
    }

    /// Writes a stream, and returns once its reader has had all of it.
    async fn write(&self, known: &Known, nth: u32, length: u64) -> Result<(), Setback> {
        let dies = self.quits();
        let source = self.attach(known, nth, Role::Writer).await?;
        let machine = source.machine.clone();
        let linger = self.linger();
        let write = async move {
            linger.await;
            source.supply_all(content(length)).await?;
            if dies {
                source.abandon();
            }
            source.outcome().await
        };
        Ok(served_by(&machine, write).await?)
    }

    /// Reads a stream, and sets `has_all` before it confirms it.
    async fn read(
        &self,
        known: &Known,
        nth: u32,
        length: u64,
        has_all: &Rc<Cell<bool>>,
    ) -> Result<(), Setback> {
        let dies = self.quits();
        let has_all = has_all.clone();
        let sink = self.attach(known, nth, Role::Reader).await?;
        let machine = sink.machine.clone();
        let read = async move {
            if dies {
                sink.abandon();
            }
            sink.take_all(&content(length)).await?;
            has_all.set(true);
            Ok(())
        };
        Ok(served_by(&machine, read).await?)
    }

    pub(super) async fn send_and_receive(&self) -> Result<(), Setback> {
        let length = self.pick_length();
        let mut spec = self.spec(vec![FlowSpec {
            source: self.pick_host(true).to_string(),
            destination: self.pick_host(true).to_string(),
            payload: Payload::Stream,
        }]);
        // `convoy send` keeps its coflow open, and other programs need not.
        spec.lease = self.sim().chance(0.5).then_some(LEASE);
        let known = self.submit(&spec).await?;

        let has_all = Rc::default();
        let receive = async {
            self.linger().await;
            self.read(&known, 0, length, &has_all).await
        };
        let send = async {
            let written = self.with_lease(&known, self.write(&known, 0, length)).await;
            if written.is_err() {
                self.about(&known, Cluster::cancel).await?;
            }
            written?;
            assert!(
                has_all.get(),
                "a writer was told of a success that its reader has not had"
            );
            self.about(&known, Cluster::close).await?;
            self.wait(&known).await
        };
        let (received, sent) = join(receive, send).await;
        sent?;
        received
    }

    pub(super) async fn connect(&self) -> Result<(), Setback> {
        let length = self.pick_length();
        let near = self.pick_host(true).to_string();
        let far = self.pick_host(true).to_string();
        let request = FlowSpec {
            source: near.clone(),
            destination: far.clone(),
            payload: Payload::Request {
                target: length.to_string().into(),
            },
        };
        let reply = FlowSpec {
            source: far,
            destination: near,
            payload: Payload::Reply,
        };
        let mut spec = self.spec(vec![request, reply]);
        spec.name = self.sim().choose(&["", "web", "web"]).into();
        spec.key = format!("{GENERATED_PREFIX}{}", self.name);
        spec.shared = true;
        let known = self.submit(&spec).await?;
        if self.quits() {
            return Ok(());
        }
        let has_reply = Rc::default();
        let (read, written) = join(
            self.read(&known, 1, length + 1, &has_reply),
            self.write(&known, 0, length),
        )
        .await;
        let has_arrived = self.env().truth.borrow().requests.contains(&length);
        assert!(
            written.is_err() || has_arrived,
            "a writer was told of a success that its target has not had"
        );
        written.and(read)
    }
}
