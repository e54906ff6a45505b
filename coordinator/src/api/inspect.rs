//! The `Inspect` service.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use convoy_control::{Bottleneck, Cluster, CoflowId, Hello, PROTOCOL, QueueEntry};
use convoy_proto::{
    convert::{millis, refused},
    v1::{self, diagnostics::Refused, explanation, inspect_server::Inspect},
};
use parking_lot::Mutex;
use rustix::process::{Resource, getrlimit};
use tonic::{Request, Response, Status};

use super::Api;

const STRANGERS: usize = 100;
const REMEMBERED: Duration = Duration::from_secs(3600);

/// The latest daemons to come with another protocol. They are never hosts, so nothing else shows them.
#[derive(Default)]
pub(super) struct Strangers(Mutex<VecDeque<(Instant, Refused)>>);

impl Strangers {
    pub(super) fn note(&self, hello: &Hello) {
        let printable = |text: &str| {
            text.chars()
                .filter(|c| !c.is_control())
                .take(80)
                .collect::<String>()
        };
        let (mut strangers, name) = (self.0.lock(), printable(&hello.name));
        strangers.retain(|(_, stranger)| stranger.name != name);
        if hello.protocol != PROTOCOL {
            let (version, protocol) = (printable(&hello.version), hello.protocol);
            tracing::warn!(
                host = name,
                version,
                protocol,
                "refused a daemon that speaks another protocol"
            );
            strangers.push_front((
                Instant::now(),
                Refused {
                    name,
                    version,
                    protocol,
                    seconds_ago: 0,
                },
            ));
            strangers.truncate(STRANGERS);
        }
    }

    fn list(&self) -> Vec<Refused> {
        (self
            .0
            .lock()
            .iter()
            .filter(|(when, _)| when.elapsed() < REMEMBERED))
        .map(|(when, stranger)| Refused {
            seconds_ago: when.elapsed().as_secs(),
            ..stranger.clone()
        })
        .collect()
    }
}

#[tonic::async_trait]
impl Inspect for Api {
    async fn get_explanation(
        &self,
        request: Request<v1::GetExplanationRequest>,
    ) -> Result<Response<v1::Explanation>, Status> {
        self.engine.update(|cluster, now| {
            let told = cluster
                .explain(CoflowId(request.get_ref().id), now)
                .map_err(refused)?;
            Ok(Response::new(v1::Explanation {
                samples: told.samples,
                observed_ms: millis(told.observed),
                unhindered_ms: millis(told.unhindered),
                queues: told.queues.into_iter().map(queue_entry).collect(),
                bottlenecks: told
                    .bottlenecks
                    .into_iter()
                    .map(|port| bottleneck(port, cluster))
                    .collect(),
            }))
        })
    }

    async fn get_diagnostics(
        &self,
        _: Request<v1::GetDiagnosticsRequest>,
    ) -> Result<Response<v1::Diagnostics>, Status> {
        Ok(Response::new(v1::Diagnostics {
            protocol: PROTOCOL,
            file_limit: getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX),
            refused: self.strangers.list(),
        }))
    }
}

fn queue_entry(
    QueueEntry {
        at,
        queue,
        sent,
        wide,
    }: QueueEntry,
) -> explanation::QueueEntry {
    explanation::QueueEntry {
        at_ms: millis(at),
        queue: u32::from(queue) + 1,
        sent_bytes: sent.0,
        wide,
    }
}

fn bottleneck(bottleneck: Bottleneck, cluster: &Cluster) -> explanation::Bottleneck {
    let Bottleneck {
        port,
        time,
        own_share,
        others_share,
        holders,
    } = bottleneck;
    let holder = |(id, share): (CoflowId, f64)| explanation::Holder {
        id: id.0,
        name: cluster.name_of(id).unwrap_or_default().into(),
        share,
    };
    explanation::Bottleneck {
        host: port.host.to_string(),
        uplink: port.uplink,
        time_ms: millis(time),
        own_share,
        others_share,
        holders: holders.into_iter().map(holder).collect(),
    }
}
