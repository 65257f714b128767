//! `/healthz`, `/readyz` and `/metrics`.

mod metrics;

use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use axum::Router;
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE};
use axum::http::{HeaderMap, StatusCode};
use axum::routing::get;
use subtle::ConstantTimeEq;
use tokio::net::TcpListener;

use crate::context::Context;
use crate::options::{Options, RunError};
use crate::runtime::supervisor::Supervisor;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Serves in the background. `context` is empty for as long as the controller stands by.
pub(crate) async fn start(
    options: &Options,
    supervisor: &Supervisor,
    context: Arc<OnceLock<Arc<Context>>>,
) -> Result<(), RunError> {
    let (for_liveness, for_readiness, for_metrics) = (supervisor.clone(), supervisor.clone(), supervisor.clone());
    let probes = Router::new()
        // An API server that is down is no reason for a restart, so this does not ask it.
        .route("/healthz", get(async move || verdict(&for_liveness.stuck(Instant::now()))))
        .route("/readyz", get(async move || verdict(&for_readiness.blind_spots())));
    serve(options.health_probe_address, "--health-probe-bind-address", "/healthz and /readyz", probes).await?;
    let (names_any, is_private) =
        (options.has_application_metrics, options.metrics_address.is_some_and(|address| address.ip().is_loopback()));
    let scrape = async move |headers: HeaderMap| {
        let context = context.get().map(Arc::as_ref);
        let names_applications =
            names_any && (is_private || context.is_some_and(|context| has_token(&headers, context)));
        ([(CONTENT_TYPE, OPEN_METRICS)], metrics::scrape(&for_metrics, context, names_applications))
    };
    serve(options.metrics_address, "--metrics-bind-address", "/metrics", Router::new().route("/metrics", get(scrape)))
        .await
}

/// Any Pod can reach the port, and must not learn the names and states of other teams' Applications.
fn has_token(headers: &HeaderMap, context: &Context) -> bool {
    let token = headers.get(AUTHORIZATION).and_then(|value| value.as_bytes().strip_prefix(b"Bearer "));
    token.is_some_and(|token| token.ct_eq(&context.keys().metrics_token).into())
}

async fn serve(address: Option<SocketAddr>, flag: &'static str, paths: &str, routes: Router) -> Result<(), RunError> {
    let Some(address) = address else { return Ok(()) };
    let cannot_listen = |cause| RunError::Listen { address, flag, cause };
    let listener = TcpListener::bind(address).await.map_err(cannot_listen)?;
    tracing::info!("serving {paths} on http://{}", listener.local_addr().map_err(cannot_listen)?);
    tokio::spawn(axum::serve(listener, routes).into_future());
    Ok(())
}

fn verdict(problems: &[String]) -> (StatusCode, String) {
    match problems {
        [] => (StatusCode::OK, "ok\n".to_owned()),
        _ => (StatusCode::SERVICE_UNAVAILABLE, problems.join("\n") + "\n"),
    }
}
