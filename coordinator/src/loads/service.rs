//! The `DaemonLoads` and `Ranking` services.

use std::{sync::Arc, time::Duration};

use convoy_control::HostState;
use convoy_placement::Formula;
use convoy_proto::v1::{self, daemon_loads_server::DaemonLoads, ranking_server::Ranking};
use convoy_transport::security::{Identity, Peer};
use futures_util::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use tonic::{Request, Response, Status, Streaming};

use super::{HostLoad, Loads};

const FIRST_REPORT: Duration = Duration::from_secs(10);
const MAX_SAMPLES: usize = 1_000;
const MAX_CORES: f64 = 100_000.0;

/// A call's place in the registry. It gives way to a later call for the same host.
struct Entry {
    loads: Loads,
    last: HostLoad,
}

impl Entry {
    /// Changes or removes the host's load, unless another call has taken over.
    fn replace(&mut self, next: Option<HostLoad>) -> bool {
        let mut hosts = self.loads.hosts.lock();
        let Some(held) = hosts
            .get_mut(self.last.name())
            .filter(|held| Arc::ptr_eq(&held.0, &self.last.0))
        else {
            return false;
        };
        match next {
            Some(next) => (*held, self.last) = (next.clone(), next),
            None => drop(hosts.remove(self.last.name())),
        }
        true
    }

    async fn follow(mut self, mut reports: Streaming<v1::HostLoad>) -> Result<(), Status> {
        while let Some(report) = reports.message().await? {
            if report.name != self.last.name() {
                return Err(Status::permission_denied("one call reports on one host"));
            }
            if !self.replace(Some(checked(report)?)) {
                break;
            }
        }
        Ok(())
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        self.replace(None);
    }
}

fn checked(load: v1::HostLoad) -> Result<HostLoad, Status> {
    let window = |samples: &[f32]| {
        samples.len() <= MAX_SAMPLES
            && samples
                .iter()
                .all(|percent| (0.0..=100.0).contains(percent))
    };
    if !(window(&load.utilization) && window(&load.background)) {
        return Err(Status::invalid_argument(format!(
            "a window is at most {MAX_SAMPLES} percentages"
        )));
    }
    if load.cores == 0.0
        || ![load.cores, load.workers]
            .iter()
            .all(|cores| (0.0..=MAX_CORES).contains(cores))
    {
        return Err(Status::invalid_argument(format!(
            "cores must be above 0 and at most {MAX_CORES}"
        )));
    }
    Ok(HostLoad(Arc::new(load)))
}

#[tonic::async_trait]
impl DaemonLoads for Loads {
    type ReportStream = BoxStream<'static, Result<v1::ReportLoadResponse, Status>>;

    async fn report(
        &self,
        request: Request<Streaming<v1::HostLoad>>,
    ) -> Result<Response<Self::ReportStream>, Status> {
        let identity = request
            .extensions()
            .get::<Peer>()
            .and_then(|peer| peer.identity.clone());
        let mut reports = request.into_inner();
        let first = tokio::time::timeout(FIRST_REPORT, reports.message())
            .await
            .unwrap_or(Ok(None))?;
        let first =
            checked(first.ok_or_else(|| Status::failed_precondition("no load was reported"))?)?;
        let name = first.name().to_owned();
        if let Some(identity) =
            identity.filter(|identity| *identity != Identity::Host(name.clone()))
        {
            return Err(Status::permission_denied(format!(
                "the certificate of {identity} cannot speak as {name:?}"
            )));
        }
        if self.engine.read(|cluster| cluster.host_state(&name)) == HostState::Down {
            return Err(Status::failed_precondition(format!(
                "host {name:?} is not connected"
            )));
        }
        self.hosts.lock().insert(name, first.clone());
        let following = Entry {
            loads: self.clone(),
            last: first,
        }
        .follow(reports);
        Ok(Response::new(
            stream::once(following)
                .try_filter_map(|()| async { Ok(None) })
                .boxed(),
        ))
    }
}

#[tonic::async_trait]
impl Ranking for Loads {
    async fn list_ranks(
        &self,
        request: Request<v1::ListRanksRequest>,
    ) -> Result<Response<v1::ListRanksResponse>, Status> {
        let formula = match request.get_ref().formula.as_str() {
            "" => Formula::default(),
            name => name
                .parse()
                .map_err(|error| Status::invalid_argument(format!("{error}")))?,
        };
        let live = self.live();
        // Thousands of hosts would hold up the sync loop.
        let ranking = tokio::task::spawn_blocking(move || {
            let mut hosts: Vec<_> = live.iter().map(|host| ranked(host, formula)).collect();
            hosts.sort_by(|a, b| b.rank.total_cmp(&a.rank));
            v1::ListRanksResponse { hosts }
        });
        ranking
            .await
            .map(Response::new)
            .map_err(|error| Status::internal(error.to_string()))
    }
}

fn ranked(host: &HostLoad, formula: Formula) -> v1::HostRank {
    let factors = host.rank(formula);
    v1::HostRank {
        load: Some(v1::HostLoad::clone(&host.0)),
        rank: factors.rank,
        ghz: factors.ghz,
        utilization: factors.utilization,
        entropy: factors.entropy,
        swing: factors.swing,
        erratic: factors.erratic,
    }
}
