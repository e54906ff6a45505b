//! The `Ranking` service.

use convoy_control::coordinator::HostLoad;
use convoy_placement::Formula;
use convoy_proto::{
    convert::refused,
    v1::{self, ranking_server::Ranking},
};
use tonic::{Request, Response, Status};

use super::{Api, Reply};

#[tonic::async_trait]
impl Ranking for Api {
    async fn list_ranks(
        &self,
        request: Request<v1::ListRanksRequest>,
    ) -> Reply<v1::ListRanksResponse> {
        let formula = match request.get_ref().formula.as_str() {
            "" => Formula::default(),
            name => name
                .parse::<Formula>()
                .map_err(|error| refused(error.into()))?,
        };
        let loads = self
            .state
            .call(|driver, _| Ok(driver.state.loads()))
            .await?;
        // Ranking thousands of hosts would hold up other calls.
        let ranking = tokio::task::spawn_blocking(move || {
            let mut hosts: Vec<_> = loads.iter().map(|load| ranked(load, formula)).collect();
            hosts.sort_by(|a, b| b.rank.total_cmp(&a.rank));
            v1::ListRanksResponse { hosts }
        });
        ranking
            .await
            .map(Response::new)
            .map_err(|error| Status::internal(error.to_string()))
    }
}

fn ranked(load: &HostLoad, formula: Formula) -> v1::HostRank {
    let factors = load.rank(formula);
    v1::HostRank {
        load: Some(load.clone().into()),
        rank: factors.rank,
        ghz: factors.ghz,
        utilization: factors.utilization,
        entropy: factors.entropy,
        swing: factors.swing,
        erratic: factors.erratic,
    }
}
