//! The `Cluster` service.

use convoy_proto::{
    convert::{configured, millis},
    v1::{self, cluster_server::Cluster},
};
use tonic::{Request, Response};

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
            Ok(v1::ClusterState {
                version: env!("CARGO_PKG_VERSION").into(),
                settings: Some(cluster.settings().into()),
                hosts: hosts(cluster),
                racks: cluster.racks().into_iter().map(Into::into).collect(),
                tenants: tenants.into_iter().map(Into::into).collect(),
                sync_ms: millis(cluster.config().sync),
                interval_ms: millis(cluster.interval()),
                alpha: cluster.alpha(),
                leadership,
            })
        });
        described.await.map(Response::new)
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

fn hosts(cluster: &convoy_control::Cluster) -> Vec<v1::Host> {
    let mut hosts: Vec<v1::Host> = cluster.hosts().map(Into::into).collect();
    for host in &mut hosts {
        host.rack = cluster.rack_of(&host.name).map(Into::into);
        if let Some(shaping) = cluster.shaping(&host.name) {
            host.shaped = Some(shaping.interface);
            host.unscheduled_sending = shaping.unscheduled.uplink.0;
            host.unscheduled_receiving = shaping.unscheduled.downlink.0;
        }
    }
    hosts
}
