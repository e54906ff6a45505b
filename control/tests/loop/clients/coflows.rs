//! Clients that submit coflows, open or not, and wait for them.

use std::{cell::Cell, rc::Rc, time::Duration};

use convoy_control::{
    Cluster, CoflowId, CoflowSpec, CoflowView, Failure, FailureCode, FlowSpec, Payload, Receipt,
    Refusal, Status, Summary, Token,
    coordinator::{Expectation, Extras},
    copy::Options,
};
use convoy_scheduler::{Bytes, Timestamp};
use futures_util::future::Either;

use super::{Client, Setback, poll_while};
use crate::{
    coordinator::{Awaited, Coordinator},
    faults::Harm,
    sim::{Sim, ms, race},
    truth::file_of,
};

pub(super) const LEASE: Duration = ms(10_000);
const RENEWAL: Duration = ms(2000);

/// What a client knows of its coflow.
pub(super) struct Known {
    pub(super) receipt: Receipt,
    expected: Cell<Expectation>,
}

async fn await_hosts(coordinator: &Coordinator, flows: &[FlowSpec], sim: &Sim) {
    let awaits_hosts = |waited| {
        let cluster = &coordinator.state.borrow().cluster;
        cluster.awaits_hosts(flows, waited, sim.now())
    };
    poll_while(awaits_hosts, sim).await;
}

impl Client {
    pub(super) fn pick_flows(&self) -> Vec<FlowSpec> {
        let pick_flow = |_| {
            let length = self.pick_length();
            FlowSpec {
                source: self.pick_host(false).to_string(),
                destination: self.pick_host(false).to_string(),
                payload: if self.sim().chance(0.5) {
                    file_of(length)
                } else {
                    Payload::Generated(Bytes(8 * length))
                },
            }
        };
        (0..self.sim().pick(1..5)).map(pick_flow).collect()
    }

    pub(super) fn spec(&self, flows: Vec<FlowSpec>) -> CoflowSpec {
        CoflowSpec {
            name: self.name.clone(),
            key: self.name.clone(),
            flows,
            ..CoflowSpec::default()
        }
    }

    pub(super) async fn submit(&self, spec: &CoflowSpec) -> Result<Known, Refusal> {
        self.submit_with(spec, &self.extras()).await
    }

    pub(super) async fn submit_with(
        &self,
        spec: &CoflowSpec,
        extras: &Extras,
    ) -> Result<Known, Refusal> {
        let accepted = self.call(|coordinator| {
            let spec = spec.clone();
            let extras = extras.clone();
            let sim = self.sim().clone();
            async move {
                await_hosts(&coordinator, &spec.flows, &sim).await;
                let accepted = coordinator.update(|state, now| {
                    let flows = spec.flows.clone();
                    let receipt =
                        state
                            .cluster
                            .submit_with(spec, extras, Token(sim.bytes()), now)?;
                    let submitted = state.cluster.submitted(receipt.coflow)?;
                    let has_joined_another = receipt.first > 0;
                    if submitted == now.0 && !has_joined_another {
                        check_number_is_new(receipt.coflow, &flows, &coordinator);
                    }
                    Ok::<_, Refusal>((receipt, submitted))
                });
                coordinator.commit().await;
                accepted
            }
        });
        let (receipt, submitted) = accepted.await?;
        let expected = Expectation {
            submitted: Some(submitted),
            flows: spec.flows.len() as u32,
        };
        Ok(Known {
            receipt,
            expected: Cell::new(expected),
        })
    }

