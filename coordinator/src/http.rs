//! The HTTP server: metrics, health and the live page. Nothing here changes anything.

mod page;

use askama::Template;
use axum::{
    Router,
    extract::State,
    http::{StatusCode, header::CONTENT_TYPE},
    response::{Html, Response},
    routing::get,
};
use convoy_control::HostView;
use convoy_transport::web;
use tokio::task::spawn_blocking;

use self::page::Page;
use crate::{driver::StateHandle, metrics};

const STYLE: &str = include_str!("http/live.css");
const SCRIPT: &str = include_str!("http/live.js");

pub(crate) fn routes(state: StateHandle) -> Router {
    Router::new()
        .route("/", get(page))
        .route(
            "/live.css",
            get(async || ([(CONTENT_TYPE, "text/css")], STYLE)),
        )
        .route(
            "/live.js",
            get(async || ([(CONTENT_TYPE, "text/javascript")], SCRIPT)),
        )
        .route("/metrics", get(scrape))
        .route(web::READY, get(ready))
        .with_state(state)
}

fn failed<E>(_: E) -> StatusCode {
    StatusCode::INTERNAL_SERVER_ERROR
}

/// Answers once the state's thread has.
async fn ready(State(state): State<StateHandle>) -> Result<&'static str, StatusCode> {
    state.call(|_, _| Ok("ok\n")).await.map_err(failed)
}

async fn page(State(state): State<StateHandle>) -> Result<Html<String>, StatusCode> {
    let read = state.call(|driver, now| Ok((Page::read(&driver.state, now), driver.state.loads())));
    let (page, loads) = read.await.map_err(failed)?;
    // Ranking thousands of hosts would hold up other calls.
    let rendered = spawn_blocking(move || page.with_ranks(loads).render());
    rendered.await.map_err(failed)?.map(Html).map_err(failed)
}

async fn scrape(State(state): State<StateHandle>) -> Result<Response, StatusCode> {
    let read = state.call(|driver, _| {
        let cluster = &driver.state.cluster;
        let with_shaping = |host: HostView| (cluster.shaping(&host.name), host);
        let (shaping, hosts): (Vec<_>, Vec<_>) = cluster.hosts().map(with_shaping).unzip();
        let registry = driver.metrics.registry(cluster);
        Ok((registry, hosts, shaping, cluster.racks()))
    });
    let (mut registry, hosts, shaping, racks) = read.await.map_err(failed)?;
    // Encoding thousands of hosts would hold up other calls.
    let encoded = spawn_blocking(move || {
        metrics::add_hosts(&mut registry, &hosts);
        metrics::add_unscheduled(&mut registry, &hosts, &shaping);
        metrics::add_racks(&mut registry, &racks);
        web::metrics(&registry)
    });
    encoded.await.map_err(failed)
}
