//! What the cluster carried, in the terms of a trace.

use std::{
    collections::{BTreeMap, HashMap},
    pin::pin,
    time::{Duration, SystemTime},
};

use convoy_control::limits;
use tokio::time::timeout;

use crate::{Client, Coflow, Error, FlowState, Status};

/// Several of these fit in the idleness after which a shared coflow starts afresh, so its bursts
/// are seen apart.
const POLL: Duration = Duration::from_millis(100);

/// A coflow, or one burst of a shared coflow.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Carried {
    pub coflow: u64,
    /// How often the coflow had started afresh before this burst.
    pub burst: u32,
    /// Later bursts that are counted in with this one, because they were not seen apart.
    pub merged_bursts: u32,
    /// Since the Unix epoch.
    pub arrival_ms: f64,
    /// The source, destination and bytes sent of each flow that used the network. Never empty. A
    /// relayed flow has its relay as its source.
    pub flows: Vec<(String, String, u64)>,
    /// The coflow's name, if it is a burst of a program on its own sockets.
    pub program: Option<String>,
}

/// A coflow's counts at one moment.
#[derive(Default, Clone)]
struct Mark {
    restarts: u32,
    total: u64,
    sent: Vec<u64>,
}

impl Mark {
    fn of(coflow: &Coflow, flows: &[FlowState]) -> Self {
        let sent = flows.iter().map(|flow| flow.sent_bytes).collect();
        Self {
            restarts: coflow.restarts,
            total: coflow.sent_bytes,
            sent,
        }
    }

    fn sent(&self, flow: &FlowState) -> u64 {
        self.sent.get(flow.index as usize).copied().unwrap_or(0)
    }
}

/// The burst that a coflow is in.
struct Burst {
    arrival_ms: f64,
    start: Mark,
    /// Taken when the coflow was last seen standing still, which is where the burst ends if another
    /// follows.
    lull: Option<Mark>,
    last_total: u64,
}

impl Burst {
    fn new(arrival_ms: f64, start: Mark) -> Self {
        Self {
            arrival_ms,
            last_total: start.total,
            start,
            lull: None,
        }
    }

    fn until(&self, end: &Mark, coflow: &Coflow, flows: &[FlowState]) -> Option<Carried> {
        let flows: Vec<_> = (flows.iter())
            .filter(|flow| {
                flow.source != flow.destination && end.sent(flow) > self.start.sent(flow)
            })
            .map(|flow| {
                (
                    flow.relay.as_ref().unwrap_or(&flow.source).clone(),
                    flow.destination.clone(),
                    end.sent(flow) - self.start.sent(flow),
                )
            })
            .collect();
        let (burst, arrival_ms) = (self.start.restarts, self.arrival_ms);
        let merged_bursts = end.restarts.saturating_sub(burst);
        (!flows.is_empty()).then_some(Carried {
            coflow: coflow.id,
            burst,
            merged_bursts,
            arrival_ms,
            flows,
            program: coflow.direct.then(|| coflow.name.clone()),
        })
    }
}

fn unix_ms(time: SystemTime) -> f64 {
    time.duration_since(SystemTime::UNIX_EPOCH)
        .unwrap_or_default()
        .as_secs_f64()
        * 1e3
}

impl Client {
    /// The newest `most` coflows submitted since `since`, oldest first, as far as the coordinator's
    /// history goes. Each counts with what it has sent, however it ended.
    pub async fn history(&self, most: usize, since: SystemTime) -> Result<Vec<Carried>, Error> {
        let mut carried = Vec::new();
        for coflow in self.list(most).await?.iter().rev() {
            if coflow.submitted_ms >= unix_ms(since) {
                carried.extend(
                    self.close_burst(coflow, &Burst::new(coflow.submitted_ms, Mark::default()))
                        .await?,
                );
            }
        }
        Ok(carried)
    }

    /// What the cluster carries from now until `stop`, oldest first, with the bursts of shared
    /// coflows apart.
    pub async fn record(&self, stop: impl Future) -> Result<Vec<Carried>, Error> {
        let (mut stop, mut seen) = (pin!(stop), self.newest().await?);
        let (mut bursts, mut carried) = (BTreeMap::new(), Vec::new());
        let began = unix_ms(SystemTime::now());
        for coflow in self
            .running()
            .await?
            .iter()
            .filter(|coflow| coflow.id <= seen)
        {
            bursts.insert(
                coflow.id,
                Burst::new(began, Mark::of(coflow, &self.kept_flows(coflow.id).await?)),
            );
        }
        tracing::info!("recording");
        loop {
            let last = timeout(POLL, &mut stop).await.is_ok();
            let mut states = HashMap::new();
            for coflow in self.newer_than(seen).await? {
                seen = seen.max(coflow.id);
                bursts.insert(coflow.id, Burst::new(coflow.submitted_ms, Mark::default()));
                states.insert(coflow.id, coflow);
            }
            states.extend(
                self.running()
                    .await?
                    .into_iter()
                    .map(|coflow| (coflow.id, coflow)),
            );
            for (id, mut burst) in std::mem::take(&mut bursts) {
                let coflow = match states.remove(&id) {
                    Some(coflow) => coflow,
                    None => match unless_expired(self.get(id).await)? {
                        Some(coflow) => coflow,
                        None => continue,
                    },
                };
                carried.extend(self.follow_burst(&coflow, &mut burst).await?);
                if last || coflow.status != Status::Running {
                    carried.extend(self.close_burst(&coflow, &burst).await?);
                } else {
                    bursts.insert(id, burst);
                }
            }
            if last {
                carried.sort_by(|one, other| one.arrival_ms.total_cmp(&other.arrival_ms));
                return Ok(carried);
            }
        }
    }

    /// Returns the old burst if a new one has begun.
    async fn follow_burst(
        &self,
        coflow: &Coflow,
        burst: &mut Burst,
    ) -> Result<Option<Carried>, Error> {
        if let Some(lull) = burst.lull.take_if(|lull| lull.restarts < coflow.restarts) {
            let ended = burst.until(&lull, coflow, &self.kept_flows(coflow.id).await?);
            *burst = Burst::new(
                unix_ms(SystemTime::now()),
                Mark {
                    restarts: lull.restarts + 1,
                    ..lull
                },
            );
            return Ok(ended);
        }
        let still =
            std::mem::replace(&mut burst.last_total, coflow.sent_bytes) == coflow.sent_bytes;
        let shareable = coflow.flows as usize <= limits::SHARED_FLOWS;
        if still
            && shareable
            && burst
                .lull
                .as_ref()
                .is_none_or(|lull| lull.total != coflow.sent_bytes)
        {
            burst.lull = Some(Mark::of(coflow, &self.kept_flows(coflow.id).await?));
        }
        Ok(None)
    }

    async fn close_burst(&self, coflow: &Coflow, burst: &Burst) -> Result<Option<Carried>, Error> {
        let flows = self.kept_flows(coflow.id).await?;
        Ok(burst.until(&Mark::of(coflow, &flows), coflow, &flows))
    }

    async fn kept_flows(&self, id: u64) -> Result<Vec<FlowState>, Error> {
        Ok(unless_expired(self.flows(id).await)?.unwrap_or_default())
    }
}

/// A coflow can drop out of the history while it is being read.
fn unless_expired<T>(outcome: Result<T, Error>) -> Result<Option<T>, Error> {
    match outcome {
        Err(Error::Invalid(why)) => {
            tracing::warn!("left out of the trace: {why}");
            Ok(None)
        }
        outcome => outcome.map(Some),
    }
}
