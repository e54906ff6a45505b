//! The HTTP server: metrics and health.

use std::sync::Arc;

use axum::{Router, extract, http::StatusCode, response::Response, routing::get};
use convoy_transport::web;
use prometheus_client::{
    metrics::{gauge::ConstGauge, info::Info},
    registry::Registry,
};

use crate::{config::Config, state::State};

#[derive(Clone)]
struct Served {
    state: Arc<State>,
    config: Arc<Config>,
}

impl Served {
    fn is_scheduled(&self) -> bool {
        self.state
            .read(|machine| machine.is_scheduled(self.state.now()))
    }
}

pub(crate) fn routes(state: Arc<State>, config: Arc<Config>) -> Router {
    Router::new()
        .route("/metrics", get(scrape))
        .route(web::READY, get(ready))
        .with_state(Served { state, config })
}

async fn ready(daemon: extract::State<Served>) -> (StatusCode, String) {
    if daemon.is_scheduled() {
        return (StatusCode::OK, "ok\n".into());
    }
    let why = format!(
        "no schedule from the coordinator at {}\n",
        daemon.config.coordinator
    );
    (StatusCode::SERVICE_UNAVAILABLE, why)
}

async fn scrape(daemon: extract::State<Served>) -> Response {
    let mut registry = Registry::with_prefix("convoy");
    let build = [
        ("version", env!("CARGO_PKG_VERSION").into()),
        ("host", daemon.config.name.clone()),
    ];
    registry.register(
        "daemon",
        "The release, and the host's name",
        Info::new(build),
    );
    daemon.state.metrics.register(&mut registry);
    registry.register(
        "daemon_link_bytes_per_second",
        "The line rate that it was given",
        ConstGauge::new(daemon.config.link.0),
    );
    registry.register(
        "daemon_scheduled",
        "Whether it has a schedule; if not, it shares its link evenly",
        ConstGauge::new(f64::from(daemon.is_scheduled())),
    );
    web::metrics(&registry)
}
