//! The `Cluster` service.

use convoy_proto::{
    convert::{configured, millis},
    v1::{self, cluster_server::Cluster},
};
use tonic::{Request, Response, Status};

use super::Api;

#[tonic::async_trait]
impl Cluster for Api {
    async fn get_cluster(
        &self,
        _: Request<v1::GetClusterRequest>,
    ) -> Result<Response<v1::ClusterState>, Status> {
        Ok(Response::new(self.engine.read(|cluster| {
            v1::ClusterState {
                version: env!("CARGO_PKG_VERSION").into(),
                settings: Some(cluster.settings().into()),
                hosts: cluster.hosts().map(Into::into).collect(),
                sync_ms: millis(cluster.config().sync),
                interval_ms: millis(cluster.interval()),
                alpha: cluster.alpha(),
            }
        })))
    }

    async fn configure(
        &self,
        request: Request<v1::Settings>,
    ) -> Result<Response<v1::Settings>, Status> {
        let changed = self.engine.commit(|cluster, now| {
            cluster.configure(
                configured(cluster.settings().clone(), request.into_inner())?,
                now,
            )?;
            Ok(cluster.settings().clone())
        });
        let settings = changed.await?;
        tracing::info!(policy = %settings.policy, alpha = %settings.alpha, beta = settings.beta, "settings changed");
        Ok(Response::new((&settings).into()))
    }
}
