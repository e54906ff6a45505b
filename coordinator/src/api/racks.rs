//! The `Racks` service.

use convoy_proto::v1::{self, racks_server::Racks};
use convoy_scheduler::Rate;
use tonic::{Request, Response};

use super::{Api, Reply};

#[tonic::async_trait]
impl Racks for Api {
    async fn set_rack(&self, request: Request<v1::SetRackRequest>) -> Reply<v1::Rack> {
        let v1::SetRackRequest { name, uplink } = request.into_inner();
        let uplink = uplink.map(Rate);
        let changed = self
            .state
            .commit(move |state, now| state.cluster.set_uplink(&name, uplink, now));
        let rack = changed.await?;
        let uplink = uplink.map(tracing::field::display);
        tracing::info!(rack = rack.name, uplink, "uplink changed");
        Ok(Response::new(rack.into()))
    }
}
