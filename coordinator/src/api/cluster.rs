//! The `Cluster` service.

use convoy_control::coordinator::HostSnapshot;
use convoy_proto::{
    convert::{configured, millis},
    v1::{self, cluster_server::Cluster},
};
use tokio::task::spawn_blocking;
use tonic::{Request, Response, Status};

use super::{Api, Reply, caller::Caller};

#[tonic::async_trait]
impl Cluster for Api {
    async fn get_cluster(
        &self,
        request: Request<v1::GetClusterRequest>,
    ) -> Reply<v1::ClusterState> {
        let caller = Caller::of(&request);
        let leadership = self.rosters.leadership(self.store.usage());
        let described = self.state.call(move |driver, _| {
            let cluster = &driver.state.cluster;
            let mut tenants = cluster.tenants();
            tenants.retain(|tenant| caller.may_see(&tenant.name));
            let described = v1::ClusterState {
                version: env!("CARGO_PKG_VERSION").into(),
                settings: Some(cluster.settings().into()),
                hosts: Vec::new(),
                racks: cluster.racks().into_iter().map(Into::into).collect(),
                tenants: tenants.into_iter().map(Into::into).collect(),
                sync_ms: millis(cluster.config().sync),
                interval_ms: millis(cluster.interval()),
                alpha: cluster.alpha(),
                leadership,
            };
            Ok((described, cluster.host_snapshots()))
        });
        let (mut described, hosts) = described.await?;
        // Describing thousands of hosts would hold up rounds, or other calls.
        let hosts = spawn_blocking(move || hosts.into_iter().map(host).collect()).await;
        described.hosts = hosts.map_err(|error| Status::internal(error.to_string()))?;
        Ok(Response::new(described))
    }

    async fn configure(&self, request: Request<v1::Settings>) -> Reply<v1::Settings> {
        let changes = request.into_inner();
        let changed = self.state.commit(|state, now| {
            let settings = configured(state.cluster.settings().clone(), changes)?;
            state.cluster.configure(settings.clone(), now)?;
            Ok(settings)
        });
        let settings = changed.await?;
        tracing::info!(
            policy = %settings.policy,
            alpha = %settings.alpha,
            beta = settings.beta,
            "settings changed"
        );
        Ok(Response::new((&settings).into()))
    }
}

fn host(snapshot: HostSnapshot) -> v1::Host {
    let mut host = v1::Host::from(snapshot.view());
    host.rack = snapshot.rack.as_deref().map(Into::into);
    if let Some(shaping) = snapshot.shaping {
        host.shaped = Some(shaping.interface);
        host.unscheduled_sending = shaping.unscheduled.uplink.0;
        host.unscheduled_receiving = shaping.unscheduled.downlink.0;
    }
    host
}
