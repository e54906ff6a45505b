//! Decides who answers a call: this coordinator as the leader, or the leader that it knows.

use std::{
    convert::Infallible,
    task::{Context, Poll},
};

use convoy_transport::leader::{self, ELECTION_WAIT, GET_LEADER};
use futures_util::future::BoxFuture;
use tokio::time::{Instant, timeout_at};
use tonic::{Status, body::Body, service::Routes};
use tower::{Service, ServiceExt};

use super::forwarding::is_forwarded;
use crate::{
    leader::Leader,
    seat::{Role, Seat},
};

type Request = http::Request<Body>;
type Response = http::Response<Body>;

const SYNC: &str = "/convoy.v1.DaemonSync/Sync";

#[derive(Clone)]
pub(super) struct Front {
    pub(super) seat: Seat,
    /// What a standby answers itself.
    pub(super) own: Routes,
}

impl Service<Request> for Front {
    type Response = Response;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request) -> Self::Future {
        if request.uri().path() == GET_LEADER {
            return Box::pin(self.own.clone().oneshot(request));
        }
        let seat = self.seat.clone();
        Box::pin(async move {
            let answer = answer(&seat, request).await;
            Ok(answer.unwrap_or_else(Status::into_http))
        })
    }
}

/// A call that comes during an election waits for its outcome.
async fn answer(seat: &Seat, request: Request) -> Result<Response, Status> {
    let deadline = Instant::now() + ELECTION_WAIT;
    loop {
        let mut changes = seat.changes();
        match seat.role() {
            Role::Leading(leader) => return lead(&leader, seat, request).await,
            // No call is passed on twice, or two that each took the other for the leader would
            // pass it back and forth.
            Role::Following(_) if is_forwarded(request.extensions()) => break,
            Role::Following(leader) => return leader.forward(request, seat).await,
            Role::Waiting | Role::Loading => {}
        }
        if !seat.expects_leader() || timeout_at(deadline, changes.changed()).await.is_err() {
            break;
        }
    }
    Err(seat.no_leader())
}

async fn lead(leader: &Leader, seat: &Seat, request: Request) -> Result<Response, Status> {
    let services = leader.services.clone();
    let Some(fence) = &leader.fence else {
        let Ok(response) = services.oneshot(request).await;
        return Ok(response);
    };
    let seen = leader::term_in(request.headers()).filter(|_| request.uri().path() == SYNC);
    let term = fence.catch_up(seen.unwrap_or_default()).await;
    let term = term.map_err(|_| seat.no_leader())?;

    let answered = fence.ended().run_until_cancelled(services.oneshot(request));
    // Once the lease has run out, what this state says may be out of date.
    let answered = answered.await.filter(|_| fence.holds());
    let Ok(mut response) = answered.ok_or_else(|| seat.no_leader())?;
    leader::set_term(response.headers_mut(), term);
    Ok(response)
}
