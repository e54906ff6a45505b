//! Decides whether a call may be made, before its body is read: by the caller's role and rate.

use std::{
    future::{Ready, ready},
    net::IpAddr,
    num::NonZeroU32,
    sync::Arc,
    task::{Context, Poll},
};

use convoy_control::terms::DEFAULT_TENANT;
use convoy_transport::{
    leader::GET_LEADER,
    security::{Identity, Peer},
};
use futures_util::future::Either;
use governor::{DefaultKeyedRateLimiter, Quota};
use tonic::{Status, body::Body};
use tower::{Layer, Service};

/// Callers remembered before those who have been quiet are forgotten.
const CALLERS: usize = 50_000;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Access {
    /// Health, reflection, and who leads.
    Any,
    Read,
    Write,
    Daemon,
}

/// A call is taken to change something unless its name says otherwise, so a new one is safe by
/// default.
fn access(path: &str) -> Access {
    let (service, method) = path.rsplit_once('/').unwrap_or_default();
    if service.starts_with("/grpc.") || path == GET_LEADER {
        Access::Any
    } else if service.starts_with("/convoy.v1.Daemon") {
        Access::Daemon
    } else if ["Get", "List", "Watch"]
        .iter()
        .any(|verb| method.starts_with(verb))
    {
        Access::Read
    } else {
        Access::Write
    }
}

/// The calls that keep a tenant to what is its own. A new service is closed to tenants until it is
/// listed here.
const FOR_TENANTS: [&str; 8] = [
    "/grpc.",
    GET_LEADER,
    "/convoy.v1.Cluster/GetCluster",
    "/convoy.v1.Coflows/",
    "/convoy.v1.Inspect/",
    "/convoy.v1.Placement/",
    "/convoy.v1.Ranking/",
    "/convoy.v1.Tenants/ChangeCoflow",
];

fn permits(identity: &Identity, path: &str) -> bool {
    if let Some(tenant) = identity.as_tenant() {
        // Another authority may have made a certificate for it, but its work is the administrators'.
        return tenant != DEFAULT_TENANT && FOR_TENANTS.iter().any(|start| path.starts_with(start));
    }
    matches!(
        (identity, access(path)),
        (_, Access::Any)
            | (Identity::Host(_), Access::Daemon)
            | (Identity::Client(_), Access::Read | Access::Write)
            | (Identity::Reader(_), Access::Read)
    )
}

#[derive(Clone)]
pub(super) struct GateLayer {
    rate: NonZeroU32,
    limiter: Arc<DefaultKeyedRateLimiter<(Option<Identity>, IpAddr)>>,
}

impl GateLayer {
    pub(super) fn new(rate: u32) -> Self {
        let rate = NonZeroU32::new(rate).unwrap_or(NonZeroU32::MIN);
        Self {
            rate,
            limiter: Arc::new(DefaultKeyedRateLimiter::keyed(Quota::per_second(rate))),
        }
    }

    fn check(&self, peer: Option<&Peer>, path: &str) -> Result<(), Status> {
        let peer = peer.ok_or_else(|| Status::unauthenticated("the connection has no peer"))?;
        if let Some(identity) = peer
            .identity
            .as_ref()
            .filter(|identity| !permits(identity, path))
        {
            return Err(Status::permission_denied(format!(
                "the certificate of {identity} may not call {path}"
            )));
        }
        // A busy client on a daemon's machine must not keep that daemon from reconnecting.
        if access(path) == Access::Daemon || path == GET_LEADER {
            return Ok(());
        }
        if self.limiter.len() > CALLERS {
            self.limiter.retain_recent();
        }
        self.limiter
            .check_key(&(peer.identity.clone(), peer.address.ip()))
            .map_err(|_| {
                Status::resource_exhausted(format!(
                    "past the limit of {} calls a second",
                    self.rate
                ))
            })
    }
}

impl<S> Layer<S> for GateLayer {
    type Service = Gate<S>;

    fn layer(&self, inner: S) -> Gate<S> {
        Gate {
            rules: self.clone(),
            inner,
        }
    }
}

#[derive(Clone)]
pub(super) struct Gate<S> {
    rules: GateLayer,
    inner: S,
}

impl<S: Service<http::Request<Body>, Response = http::Response<Body>>> Service<http::Request<Body>>
    for Gate<S>
{
    type Response = S::Response;
    type Error = S::Error;
    type Future = Either<S::Future, Ready<Result<S::Response, S::Error>>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, request: http::Request<Body>) -> Self::Future {
        match self
            .rules
            .check(request.extensions().get(), request.uri().path())
        {
            Ok(()) => Either::Left(self.inner.call(request)),
            Err(status) => Either::Right(ready(Ok(status.into_http()))),
        }
    }
}
