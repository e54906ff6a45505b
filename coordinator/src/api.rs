//! The gRPC server.

mod cluster;
mod coflows;
mod gate;
mod inspect;
mod sync;

use std::{io, sync::Arc, time::Duration};

use convoy_proto::{
    DESCRIPTORS, MESSAGE_LIMIT,
    v1::{
        cluster_server::ClusterServer, coflows_server::CoflowsServer,
        daemon_loads_server::DaemonLoadsServer, daemon_sync_server::DaemonSyncServer,
        daemon_workers_server::DaemonWorkersServer, inspect_server::InspectServer,
        placement_server::PlacementServer, ranking_server::RankingServer,
    },
};
use convoy_transport::security::Listener;
use futures_util::stream;
use tonic::transport::Server;
use tower::{ServiceBuilder, limit::GlobalConcurrencyLimitLayer};

use self::{gate::GateLayer, inspect::Strangers};
use crate::{engine::Engine, jobs::Jobs, loads::Loads};

/// Calls being answered at once; more are refused. A stream counts only until its first message.
const CONCURRENT_CALLS: usize = 10_000;
const STREAMS_PER_CONNECTION: u32 = 200_000;
/// As large as a job file may be.
const JOB_MESSAGE_LIMIT: usize = 32 << 20;
const CALL_TIMEOUT: Duration = Duration::from_secs(60);
const PING: Duration = Duration::from_secs(10);

/// Every service is a view of the one engine.
#[derive(Clone)]
struct Api {
    engine: Arc<Engine>,
    strangers: Arc<Strangers>,
}

pub(crate) async fn serve(
    listener: Listener,
    engine: Arc<Engine>,
    loads: Loads,
    jobs: Jobs,
    request_rate: u32,
) -> io::Result<()> {
    let api = Api {
        engine,
        strangers: Arc::default(),
    };
    let (health, health_service) = tonic_health::server::health_reporter();
    health.set_serving::<CoflowsServer<Api>>().await;
    health.set_serving::<ClusterServer<Api>>().await;
    health.set_serving::<PlacementServer<Jobs>>().await;
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let guards = ServiceBuilder::new()
        .layer(GateLayer::new(request_rate))
        .load_shed()
        .layer(GlobalConcurrencyLimitLayer::new(CONCURRENT_CALLS));
    // Any HTTP/2 client answers pings, so one that is silent for several is dead or is no such thing.
    let incoming = stream::unfold(listener, |mut listener| async {
        Some((
            io::Result::Ok(listener.next().await.limit_silence(PING * 3)),
            listener,
        ))
    });
    Server::builder()
        .http2_keepalive_interval(Some(PING))
        .http2_keepalive_timeout(Some(PING))
        .max_concurrent_streams(STREAMS_PER_CONNECTION)
        .timeout(CALL_TIMEOUT)
        .layer(guards)
        .add_service(health_service)
        .add_service(reflection().build_v1().map_err(io::Error::other)?)
        .add_service(reflection().build_v1alpha().map_err(io::Error::other)?)
        .add_service(CoflowsServer::new(api.clone()).max_decoding_message_size(MESSAGE_LIMIT))
        .add_service(ClusterServer::new(api.clone()))
        .add_service(InspectServer::new(api.clone()))
        .add_service(RankingServer::new(loads.clone()))
        .add_service(DaemonLoadsServer::new(loads))
        .add_service(
            PlacementServer::new(jobs.clone()).max_decoding_message_size(JOB_MESSAGE_LIMIT),
        )
        .add_service(DaemonWorkersServer::new(jobs).max_decoding_message_size(JOB_MESSAGE_LIMIT))
        .add_service(DaemonSyncServer::new(api).max_decoding_message_size(MESSAGE_LIMIT))
        .serve_with_incoming(incoming)
        .await
        .map_err(io::Error::other)
}
