//! What the coordinator's and the daemon's HTTP servers have in common.

use std::{
    io,
    net::{IpAddr, SocketAddr},
    sync::LazyLock,
};

use axum::{
    Router,
    extract::{ConnectInfo, Request, State, connect_info::Connected},
    middleware::{self, Next},
    response::{IntoResponse, Response},
    routing::get,
    serve::IncomingStream,
};
use http::{HeaderValue, StatusCode, header, uri::Authority};
use prometheus_client::{encoding::prometheus_text, metrics::counter::Counter, registry::Registry};

use crate::security::{Identity, Listener, Peer, Security};

/// Answers 200 for as long as the server's loop runs.
pub const LIVE: &str = "/healthz";
/// Answers 200 while the server can take part in scheduling.
pub const READY: &str = "/readyz";

const CONNECTIONS: usize = 256;
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; \
                      img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

static DROPPED_LOG_LINES: LazyLock<Counter> = LazyLock::new(Counter::default);

/// Counts a line that this process could not log, for its metrics.
#[doc(hidden)]
pub fn count_dropped_log_line() {
    DROPPED_LOG_LINES.inc();
}

/// A port for HTTP.
pub struct Web(Listener);

impl Web {
    pub fn bind(address: SocketAddr, security: &Security) -> io::Result<Self> {
        Listener::bind(address, security, CONNECTIONS).map(Self)
    }

    pub fn address(&self) -> SocketAddr {
        self.0.address()
    }

    /// Serves `routes` and [`LIVE`] for ever. Without a port it just waits.
    pub async fn serve(web: Option<Self>, routes: Router) -> io::Result<()> {
        let Some(Self(listener)) = web else {
            return std::future::pending().await;
        };
        let loopback = listener.address().ip().to_canonical().is_loopback();
        let routes = routes
            .route(LIVE, get(async || "ok\n"))
            .layer(middleware::from_fn_with_state(loopback, guard));
        axum::serve(
            listener,
            routes.into_make_service_with_connect_info::<Peer>(),
        )
        .await
    }
}

impl Connected<IncomingStream<'_, Listener>> for Peer {
    fn connect_info(stream: IncomingStream<'_, Listener>) -> Self {
        stream.io().peer().clone()
    }
}

/// The answer to a scrape: `registry`, and the metrics that every server has.
pub fn metrics(registry: &Registry) -> Response {
    let mut common = Registry::with_prefix("convoy");
    common.register(
        "log_dropped_lines",
        "Log lines that stderr did not take",
        DROPPED_LOG_LINES.clone(),
    );
    let mut text = String::new();
    let encoded = prometheus_text::encode(&mut text, registry)
        .and_then(|()| prometheus_text::encode(&mut text, &common));
    match encoded {
        Ok(()) => (
            [(header::CONTENT_TYPE, prometheus_text::CONTENT_TYPE)],
            text,
        )
            .into_response(),
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}

async fn guard(
    State(loopback): State<bool>,
    ConnectInfo(peer): ConnectInfo<Peer>,
    request: Request,
    next: Next,
) -> Response {
    let health = [LIVE, READY].contains(&request.uri().path());
    let mut response = match &peer.identity {
        // Any web site can point a name of its own at 127.0.0.1, and so have its scripts read this
        // server.
        None if loopback && !request.headers().get(header::HOST).is_some_and(is_local) => (
            StatusCode::FORBIDDEN,
            "without TLS, this server answers only to localhost and loopback addresses\n",
        )
            .into_response(),
        Some(identity) if !health && !may_read_all(identity) => (
            StatusCode::FORBIDDEN,
            format!("the certificate of {identity} may not read this; use a reader's\n"),
        )
            .into_response(),
        _ => next.run(request).await,
    };
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        response
            .headers_mut()
            .insert(name, HeaderValue::from_static(value));
    }
    response
}

fn is_local(host: &HeaderValue) -> bool {
    Authority::try_from(host.as_bytes()).is_ok_and(|authority| {
        let host = authority.host().trim_matches(['[', ']']);
        host.eq_ignore_ascii_case("localhost")
            || host
                .parse()
                .is_ok_and(|ip: IpAddr| ip.to_canonical().is_loopback())
    })
}

fn may_read_all(identity: &Identity) -> bool {
    matches!(identity, Identity::Client(_) | Identity::Reader(_)) && identity.as_tenant().is_none()
}
