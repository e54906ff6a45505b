//! The `Tenants` service.

use convoy_control::{coordinator::ShareChange, terms::Change};
use convoy_proto::{
    convert::read_priority,
    v1::{self, tenants_server::Tenants},
};
use convoy_scheduler::Rate;
use tonic::{Request, Response, Status};

use super::{Api, Reply, caller::Caller, coflows::Subject};

fn read_ceiling(ceiling: v1::Ceiling) -> Option<Rate> {
    ceiling.rate.map(Rate)
}

#[tonic::async_trait]
impl Tenants for Api {
    async fn set_tenant(&self, request: Request<v1::SetTenantRequest>) -> Reply<v1::Tenant> {
        let v1::SetTenantRequest { name, weight, cap } = request.into_inner();
        let cap = cap.map(read_ceiling);
        let changed = self.state.commit(move |state, now| {
            state
                .cluster
                .set_tenant(&name, ShareChange { weight, cap }, now)?;
            let mut tenants = state.cluster.tenants().into_iter();
            Ok(tenants.find(|tenant| tenant.name == name))
        });
        let tenant = changed
            .await?
            .ok_or_else(|| Status::internal("the tenant was not made"))?;
        let cap = tenant.share.cap.map(tracing::field::display);
        tracing::info!(
            tenant = tenant.name,
            weight = tenant.share.weight,
            cap,
            "tenant set"
        );
        Ok(Response::new(tenant.into()))
    }

    async fn remove_tenant(
        &self,
        request: Request<v1::RemoveTenantRequest>,
    ) -> Reply<v1::RemoveTenantResponse> {
        let name = request.into_inner().name;
        let removed = self
            .state
            .commit(move |state, now| state.remove_tenant(&name, now).map(|()| name));
        let tenant = removed.await?;
        tracing::info!(tenant, "tenant removed");
        Ok(Response::new(v1::RemoveTenantResponse {}))
    }

    async fn change_coflow(&self, request: Request<v1::ChangeCoflowRequest>) -> Reply<v1::Coflow> {
        let caller = Caller::of(&request);
        let request = request.into_inner();
        let coflow = request.coflow.unwrap_or_default();
        let subject = Subject::new(caller, coflow.id, coflow.submitted_ns, coflow.known_flows);
        let change = Change {
            priority: read_priority(request.priority)?,
            limit: request.limit.map(read_ceiling),
        };
        self.change(subject, move |cluster, id, now| {
            cluster.change(id, change, now)
        })
        .await
    }
}
