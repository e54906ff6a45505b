//! The `Coordinators` service, which a standby answers too.

use convoy_proto::v1::{self, coordinators_server::Coordinators};
use convoy_transport::leader::ELECTION_WAIT;
use tokio::time::{Instant, timeout_at};
use tonic::{Request, Response};

use super::{Reply, forwarding::is_forwarded};
use crate::seat::{Role, Seat};

#[tonic::async_trait]
impl Coordinators for Seat {
    /// Holding the call through an election tells a crowd of daemons the outcome at once, and over
    /// the connection that each will then use.
    async fn get_leader(
        &self,
        request: Request<v1::GetLeaderRequest>,
    ) -> Reply<v1::GetLeaderResponse> {
        let answer = |leads, usage| {
            let leadership = self.rosters.leadership(usage);
            Ok(Response::new(v1::GetLeaderResponse { leads, leadership }))
        };
        let deadline = Instant::now() + ELECTION_WAIT;
        loop {
            let mut changes = self.changes();
            let failure = match self.role() {
                Role::Leading(leader) => return answer(true, leader.store.usage()),
                Role::Loading => return answer(true, None),
                Role::Following(leader) if !is_forwarded(request.extensions()) => {
                    let check = leader.check(request.extensions().get(), self);
                    match timeout_at(deadline, check).await {
                        Ok(Ok(())) => return answer(false, None),
                        Ok(Err(failure)) => Some(failure),
                        Err(_) => None,
                    }
                }
                Role::Following(_) | Role::Waiting => None,
            };
            if !self.expects_leader() || timeout_at(deadline, changes.changed()).await.is_err() {
                return Err(failure.unwrap_or_else(|| self.no_leader()));
            }
        }
    }
}
