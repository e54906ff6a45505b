//! The gRPC server.

mod backups;
mod caller;
mod cluster;
mod coflows;
mod coordinators;
mod daemons;
mod forwarding;
mod front;
mod gate;
mod inspect;
mod jobs;
mod racks;
mod ranking;
mod room;
mod tenants;

use std::{io, sync::Arc, time::Duration};

use convoy_proto::{
    DESCRIPTORS, MESSAGE_LIMIT,
    v1::{
        backups_server::BackupsServer, cluster_server::ClusterServer,
        coflows_server::CoflowsServer, coordinators_server::CoordinatorsServer,
        daemon_loads_server::DaemonLoadsServer, daemon_sync_server::DaemonSyncServer,
        daemon_workers_server::DaemonWorkersServer, inspect_server::InspectServer,
        placement_server::PlacementServer, racks_server::RacksServer,
        ranking_server::RankingServer, tenants_server::TenantsServer,
    },
};
use convoy_transport::{
    CONNECTION_WINDOW,
    security::{Connection, Listener},
};
use futures_util::{Stream, stream};
use tonic::{Response, Status, service::Routes, transport::Server};
use tower::{
    BoxError, ServiceBuilder, limit::GlobalConcurrencyLimitLayer, timeout::error::Elapsed,
};

pub(crate) use self::forwarding::Upstream;
use self::{front::Front, gate::GateLayer, room::Reserved};
use crate::{
    contact::{Contacts, origin_of},
    driver::StateHandle,
    seat::{Rosters, Seat},
    store::Store,
};

/// Calls being answered at once; more are refused. A stream counts only until its first message.
const CONCURRENT_CALLS: usize = 10_000;
/// Enough to watch every running coflow twice over.
const STREAMS_PER_CONNECTION: u32 = 200_000;
/// As large as a job file may be.
const JOB_MESSAGE_LIMIT: usize = 32 << 20;
const CALL_TIMEOUT: Duration = Duration::from_secs(60);
const PING: Duration = Duration::from_secs(10);
/// Any HTTP/2 client answers pings, so one that is silent for three is dead or is no such thing.
const SILENCE: Duration = PING.saturating_mul(3);
/// How often a request that waits for hosts to reconnect looks whether they have. Its wait is
/// counted in these, so that a pause of the coordinator does not use it up.
const HOST_POLL: Duration = Duration::from_millis(10);

type Reply<T> = Result<Response<T>, Status>;

/// Every service is a view of the one state.
#[derive(Clone)]
struct Api {
    state: StateHandle,
    store: Arc<dyn Store>,
    reserved: Reserved,
    rosters: Rosters,
}

pub(crate) async fn serve(listener: Listener, seat: Seat, request_rate: u32) -> io::Result<()> {
    let connections = connections(listener, seat.contacts.clone());
    let has_standbys = seat.is_shared;
    let guards = ServiceBuilder::new()
        .map_request(move |request| forwarding::identify_caller(request, has_standbys))
        .layer(GateLayer::new(request_rate))
        .map_err(explain_timeout as fn(BoxError) -> BoxError)
        .timeout(CALL_TIMEOUT)
        .load_shed()
        .layer(GlobalConcurrencyLimitLayer::new(CONCURRENT_CALLS));
    let own = Routes::new(CoordinatorsServer::new(seat.clone()));
    let front = Front { seat, own };
    Server::builder()
        .http2_keepalive_interval(Some(PING))
        .http2_keepalive_timeout(Some(PING))
        .max_concurrent_streams(STREAMS_PER_CONNECTION)
        .initial_connection_window_size(CONNECTION_WINDOW)
        // By default, h2 ends a connection on which 20 calls are cancelled before they are read, or
        // 1,024 are refused unread over its whole life.
        .http2_max_pending_accept_reset_streams(Some(CONCURRENT_CALLS))
        .http2_max_local_error_reset_streams(None)
        .layer(guards)
        .serve_with_incoming(front, connections)
        .await
        .map_err(io::Error::other)
}

/// What a leader serves.
pub(crate) async fn services(
    state: StateHandle,
    store: Arc<dyn Store>,
    rosters: Rosters,
) -> io::Result<Routes> {
    let api = Api {
        state,
        store,
        reserved: Reserved::default(),
        rosters,
    };
    let (health, health_service) = tonic_health::server::health_reporter();
    health.set_serving::<CoflowsServer<Api>>().await;
    health.set_serving::<ClusterServer<Api>>().await;
    health.set_serving::<PlacementServer<Api>>().await;
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    Ok(Routes::new(health_service)
        .add_service(reflection().build_v1().map_err(io::Error::other)?)
        .add_service(reflection().build_v1alpha().map_err(io::Error::other)?)
        .add_service(CoflowsServer::new(api.clone()).max_decoding_message_size(MESSAGE_LIMIT))
        .add_service(ClusterServer::new(api.clone()))
        .add_service(BackupsServer::new(api.clone()))
        .add_service(InspectServer::new(api.clone()))
        .add_service(RacksServer::new(api.clone()))
        .add_service(TenantsServer::new(api.clone()))
        .add_service(RankingServer::new(api.clone()))
        .add_service(PlacementServer::new(api.clone()).max_decoding_message_size(JOB_MESSAGE_LIMIT))
        .add_service(DaemonLoadsServer::new(api.clone()))
        .add_service(
            DaemonWorkersServer::new(api.clone()).max_decoding_message_size(JOB_MESSAGE_LIMIT),
        )
        .add_service(DaemonSyncServer::new(api).max_decoding_message_size(MESSAGE_LIMIT))
        .prepare())
}

fn connections(
    listener: Listener,
    contacts: Contacts,
) -> impl Stream<Item = io::Result<Connection>> {
    stream::unfold(listener, move |mut listener| {
        let contacts = contacts.clone();
        async move {
            let connection = listener.next().await;
            let heard = contacts
                .flag(origin_of(connection.peer().address.ip()))
                .clone();
            Some((
                Ok(connection.limit_silence(SILENCE).flag_when_heard(heard)),
                listener,
            ))
        }
    })
}

/// A call that has timed out may still take effect, so its client must repeat it. tonic's own
/// timeout answers CANCELLED, which clients take for a refusal.
fn explain_timeout(error: BoxError) -> BoxError {
    if !error.is::<Elapsed>() {
        return error;
    }
    let message =
        format!("no answer within {CALL_TIMEOUT:?}; repeat the call with the same idempotency key");
    Box::new(Status::unavailable(message))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_that_times_out_is_one_to_repeat() {
        let status = Status::from_error(explain_timeout(Box::new(Elapsed::new())));
        assert_eq!(status.code(), tonic::Code::Unavailable);
    }
}
