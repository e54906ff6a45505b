//! The HTTP server: metrics, health and the live page. Nothing here changes anything.

mod history;
mod leadership;
mod page;

use askama::Template;
use axum::{
    Router,
    extract::State,
    http::{StatusCode, header::CONTENT_TYPE},
    response::{Html, IntoResponse, Response},
    routing::get,
};
use convoy_control::coordinator::HostSnapshot;
use convoy_transport::web;
use prometheus_client::registry::Registry;
use tokio::task::spawn_blocking;

pub(crate) use self::history::History;
use self::page::Page;
use crate::{
    metrics,
    seat::{Role, Seat},
};

const STYLE: &str = include_str!("http/live.css");
const SCRIPT: &str = include_str!("http/live.js");

pub(crate) fn routes(seat: Seat, history: History) -> Router {
    Router::new()
        .route("/", get(|State(seat)| page(seat, history)))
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
        .with_state(seat)
}

fn failed<E>(_: E) -> StatusCode {
    StatusCode::INTERNAL_SERVER_ERROR
}

/// A leader answers once its state's thread has. A standby is ready while it knows a leader.
async fn ready(State(seat): State<Seat>) -> Result<Response, StatusCode> {
    match seat.role() {
        Role::Leading(leader) => leader.state.call(|_, _| Ok(())).await.map_err(failed)?,
        Role::Following(_) => {}
        Role::Waiting | Role::Loading => return Ok(not_leading(&seat)),
    }
    Ok("ok\n".into_response())
}

fn not_leading(seat: &Seat) -> Response {
    let why = match seat.role() {
        Role::Following(leader) => format!("this is a standby; {} leads", leader.address()),
        _ => seat.no_leader().message().to_owned(),
    };
    (StatusCode::SERVICE_UNAVAILABLE, why + "\n").into_response()
}

async fn page(seat: Seat, history: History) -> Result<Response, StatusCode> {
    let Role::Leading(leader) = seat.role() else {
        return Ok(not_leading(&seat));
    };
    let state = &leader.state;
    let read = state.call(|driver, now| {
        let state = &driver.state;
        Ok((
            Page::read(state, now),
            state.cluster.host_snapshots(),
            state.loads(),
        ))
    });
    let (page, hosts, loads) = read.await.map_err(failed)?;
    // Ranking thousands of hosts would hold up other calls.
    let rendered = spawn_blocking(move || {
        let page = page.with_hosts(&hosts).with_ranks(loads);
        page.with_history(&history).render()
    });
    let text = rendered.await.map_err(failed)?.map_err(failed)?;
    Ok(Html(text).into_response())
}

async fn scrape(State(seat): State<Seat>) -> Result<Response, StatusCode> {
    let Role::Leading(leader) = seat.role() else {
        let mut registry = Registry::with_prefix("convoy");
        leadership::add_metrics(&mut registry, &seat);
        return Ok(web::metrics(&registry));
    };
    let read = leader.state.call(|driver, _| {
        let cluster = &driver.state.cluster;
        let registry = driver.metrics.registry(cluster);
        Ok((registry, cluster.host_snapshots(), cluster.racks()))
    });
    let (mut registry, snapshots, racks) = read.await.map_err(failed)?;
    leadership::add_metrics(&mut registry, &seat);
    // Encoding thousands of hosts would hold up other calls.
    let encoded = spawn_blocking(move || {
        let with_shaping = |host: HostSnapshot| (host.view(), host.shaping);
        let (hosts, shaping): (Vec<_>, Vec<_>) = snapshots.into_iter().map(with_shaping).unzip();
        metrics::add_hosts(&mut registry, &hosts);
        metrics::add_unscheduled(&mut registry, &hosts, &shaping);
        metrics::add_racks(&mut registry, &racks);
        web::metrics(&registry)
    });
    encoded.await.map_err(failed)
}
