//! The `Inspect` service.

use convoy_control::{
    Bottleneck, Cluster, CoflowId, Explanation, PROTOCOL, QueueEntry,
    coordinator::{OrderEntry, SharedPort},
    features,
};
use convoy_proto::{
    convert::millis,
    v1::{self, diagnostics, explanation, inspect_server::Inspect},
};
use rustix::process::{Resource, getrlimit};
use tonic::{Request, Response};

use super::{Api, Reply, caller::Caller};

#[tonic::async_trait]
impl Inspect for Api {
    async fn get_explanation(
        &self,
        request: Request<v1::GetExplanationRequest>,
    ) -> Reply<v1::Explanation> {
        let id = CoflowId(request.get_ref().id);
        let caller = Caller::of(&request);
        let explained = self.state.call(move |driver, now| {
            let cluster = &driver.state.cluster;
            cluster.check_visible(id, caller.tenant())?;
            let mut explained = cluster.explain(id, now)?;
            if let Some(tenant) = caller.tenant() {
                let is_own = |id| {
                    cluster
                        .owner_of(id)
                        .is_some_and(|owner| owner.tenant() == tenant)
                };
                for bottleneck in &mut explained.bottlenecks {
                    bottleneck.holders.retain(|&(id, _)| is_own(id));
                }
            }
            let shared = cluster.shared_ports(id, now).into_iter();
            Ok(v1::Explanation {
                unscheduled: shared.map(unscheduled).collect(),
                orders: cluster.orders(id).into_iter().map(order_entry).collect(),
                ..explanation(explained, cluster)
            })
        });
        explained.await.map(Response::new)
    }

    async fn get_diagnostics(
        &self,
        request: Request<v1::GetDiagnosticsRequest>,
    ) -> Reply<v1::Diagnostics> {
        let sees_all = Caller::of(&request).tenant().is_none();
        let refused = self.state.call(move |driver, now| {
            let daemons = driver
                .state
                .cluster
                .refused_daemons(now)
                .filter(|_| sees_all);
            let refused = daemons.map(|(daemon, age)| diagnostics::Refused {
                name: daemon.name.clone(),
                version: daemon.version.clone(),
                protocol: daemon.protocol,
                seconds_ago: age.as_secs(),
            });
            Ok(refused.collect())
        });
        Ok(Response::new(v1::Diagnostics {
            protocol: PROTOCOL,
            file_limit: getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX),
            refused: refused.await?,
            features: features::all(),
        }))
    }
}

fn explanation(explanation: Explanation, cluster: &Cluster) -> v1::Explanation {
    let bottlenecks = explanation.bottlenecks.into_iter();
    v1::Explanation {
        samples: explanation.samples,
        observed_ms: millis(explanation.observed),
        unhindered_ms: millis(explanation.unhindered),
        queues: explanation.queues.into_iter().map(queue_entry).collect(),
        bottlenecks: bottlenecks.map(|port| bottleneck(port, cluster)).collect(),
        ..Default::default()
    }
}

fn unscheduled(shared: SharedPort) -> explanation::Unscheduled {
    explanation::Unscheduled {
        host: shared.port.host.to_string(),
        uplink: shared.port.uplink,
        time_ms: millis(shared.time),
        share: shared.share,
    }
}

fn order_entry(entry: OrderEntry) -> explanation::OrderEntry {
    explanation::OrderEntry {
        at_ms: millis(entry.at),
        sent_bytes: entry.sent.0,
        order: entry.order,
        queue: entry.queue.map(|queue| u32::from(queue) + 1),
        wide: entry.wide,
    }
}

fn queue_entry(entry: QueueEntry) -> explanation::QueueEntry {
    explanation::QueueEntry {
        at_ms: millis(entry.at),
        queue: u32::from(entry.queue) + 1,
        sent_bytes: entry.sent.0,
        wide: entry.wide,
    }
}

fn bottleneck(bottleneck: Bottleneck, cluster: &Cluster) -> explanation::Bottleneck {
    let holder = |(id, share): (CoflowId, f64)| explanation::Holder {
        id: id.0,
        name: cluster.name_of(id).unwrap_or_default().into(),
        share,
    };
    explanation::Bottleneck {
        host: bottleneck.port.host.to_string(),
        rack: bottleneck.port.rack().map(Into::into),
        uplink: bottleneck.port.uplink,
        time_ms: millis(bottleneck.time),
        own_share: bottleneck.own_share,
        others_share: bottleneck.others_share,
        holders: bottleneck.holders.into_iter().map(holder).collect(),
    }
}
