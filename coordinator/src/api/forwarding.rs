//! How a standby passes a call on to the leader, in its caller's name.
//!
//! Calls and streams pass as HTTP/2, undecoded, so a standby also carries those of a later release.

use std::{
    net::SocketAddr,
    pin::Pin,
    task::{Context, Poll, ready},
};

use convoy_proto::v1::{self, coordinators_client::CoordinatorsClient};
use convoy_transport::{
    describe, forwarding_channel,
    security::{Identity, Peer, Security},
};
use http::{Extensions, HeaderMap, HeaderValue, Request, Response};
use http_body::Frame;
use prost::bytes::Bytes;
use tokio_util::sync::{CancellationToken, WaitForCancellationFutureOwned};
use tonic::{Status, body::Body, transport::Channel};
use tower::ServiceExt;

use crate::{etcd::Member, seat::Seat};

/// The caller's address, as the standby sees it. Every call that is passed on has it.
const CALLER_ADDRESS: &str = "convoy-caller-address";
/// The DNS name in the caller's certificate.
const CALLER_NAME: &str = "convoy-caller-name";

/// Marks a call that a standby has passed on.
#[derive(Clone)]
struct Forwarded;

pub(super) fn is_forwarded(extensions: &Extensions) -> bool {
    extensions.get::<Forwarded>().is_some()
}

/// Takes the caller that a standby names for the peer of its call. Only a coordinator's certificate
/// is believed; without TLS, anyone may act as anyone in any case.
pub(super) fn identify_caller(mut request: Request<Body>, has_standbys: bool) -> Request<Body> {
    let address = request.headers_mut().remove(CALLER_ADDRESS);
    let name = request.headers_mut().remove(CALLER_NAME);
    let extensions = request.extensions_mut();
    let is_standby = |peer: &&mut Peer| {
        has_standbys && matches!(peer.identity, None | Some(Identity::Coordinator))
    };
    let address = address.and_then(|address| address.to_str().ok()?.parse::<SocketAddr>().ok());
    let (Some(peer), Some(address)) = (extensions.get_mut().filter(is_standby), address) else {
        return request;
    };
    // A caller on the standby's own machine is not on this one.
    if !address.ip().to_canonical().is_loopback() {
        peer.address = address;
    }
    // With no name that is known here, it has the rights of a coordinator, which are next to none.
    let identity = name.and_then(|name| Identity::from_dns_name(name.to_str().ok()?));
    if peer.identity.is_some() && identity.is_some() {
        peer.identity = identity;
    }
    extensions.insert(Forwarded);
    request
}

fn name_caller(headers: &mut HeaderMap, peer: Option<&Peer>) -> Result<(), Status> {
    let peer = peer.ok_or_else(|| Status::unauthenticated("the connection has no peer"))?;
    let value = |text: String| {
        HeaderValue::try_from(text).map_err(|error| Status::unauthenticated(error.to_string()))
    };
    headers.insert(CALLER_ADDRESS, value(peer.address.to_string())?);
    if let Some(identity) = &peer.identity {
        headers.insert(CALLER_NAME, value(identity.dns_name())?);
    }
    Ok(())
}

/// The leader that a standby follows. Clones share a connection.
#[derive(Clone)]
pub(crate) struct Upstream {
    leader: Member,
    channel: Channel,
    /// It is cancelled when that one no longer leads.
    ended: CancellationToken,
}

impl Upstream {
    pub(crate) fn new(leader: Member, security: &Security) -> Self {
        Self {
            channel: forwarding_channel(&leader.address, security),
            leader,
            ended: CancellationToken::new(),
        }
    }

    pub(crate) fn is(&self, member: &Member) -> bool {
        self.leader == *member
    }

    pub(crate) fn address(&self) -> &str {
        &self.leader.address
    }

    /// Callers then try again, and do not wait on a leader that hangs.
    pub(crate) fn end_calls(&self) {
        self.ended.cancel();
    }

    /// Fails unless the leader says that it leads.
    pub(super) async fn check(&self, caller: Option<&Peer>, seat: &Seat) -> Result<(), Status> {
        let mut request = tonic::Request::new(v1::GetLeaderRequest {});
        name_caller(request.metadata_mut().as_mut(), caller)?;
        let mut client = CoordinatorsClient::new(self.channel.clone());
        let answer = client.get_leader(request);
        let answer = self.ended.run_until_cancelled(answer).await;
        let answer = answer.ok_or_else(|| seat.no_leader())?;
        answer
            .map(drop)
            .map_err(|status| self.failure(&status, seat))
    }

    pub(super) async fn forward(
        self,
        request: Request<Body>,
        seat: &Seat,
    ) -> Result<Response<Body>, Status> {
        let (mut head, body) = request.into_parts();
        name_caller(&mut head.headers, head.extensions.get())?;
        head.extensions.clear();
        let answer = self
            .channel
            .clone()
            .oneshot(Request::from_parts(head, body));
        let answer = self.ended.run_until_cancelled(answer).await;
        let answer = answer.ok_or_else(|| seat.no_leader())?;
        let answer =
            answer.map_err(|error| self.failure(&Status::from_error(error.into()), seat))?;
        Ok(answer.map(|body| {
            Body::new(ForwardedBody {
                body: Some(body),
                ended: Box::pin(self.ended.cancelled_owned()),
                seat: seat.clone(),
            })
        }))
    }

    fn failure(&self, status: &Status, seat: &Seat) -> Status {
        let address = self.address();
        let cause = describe(status);
        seat.unavailable(&format!(
            "this standby has no answer from the leader at {address}: {cause}"
        ))
    }
}

/// An answer that ends with a status that says to try again, if its leader is lost before its end.
struct ForwardedBody {
    /// Nothing once it has ended.
    body: Option<Body>,
    ended: Pin<Box<WaitForCancellationFutureOwned>>,
    seat: Seat,
}

impl http_body::Body for ForwardedBody {
    type Data = Bytes;
    type Error = Status;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Status>>> {
        let Some(body) = &mut self.body else {
            return Poll::Ready(None);
        };
        match Pin::new(body).poll_frame(cx) {
            Poll::Ready(Some(Err(_))) => {}
            Poll::Pending => ready!(self.ended.as_mut().poll(cx)),
            frame_or_end => return frame_or_end,
        }
        self.body = None;
        let mut trailers = HeaderMap::new();
        let added = self.seat.no_leader().add_header(&mut trailers);
        Poll::Ready(Some(added.map(|()| Frame::trailers(trailers))))
    }

    /// An error comes as headers that end the stream, and must be passed on as that.
    fn is_end_stream(&self) -> bool {
        self.body.as_ref().is_none_or(Body::is_end_stream)
    }
}