    /// Makes a call about a coflow, and returns once any change is on disk.
    pub(super) async fn about<R: 'static>(
        &self,
        known: &Known,
        call: impl FnOnce(&mut Cluster, CoflowId, Timestamp) -> Result<R, Refusal> + Clone + 'static,
    ) -> Result<R, Refusal> {
        let id = known.receipt.coflow;
        self.call(|coordinator| {
            let expected = known.expected.get();
            let call = call.clone();
            async move {
                let result = coordinator.update(|state, now| {
                    state.cluster.verify(id, expected, now)?;
                    call(&mut state.cluster, id, now)
                });
                coordinator.commit().await;
                result
            }
        })
        .await
    }

    /// Waits for the coflow to complete.
    pub(super) async fn wait(&self, known: &Known) -> Result<Summary, Setback> {
        Ok(self.wait_for_view(known).await?.summary)
    }

    async fn wait_for_view(&self, known: &Known) -> Result<CoflowView, Setback> {
        let id = known.receipt.coflow;
        let expected = Expectation {
            flows: 0,
            ..known.expected.get()
        };
        let result = self.call(|coordinator| async move {
            let is_running = coordinator.update(|state, now| {
                state.cluster.verify(id, expected, now)?;
                Ok::<_, Refusal>(state.cluster.is_running(id))
            })?;
            if is_running {
                coordinator.wait_for(Awaited::Coflow(id)).await;
            }
            coordinator.state.borrow().cluster.view(id)
        });
        let result = result.await?;
        assert_ne!(result.summary.status, Status::Running);
        match result.summary.status {
            Status::Completed => Ok(result),
            _ => Err(Setback::Failed(Failure::new(
                result.failure.unwrap_or(FailureCode::Other),
                result.summary.reason,
            ))),
        }
    }

    /// Does `work` while renewing the coflow's lease.
    pub(super) async fn with_lease<T>(&self, known: &Known, work: impl Future<Output = T>) -> T {
        let renew = async {
            loop {
                self.sim().sleep(RENEWAL).await;
                if self.about(known, Cluster::renew).await.is_err() {
                    std::future::pending::<()>().await;
                }
            }
        };
        match race(work, renew).await {
            Either::Left(result) | Either::Right(result) => result,
        }
    }

    pub(super) async fn submit_coflow(&self) -> Result<(), Setback> {
        let spec = self.spec(self.pick_flows());
        let known = self.submit(&spec).await?;
        self.check_key_afterwards(&spec, known.receipt);
        if self.quits() {
            self.sim().pause(0..200).await;
            self.about(&known, Cluster::cancel).await?;
        }
        let result = self.wait(&known).await?;
        self.check_arrival(&spec.flows, &result);
        Ok(())
    }

    pub(super) async fn broadcast(&self) -> Result<(), Setback> {
        let source = self.pick_host(false);
        let payload = file_of(self.pick_length());
        let mut destinations: Vec<usize> = (0..8).map(|_| self.pick_host(false)).collect();
        destinations.sort_unstable();
        destinations.dedup();
        let flow = |destination: &usize| FlowSpec {
            source: source.to_string(),
            destination: destination.to_string(),
            payload: payload.clone(),
        };
        let spec = self.spec(destinations.iter().map(flow).collect());
        let options = Options {
            delete: self.sim().chance(0.5),
            ..Options::default()
        };
        let extras = Extras {
            options: options.clone(),
            ..self.extras()
        };
        let known = self.submit_with(&spec, &extras).await?;
        let view = self.wait_for_view(&known).await?;
        self.check_arrival(&spec.flows, &view.summary);

        // Each receiver tells of one deletion.
        let deleted = view.copy.unwrap_or_default().deleted;
        assert_eq!(
            deleted,
            u64::from(options.delete) * destinations.len() as u64
        );
        Ok(())
    }

    pub(super) async fn add_to_open_coflow(&self) -> Result<(), Setback> {
        let mut spec = self.spec(self.pick_flows());
        spec.lease = Some(LEASE);
        let known = self.submit(&spec).await?;
        // Some clients, as of the first release, do not say how many flows they know of.
        let counts_flows = self.sim().chance(0.7);
        let add_all = async {
            for batch in 0..self.sim().pick(1..6) {
                self.sim().pause(0..400).await;
                let flows = self.pick_flows();
                self.add(&known, &flows, format!("{} batch {batch}", self.name))
                    .await?;
                if counts_flows {
                    known.expected.update(|known| Expectation {
                        flows: known.flows + flows.len() as u32,
                        ..known
                    });
                }
                spec.flows.extend(flows);
            }
            if !self.quits() {
                self.about(&known, Cluster::close).await?;
            }
            Ok::<_, Refusal>(())
        };
        self.with_lease(&known, add_all).await?;
        let result = self.wait(&known).await?;
        if counts_flows || !self.suffered(Harm::StateLost) {
            self.check_arrival(&spec.flows, &result);
        }
        Ok(())
    }

    async fn add(
        &self,
        known: &Known,
        flows: &[FlowSpec],
        key: String,
    ) -> Result<Receipt, Refusal> {
        let id = known.receipt.coflow;
        self.call(|coordinator| {
            let expected = known.expected.get();
            let flows = flows.to_vec();
            let key = key.clone();
            let sim = self.sim().clone();
            async move {
                await_hosts(&coordinator, &flows, &sim).await;
                let added = coordinator.update(|state, now| {
                    state.cluster.verify(id, expected, now)?;
                    state.cluster.add_flows(id, flows, key, now)
                });
                coordinator.commit().await;
                added
            }
        })
        .await
    }

    pub(super) fn check_arrival(&self, flows: &[FlowSpec], result: &Summary) {
        assert_eq!(result.name, self.name, "the result is another coflow's");
        assert_eq!(
            result.flows as usize,
            flows.len(),
            "flows were lost or doubled: {result:?}"
        );
        for flow in flows {
            assert!(
                self.env().truth.borrow().has_arrived(flow),
                "a false success: {flow:?} of {result:?}"
            );
        }
        let sizes: Option<Bytes> = flows.iter().map(|flow| flow.payload.size()).sum();
        assert!(
            sizes.is_none_or(|total| result.sent == total),
            "bytes were miscounted: {result:?}"
        );
    }

    /// However many coflows have ended since, a repeat of the request finds the first.
    fn check_key_afterwards(&self, spec: &CoflowSpec, receipt: Receipt) {
        let spec = spec.clone();
        let faults = Rc::downgrade(&self.all.faults);
        let began = self.began;
        let extras = self.extras();
        self.all
            .afterwards
            .borrow_mut()
            .push(Box::new(move |coordinator| {
                if !faults.upgrade().unwrap().did(Harm::StateLost, began) {
                    let again = coordinator.update(|state, now| {
                        state
                            .cluster
                            .submit_with(spec, extras, Token::default(), now)
                    });
                    assert_eq!(again, Ok(receipt), "a retry made a second coflow");
                }
            }));
    }
}

/// A client that knows only a number must not be answered about a later coflow.
fn check_number_is_new(id: CoflowId, flows: &[FlowSpec], coordinator: &Coordinator) {
    for host in flows
        .iter()
        .flat_map(|flow| [&flow.source, &flow.destination])
    {
        let seen = coordinator.seen_by.borrow()[host];
        assert!(
            id > seen,
            "coflow {id} is not new to host {host}, which has seen {seen}"
        );
    }
}
