//! The HTTP server: metrics and health.

use std::sync::Arc;

use axum::{Router, extract::State, http::StatusCode, response::Response, routing::get};
use convoy_transport::web;
use prometheus_client::{
    metrics::{counter::Counter, gauge::ConstGauge, info::Info},
    registry::Registry,
};

use crate::host::Host;

/// What is counted as it happens.
#[derive(Default)]
pub(crate) struct Metrics {
    pub(crate) sent: Counter,
    pub(crate) received: Counter,
    pub(crate) failures: Counter,
    pub(crate) sessions: Counter,
}

pub(crate) fn routes(host: Arc<Host>) -> Router {
    Router::new()
        .route("/metrics", get(scrape))
        .route(web::READY, get(ready))
        .with_state(host)
}

fn is_scheduled(host: &Host) -> bool {
    host.agent(|agent, now| !agent.is_adrift(now))
}

async fn ready(State(host): State<Arc<Host>>) -> (StatusCode, String) {
    if is_scheduled(&host) {
        return (StatusCode::OK, "ok\n".into());
    }
    (
        StatusCode::SERVICE_UNAVAILABLE,
        format!(
            "no schedule from the coordinator at {}\n",
            host.config.coordinator
        ),
    )
}

async fn scrape(State(host): State<Arc<Host>>) -> Response {
    let mut registry = Registry::with_prefix("convoy");
    let build = [
        ("version", env!("CARGO_PKG_VERSION").into()),
        ("host", host.config.name.clone()),
    ];
    registry.register(
        "daemon",
        "The release, and the host's name",
        Info::new(build),
    );
    let Metrics {
        sent,
        received,
        failures,
        sessions,
    } = &host.metrics;
    for (name, help, counter) in [
        ("daemon_sent_bytes", "Payload sent, repeats included", sent),
        (
            "daemon_received_bytes",
            "Payload received, repeats included",
            received,
        ),
        (
            "daemon_flow_failures",
            "Flows that this daemon gave up",
            failures,
        ),
        (
            "daemon_sessions",
            "Times it has joined the coordinator",
            sessions,
        ),
    ] {
        registry.register(name, help, counter.clone());
    }
    for (name, help, value) in [
        (
            "daemon_link_bytes_per_second",
            "The line rate that it was given",
            host.config.link.0,
        ),
        (
            "daemon_scheduled",
            "Whether it has a schedule; if not, it shares its link evenly",
            is_scheduled(&host).into(),
        ),
    ] {
        registry.register(name, help, ConstGauge::new(value));
    }
    web::metrics(&registry)
}
