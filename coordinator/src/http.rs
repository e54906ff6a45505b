//! The HTTP server: metrics, health and the live page. Nothing here changes anything.

mod page;

use std::sync::Arc;

use askama::Template;
use axum::{
    Router,
    extract::State,
    http::{StatusCode, header::CONTENT_TYPE},
    response::{Html, IntoResponse, Response},
    routing::get,
};
use convoy_transport::web;

use self::page::Page;
use crate::{engine::Engine, jobs::Jobs, loads::Loads, metrics};

pub(crate) fn routes(engine: Arc<Engine>, loads: Loads, jobs: Jobs) -> Router {
    Router::new()
        .route("/", get(page).with_state((engine.clone(), loads, jobs)))
        .route(
            "/live.css",
            get(async || ([(CONTENT_TYPE, "text/css")], include_str!("http/live.css"))),
        )
        .route(
            "/live.js",
            get(async || {
                (
                    [(CONTENT_TYPE, "text/javascript")],
                    include_str!("http/live.js"),
                )
            }),
        )
        .route("/metrics", get(scrape))
        .route(web::READY, get(async || "ok\n"))
        .with_state(engine)
}

async fn page(
    State((engine, loads, jobs)): State<(Arc<Engine>, Loads, Jobs)>,
) -> Result<Html<String>, StatusCode> {
    let page =
        tokio::task::spawn_blocking(move || Page::read(&engine, &loads, &jobs).render().ok());
    page.await
        .ok()
        .flatten()
        .map(Html)
        .ok_or(StatusCode::INTERNAL_SERVER_ERROR)
}

async fn scrape(State(engine): State<Arc<Engine>>) -> Response {
    let (mut registry, hosts) = engine.read(|cluster| {
        (
            engine.metrics.registry(cluster),
            cluster.hosts().collect::<Vec<_>>(),
        )
    });
    // With thousands of hosts, this would hold up several rounds.
    let encoded = tokio::task::spawn_blocking(move || {
        metrics::add_hosts(&mut registry, &hosts);
        web::metrics(&registry)
    });
    encoded
        .await
        .map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
        .into_response()
}
